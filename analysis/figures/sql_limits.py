"""One query within its limits.

SQLite bounds memory for a whole library, not for a connection. apsw carries a copy of SQLite of its own, so the bound
never reaches the standard library's, which holds the ledger.
"""

import threading
from collections.abc import Container
from contextlib import ExitStack
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import islice
from typing import Any

import apsw

MAX_ROWS = 100_000
MAX_VALUE_BYTES = 4096
MAX_HEAP_BYTES = 256 * 2**20
TOO_LARGE = f"it needs more than {MAX_HEAP_BYTES // 2**20} MB"
HEAP_LOCK = threading.RLock()
"""Held for all work on these connections, so that no thread runs under the bound of another's query."""

_STEPS_PER_TICK = 1000
# None of these reads a clock, draws a random number, or depends on how SQLite was built.
_FUNCTIONS = {
    *("abs", "coalesce", "ifnull", "iif", "nullif", "round", "sign", "typeof"),
    *("avg", "count", "max", "min", "sum", "total"),
    *("cume_dist", "dense_rank", "first_value", "lag", "last_value", "lead", "nth_value", "ntile", "percent_rank"),
    *("rank", "row_number"),
    *("glob", "instr", "length", "like", "lower", "ltrim", "rtrim", "substr", "substring", "trim", "upper"),
}
_LIMITS = {
    apsw.SQLITE_LIMIT_LENGTH: MAX_VALUE_BYTES,
    apsw.SQLITE_LIMIT_COLUMN: 100,
    apsw.SQLITE_LIMIT_EXPR_DEPTH: 100,
    apsw.SQLITE_LIMIT_COMPOUND_SELECT: 50,
    apsw.SQLITE_LIMIT_LIKE_PATTERN_LENGTH: 100,
    apsw.SQLITE_LIMIT_VDBE_OP: 25_000,
}
_MAX_SELECTS = 200

Answer = tuple[list[Any], set[str]]
"""A query's rows, and the tables that it read."""


class Unanswered(Exception):
    """Why a query gave no result."""


def connect() -> apsw.Connection:
    # With no name, SQLite keeps a bounded cache in memory and the rest in a file that it deletes.
    connection = apsw.Connection("", statementcachesize=0)
    connection.config(apsw.SQLITE_DBCONFIG_DQS_DML, 1)  # registered queries may write text in double quotes
    connection.execute("PRAGMA temp_store = FILE")
    connection.execute("PRAGMA journal_mode = OFF")
    connection.execute("PRAGMA synchronous = OFF")  # it is scratch
    for arguments in (1, 2):
        connection.create_scalar_function("round", _round, arguments, deterministic=True)
    return connection


def _round(*arguments: Any) -> float | None:
    """Halves go away from zero, as the number is written. SQLite's own gives 2.52 or 2.53 for 2.525, by version."""
    value, places, *_ = *arguments, 0
    try:
        step = Decimal(1).scaleb(-min(max(int(places), 0), 30))
        return float(Decimal(repr(float(value))).quantize(step, ROUND_HALF_UP, Context(prec=400)))
    except (TypeError, ValueError, ArithmeticError):  # NULL, or no finite number
        return None


def run(connection: apsw.Connection, query: str, tables: Container[str], columns: int, steps: int) -> Answer:
    """Raises Unanswered. The caller holds HEAP_LOCK."""
    read: set[str] = set()
    ticks = selects = statements = 0
    refusals: list[str] = []

    def authorize(action: int, table: str | None, name: str | None, database: str | None, _: str | None) -> int:
        nonlocal selects
        selects += action == apsw.SQLITE_SELECT
        if selects > _MAX_SELECTS:
            refusals.append(f"it expands to more than {_MAX_SELECTS} SELECTs")
        elif action == apsw.SQLITE_FUNCTION:
            if (name or "").lower() not in _FUNCTIONS:
                refusals.append(f"the function {name} is not allowed")
        elif action == apsw.SQLITE_READ:
            if (own := (table or "").lower()) in tables:
                read.add(own)
            elif database is not None or own.startswith(("sqlite_", "pragma_", "dbstat")):
                refusals.append(f"{table} is not a projection table")
        elif action not in (apsw.SQLITE_SELECT, apsw.SQLITE_RECURSIVE):
            refusals.append("it may only read the projection tables")
        return apsw.SQLITE_DENY if refusals else apsw.SQLITE_OK

    def out_of_steps() -> bool:
        nonlocal ticks
        ticks += 1
        if ticks * _STEPS_PER_TICK > steps:
            refusals.append(f"it takes more than {steps:,} steps")
        return bool(refusals)

    def check_statement(cursor: apsw.Cursor, *_: object) -> bool:
        nonlocal statements
        if cursor.has_vdbe:  # a comment after the last semicolon has no program
            statements += 1
            if statements > 1:
                raise Unanswered("You can only execute one statement at a time.")
            if len(cursor.get_description()) != columns:
                raise wrong_columns
        return True

    wrong_columns = Unanswered(f"it must give {columns} column(s): one for each field in `by`, then the value")
    soft_limit = apsw.soft_heap_limit(-1)  # setting the hard limit lowers this one too
    hard_limit = apsw.hard_heap_limit(apsw.memory_used() + MAX_HEAP_BYTES)
    usual = {category: connection.limit(category, limit) for category, limit in _LIMITS.items()}
    connection.set_authorizer(authorize)
    connection.set_progress_handler(out_of_steps, _STEPS_PER_TICK)
    try:
        with ExitStack() as stack:
            cursor = connection.cursor()
            stack.callback(cursor.close, True)  # forced, since a refused query leaves statements unrun
            cursor.exec_trace = check_statement
            rows = _bounded(cursor.execute(query))
        if not statements:
            raise wrong_columns
        return rows, read
    except (apsw.Error, ValueError, MemoryError) as error:
        cause = TOO_LARGE if isinstance(error, apsw.NoMemError | MemoryError) else str(error)
        raise Unanswered(refusals[0] if refusals else cause) from None
    finally:
        apsw.hard_heap_limit(hard_limit)
        apsw.soft_heap_limit(soft_limit)
        connection.set_authorizer(None)
        connection.set_progress_handler(None, 0)
        for category, limit in usual.items():
            connection.limit(category, limit)


def _bounded(cursor: apsw.Cursor) -> list[Any]:
    rows, size = [], 0
    for row in islice(cursor, MAX_ROWS + 1):
        rows.append(row)
        size += sum(len(str(cell).encode()) for cell in row)
        if len(rows) > MAX_ROWS or size > MAX_ROWS * 250:
            raise Unanswered(f"it gives more than {MAX_ROWS:,} rows or 25 MB")
    return rows
