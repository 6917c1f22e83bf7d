"""Where an experiment's rows are kept: in its ledger, or in a temporary database while it is replayed from nothing.

In the ledger they are a cache, written in the commit of the last event that they cover. Table `state` stamps them
with that event's hash and with the code that made them. Deleting any row deletes its stamp, by a trigger.
"""

import sqlite3
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from earmark.ledger.errors import Refused, StorageError
from earmark.ledger.rules.rows import Key, Rows, Table, Values
from earmark.ledger.rules.tables import TABLES
from earmark.ledger.store.reader import Log

_PAGE_ROWS = 256
_ROWS_PER_COPY = 2048
_STAMP = "INSERT OR REPLACE INTO state VALUES (?, ?, ?, ?)"


def has_tables(connection: sqlite3.Connection) -> bool:
    wanted = {"state": ("head", "code", "body")} | {table.name: table.columns for table in TABLES}
    query = "SELECT name FROM pragma_table_info(?) ORDER BY cid"
    indexes = {f"{table.name}_by_{column}" for table in TABLES for column in (*table.identity[1:], *table.indexes)}
    triggers = {f"{table.name}_deleted" for table in TABLES}
    return indexes | triggers <= {name for (name,) in connection.execute("SELECT name FROM sqlite_master")} and all(
        [column for (column,) in connection.execute(query, (name,))] == ["experiment", *columns]
        for name, columns in wanted.items()
    )


def _no_room(error: sqlite3.Error) -> Refused:
    return Refused(f"a replay's temporary database cannot be written: {error}; set TMPDIR to a folder with room")


def index_sql(table: Table, column: str) -> str:
    name = table.name
    return f"CREATE INDEX {name}_by_{column} ON {name} (experiment, {column}) WHERE {column} IS NOT NULL"


@cache
def _upsert_sql(table: Table, unchanged: tuple[str, ...]) -> str:
    # SQLite rewrites the index of every column that is set, so the key and the unchanged are left out.
    columns = (column for column in (*table.indexes, "body") if column not in unchanged)
    changing = ", ".join(f"{column} = excluded.{column}" for column in columns)
    return f"INSERT INTO {table.name} VALUES (?{', ?' * len(table.columns)}) ON CONFLICT DO UPDATE SET {changing}"


class SqlStore:
    temporary = False
    connection: sqlite3.Connection

    def __init__(self, experiment: str, *, empty: bool) -> None:
        self.experiment = experiment
        self.empty = empty  # nothing was written yet, so nothing is looked for

    def query(self, sql: str, *parameters: object) -> list[Any]:
        raise NotImplementedError

    def _by(self, table: Table, column: str) -> str:
        """With no statistics, SQLite would rather walk all of an experiment's rows than use an index."""
        return table.name if column == "number" else f"{table.name} INDEXED BY {table.name}_by_{column}"

    def find(self, table: Table, key: Key) -> bytes | None:
        if self.empty or (type(key) is int and key.bit_length() > 63):
            return None
        found = self.query(
            f"SELECT body FROM {self._by(table, table.key)} WHERE experiment = ? AND {table.key} = ?", key
        )
        return found[0][0] if found else None

    def page(self, table: Table, index: str, after: int) -> list[tuple[int, Key, bytes]]:
        return self._page(table, f"{index}, {table.key}, body", index, after)

    def _page(self, table: Table, columns: str, index: str, after: int) -> list[Any]:
        """It never ends between two rows of one position: one that has moved there, and one yet to be moved away."""
        if self.empty:
            return []
        later = f"FROM {self._by(table, index)} WHERE experiment = ?1 AND {index} > ?2"
        last = f"SELECT max({index}) FROM (SELECT {index} {later} ORDER BY {index} LIMIT {_PAGE_ROWS})"
        return self.query(f"SELECT {columns} {later} AND {index} <= ({last}) ORDER BY {index}", after)

    def values(self, table: Table) -> Iterator[Values]:
        after = 0
        while page := self._page(table, ", ".join(table.columns), "number", after):
            yield from page
            after = page[-1][0]

    def write(self, table: Table, rows: Iterator[Values], unchanged: tuple[str, ...] = ()) -> None:
        self.connection.executemany(_upsert_sql(table, unchanged), map((self.experiment,).__add__, rows))


class TemporaryStore(SqlStore):
    """The database is made at the first write, which a small experiment never reaches, and an index at first use."""

    temporary = True

    def __init__(self) -> None:
        super().__init__("", empty=True)
        self._indexed: set[tuple[str, str]] = set()

    @cached_property
    def connection(self) -> sqlite3.Connection:  # type: ignore[override]
        connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, connection.close)
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000; BEGIN")
        for table in TABLES:
            columns = ", ".join(table.columns[1:])
            connection.execute(f"CREATE TABLE {table.name} (experiment, number INTEGER PRIMARY KEY, {columns})")
        return connection

    def _by(self, table: Table, column: str) -> str:
        if column != "number" and (table.name, column) not in self._indexed:
            try:
                self.connection.execute(index_sql(table, column))
            except sqlite3.OperationalError as error:
                raise _no_room(error) from None
            self._indexed.add((table.name, column))
        return super()._by(table, column)

    def query(self, sql: str, *parameters: object) -> list[Any]:
        try:
            return self.connection.execute(sql, ("", *parameters)).fetchall()
        except sqlite3.OperationalError as error:  # a read can push changed pages out of the cache
            raise _no_room(error) from None

    def write(self, table: Table, rows: Iterator[Values], unchanged: tuple[str, ...] = ()) -> None:
        try:
            super().write(table, rows, unchanged)
        except sqlite3.OperationalError as error:
            raise _no_room(error) from None
        self.empty = False

    def write_ahead(self, rows: Rows[Any]) -> None:
        rows.spill()


class Projection(NamedTuple):
    """An experiment as of one event."""

    head: bytes
    code: str
    body: bytes
    tables: Sequence[Rows[Any]]


def _values(rows: Rows[Any]) -> Iterator[Values]:
    """Every row by number, as it would be stored now."""
    assert isinstance(rows.store, SqlStore)
    changed = {one[0]: one for one in rows.changes()}
    for stored in rows.store.values(rows.table):
        yield changed.pop(stored[0], stored)
    yield from changed.values()


def first_difference(stored: Projection, fresh: Projection) -> str | None:
    for ours, theirs in zip(stored.tables, fresh.tables, strict=True):
        for number, (found, due) in enumerate(zip_longest(_values(ours), _values(theirs)), 1):
            if found != due:
                return f"row {number} of table `{ours.table.name}`"
    return None if stored.body == fresh.body else "table `state`"


class LedgerStore(SqlStore):
    def __init__(self, log: Log, experiment: str, *, empty: bool = False) -> None:
        super().__init__(experiment, empty=empty)
        self.log = log
        self.connection = log.connection
        self.run_on_writer: Callable[[Iterator[None]], object] | None = None  # takes steps in the writer's thread
        self._is_failing = False

    def query(self, sql: str, *parameters: object) -> list[Any]:
        return self.log.query(sql, self.experiment, *parameters)

    def state(self, code: str) -> tuple[bytes, bytes] | None:
        """The stamp's hash and the body, if that code stored them."""
        with self.log.storage:
            if not has_tables(self.connection):
                return None
        found = self.query("SELECT head, CAST(body AS BLOB) FROM state WHERE experiment = ? AND code = ?", code)
        return found[0] if found else None

    def require_stamp(self) -> None:
        """For a writer that has had the experiment open while someone may have deleted its rows."""
        if not (self.empty or self.query("SELECT 1 FROM state WHERE experiment = ?")):
            raise Refused(
                f"cached rows of {self.experiment} were deleted while this writer had it open. Nothing is lost: "
                "stop the daemon or the run and try again, and they are rebuilt from the events"
            )

    def last_number(self, table: Table) -> int:
        return self.query(f"SELECT max(number) FROM {table.name} WHERE experiment = ?")[0][0] or 0

    def save(self, projection: Projection, limit: int | None = None) -> None:
        """Within the writer's transaction. A stamp that someone has deleted is not put back."""
        for table in TABLES if self.empty else ():
            self.connection.execute(f"DELETE FROM {table.name} WHERE experiment = ?", (self.experiment,))
        for rows in projection.tables:
            if rows.changed_count:
                self.write(rows.table, rows.changes(limit), () if rows.reordered else rows.table.steady)
        update = "UPDATE state SET head = ?2, code = ?3, body = ?4 WHERE experiment = ?1"
        self.connection.execute(_STAMP if self.empty else update, (self.experiment, *projection[:3]))

    def saved(self, projection: Projection, limit: int | None = None) -> None:
        self.empty = self._is_failing = False
        for rows in projection.tables:
            if rows.changed_count or rows.reordered:
                rows.written(limit)

    def write_ahead(self, rows: Rows[Any]) -> None:
        try:
            if self.run_on_writer and not self._is_failing:
                self.run_on_writer(self.save_ahead(rows))
        except StorageError:  # what is left goes with the events, whose commit is tried again
            self._is_failing = True

    def save_ahead(self, rows: Rows[Any]) -> Iterator[None]:
        """Write all but the last few changes in short transactions. The stamp is void until the next `save`."""
        unstamped = Projection(b"", "", b"", [rows])
        while rows.changed_count > _ROWS_PER_COPY:
            with self.log.storage, self.connection:
                self.connection.execute("BEGIN IMMEDIATE")
                self.save(unstamped, _ROWS_PER_COPY)
            self.saved(unstamped, _ROWS_PER_COPY)
            yield

    def replace_with(self, fresh: Projection) -> Iterator[None]:
        """Yields between short transactions, so that other work can go on. The stamp goes first and comes last."""
        self.query("DELETE FROM state WHERE experiment = ?")
        for rows in fresh.tables:
            while last := self.last_number(rows.table):
                yield
                self.query(f"DELETE FROM {rows.table.name} WHERE experiment = ? AND number > ?", last - _ROWS_PER_COPY)
            values = _values(rows)
            while some := list(islice(values, _ROWS_PER_COPY)):
                yield
                with self.log.storage, self.connection:
                    self.connection.execute("BEGIN IMMEDIATE")
                    self.write(rows.table, iter(some))
        self.query(_STAMP, *fresh[:3])
