"""Telling a ledger from a copy of it, by two small files beside it that no copy can reproduce.

`LEDGER.home` is made once, and the ledger stores the time at which the file system last changed it (its ctime).
Copying or restoring a file sets that time afresh, whatever the tool preserves. A restart or a reboot does not.
So do chown and chmod, which are told apart by the new owner or mode on what is still the same file.

`LEDGER.mark` holds the number of the last event committed, so an older state put in the ledger's place is behind it.
It is written after each commit and never synced: a crash can leave it behind the ledger, but never ahead.
"""

import os
import sqlite3
from contextlib import suppress
from io import FileIO
from pathlib import Path

from earmark.ledger.store.reader import beside

_CREATE_HOME = "CREATE TABLE IF NOT EXISTS home (changed INTEGER, file TEXT, access TEXT)"
_MARK_BYTES = 8
_SAME_WRITE_NANOSECONDS = 20_000_000


class Home:
    """Only the holder of the writer's lock may make one."""

    def __init__(self, ledger: Path, connection: sqlite3.Connection, last_seq: int) -> None:
        self._home, self._mark = beside(ledger, "home"), beside(ledger, "mark")
        self._connection = connection
        self._open_mark: FileIO | None = None
        self.is_recorded = self.is_copy = False  # a new ledger, or one last written by 0.1.0
        if connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'home'").fetchone():
            self.is_recorded, self.is_copy = self._examine(last_seq)

    def _examine(self, last_seq: int) -> tuple[bool, bool]:
        """Whether the stored facts still hold, and whether this is a copy."""
        try:
            (changed, file, access), mark = _facts(self._home), self._mark.stat()
        except FileNotFoundError:
            return False, True
        stored = self._connection.execute("SELECT changed, file, access FROM home").fetchone()
        if stored is None:
            return False, True
        behind = last_seq < int.from_bytes(self._mark.read_bytes())
        if file == stored[1] and access != stored[2]:
            return False, behind
        # rsync passes over the unchanged home file, and puts back an old mark with its old modification time.
        restored = mark.st_ctime_ns - mark.st_mtime_ns > _SAME_WRITE_NANOSECONDS
        is_copy = behind or restored or changed != stored[0]
        return not is_copy, is_copy

    def record(self) -> None:
        """Within the writer's transaction. Until that commits, a copy stays one: its home file no longer matches."""
        for path, data in ((self._home, b""), (self._mark, bytes(_MARK_BYTES))):
            path.unlink(missing_ok=True)
            with path.open("xb", buffering=0) as file:
                file.write(data)
                os.fsync(file.fileno())
        if os.name == "posix":
            folder = os.open(self._home.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        forget_home(self._connection)
        self._connection.execute("INSERT INTO home VALUES (?, ?, ?)", _facts(self._home))

    def mark(self, last_seq: int) -> None:
        """After a commit, which stands even if this fails."""
        self.is_recorded = True
        with suppress(OSError):
            self._open_mark = self._open_mark or FileIO(self._mark, "r+")
            self._open_mark.seek(0)
            self._open_mark.write(last_seq.to_bytes(_MARK_BYTES))

    def close(self) -> None:
        if self._open_mark is not None:
            self._open_mark.close()


def _facts(path: Path) -> tuple[int, str, str]:
    stat = path.stat()
    return stat.st_ctime_ns, f"{stat.st_ino} {stat.st_mtime_ns}", f"{stat.st_uid} {stat.st_gid} {stat.st_mode:o}"


def forget_home(connection: sqlite3.Connection) -> None:
    """A ledger without a home is a copy wherever it is put."""
    connection.execute(_CREATE_HOME)
    connection.execute("DELETE FROM home")


def note_old_backup(connection: sqlite3.Connection) -> None:
    """0.1.0's `backup` left no sign but a count of schema changes of 1, so call this before any table is added."""
    if connection.execute("PRAGMA schema_version").fetchone() == (1,):
        connection.execute(_CREATE_HOME)
