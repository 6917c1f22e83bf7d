"""How the page reads an experiment's tables.

It reads in a thread, and leaves long scans to SQLite, which does not hold Python's lock against the ledger's writer.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import anyio
import msgspec

from earmark.analysis.state.replay import Replay
from earmark.dispatcher.engine.service import Dispatcher
from earmark.ledger.errors import EarmarkError, Refused
from earmark.ledger.format.cells import Cell, CellState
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
_IN_ROW = {name: f"'$[{position}]'" for position, name in enumerate(CellRow.__struct_fields__)}
_IN_ROW |= {name: f"{_IN_ROW['cell'][:-1]}[{position}]'" for position, name in enumerate(Cell.__struct_fields__)}
_DECIDING_THE_STATE = ("stage", "seat", "pass_", "in_force", "outcome", "retry_allowed", "ask_again", "counted")


@contextmanager
def opened(dispatcher: Dispatcher, name: str) -> Iterator[tuple[Log, Replay]]:
    """Call it in a worker thread. The writer rebuilds stale tables first, or every view would replay them."""

    async def rebuild() -> None:
        with suppress(EarmarkError):  # a full disk does not stop a reader, and damage is met again below
            async with dispatcher.loaded.held(name):
                pass

    path = dispatcher.scheduler.recorder.log.path
    with Log(path) as log:
        if replay := Replay.stored(log.chain(name)):
            yield log, replay
            return
    anyio.from_thread.run(rebuild)
    with Log(path) as log:
        yield log, Replay.open(log.chain(name))


def intervals(replay: Replay) -> list[Interval]:
    experiment = replay.experiment
    query = (
        "SELECT '[' || coalesce(group_concat(CAST(body AS TEXT)), '') || ']' FROM state_intervals WHERE experiment = ?"
    )
    ((ended,),) = _select(experiment.intervals, query)
    return [*msgspec.json.decode(ended, type=list[Interval]), experiment.interval]


def letters(replay: Replay) -> dict[str, str]:
    """By seat, the state of each cell as one letter, in dispatch order. One cell speaks for all that are like it."""
    cells = replay.experiment.cells
    alike = _fields(*_DECIDING_THE_STATE)
    query = f"SELECT id, json_group_array(place) FROM state_cells WHERE experiment = ? GROUP BY {alike}"
    by_place = [("", "")] * cells.registered
    for cell_id, places in _select(cells.all, query):
        row = cells.all[cell_id]
        mark = row.cell.seat, _LETTERS[replay.state_of(row)]
        for place in msgspec.json.decode(places):
            by_place[place - 1] = mark
    by_seat = defaultdict(list)
    for seat, letter in by_place:
        by_seat[seat].append(letter)
    return {seat: "".join(states) for seat, states in by_seat.items()}


def cell_at(replay: Replay, seat: str, place: int) -> CellRow:
    """`place` counts that seat's cells, from 0."""
    cells = replay.experiment.cells.all
    of_seat = f"experiment = ? AND place > 0 AND {_fields('seat')} = ?"
    if found := _select(
        cells, f"SELECT id FROM state_cells WHERE {of_seat} ORDER BY place LIMIT 1 OFFSET ?", seat, place
    ):
        return cells[found[0][0]]
    raise Refused(f"{replay.experiment.id} has no cell at place {place} of seat {seat!r}")


def _fields(*names: str) -> str:
    return f"json_extract(CAST(body AS TEXT), {', '.join(_IN_ROW[name] for name in names)})"


def _select(rows: Rows[Any], query: str, *parameters: object) -> list[Any]:
    assert isinstance(rows.store, SqlStore)
    if rows.store.temporary:
        rows.spill()
    return rows.store.query(query, *parameters)
