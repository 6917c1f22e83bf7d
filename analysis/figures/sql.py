"""Running a registered query. It may come from a stranger's bundle, so it can only read, and only for so long."""

import math
from collections.abc import Sequence
from contextlib import closing

import apsw

from earmark.analysis.figures.score_set import Exclusions, ScoreSet
from earmark.analysis.figures.sql_limits import HEAP_LOCK, Unanswered, connect, run
from earmark.analysis.figures.sql_tables import TABLES, create_tables, insert, rows_of
from earmark.analysis.figures.table import FigureRow, FigureTable
from earmark.analysis.state.scores import flat
from earmark.ledger.design import as_label

BASE_STEPS = 2_000_000
STEPS_PER_ROW = 200

_DECIMALS = 12


def tables_read(query: str, by: Sequence[str]) -> set[str]:
    """Found by running it on empty tables. Raises Unanswered."""
    with HEAP_LOCK, closing(_empty_database()) as connection:
        return run(connection, query, TABLES, len(by) + 1, BASE_STEPS)[1]


class Database:
    """The projections of one score set. A table is filled when a query first reads it."""

    def __init__(self, score_set: ScoreSet) -> None:
        self._score_set = score_set
        self._connection = _empty_database()
        self._filled: set[str] = set()
        self._exclusions: Exclusions | None = None

    def close(self) -> None:
        self._connection.close()

    def table(self, query: str, by: tuple[str, ...], exclusions: Exclusions) -> FigureTable:
        try:
            read = tables_read(query, by)
            if self._score_set.replay.answers_withheld and read & {"scores", "cells"}:
                raise Unanswered("the answers that it reads are withheld")
            with HEAP_LOCK, self._connection:
                self._fill(read, exclusions)
                size = sum(self._connection.execute(f"SELECT count(*) FROM {name}").get for name in read)
            with HEAP_LOCK:
                found, _ = run(self._connection, query, TABLES, len(by) + 1, BASE_STEPS + STEPS_PER_ROW * size)
            rows = {tuple(map(as_label, key)): _row(value) for *key, value in found}
            if len(rows) < len(found):
                raise Unanswered("it gives two rows for one group")
        except Unanswered as error:
            return FigureTable("sql", by, [], "rows", f"the query failed: {error}")
        for key, row in rows.items():
            row.key = key
        ordered = [rows[key] for key in self._score_set.in_order(rows, by)]
        return FigureTable("sql", by, ordered, "rows", None if rows or by else "the query gave no row")

    def _fill(self, tables: set[str], exclusions: Exclusions) -> None:
        score_set, connection = self._score_set, self._connection
        for table in tables - self._filled - {"scores"}:
            insert(connection, table, rows_of(score_set, table))
        self._filled |= tables
        if "scores" in tables and exclusions != self._exclusions:
            connection.execute("DELETE FROM scores")
            insert(connection, "scores", map(flat, score_set.without(score_set.rows, exclusions)))
            self._exclusions = exclusions


def _row(value: object) -> FigureRow:
    if isinstance(value, int):
        return FigureRow.of(value, 1, 0)
    if isinstance(value, float) and math.isfinite(value):
        return FigureRow.of(round(value, _DECIMALS) + 0.0, 1, 0)
    return FigureRow.undefined("the query gave no number", 0, 1)


def _empty_database() -> apsw.Connection:
    with HEAP_LOCK:
        connection = connect()
        create_tables(connection)
    return connection
