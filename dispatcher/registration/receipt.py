"""The receipt that a freeze leaves beside its design, so that no other ledger buys the same experiment unawares.

It may be committed to git: it holds no secret and no home folder, and changes only when more calls were made.
"""

import os
import secrets
import shlex
import warnings
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct
from platformdirs import user_data_path

from earmark.analysis.state.summary import read_summary
from earmark.analysis.text import counted
from earmark.ledger.errors import EarmarkError, Refused
from earmark.ledger.format import events
from earmark.ledger.store.reader import LedgerPath, Log


class Receipt(Struct, frozen=True):
    id: str
    digest: str  # of the freeze
    ledger: str
    calls: int
    seq: int  # the number, hash and time of the last event that it knows of
    head: str
    at: str


class ReceiptFile:
    """Named after the id, so a design that is given a new id starts afresh, and a renamed file does not."""

    def __init__(self, design: str | os.PathLike[str], name: str, pilot: str | None = None) -> None:
        """The pilots of a design share one receipt, which is that of the latest to run."""
        self._name, self._folder = pilot or name, Path(design).resolve().parent
        self._of_pilots = None if pilot else ReceiptFile(design, name, pilot=name)
        beside = self._folder / f"{name}{'.pilots' * bool(pilot)}.earmark.lock"
        for_read_only_folder = user_data_path("earmark") / "receipts" / f"{sha256(bytes(beside)).hexdigest()[:32]}.lock"
        self._places = (for_read_only_folder, beside)

    def _read(self) -> tuple[Path, Receipt] | None:
        for path in self._places:
            if not os.path.exists(path):  # noqa: PTH110 - `exists` raises where a parent cannot be entered
                continue
            try:
                return path, msgspec.json.decode(path.read_bytes(), type=Receipt)
            except (OSError, ValueError) as error:
                raise Refused(
                    f"{path} says that {self._name} was frozen before, but cannot be read ({error}). Mend it, or "
                    "make sure that --ledger names the right ledger and delete it"
                ) from None
        return None

    def objection(self, log: Log | None, ledger: Path) -> str | None:
        """Why this ledger must not take the design, if there is a reason."""
        if (found := self._read()) is None:
            return self._of_pilots.objection(log, ledger) if self._of_pilots else None
        path, receipt = found
        name, there = self._name if self._of_pilots else receipt.id, self._folder / os.path.expanduser(receipt.ledger)  # noqa: PTH111 - never raises
        digest = _freeze_digest(log, name) if log is not None else ""
        if log is None or not digest:
            lack = "does not hold that experiment"
        elif digest != receipt.digest:
            lack = f"holds a separate freeze under that id, which `earmark run {name}` would go on with"
        elif _holds(log, receipt) or _copy_was_accepted(log, receipt):
            return None
        else:
            lack = f"holds an older or different state of it, with {counted(read_summary(log, name).attempts, 'call')}"
        remedy = f"Use `--ledger {shlex.quote(str(there))}`"
        if there == ledger or not os.path.exists(there):  # noqa: PTH110 - as above
            remedy = (
                "That ledger was moved, replaced or deleted, or is on another machine. Name it with --ledger or put "
                "it back; after a crash, its -wal file is part of it"
            )
        if (
            log is not None
            and digest == receipt.digest
            and any(one.cause == "copy" for one in read_summary(log, name).paused)
        ):
            remedy += f". To go on in this copy, accept the loss with `earmark resume {name}`"
        if self._of_pilots is None:
            return (
                f"The pilots of this design are in {there}, and count against its cap. {ledger} {lack} ({name}). "
                f"{remedy}. To start afresh on purpose, give the design a new id, or delete the receipt {path}"
            )
        return (
            f"{name} is frozen in {there}, and had made {counted(receipt.calls, 'call')} by {receipt.at}. {ledger} "
            f"{lack}, so its calls may be bought again. {remedy}. To replicate it on purpose, give the design a new "
            f"id, or delete its receipt {path}"
        )

    def require_ledger(self, ledger: LedgerPath) -> bool:
        """Refuses a ledger that the receipt bars, and otherwise says whether it holds the experiment already."""
        with Log(ledger) as log:
            if objection := self.objection(log, log.path):
                raise Refused(objection)
            return log.has(self._name)

    def write(self, ledger: LedgerPath) -> None:
        """A failure is only a warning: the run is under way or over, and its result matters more."""
        try:
            with Log(ledger) as log:
                self._write(log)
        except (OSError, EarmarkError) as error:
            warnings.warn(f"the receipt of {self._name} cannot be written: {error}", stacklevel=1)

    def _write(self, log: Log) -> None:
        summary, found = read_summary(log, self._name), self._read()
        if summary.simulated:
            return
        ((seq,),) = log.query("SELECT max(seq) FROM events WHERE experiment = ?", self._name)
        digest, ledger = _freeze_digest(log, self._name), self._shortened(log.path)
        known = found and (found[1].id, found[1].ledger, found[1].calls) == (self._name, ledger, summary.attempts)
        if found and known and _holds(log, found[1]):
            return
        receipt = Receipt(self._name, digest, ledger, summary.attempts, seq, summary.head.hex(), summary.last_at)
        elsewhere, beside = self._places
        path = beside if os.access(self._folder, os.W_OK) and not (found and found[0] == elsewhere) else elsewhere
        _replace(path, msgspec.json.format(msgspec.json.encode(receipt)) + b"\n")

    def _shortened(self, ledger: Path) -> str:
        for folder, prefix in ((self._folder, ""), (os.path.realpath(os.path.expanduser("~")), "~/")):  # noqa: PTH111
            if ledger.is_relative_to(folder):
                return prefix + ledger.relative_to(folder).as_posix()
        return str(ledger)


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _freeze_digest(log: Log, name: str) -> str:
    rows = log.query("SELECT lower(hex(hash)) FROM events WHERE experiment = ? ORDER BY seq LIMIT 1", name)
    return str(rows[0][0]) if rows else ""


def _holds(log: Log, receipt: Receipt) -> bool:
    return log.query("SELECT lower(hex(hash)) FROM events WHERE seq = ?", str(receipt.seq)) == [(receipt.head,)]


def _copy_was_accepted(log: Log, receipt: Receipt) -> bool:
    """Whether the user resumed this copy after the last event that the receipt knows of."""
    query = "SELECT kind, at, body FROM events WHERE experiment = ? AND kind IN ('paused', 'resumed') ORDER BY seq"
    is_copy = accepted = False
    for kind, at, body in log.query(query, receipt.id):
        event = msgspec.json.decode(body, type=events.KINDS[kind])
        if isinstance(event, events.Paused | events.Resumed) and event.seat is None:
            accepted = accepted or (is_copy and isinstance(event, events.Resumed) and at >= receipt.at)
            is_copy = isinstance(event, events.Paused) and event.cause == "copy"
    return accepted
