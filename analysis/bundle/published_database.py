"""The rows of a bundle's database, against fresh ones. It may come from anyone, so only stored columns are read."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

from earmark.analysis.bundle.files import MAX_LINE_BYTES
from earmark.analysis.bundle.values import SCORE_VALUES, first_unequal
from earmark.analysis.figures.sql_tables import TABLES

_FIXED_COLUMNS: dict[str, Sequence[str]] = {
    "scores": SCORE_VALUES,
    "earlier_scores": SCORE_VALUES,
    "cells": ("id", "stage", "condition", "item", "seat", "pass", "order", "state"),
    "attempts": (
        *("attempt", "at", "cell", "stage", "seat", "outcome", "finish", "model", "provider"),
        *("prompt_tokens", "completion_tokens", "worst_case", "committed", "basis", "overran"),
    ),
    "covariates": ("item", "field", "value"),
    "lengths": ("item", "field", "characters", "words"),
    "gates": ("stage", "seat", "passed"),
    "checks": ("event", "name", "exit_code"),
}
_SCHEMA = "SELECT type, name, sql FROM sqlite_master ORDER BY name"


def first_wrong_table(published: Path, fresh: Path, *, whole: bool) -> str | None:
    """`whole` compares the schema and every column, and not only those that the format fixes."""
    try:
        with closing(_open(published)) as theirs, closing(_open(fresh)) as ours:
            schema = theirs.execute(_SCHEMA).fetchall()
            if whole and (schema != ours.execute(_SCHEMA).fetchall() or not _is_sound(theirs, published)):
                return "in its schema or its pages"
            # A view, a virtual table or a generated column would run the publisher's SQL.
            plain = {name for kind, name, sql in schema if kind == "table" and sql.startswith("CREATE TABLE ")}
            for table, columns in (TABLES if whole else _FIXED_COLUMNS).items():
                if table not in plain or not _stores(theirs, table, columns):
                    return f"table {table}"
                if row := first_unequal(_rows(theirs, table, columns), _rows(ours, table, columns)):
                    return f"table {table}, row {row:,}"
    except (sqlite3.Error, UnicodeError, AttributeError, TypeError) as error:
        return f"which cannot be read ({error})"
    return None


def _open(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_LINE_BYTES)
    connection.executescript("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON")
    return connection


def _is_sound(connection: sqlite3.Connection, path: Path) -> bool:
    pages, page_bytes, verdict = (
        connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size", "quick_check")
    )
    return bool(verdict == "ok" and pages * page_bytes == path.stat().st_size)


def _stores(connection: sqlite3.Connection, table: str, columns: Sequence[str]) -> bool:
    hidden = dict(connection.execute("SELECT name, hidden FROM pragma_table_xinfo(?)", (table,)))
    return hidden.keys() >= set(columns) and not any(hidden.values())


def _rows(connection: sqlite3.Connection, table: str, columns: Sequence[str]) -> Iterable[object]:
    return connection.execute(f"SELECT {', '.join(f'[{name}]' for name in columns)} FROM {table} NOT INDEXED")
