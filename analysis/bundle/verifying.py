"""Checking a bundle from its own files. `description.NOT_PROVED` says what a pass leaves open.

The log is replayed under the rules that ran it, every derived file is written again, and the bytes are compared.
No published table, page or database is ever trusted or queried.

A later release may word a report differently, and then raises `software.EDITION`. Only a bundle of an earlier edition
may hold files that are not reproduced. The figures in its tables must still agree, every file must match its
checksum, and since anyone can claim an edition, each such file is named in the result.
"""

import os
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from msgspec import Struct

from analysis.bundle import software
from analysis.bundle.derived import FIGURES, first_wrong_row, write_derived
from analysis.bundle.description import DESCRIPTIONS, NOT_PROVED, Checksum, cautions, checksum_list, write_descriptions
from analysis.bundle.layout import CONTENT_FILES, EVENTS, MANIFEST, SIGNATURE, SUMS, Manifest, Withholdable, pretty
from analysis.bundle.reading import Bundle, open_bundle
from analysis.replay import Replay
from analysis.standing import Cells, Spent, status_of
from analysis.statement import audited
from analysis.summary import summarise
from ledger.chain import CLOCK_CORRECTION, timestamp
from ledger.errors import BrokenLog, Refused
from ledger.events import Timestamped
from ledger.experiment import Experiment
from ledger.spool import no_room

if TYPE_CHECKING:  # cryptography is loaded only for a bundle that needs it
    from cryptography import x509

_MAX_TABLE_GROWTH = 10  # between editions. A larger table is not parsed, since one row could fill the memory


class Anchor(Struct, frozen=True):
    """An event that an expected digest names."""

    digest: str
    event: int
    kind: str
    at: str


class Stamp(Struct, frozen=True):
    digest: str
    at: str  # by the authority's clock
    authority_checked: bool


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
    not_reproduced: list[str]  # files of an earlier edition, which this release writes differently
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
) -> Verification:
    """Raises BrokenLog, naming the first fault. `key` and `authority` are the paths of PEM files."""
    digests = [_digest(text) for text in ([expect] if isinstance(expect, str) else expect)]
    signer, roots = None, []
    if key is not None:
        from analysis.bundle.signature import read_public_key

        signer = read_public_key(key)
    if authority is not None:
        from analysis.bundle.timestamps import read_authority

        roots = read_authority(authority)
    with open_bundle(path) as bundle:
        replay, manifest = audited(bundle, for_report=True), bundle.manifest
        experiment = replay.experiment
        _check_freeze_time(experiment)
        not_reproduced = _check_files(bundle, replay)
        _check_signature(bundle, signer)
        anchors = [_anchor(bundle, experiment, digest) for digest in digests]
        stamps = _stamps(experiment, roots)
    status = status_of(summarise(replay), live=False)
    found = Verification(
        id=manifest.id,
        events=manifest.events,
        head=manifest.head,
        frozen=experiment.history[0].hash.hex(),
        closed=experiment.closed,
        simulated=experiment.simulated,
        withheld=manifest.withheld,
        spend=status.spend,
        cells=status.cells,
        anchors=anchors,
        timestamps=stamps,
        signer=manifest.signer,
        signer_checked=signer is not None,
        not_reproduced=not_reproduced,
        notes=cautions(manifest, simulated=experiment.simulated),
        checked=[],
        unchecked=[],
    )
    found.checked.extend(_checked(found))
    found.unchecked.extend(_unchecked(found, experiment, manifest))
    return found


def _digest(text: str) -> str:
    digest = text.strip().lower().removeprefix("digest").removeprefix("sha256:").strip()
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise Refused(
            f"--expect {text[:80]!r} is not a digest: give all 64 characters that `freeze` or `close` printed"
        )
    return digest


def _check_freeze_time(experiment: Experiment) -> None:
    """The replay has shown that it comes first in the chain. Its date must not say otherwise."""
    frozen_at = experiment.history[0].at
    first = experiment.earliest_call_at or frozen_at
    if datetime.fromisoformat(frozen_at) - datetime.fromisoformat(first) > CLOCK_CORRECTION:
        raise BrokenLog(f"a call is dated {first}, before the freeze at {frozen_at}")


def _check_files(bundle: Bundle, replay: Replay) -> list[str]:
    """The files of an earlier edition that are not reproduced."""
    manifest, edition = bundle.manifest, software.edition_of(bundle.manifest.software)
    if manifest.closed != replay.experiment.closed:
        raise BrokenLog(f"{MANIFEST} was altered")
    files = {name: Checksum.of(bundle.folder / name) for name in bundle.files if name not in (SUMS, SIGNATURE)}
    for role in manifest.withheld:
        if CONTENT_FILES[role] in files:
            raise BrokenLog(f"{CONTENT_FILES[role]} is there, but {MANIFEST} lists it as withheld")

    try:
        expected = _fresh_checksums(bundle, replay, files)
    except OSError as error:  # the bundle's own files have all been read by now
        raise no_room(error) from None
    log = (EVENTS, *(name for name in CONTENT_FILES.values() if name in files and files[name].size))
    differing = [name for name in files if name not in expected and name not in log]
    differing += [name for name in expected if files.get(name) != expected[name]]
    if not differing or edition < software.EDITION:
        return differing
    name = differing[0]
    if edition > software.EDITION:
        raise Refused(
            f"{bundle.shown} is not verified: {name} is not reproduced, and {MANIFEST} names edition {edition}, "
            f"newer than this release's {software.EDITION}; upgrade earmark"
        )
    if name not in files:
        raise BrokenLog(f"{name} is missing")
    if name not in expected:
        raise BrokenLog(f"{name} is no part of the bundle")
    if name == MANIFEST:
        raise BrokenLog(f"{MANIFEST} was altered")
    raise BrokenLog(
        f"{name} differs from a fresh replay of the log. The chain, the checksums and the figures in "
        f"{', '.join(FIGURES)} do agree{_software_to_try(manifest)}"
    )


def _fresh_checksums(bundle: Bundle, replay: Replay, files: dict[str, Checksum]) -> dict[str, Checksum]:
    """Of the files that an export writes around the log. On the way, checks what every edition must agree on."""
    manifest = bundle.manifest
    with TemporaryDirectory(prefix="earmark-") as scratch:
        fresh = Path(scratch)
        (fresh / MANIFEST).write_bytes(pretty(manifest))
        derived = write_derived(replay, fresh, database=manifest.database)
        own = {name: Checksum.of(fresh / name) for name in (MANIFEST, *derived)}
        for name in FIGURES:
            _check_figures(bundle, name, files.get(name), own[name], fresh / name)
        _check_sums(bundle, files)
        write_descriptions(replay, manifest, {n: one for n, one in files.items() if n not in DESCRIPTIONS}, fresh)
        return own | {name: Checksum.of(fresh / name) for name in DESCRIPTIONS}


def _check_figures(bundle: Bundle, name: str, published: Checksum | None, own: Checksum, fresh: Path) -> None:
    if published is None:
        raise BrokenLog(f"{name} is missing")
    if published == own:
        return
    if published.size > _MAX_TABLE_GROWTH * own.size:
        raise BrokenLog(f"{name} has {published.size:,} bytes, and a fresh replay of the log gives {own.size:,}")
    if row := first_wrong_row(name, bundle.folder / name, fresh):
        raise BrokenLog(
            f"{name}, row {row:,}, differs from a fresh replay of the log{_software_to_try(bundle.manifest)}"
        )


def _software_to_try(manifest: Manifest) -> str:
    other = software.differences(manifest.software)
    return other and f". The bundle says it was written with {other}. If it is unedited, it verifies with that software"


def _check_sums(bundle: Bundle, files: dict[str, Checksum]) -> None:
    text = bundle.listing(SUMS)
    if text == checksum_list(files):
        return
    listed = {line[66:]: line[:64] for line in text.decode(errors="replace").split("\n") if line}
    for name in sorted({*listed, *files}):
        if name not in files:
            raise BrokenLog(f"{name[:200]} is listed in {SUMS}, but missing")
        if name not in listed:
            raise BrokenLog(f"{name} is no part of the bundle: {SUMS} does not list it")
        if listed[name] != files[name].sha256:
            raise BrokenLog(f"{name} does not match its checksum in {SUMS}")
    raise BrokenLog(f"{SUMS} was altered")


def _check_signature(bundle: Bundle, expected: str | None) -> None:
    signer = bundle.manifest.signer
    if signer is None and SIGNATURE in bundle.files:
        raise BrokenLog(f"{SIGNATURE} is no part of the bundle: {MANIFEST} names no signer")
    if signer is not None:
        from analysis.bundle.signature import is_signed_by

        if not is_signed_by(signer, bundle.listing(SIGNATURE), bundle.listing(SUMS)):
            raise BrokenLog(f"{SIGNATURE} is not a signature of these files")
    if expected not in (None, signer):
        raise BrokenLog(f"the bundle is {f'signed by {signer}, not by the given key' if signer else 'not signed'}")


def _anchor(bundle: Bundle, experiment: Experiment, digest: str) -> Anchor:
    wanted = bytes.fromhex(digest)
    for entries in (experiment.history, bundle.entries()):  # a posted digest is nearly always of a decision
        for entry in entries:
            if entry.hash == wanted:
                return Anchor(digest, entry.number, entry.kind, entry.at)
    raise BrokenLog(
        f"the chain does not pass through {digest}: it was rewritten or cut short, or is another experiment's"
    )


def _stamps(experiment: Experiment, roots: "list[x509.Certificate]") -> list[Stamp]:
    stamps, digests = [], {entry.hash.hex() for entry in experiment.history}
    for entry in experiment.history:
        if isinstance(event := entry.event, Timestamped):
            from analysis.bundle.timestamps import read_stamp

            try:
                if event.digest not in digests:
                    raise ValueError("its digest is not in this chain")
                stamp = read_stamp(b64decode(event.token), event.digest, roots)
                stamps.append(Stamp(event.digest, timestamp(stamp.tst_info.gen_time), bool(roots)))
            except ValueError as error:
                raise BrokenLog(f"the timestamp in event {entry.number} fails: {error}") from None
    if roots and not stamps:
        raise BrokenLog("an authority was given, but the bundle carries no timestamp")
    return stamps


def _checked(found: Verification) -> Iterator[str]:
    yield f"all {found.events:,} events, and every published text, match their hashes"
    yield "every step is legal, and the freeze comes before the first call"
    yield "no reservation for a call passed the experiment's or its seat's cap then in force"
    figures = "spend equals" if "answers" in found.withheld else "spend, scores and verdicts equal"
    yield f"the published {figures} a fresh replay"
    if not found.not_reproduced:
        yield "the report and every other file equal a fresh export, byte for byte"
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
    if found.not_reproduced:
        yield (
            f"{', '.join(found.not_reproduced)}: these are not reproduced, so they may have been edited. The bundle "
            f"says it is of edition {software.edition_of(manifest.software)}, and this release writes edition "
            f"{software.EDITION}. Read `earmark report` of it in their place, or verify with the release that wrote it"
        )
    joined = dict.fromkeys(name for one in experiment.registrations for name in one.design.budget.join)
    yield f"shared caps, which span other experiments: {', '.join(['any day cap', *(f'budget {n}' for n in joined)])}"
    if "answers" in found.withheld:
        yield "scores, gates and verdicts, since the answers are withheld"
    yield "that each prompt is its template filled with its item, since a check runs no template"
    if not found.anchors:
        yield "that this is the chain that was registered: give a digest posted elsewhere with --expect"
    if found.signer and not found.signer_checked:
        yield f"whose key {found.signer} is, which signed the files: give the author's with --key"
    for stamp in found.timestamps:
        if not stamp.authority_checked:
            yield f"who issued the timestamp of {stamp.at}: give the authority's certificate with --authority"
