"""Checking a bundle from its own files. `description.NOT_PROVED` says what a pass leaves open.

The log is replayed under the rules that ran it, and its results are computed again under the version of the statistics
that the bundle names. No published table, page or database is ever trusted.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from earmark.analysis.bundle.anchors import (
    Anchor,
    Stamp,
    anchor_of,
    check_freeze_time,
    check_signature,
    read_digest,
    stamps_of,
)
from earmark.analysis.bundle.compare import check_files
from earmark.analysis.bundle.description import NOT_PROVED, cautions
from earmark.analysis.bundle.files import READINGS, Manifest, Withholdable
from earmark.analysis.bundle.reader import open_bundle
from earmark.analysis.bundle.trusted_answers import check_possible
from earmark.analysis.figures.score_set import STATISTICS_VERSION, ScoreSet
from earmark.analysis.reporting.render import write_report
from earmark.analysis.reporting.report_data import Report
from earmark.analysis.state.status import Cells, Spent
from earmark.analysis.text import counted
from earmark.analysis.verdicts.results import Results, results_of
from earmark.analysis.verdicts.stopping.audit import audited
from earmark.ledger.errors import NeedsNewerRelease, Refused
from earmark.ledger.rules.experiment import Experiment


class Replayed(Struct, frozen=True):
    """A rule's verdicts under the bundle's version of the statistics, and under today's. None if a design lacks it."""

    name: str
    verdict: str | None
    as_frozen: str | None
    today: str | None
    today_as_frozen: str | None


class Verification(Struct, frozen=True):
    id: str
    events: int
    head: str
    frozen: str  # the digest of the freeze
    closed: bool
    simulated: bool
    withheld: tuple[Withholdable, ...]
    spend: Spent
    cells: Cells
    anchors: list[Anchor]
    timestamps: list[Stamp]
    signer: str | None
    signer_checked: bool
    statistics: int  # the version under which the results were computed again
    verdicts: list[Replayed]
    scores_on_trust: int  # from answers that are left out
    not_reproduced: list[str]  # files of another release, whose presentation is not checked
    notes: list[str]
    checked: list[str]
    unchecked: list[str]
    not_proved: tuple[str, ...] = NOT_PROVED


def verify(
    path: str | os.PathLike[str],
    *,
    expect: Iterable[str] = (),
    key: str | os.PathLike[str] | None = None,
    authority: str | os.PathLike[str] | None = None,
    report: str | os.PathLike[str] | None = None,
) -> Verification:
    """Check a bundle offline, and raise BrokenLog at the first fault. `key` and `authority` are paths of PEM files.

    `report` is a folder for a fresh report, which is written if the bundle passes.
    """
    if report is not None and Path(report).resolve().is_relative_to(Path(path).resolve()):
        raise Refused(f"a report in {report} would change the bundle; give --report a folder outside it")
    digests = [read_digest(text) for text in ([expect] if isinstance(expect, str) else expect)]
    signer, roots = None, []
    if key is not None:
        from earmark.analysis.bundle.signatures import read_public_key

        signer = read_public_key(key)
    if authority is not None:
        from earmark.analysis.bundle.signatures import read_authority

        roots = read_authority(authority)
    with open_bundle(path) as bundle:
        if (manifest := bundle.manifest).statistics > STATISTICS_VERSION:
            raise NeedsNewerRelease(
                f"{bundle.shown} was computed with version {manifest.statistics} of the statistics, and this release "
                f"knows up to {STATISTICS_VERSION}; upgrade earmark"
            )
        replay = audited(bundle)
        experiment, score_set = replay.experiment, ScoreSet(replay, statistics=manifest.statistics)
        check_freeze_time(experiment)
        check_possible(replay, bundle.readings)
        fresh, not_reproduced = check_files(bundle, score_set)
        check_signature(bundle, signer)
        anchors = [anchor_of(bundle, experiment, digest) for digest in digests]
        stamps = stamps_of(experiment, roots)
        verdicts = _verdicts(fresh, score_set)
        trusted = sum(row.value is not None and row.attempt in bundle.readings.by_attempt for row in score_set.rows)
        if report is not None:
            del score_set  # or two sets of scores would be in memory at once
            write_report(replay, Path(report))
    found = Verification(
        id=manifest.id,
        events=manifest.events,
        head=manifest.head,
        frozen=experiment.history[0].hash.hex(),
        closed=experiment.closed,
        simulated=experiment.simulated,
        withheld=manifest.withheld,
        spend=fresh.status.spend,
        cells=fresh.status.cells,
        anchors=anchors,
        timestamps=stamps,
        signer=manifest.signer,
        signer_checked=signer is not None,
        statistics=manifest.statistics,
        verdicts=verdicts,
        scores_on_trust=trusted,
        not_reproduced=not_reproduced,
        notes=[*cautions(manifest, simulated=experiment.simulated), *_changed(verdicts, manifest)],
        checked=[],
        unchecked=[],
    )
    found.checked.extend(_checked(found))
    found.unchecked.extend(_unchecked(found, experiment, manifest))
    return found


def _verdicts(report: Report, score_set: ScoreSet) -> list[Replayed]:
    if report.answers_withheld:  # a rule would judge the gaps, and not the experiment
        return []
    then = today = _by_name(report.registered, report.as_frozen)
    if score_set.statistics < STATISTICS_VERSION and any(then):
        as_frozen = report.as_frozen and results_of(ScoreSet(score_set.replay, as_frozen=True))
        today = _by_name(results_of(ScoreSet(score_set.replay)), as_frozen)
    return [Replayed(name, *(side.get(name) for side in (*then, *today))) for name in then[1] | then[0]]


def _by_name(in_force: Results, as_frozen: Results | None) -> list[dict[str, str]]:
    return [in_force.outcomes(), (as_frozen or in_force).outcomes()]


def _changed(verdicts: list[Replayed], manifest: Manifest) -> Iterator[str]:
    for one in verdicts:
        changes = {(one.as_frozen, one.today_as_frozen): " as frozen", (one.verdict, one.today): ""}
        for (then, today), which in changes.items():
            if then != today:
                yield (
                    f"Today's statistics give another verdict: {one.name}{which} is {today} under version "
                    f"{STATISTICS_VERSION}, and {then} under the bundle's version {manifest.statistics}."
                )


def _checked(found: Verification) -> Iterator[str]:
    yield f"all {found.events:,} events, and every published text, match their hashes"
    yield "every step is legal, and the freeze comes before the first call"
    yield "no reservation for a call passed the experiment's or its seat's cap then in force"
    figures = "spend equals" if "answers" in found.withheld else "spend, scores, registered figures and verdicts equal"
    yield f"the published {figures} a fresh replay"
    if not found.not_reproduced:
        yield "the report and every other file equal a fresh export"
    for anchor in found.anchors:
        later = f"{found.events - anchor.event:,} follow, which it does not cover"
        yield (
            f"the chain passes through {anchor.digest[:16]}... at event {anchor.event:,} ({anchor.kind}); "
            f"{later if anchor.event < found.events else 'that is its last'}"
        )
    if found.signer_checked:
        yield "the given key signed every file"
    for stamp in found.timestamps:
        if stamp.authority_checked:
            yield f"the given authority vouches that {stamp.digest[:16]}... existed at {stamp.at}"


def _unchecked(found: Verification, experiment: Experiment, manifest: Manifest) -> Iterator[str]:
    if found.cells.unread:
        yield f"the replies on which a `pattern` ran out of time, here as for the author: {found.cells.unread:,}"
    if found.not_reproduced:
        yield (
            f"the presentation, in {', '.join(found.not_reproduced)}: the bundle says that another release wrote it "
            f"(earmark {manifest.software.get('earmark', 'unknown')}), and this one does not reproduce these files. "
            "Apart from the results in them, they may have been edited. `--report DIR` writes a fresh report"
        )
    if manifest.statistics < STATISTICS_VERSION:
        yield (
            f"intervals, which were not recomputed: they come from version {manifest.statistics} of the statistics, "
            f"and today's is {STATISTICS_VERSION}. `--report DIR` gives today's"
        )
    if manifest.readings:
        yield (
            f"{counted(found.scores_on_trust, 'score')} taken on trust, from {counted(manifest.readings, 'answer')} "
            f"left out: {READINGS} states what was read, and no digest of the chain covers it"
        )
    joined = dict.fromkeys(name for one in experiment.registrations for name in one.design.budget.join)
    yield f"shared caps, which span other experiments: {', '.join(['any day cap', *(f'budget {n}' for n in joined)])}"
    if "answers" in found.withheld:
        yield "scores, gates and verdicts, since the answers are withheld"
        if experiment.settled:
            yield "that the answers settled each stage that stopped; only that its first items had all ended"
    yield "that each prompt is its template filled with its item, since a check runs no template"
    if not found.anchors:
        yield "that this is the chain that was registered: give a digest posted elsewhere with --expect"
    if found.signer and not found.signer_checked:
        yield f"whose key {found.signer} is, which signed the files: give the author's with --key"
    for stamp in found.timestamps:
        if not stamp.authority_checked:
            yield f"who issued the timestamp of {stamp.at}: give the authority's certificate with --authority"
