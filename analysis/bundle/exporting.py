"""Writing a bundle. All but the log is computed from the copy, so no file can hold what the copy leaves out."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from msgspec import Struct

from analysis.bundle.container import list_files, write_zip
from analysis.bundle.copying import Copy
from analysis.bundle.derived import write_derived
from analysis.bundle.description import DESCRIPTIONS, Checksum, cautions, checksum_list, write_descriptions
from analysis.bundle.layout import MANIFEST, SIGNATURE, SUMS, Manifest, Withholdable, pretty, withheld_roles
from analysis.bundle.quoting import QUOTED_WORDS, attempts_that_quote
from analysis.bundle.reading import Bundle, replaying
from analysis.bundle.software import this_software
from analysis.sources import Source, open_chain
from analysis.statement import audited, check_summary
from ledger.chain import Chain
from ledger.errors import Refused
from ledger.events import FORMAT
from ledger.log import LedgerPath, StoredChain

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_ATTEMPTS_SHOWN = 5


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
    quoting_attempts: list[int]  # whose published answers repeat withheld text
    notes: list[str]


def export(
    source: Source,
    out: str | os.PathLike[str],
    *,
    ledger: LedgerPath = None,
    withhold: Iterable[str] = (),
    sqlite: bool = False,
    sign: str | os.PathLike[str] | None = None,
) -> Export:
    """Write the bundle to a new folder or `.zip`. `sign` is the path of an Ed25519 private key in PEM."""
    target, withheld = Path(out), withheld_roles([withhold] if isinstance(withhold, str) else withhold)
    key = None
    if sign is not None:
        from analysis.bundle.signature import read_private_key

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
                written = _write(chain, folder, target, tuple(sorted(withheld)), sqlite, key)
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


def _write(
    chain: Chain,
    folder: Path,
    target: Path,
    withheld: tuple[Withholdable, ...],
    database: bool,
    key: "Ed25519PrivateKey | None",
) -> Export:
    signer = None if key is None else key.public_key().public_bytes_raw().hex()
    with replaying(chain.id), ExitStack() as stack:
        replay = audited(Copy(chain, folder, withheld, target, stack), for_report=True)
        if isinstance(chain, StoredChain):
            check_summary(replay, chain.log.summary(chain.id))
        experiment = replay.experiment
        length, head, closed = experiment.length, experiment.head.hex(), experiment.closed
        manifest = Manifest(FORMAT, chain.id, length, head, closed, withheld, database, signer, this_software())
        (folder / MANIFEST).write_bytes(pretty(manifest))
        copied = list_files(folder, target)
        derived = write_derived(replay, folder, database=database)
        files = {name: Checksum.of(folder / name) for name in (*copied, *derived)}
        write_descriptions(replay, manifest, files, folder)
        may_quote = "briefs" in withheld and "answers" not in withheld
        quoting = attempts_that_quote(replay, chain) if may_quote else []
    sums = checksum_list(files | {name: Checksum.of(folder / name) for name in DESCRIPTIONS})
    (folder / SUMS).write_bytes(sums)
    if key is not None:
        (folder / SIGNATURE).write_bytes(key.sign(sums))

    notes = cautions(manifest, simulated=experiment.simulated)
    if quoting:
        notes.append(
            f"Answers that repeat {QUOTED_WORDS} or more words of a withheld prompt: {len(quoting):,}, such as "
            f"attempt {', '.join(map(str, quoting[:_ATTEMPTS_SHOWN]))}. `--withhold answers` leaves them out too."
        )
    names = list_files(folder, target)
    return Export(
        chain.id, str(target), length, head, experiment.last_at, closed, withheld, signer, names, quoting, notes
    )
