"""A bundle's files against those that its log gives afresh.

Results are compared by value, whatever wrote them. Presentation must be reproduced if this release wrote it. Anyone
can claim another release, so in that case the files that are not reproduced are named.
"""

import html
import re
from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from earmark.analysis.bundle.checksums import Checksum, check_sums
from earmark.analysis.bundle.description import DESCRIPTIONS, write_descriptions
from earmark.analysis.bundle.files import (
    BUNDLE_FORMAT,
    CONTENT_FILES,
    DATABASE,
    EVENTS,
    MANIFEST,
    OVERVIEW,
    READINGS,
    RESULTS,
    SIGNATURE,
    SUMS,
    differences,
    is_this_release,
    no_room,
    pretty,
)
from earmark.analysis.bundle.published_database import first_wrong_table
from earmark.analysis.bundle.reader import Bundle
from earmark.analysis.bundle.results import write_derived
from earmark.analysis.bundle.values import (
    FIXED_COLUMNS,
    DesignValues,
    Values,
    first_wrong_field,
    first_wrong_row,
    same_value,
)
from earmark.analysis.figures.score_set import STATISTICS_VERSION, ScoreSet
from earmark.analysis.reporting.report_data import Report
from earmark.analysis.verdicts.evaluate import Outcome
from earmark.ledger.errors import BrokenLog, Refused

_OUTCOME = f"(?P<verdict>{'|'.join(get_args(Outcome))})"
_RULINGS = {
    "report/report.html": re.compile(
        rf'<p class="verdict (?P<style>\w+)">{_OUTCOME}</p>\s*<div>\s*<p><b>(?P<name>[^<]{{1,999}})</b>'
    ),
    "report/report.md": re.compile(rf"^\*\*(?P<name>.{{1,999}}?): {_OUTCOME}\.\*\*", re.MULTILINE),
}
PAGES = tuple(_RULINGS)

_DECIMAL = re.compile(rb"(?<=[:,\[ ])(-?\d{1,30}\.\d{1,30}(?:e-?\d{1,3})?)(?=[,\]}\n])")
_MONEY_PLACES = 9


def first_wrong_verdict(name: str, page: Path, verdicts: Mapping[str, str]) -> str | None:
    """Of those that a page of another release shows in a way that this one recognises."""
    unseen = dict(verdicts)
    for found in _RULINGS[name].finditer(page.read_text(encoding="utf-8", errors="replace")):
        rule = html.unescape(found["name"]).replace("\\", "")
        # Only the first, since the protocol is shown further down and may hold anything.
        shown = {found["verdict"], found.groupdict().get("style", found["verdict"])}
        if rule in unseen and shown != {unseen.pop(rule)}:
            return f"in the verdict of {rule}"
    return None


def same_but_for_last_digits(published: Path, fresh: Path) -> bool:
    """Of two JSON files. Another processor or NumPy may round a statistic differently."""
    parts = zip_longest(_DECIMAL.split(published.read_bytes()), _DECIMAL.split(fresh.read_bytes()), fillvalue=b"")
    return all(theirs == ours or (place % 2 and _close(theirs, ours)) for place, (theirs, ours) in enumerate(parts))


def _close(theirs: bytes, ours: bytes) -> bool:
    places = max(len(number.partition(b".")[2]) for number in (theirs, ours))
    return bool(theirs and ours) and places > _MONEY_PLACES and same_value(float(theirs), float(ours))


_REPORT_JSON = "report/report.json"
_MAX_GROWTH = 10  # between releases. A larger file is not parsed, since it could fill the memory
_ALWAYS_PARSED_BYTES = 10**7


def check_files(bundle: Bundle, score_set: ScoreSet) -> tuple[Report, list[str]]:
    """The fresh report, and the files of another release that are not reproduced."""
    manifest, ours = bundle.manifest, is_this_release(bundle.manifest.software)
    current = (manifest.format, manifest.statistics) == (BUNDLE_FORMAT, STATISTICS_VERSION)
    if manifest.closed != score_set.replay.experiment.closed or manifest.format < 1 or (ours and not current):
        raise BrokenLog(f"{MANIFEST} was altered")
    files = {name: Checksum.of(bundle.folder / name) for name in bundle.files if name not in (SUMS, SIGNATURE)}
    for role in manifest.withheld:
        if CONTENT_FILES[role] in files:
            raise BrokenLog(f"{CONTENT_FILES[role]} is there, but {MANIFEST} lists it as withheld")
    try:
        with TemporaryDirectory(prefix="earmark-") as scratch:
            return _compare(bundle, score_set, files, Path(scratch), ours)
    except OSError as error:  # the bundle's own files have all been read by now
        raise no_room(error.strerror) from None
    except BrokenLog as difference:
        if not (manifest.unread or score_set.replay.answers.some_unread):
            raise
        check_sums(bundle.listing(SUMS), files)
        raise Refused(
            f"{bundle.shown} cannot be checked here: a `pattern` ran out of time, on this machine or on the author's, "
            f"which may be why {difference}. `earmark scores` lists the replies that are unread here"
        ) from None


def _compare(
    bundle: Bundle, score_set: ScoreSet, files: dict[str, Checksum], fresh: Path, ours: bool
) -> tuple[Report, list[str]]:
    manifest = bundle.manifest
    (fresh / MANIFEST).write_bytes(pretty(manifest))
    report, derived = write_derived(score_set, fresh, database=manifest.database)
    write_descriptions(score_set.replay, manifest, {n: one for n, one in files.items() if n not in DESCRIPTIONS}, fresh)
    expected = {name: Checksum.of(fresh / name) for name in (MANIFEST, *derived, *DESCRIPTIONS)}
    if manifest.format == 1:
        del expected[RESULTS], expected[OVERVIEW]
    differing = [name for name in expected if files.get(name) != expected[name]]

    for name in filter(_holds_values, differing):
        if name not in files:
            raise BrokenLog(f"{name} is missing")
        if (size := files[name].size) > max(_MAX_GROWTH * expected[name].size, _ALWAYS_PARSED_BYTES):
            raise BrokenLog(f"{name} has {size:,} bytes, and a fresh replay of the log gives {expected[name].size:,}")
        if place := _first_wrong_value(name, bundle.folder / name, fresh / name, score_set, report, ours):
            raise BrokenLog(f"{name}, {place}, differs from a fresh replay of the log{_software_to_try(bundle)}")
    check_sums(bundle.listing(SUMS), files)

    evidence = (EVENTS, *(name for name in (*CONTENT_FILES.values(), READINGS) if name in files and files[name].size))
    added = [name for name in files if name not in expected and name not in evidence]
    if not ours:
        return report, added + [name for name in differing if name != MANIFEST]
    if added:
        raise BrokenLog(f"{added[0]} is no part of the bundle")
    for name in differing:
        if name not in files:
            raise BrokenLog(f"{name} is missing")
        if name == MANIFEST:
            raise BrokenLog(f"{MANIFEST} was altered")
        rounded = name in (RESULTS, _REPORT_JSON) and same_but_for_last_digits(bundle.folder / name, fresh / name)
        if name != DATABASE and not rounded:
            raise BrokenLog(
                f"{name} differs from a fresh replay of the log. The chain, the checksums and the results do "
                f"agree{_software_to_try(bundle)}"
            )
    return report, []


def _holds_values(name: str) -> bool:
    return name in (*FIXED_COLUMNS, RESULTS, _REPORT_JSON, DATABASE, *PAGES) or name.startswith("design/")


def _first_wrong_value(
    name: str, published: Path, fresh: Path, score_set: ScoreSet, report: Report, ours: bool
) -> str | None:
    if name in FIXED_COLUMNS:
        return first_wrong_row(name, published, fresh)
    if name in (RESULTS, _REPORT_JSON):
        skipped = () if score_set.statistics == STATISTICS_VERSION else ("interval",)
        return first_wrong_field(published, fresh, Values, skipped)
    if name == DATABASE:
        return first_wrong_table(published, fresh, whole=ours)
    if name in PAGES:
        removed = {one.verdict.name: one.verdict.verdict for one in report.removed}
        return first_wrong_verdict(name, published, removed | report.registered.outcomes())
    return first_wrong_field(published, fresh, DesignValues)


def _software_to_try(bundle: Bundle) -> str:
    other = differences(bundle.manifest.software)
    return other and f". The bundle says it was written with {other}. If it is unedited, it verifies with that software"
