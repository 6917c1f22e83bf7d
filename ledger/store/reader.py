"""Reading a ledger file. Readers never wait for the writer."""

import os
import sqlite3
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from earmark.ledger.errors import BrokenLog, DamagedFile, NeedsNewerRelease, Refused, StorageError
from earmark.ledger.format.chain import GENESIS, Entry, check_chain, read_ahead
from earmark.ledger.format.content import Content, OpenPack
from earmark.ledger.format.events import LEDGER_STREAM, Ref

APPLICATION_ID = int.from_bytes(b"ERMK")
FILE_VERSION = 2  # its `user_version`
_ROW = "seq, kind, at, CAST(body AS BLOB), hash, attached"

LedgerPath = str | os.PathLike[str] | None


def ledger_path(path: LedgerPath = None) -> Path:
    """By default one file for all of a user's work, so that a day cap spans it."""
    if chosen := path or os.environ.get("EARMARK_LEDGER"):
        resolved = Path(os.path.realpath(Path(chosen).expanduser()))  # `resolve` raises on a loop before Python 3.13
        if os.path.isdir(resolved):  # noqa: PTH112 - `is_dir` raises where a parent cannot be entered
            raise Refused(f"{resolved} is a folder, and a ledger is a file; name one, like {resolved}/ledger.sqlite")
        return resolved
    from platformdirs import user_data_path

    return user_data_path("earmark").resolve() / "ledger.sqlite"


def rehearsal_path(real: Path, name: str) -> Path:
    return real.with_name(f"{real.stem}.rehearsal-{name}.sqlite")


def beside(path: Path, suffix: str) -> Path:
    return path.with_name(f"{path.name}.{suffix}")


def read_only_part(path: Path) -> Path | None:
    """The ledger's folder or file, if this user cannot write to it."""
    return next((part for part in (path.parent, path) if part.exists() and not os.access(part, os.W_OK)), None)


class StorageBoundary:
    """The one place where the driver's errors become ours. SQLite reports a heap at its limit as a MemoryError."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or not isinstance(error, sqlite3.Error | OSError | MemoryError):
            return
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise DamagedFile(
                f"{self._path} is damaged or is not a ledger ({error}); restore it from a backup"
            ) from error
        raise StorageError(f"{self._path}: the ledger cannot be used: {str(error) or 'out of memory'}") from error


class Log:
    """One consistent view of a ledger, as it stood when opened."""

    def __init__(self, path: LedgerPath = None) -> None:
        self.path = ledger_path(path)
        self.storage = StorageBoundary(self.path)
        self._open_pack = lru_cache(maxsize=8)(OpenPack)
        self._last_pack: OpenPack | None = None
        with self.storage:
            self.connection = self._connect()

    def _connect(self) -> sqlite3.Connection:
        if not self.path.is_file():
            raise Refused(
                f"there is no ledger at {self.path}; `earmark run DESIGN` makes one, or name it with --ledger"
            )
        # SQLite cannot make its shared-memory file in a read-only folder, and beside a read-only ledger it leaves a
        # read-only one that stops the next writer. With no WAL there, none is needed.
        archived = read_only_part(self.path) is not None and not Path(f"{self.path}-wal").exists()
        mode = "immutable=1" if archived else "mode=rw"
        connection = sqlite3.connect(f"{self.path.as_uri()}?{mode}", uri=True, isolation_level=None)
        connection.execute("PRAGMA query_only = ON")
        connection.execute("BEGIN")
        if self._is_new(connection):
            raise Refused(f"{self.path} holds no experiment yet")
        return connection

    def _is_new(self, connection: sqlite3.Connection) -> bool:
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        if not application and connection.execute("SELECT count(*) FROM sqlite_master").fetchone() == (0,):
            return True
        if application != APPLICATION_ID:
            raise Refused(f"{self.path} is a database, but not an earmark ledger")
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FILE_VERSION:
            raise NeedsNewerRelease(
                f"{self.path} is in format {version}, and this release knows up to {FILE_VERSION}; upgrade earmark"
            )
        return False

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self.storage:
            return self.connection.execute(sql, parameters).fetchall()

    def experiments(self) -> list[str]:
        """Oldest first. Steps through the index a name at a time, so a long log costs no more than a short one."""
        rows = self.query(
            """WITH RECURSIVE names(name) AS (
                SELECT ? UNION ALL
                SELECT (SELECT min(experiment) FROM events WHERE experiment > name) FROM names WHERE name IS NOT NULL)
            SELECT name FROM names WHERE name > ?
            ORDER BY (SELECT min(seq) FROM events WHERE experiment = name)""",
            LEDGER_STREAM,
            LEDGER_STREAM,
        )
        return [name for (name,) in rows]

    def last_seq(self) -> int:
        """Of the whole ledger, and 0 while it is empty."""
        return int(self.query("SELECT coalesce(max(seq), 0) FROM events")[0][0])

    def head(self, experiment: str) -> bytes:
        rows = self.query("SELECT hash FROM events WHERE experiment = ? ORDER BY seq DESC LIMIT 1", experiment)
        return bytes(rows[0][0]) if rows else GENESIS

    def has(self, experiment: str) -> bool:
        return experiment != LEDGER_STREAM and self.head(experiment) != GENESIS

    def chain(self, experiment: str) -> "StoredChain":
        if not self.has(experiment):
            known = ", ".join(self.experiments()[-10:]) or "none"
            raise Refused(f"{self.path} has no experiment {experiment!r} (it has: {known})")
        return StoredChain(self, experiment)

    def entries(self, experiment: str, seq: int = 0, number: int = 0, previous: bytes = GENESIS) -> Iterator[Entry]:
        """From the first event, or after the one with this sequence number, place in its chain and hash."""
        with self.storage:
            rows = self.connection.execute(
                f"SELECT {_ROW} FROM events WHERE experiment = ? AND seq > ? ORDER BY seq", (experiment, seq)
            )
            yield from read_ahead(check_chain(experiment, rows, previous, number))

    def entry(self, experiment: str, seq: int, number: int) -> Entry:
        """One event, checked against the hash before it. `number` is its place in its chain."""
        query = f"SELECT {_ROW} FROM events WHERE experiment = ? AND seq <= ? ORDER BY seq DESC LIMIT 2"
        rows = self.query(query, experiment, seq)
        if rows[0][0] != seq:
            raise IndexError(seq)
        (entry,) = check_chain(experiment, rows[:1], rows[1][4] if rows[1:] else GENESIS, number - 1)
        return entry

    def summary(self, experiment: str) -> tuple[bytes, bytes] | None:
        """The cached summary, and the hash of the last event that it takes into account."""
        rows = self.query("SELECT body, head FROM summaries WHERE experiment = ?", experiment)
        return rows[0] if rows else None

    def attached(self, seq: int, ref: Ref) -> Content | None:
        rows = self.query("SELECT attached FROM events WHERE seq = ? AND attached IS NOT NULL", seq)
        return OpenPack(rows[0][0]).get(ref) if rows else None

    def material(self, ref: Ref) -> Content | None:
        if self._last_pack is not None and (found := self._last_pack.get(ref)):  # neighbours are packed together
            return found
        rows = self.query("SELECT data FROM contents JOIN packs ON id = pack WHERE ref = ?", bytes.fromhex(ref))
        self._last_pack = self._open_pack(rows[0][0]) if rows else None
        return self._last_pack.get(ref) if self._last_pack else None


class StoredChain:
    """A ledger withholds nothing, so here a missing content is a fault."""

    def __init__(self, log: Log, experiment: str) -> None:
        self.log = log
        self.id = experiment
        self._current: Entry | None = None  # a replay asks for the contents of the event that it has just read
        self._open_pack = lru_cache(maxsize=1)(OpenPack)

    def entries(self, seq: int = 0, number: int = 0, previous: bytes = GENESIS) -> Iterator[Entry]:
        for entry in self.log.entries(self.id, seq, number, previous):
            self._current = entry
            yield entry

    def content(self, ref: Ref, seq: int | None = None) -> Content:
        found = None
        if self._current is not None and self._current.seq == seq and self._current.attached is not None:
            found = self._open_pack(self._current.attached).get(ref)
        elif seq is not None:
            found = self.log.attached(seq, ref)
        if (found := found or self.log.material(ref)) is None:
            named_by = "" if seq is None else f", named by event {seq},"
            raise BrokenLog(f"content {ref}{named_by} is missing or altered")
        return found
