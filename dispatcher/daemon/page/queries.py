"""How the page reads an experiment's tables.

It reads in a thread, and leaves long scans to SQLite, which does not hold Python's lock against the ledger's writer.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import anyio
import msgspec

from earmark.analysis.state.replay import Replay
from earmark.dispatcher.engine.service import Dispatcher
from earmark.ledger.errors import EarmarkError, Refused
from earmark.ledger.format.cells import Cell, CellState
from earmark.ledger.rules.attempt import Attempt
from earmark.ledger.rules.rows import Rows
from earmark.ledger.rules.tables import CellRow
from earmark.ledger.rules.timeline import Interval
from earmark.ledger.store.projections import SqlStore
from earmark.ledger.store.reader import Log

_LETTERS: dict[CellState, str] = {
    "valid": "v",
    "invalid": "i",
    "unread": "u",
    "failed": "f",
    "in_doubt": "d",
    "in_flight": "s",
    "dropped": "x",
    "pending": "p",
}
_DECIDING_THE_STATE = (
    "stage",
    "seat",
    "pass_",
    "in_force",
    "outcome",
    "retry_allowed",
    "ask_again",
    "counted",
    "skipped",
)


def _paths(kind: type[CellRow | Attempt]) -> dict[str, str]:
    """Where each field, and each field of its cell, stands in a row's JSON."""
    paths = {name: f"$[{position}]" for position, name in enumerate(kind.__struct_fields__)}
    return {name: f"{paths['cell']}[{position}]" for position, name in enumerate(Cell.__struct_fields__)} | paths


def _fields(paths: dict[str, str], *names: str) -> str:
    return f"json_extract(CAST(body AS TEXT), {', '.join(repr(paths[name]) for name in names)})"


cell_fields = partial(_fields, _paths(CellRow))
attempt_field = partial(_fields, _paths(Attempt))
# The seat is ?3. The first test reads no JSON, and rules out most cells.
CELL_IS_OF_SEAT = f"instr(id, '/' || ?3 || '/') AND {cell_fields('seat')} = ?3"
_OF_SEAT = f"FROM state_cells WHERE experiment = ?1 AND place BETWEEN 1 AND ?2 AND {CELL_IS_OF_SEAT}"


@contextmanager
def opened(dispatcher: Dispatcher, name: str) -> Iterator[tuple[Log, Replay]]:
    """Call it in a worker thread. The writer brings stale tables up to date first, or every view would replay them."""

    async def update() -> None:
        with suppress(EarmarkError):  # a full disk does not stop a reader, and damage is met again below
            async with dispatcher.loaded.held(name):
                dispatcher.scheduler.keep_tables_current()

    path = dispatcher.scheduler.recorder.log.path
    with Log(path) as log:
        if (replay := Replay.stored(log.chain(name))) and not replay.unwritten_rows:
            yield log, replay
            return
    anyio.from_thread.run(update)
    with Log(path) as log:
        yield log, Replay.open(log.chain(name))


def intervals(replay: Replay) -> list[Interval]:
    query = (
        "SELECT '[' || coalesce(group_concat(CAST(body AS TEXT)), '') || ']' FROM state_intervals WHERE experiment = ?"
    )
    ((ended,),) = select(replay, query)
    return [*msgspec.json.decode(ended, type=list[Interval]), replay.experiment.interval]


def letters(replay: Replay) -> dict[str, str]:
    """By seat, the state of each cell in force as one letter, in dispatch order. One cell speaks for all like it."""
    cells, alike = replay.experiment.cells, cell_fields(*_DECIDING_THE_STATE)
    query = f"SELECT id, json_group_array(place) FROM state_cells WHERE experiment = ? AND +place <= ? GROUP BY {alike}"
    by_place = [("", "")] * cells.in_force
    for cell_id, places in select(replay, query, cells.in_force):
        row = cells.all[cell_id]
        mark = row.cell.seat, _LETTERS[replay.state_of(row)]
        for place in msgspec.json.decode(places):
            by_place[place - 1] = mark
    by_seat = defaultdict(list)
    for seat, letter in by_place:
        by_seat[seat].append(letter)
    return {seat: "".join(states) for seat, states in by_seat.items()}


def alike_unsent(replay: Replay) -> dict[str, int]:
    """Of the cells that wait or were dropped: the first of each set that is so for one reason, and the set's size."""
    missing = cell_fields("in_force") + " IS NOT 0" if replay.experiment.dropped_passes else "unanswered IS NOT NULL"
    query = (
        f"SELECT id, min(place), count(*) FROM state_cells WHERE experiment = ? AND {missing} AND unusable IS NULL "
        f"GROUP BY {cell_fields(*_DECIDING_THE_STATE, 'sources')}"
    )
    cells = replay.experiment.cells.all
    return {cell_id: count for cell_id, _, count in select(replay, query) if cells[cell_id].outcome != "in_flight"}


def held_after_ending(replay: Replay) -> tuple[int, int]:
    """How many attempts, and their amount."""
    if not replay.experiment.spend.by_basis["held"]:
        return 0, 0
    sums = f"count(*), coalesce(sum({attempt_field('committed')}), 0)"
    ((count, amount),) = select(replay, f"SELECT {sums} FROM state_attempts WHERE experiment = ? AND held > 0")
    return count, amount


def cell_at(replay: Replay, seat: str, place: int) -> CellRow:
    """`place` counts that seat's cells in force, from 0."""
    cells = replay.experiment.cells
    query = f"SELECT id {_OF_SEAT} ORDER BY place LIMIT 1 OFFSET ?4"
    if found := select(replay, query, cells.in_force, seat, place):
        return cells.all[found[0][0]]
    raise Refused(f"{replay.experiment.id} has no cell at place {place} of seat {seat!r}")


def place_in_seat(replay: Replay, row: CellRow) -> int:
    ((count,),) = select(replay, f"SELECT count(*) {_OF_SEAT}", row.place - 1, row.cell.seat)
    return int(count)


def select(replay: Replay, query: str, *parameters: object) -> list[Any]:
    """The query's first parameter is the experiment, which is supplied here."""
    assert isinstance(replay.store, SqlStore)
    for rows in replay.experiment.tables if replay.store.temporary else ():
        rows.spill()
    waiting = [_with_changes(rows, replay.store.experiment) for rows in replay.experiment.tables if rows.changed_count]
    if waiting:
        replay.store.connection.execute("PRAGMA temp_store = MEMORY")  # a long sort would need room on the disk
        query = f"WITH {', '.join(waiting)} {query}"
    return replay.store.query(query, *parameters)


def _with_changes(rows: Rows[Any], experiment: str) -> str:
    """A table expression that hides the table, and adds the rows that the writer could not store, as on a full disk."""
    name, columns = rows.table.name, ("experiment", *rows.table.columns)
    changes = msgspec.json.encode([(experiment, *values, body.decode()) for *values, body in rows.changes()])
    each = f"json_each(CAST(x'{changes.hex()}' AS TEXT))"  # a parameter would renumber those of the query
    fields = ", ".join(f"json_extract(value, '$[{position}]')" for position in range(len(columns)))
    kept = f"SELECT * FROM main.{name} WHERE number NOT IN (SELECT json_extract(value, '$[1]') FROM {each})"
    return f"{name} AS ({kept} UNION ALL SELECT {fields} FROM {each} ORDER BY number)"
