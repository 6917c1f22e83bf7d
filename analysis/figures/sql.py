"""Running a registered query. It may come from a stranger's bundle, so it can only read, and only for so long."""

import math
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import islice
from typing import Any

from analysis.figures.scope import Exclusions, Scope
from analysis.figures.table import Row, Table
from analysis.projection import TABLES, create_tables, fill_tables, insert
from analysis.score_table import flat
from ledger.design import as_label

BASE_STEPS = 2_000_000
STEPS_PER_ROW = 200
MAX_ROWS = 100_000
MAX_VALUE_BYTES = 4096
MAX_HEAP_BYTES = 256 * 2**20

_STEPS_PER_TICK = 1000
_DECIMALS = 12
# None of these reads a clock, draws a random number, or depends on how SQLite was built.
_FUNCTIONS = {
    *("abs", "coalesce", "ifnull", "iif", "nullif", "round", "sign", "typeof"),
    *("avg", "count", "max", "min", "sum", "total"),
    *("cume_dist", "dense_rank", "first_value", "lag", "last_value", "lead", "nth_value", "ntile", "percent_rank"),
    *("rank", "row_number"),
    *("glob", "instr", "length", "like", "lower", "ltrim", "rtrim", "substr", "substring", "trim", "upper"),
}
_LIMITS = {
    sqlite3.SQLITE_LIMIT_LENGTH: MAX_VALUE_BYTES,
    sqlite3.SQLITE_LIMIT_COLUMN: 100,
    sqlite3.SQLITE_LIMIT_EXPR_DEPTH: 100,
    sqlite3.SQLITE_LIMIT_COMPOUND_SELECT: 50,
    sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH: 100,
    sqlite3.SQLITE_LIMIT_VDBE_OP: 25_000,
}
_MAX_SELECTS = 200
_HARMLESS_TERMS = 1_000_000


class Unanswered(Exception):
    """Why a query gave no result."""


def try_query(query: str, by: Sequence[str]) -> None:
    """On empty tables. Raises Unanswered."""
    with closing(_empty_database()) as connection:
        _execute(connection, query, len(by) + 1, BASE_STEPS)


class Database:
    """The projections of one scope. A table is filled when a query first reads it."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._connection = _empty_database()
        self._filled: set[str] = set()
        self._exclusions: Exclusions | None = None

    def close(self) -> None:
        self._connection.close()

    def table(self, query: str, by: tuple[str, ...], exclusions: Exclusions) -> Table:
        try:
            read = _tables_read(query, len(by) + 1)
            if self._scope.replay.answers_withheld and read & {"scores", "cells"}:
                raise Unanswered("the answers that it reads are withheld")
            self._fill(read, exclusions)
            size = sum(self._connection.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in read)
            found = _execute(self._connection, query, len(by) + 1, BASE_STEPS + STEPS_PER_ROW * size)
            rows = {tuple(map(as_label, key)): _row(value) for *key, value in found}
            if len(rows) < len(found):
                raise Unanswered("it gives two rows for one group")
        except Unanswered as error:
            return Table("sql", by, [], "rows", f"the query failed: {error}")
        for key, row in rows.items():
            row.key = key
        ordered = [rows[key] for key in self._scope.in_order(rows, by)]
        return Table("sql", by, ordered, "rows", None if rows or by else "the query gave no row")

    def _fill(self, tables: set[str], exclusions: Exclusions) -> None:
        scope, connection = self._scope, self._connection
        fill_tables(scope, connection, tables - self._filled - {"scores"})
        self._filled |= tables
        if "scores" in tables and exclusions != self._exclusions:
            connection.execute("DELETE FROM scores")
            insert(connection, "scores", map(flat, scope.without(scope.rows, exclusions)))
            self._exclusions = exclusions
        connection.commit()


def _row(value: object) -> Row:
    if isinstance(value, int):
        return Row.of(value, 1, 0)
    if isinstance(value, float) and math.isfinite(value):
        return Row.of(round(value, _DECIMALS) + 0.0, 1, 0)
    return Row.undefined("the query gave no number", 0, 1)


def _empty_database() -> sqlite3.Connection:
    # With no name, SQLite keeps a bounded cache in memory and the rest in a file that it deletes.
    connection = sqlite3.connect("", cached_statements=0)
    connection.execute("PRAGMA temp_store = FILE")
    connection.execute("PRAGMA journal_mode = OFF")
    for arguments in (1, 2):
        connection.create_function("round", arguments, _round, deterministic=True)
    create_tables(connection)
    return connection


def _round(value: Any, places: Any = 0) -> float | None:
    """Halves go away from zero, as the number is written. SQLite's own gives 2.52 or 2.53 for 2.525, by version."""
    try:
        step = Decimal(1).scaleb(-min(max(int(places), 0), 30))
        return float(Decimal(repr(float(value))).quantize(step, ROUND_HALF_UP, Context(prec=400)))
    except (TypeError, ValueError, ArithmeticError):  # NULL, or no finite number
        return None


def _tables_read(query: str, columns: int) -> set[str]:
    read: set[str] = set()
    with closing(_empty_database()) as connection:
        _execute(connection, query, columns, BASE_STEPS, read)
    return read


def _may_balloon(query: str) -> bool:
    """SQLite pastes each SELECT into those that use it, so sizes can multiply before any step or check is run."""
    terms = [1 + len(part) // 2 for part in re.split("select|values", query, flags=re.IGNORECASE)]
    return math.prod(terms) * max(terms) > _HARMLESS_TERMS


def _execute(
    connection: sqlite3.Connection, query: str, columns: int, steps: int, read: set[str] | None = None
) -> list[Any]:
    ticks = selects = 0
    refusals: list[str] = []

    def authorize(action: int, table: str | None, name: str | None, database: str | None, _: str | None) -> int:
        nonlocal selects
        selects += action == sqlite3.SQLITE_SELECT
        if selects > _MAX_SELECTS:
            refusals.append(f"it expands to more than {_MAX_SELECTS} SELECTs")
        elif action == sqlite3.SQLITE_FUNCTION:
            if (name or "").lower() not in _FUNCTIONS:
                refusals.append(f"the function {name} is not allowed")
        elif action == sqlite3.SQLITE_READ:
            if (own := (table or "").lower()) in TABLES:
                if read is not None:
                    read.add(own)
            elif database is not None or own.startswith(("sqlite_", "pragma_", "dbstat")):
                refusals.append(f"{table} is not a projection table")
        elif action not in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_RECURSIVE):
            refusals.append("it may only read the projection tables")
        return sqlite3.SQLITE_DENY if refusals else sqlite3.SQLITE_OK

    def out_of_steps() -> bool:
        nonlocal ticks
        ticks += 1
        if ticks * _STEPS_PER_TICK > steps:
            refusals.append(f"it takes more than {steps:,} steps")
        return bool(refusals)

    if _may_balloon(query):
        # This holds for the whole process and cannot be lifted, so plain queries leave it alone.
        connection.execute(f"PRAGMA hard_heap_limit = {MAX_HEAP_BYTES}")
    usual = {category: connection.setlimit(category, limit) for category, limit in _LIMITS.items()}
    connection.set_authorizer(authorize)
    connection.set_progress_handler(out_of_steps, _STEPS_PER_TICK)
    try:
        with closing(connection.execute(query)) as cursor:
            if len(cursor.description or ()) != columns:
                raise Unanswered(f"it must give {columns} column(s): one for each field in `by`, then the value")
            return _bounded(cursor)
    except (sqlite3.Error, sqlite3.Warning, ValueError, MemoryError) as error:
        raise Unanswered(
            refusals[0] if refusals else str(error) or f"it needs more than {MAX_HEAP_BYTES // 2**20} MB"
        ) from None
    finally:
        connection.set_authorizer(None)
        connection.set_progress_handler(None, 0)
        for category, limit in usual.items():
            connection.setlimit(category, limit)


def _bounded(cursor: sqlite3.Cursor) -> list[Any]:
    rows, size = [], 0
    for row in islice(cursor, MAX_ROWS + 1):
        rows.append(row)
        size += sum(len(str(cell).encode()) for cell in row)
        if len(rows) > MAX_ROWS or size > MAX_ROWS * 250:
            raise Unanswered(f"it gives more than {MAX_ROWS:,} rows or 25 MB")
    return rows
