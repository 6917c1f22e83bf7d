"""Writing a bundle. All but the log is computed from the copy, so no file can hold what the copy leaves out."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from msgspec import Struct

from earmark.analysis.bundle.anchors import check_freeze_time, stamps_of
from earmark.analysis.bundle.checksums import Checksum, checksum_list
from earmark.analysis.bundle.container import list_files, write_zip
from earmark.analysis.bundle.contents import Omitted
from earmark.analysis.bundle.description import DESCRIPTIONS, cautions, write_descriptions
from earmark.analysis.bundle.files import (
    BUNDLE_FORMAT,
    MANIFEST,
    READINGS,
    SIGNATURE,
    SUMS,
    Manifest,
    Withholdable,
    pretty,
    this_software,
    withheld_roles,
)
from earmark.analysis.bundle.public_copy import PublicCopy
from earmark.analysis.bundle.reader import Bundle, replaying
from earmark.analysis.bundle.results import write_derived
from earmark.analysis.bundle.sources import Source, open_chain
from earmark.analysis.bundle.trusted_answers import Readings, stand_ins
from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.state.audit import check_summary
from earmark.analysis.verdicts.stopping.audit import audited
from earmark.ledger.errors import Refused
from earmark.ledger.format.chain import Chain
from earmark.ledger.store.reader import LedgerPath, StoredChain

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey


class Export(Struct, frozen=True):
    id: str
    path: str
    events: int
    head: str
    last_at: str
    closed: bool
    withheld: tuple[Withholdable, ...]
    signer: str | None
    files: list[str]
    readings: int  # answers that are left out, with only their readings given
    notes: list[str]


def export(
    source: Source,
    out: str | os.PathLike[str],
    *,
    ledger: LedgerPath = None,
    withhold: Iterable[str] = (),
    all_answers: bool = False,
    sqlite: bool = False,
    sign: str | os.PathLike[str] | None = None,
) -> Export:
    """Write the bundle to a new folder or `.zip`. `sign` is the path of an Ed25519 private key in PEM.

    With materials, prompts or the protocol withheld, an answer that holds more than its verdict is left out, unless
    `all_answers` is set.
    """
    target, withheld = Path(out), withheld_roles([withhold] if isinstance(withhold, str) else withhold)
    if all_answers and "answers" in withheld:
        raise Refused("--all-answers publishes what `--withhold answers` leaves out; give one or the other")
    key = None
    if sign is not None:
        from earmark.analysis.bundle.signatures import read_private_key

        key = read_private_key(sign)
    zipped = target.suffix.lower() == ".zip"
    try:
        if os.path.lexists(target) and (zipped or not target.is_dir() or any(target.iterdir())):
            raise Refused(
                f"{target} already exists, and an export overwrites nothing; remove it or choose another name"
            )
        with open_chain(source, ledger) as chain:
            if isinstance(chain, Bundle):
                withheld.update(chain.manifest.withheld)
            (near := target if target.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(prefix=".earmark-", dir=near) as scratch:
                (folder := Path(scratch, "bundle")).mkdir()
                written = _write(chain, folder, target, tuple(sorted(withheld)), all_answers, sqlite, key)
                if zipped:
                    write_zip(folder, written.files, archive := Path(scratch, "bundle.zip"), written.last_at)
                    archive.rename(target)
                elif target.is_dir():  # it may be someone's working directory, so it is filled and not replaced
                    for member in list(folder.iterdir()):
                        member.rename(target / member.name)
                else:
                    folder.rename(target)
    except OSError as error:
        raise Refused(f"{target} cannot be written: {error.strerror}") from None
    return written


def _omitted(chain: Chain, withheld: tuple[Withholdable, ...], all_answers: bool) -> Omitted:
    source = chain.manifest if isinstance(chain, Bundle) else None
    if all_answers and source and (source.readings or "answers" in source.withheld):
        raise Refused("--all-answers cannot be met, since this bundle lacks some; export from the ledger")
    readings = Readings()
    if withheld and "answers" not in withheld and not all_answers:
        # The critic's brief is withheld along with any text that a model was shown.
        with replaying(chain.id):
            readings = Readings(stand_ins(audited(chain), only_reasoning="briefs" not in withheld))
    # A conversation sends earlier answers and reasoning back, in any field. A prompt may show generated text.
    return Omitted(withheld, readings, gateway_requests=bool(withheld))


def _write(
    chain: Chain,
    folder: Path,
    target: Path,
    withheld: tuple[Withholdable, ...],
    all_answers: bool,
    database: bool,
    key: "Ed25519PrivateKey | None",
) -> Export:
    omitted = _omitted(chain, withheld, all_answers)
    signer = None if key is None else key.public_key().public_bytes_raw().hex()
    with replaying(chain.id), ExitStack() as stack:
        replay = audited(PublicCopy(chain, folder, omitted, target, stack))
        if isinstance(chain, StoredChain):
            check_summary(replay, chain.log.summary(chain.id))
        experiment = replay.experiment
        length, head, closed = experiment.length, experiment.head.hex(), experiment.closed
        check_freeze_time(experiment)
        stamps_of(experiment, [])
        score_set, readings = ScoreSet(replay), len(omitted.readings.by_attempt)
        hides_requests = omitted.gateway_requests and any(
            one.cell.sources or not one.cell_number for one in experiment.attempts.records()
        )
        if readings:
            omitted.readings.write(folder / READINGS)
        copied = list_files(folder, target)
        _, derived = write_derived(score_set, folder, database=database)
        manifest = Manifest(
            *(BUNDLE_FORMAT, chain.id, length, head, closed, withheld, database, signer, this_software()),
            *(score_set.statistics, readings, not hides_requests, replay.answers.some_unread),
        )
        (folder / MANIFEST).write_bytes(pretty(manifest))
        files = {name: Checksum.of(folder / name) for name in (MANIFEST, *copied, *derived)}
        write_descriptions(replay, manifest, files, folder)
    sums = checksum_list(files | {name: Checksum.of(folder / name) for name in DESCRIPTIONS})
    (folder / SUMS).write_bytes(sums)
    if key is not None:
        (folder / SIGNATURE).write_bytes(key.sign(sums))

    notes = cautions(manifest, simulated=experiment.simulated)
    if readings:
        notes.append("If they may be read, export again from the ledger with `--all-answers`.")
    elif all_answers and withheld:
        notes.append("Every answer is published, and any of them may quote what is withheld.")
    names = list_files(folder, target)
    return Export(
        chain.id, str(target), length, head, experiment.last_at, closed, withheld, signer, names, readings, notes
    )
