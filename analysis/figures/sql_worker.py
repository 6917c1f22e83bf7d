"""One query within its limits, run in this process or in a worker process that ends itself if it grows too large.

The worker runs this file as a script, so it imports nothing of earmark.
"""

import marshal
import os
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

MAX_ROWS = 100_000
MAX_VALUE_BYTES = 4096
MAX_WORKER_BYTES = 256 * 2**20
TOO_LARGE = f"it needs more than {MAX_WORKER_BYTES // 2**20} MB"

_OUT_OF_MEMORY = 3
_WATCH_SECONDS = 0.005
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
    sqlite3.SQLITE_LIMIT_LENGTH: MAX_VALUE_BYTES,
    sqlite3.SQLITE_LIMIT_COLUMN: 100,
    sqlite3.SQLITE_LIMIT_EXPR_DEPTH: 100,
    sqlite3.SQLITE_LIMIT_COMPOUND_SELECT: 50,
    sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH: 100,
    sqlite3.SQLITE_LIMIT_VDBE_OP: 25_000,
}
_MAX_SELECTS = 200

Answer = tuple[list[Any], set[str]]
"""A query's rows, and the tables that it read."""


class Unanswered(Exception):
    """Why a query gave no result."""


def connect(path: str) -> sqlite3.Connection:
    connection = sqlite3.connect(path, cached_statements=0)
    connection.execute("PRAGMA temp_store = FILE")
    connection.execute("PRAGMA journal_mode = OFF")
    connection.execute("PRAGMA synchronous = OFF")  # it is scratch
    for arguments in (1, 2):
        connection.create_function("round", arguments, _round, deterministic=True)
    return connection


def _round(value: Any, places: Any = 0) -> float | None:
    """Halves go away from zero, as the number is written. SQLite's own gives 2.52 or 2.53 for 2.525, by version."""
    try:
        step = Decimal(1).scaleb(-min(max(int(places), 0), 30))
        return float(Decimal(repr(float(value))).quantize(step, ROUND_HALF_UP, Context(prec=400)))
    except (TypeError, ValueError, ArithmeticError):  # NULL, or no finite number
        return None


def run(connection: sqlite3.Connection, query: str, tables: list[str], columns: int, steps: int) -> Answer:
    """Raises Unanswered. Every limit set here belongs to this connection alone."""
    read: set[str] = set()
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
            if (own := (table or "").lower()) in tables:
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

    usual = {category: connection.setlimit(category, limit) for category, limit in _LIMITS.items()}
    connection.set_authorizer(authorize)
    connection.set_progress_handler(out_of_steps, _STEPS_PER_TICK)
    try:
        with closing(connection.execute(query)) as cursor:
            if len(cursor.description or ()) != columns:
                raise Unanswered(f"it must give {columns} column(s): one for each field in `by`, then the value")
            return _bounded(cursor), read
    except (sqlite3.Error, sqlite3.Warning, ValueError, MemoryError) as error:
        raise Unanswered(refusals[0] if refusals else str(error) or TOO_LARGE) from None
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


def run_in_worker(connection: sqlite3.Connection, query: str, tables: list[str], columns: int, steps: int) -> Answer:
    """As `run`, on a copy of the database. SQLite cannot bound the memory of one connection."""
    with TemporaryDirectory() as folder:
        path = str(Path(folder, "tables.sqlite"))
        with closing(connect(path)) as copy:
            connection.backup(copy)
        job = marshal.dumps((path, query, tables, columns, steps))
        worker = subprocess.run([sys.executable, "-P", __file__], input=job, capture_output=True)
    if worker.returncode == _OUT_OF_MEMORY:
        raise Unanswered(TOO_LARGE)
    if worker.returncode:  # no fault of the query's, so it must not become a verdict
        raise OSError(f"the SQL worker ended with status {worker.returncode}: {worker.stderr[-500:]!r}")
    answer: Answer | str = marshal.loads(worker.stdout)
    if isinstance(answer, str):
        raise Unanswered(answer)
    return answer


def _work() -> None:
    import psutil

    def watch() -> None:
        while process.memory_info().rss <= MAX_WORKER_BYTES:
            time.sleep(_WATCH_SECONDS)
        os._exit(_OUT_OF_MEMORY)

    process = psutil.Process()
    threading.Thread(target=watch, daemon=True).start()
    path, *job = marshal.loads(sys.stdin.buffer.read())
    try:
        sys.stdout.buffer.write(marshal.dumps(run(connect(path), *job)))
    except Unanswered as error:
        sys.stdout.buffer.write(marshal.dumps(str(error)))


if __name__ == "__main__":
    _work()
