"""The projection tables: what SQL rules query, and what an export publishes as a database."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from operator import attrgetter
from typing import Any, Protocol

from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.state.gates import worded
from earmark.analysis.state.missing import why_missing
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.scores import SCORE_COLUMNS, flat, flat_row
from earmark.ledger.format.cells import encode_exactly
from earmark.ledger.format.events import MaterialsChecked
from earmark.ledger.rules.attempt import Attempt

TABLES: dict[str, Sequence[str]] = {
    "scores": SCORE_COLUMNS,
    "earlier_scores": SCORE_COLUMNS,
    "cells": ("id", "stage", "condition", "item", "seat", "pass", "order", "state", "reason"),
    "attempts": (
        *("attempt", "at", "cell", "stage", "seat", "outcome", "finish", "model", "provider"),
        *("prompt_tokens", "completion_tokens", "worst_case", "committed", "basis", "overran"),
    ),
    "covariates": ("item", "field", "value"),
    "lengths": ("item", "field", "characters", "words"),
    "gates": ("stage", "seat", "passed", "missed"),
    "checks": ("event", "name", "exit_code"),
}
_INTEGERS = {
    *("pass", "attempt", "prompt_tokens", "completion_tokens", "worst_case", "committed", "overran"),
    *("characters", "words", "passed", "event", "exit_code"),
}
_cell_place = attrgetter("stage", "condition", "item", "seat", "pass_", "order")


class Connection(Protocol):
    """Of sqlite3 or of apsw."""

    def execute(self, sql: str, /) -> object: ...
    def executemany(self, sql: str, rows: Iterable[Any], /) -> object: ...


def write_projections(score_set: ScoreSet, connection: sqlite3.Connection) -> None:
    """Create and fill every table. They hold only what is always published, and scores."""
    create_tables(connection)
    for table in TABLES:
        insert(connection, table, rows_of(score_set, table))
    connection.commit()


def create_tables(connection: Connection) -> None:
    for table, columns in TABLES.items():
        # `value` is given no type, so that a number stays a number and an arm called "1" stays text.
        typed = (
            f'"{name}" {"INTEGER" if name in _INTEGERS else "" if name == "value" else "TEXT"}' for name in columns
        )
        connection.execute(f"CREATE TABLE {table} ({', '.join(typed)})")


def insert(connection: Connection, table: str, rows: Iterable[Sequence[object]]) -> None:
    connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(TABLES[table]))})", rows)


def rows_of(score_set: ScoreSet, table: str) -> Iterable[Sequence[object]]:
    experiment, items = score_set.replay.experiment, score_set.items.values()
    match table:
        case "scores":
            return map(flat, score_set.rows)
        case "earlier_scores":
            return map(flat_row, score_set.earlier_rows())
        case "cells":
            return _cells(score_set.replay)
        case "attempts":
            return map(_attempt, experiment.attempts.records())
        case "covariates":
            return ((one.id, field, _storable(value)) for one in items for field, value in one.covariates.items())
        case "lengths":
            return ((one.id, field, *map(_storable, sizes)) for one in items for field, sizes in one.lengths.items())
        case "gates":
            verdicts = (worded(experiment.design, one) for one in experiment.gates.values())
            return ((one.stage, one.seat, one.passed, "; ".join(one.missed)) for one in verdicts)
        case _:
            checks = ((entry.number, entry.event) for entry in experiment.history)
            return ((n, one.name, _storable(one.exit_code)) for n, one in checks if isinstance(one, MaterialsChecked))


def _cells(replay: Replay) -> Iterator[Sequence[object]]:
    for row in replay.experiment.cells.every_row():
        cell_id, cell, state = row.id, row.cell, replay.state_of(row)
        yield cell_id, *_cell_place(cell), state, why_missing(replay, cell_id, cell, state)


def _attempt(attempt: Attempt) -> Sequence[object]:
    cell, usage = attempt.cell, attempt.usage
    amounts = (usage and usage.prompt, usage and usage.completion, attempt.worst_case, attempt.committed)
    return (
        *(attempt.number, attempt.at, cell.id if cell.item else None, cell.stage, cell.seat),
        attempt.failure.cause if attempt.failure else attempt.phase.value,
        *(attempt.finish, attempt.model, attempt.provider),
        *map(_storable, amounts),
        *(attempt.basis, attempt.overran),
    )


def _storable(value: object) -> object:
    if type(value) is int and value.bit_length() < 64:
        return value
    if isinstance(value, list | dict):
        return encode_exactly(value).decode()
    if isinstance(value, Decimal) or type(value) is int:
        return float(Decimal(value))
    return value
