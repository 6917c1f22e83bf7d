"""Finding attempts and cells among many, and adding up spend by model. SQLite does the scanning."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from earmark.analysis.state.replay import Replay
from earmark.dispatcher.daemon.page.attempt_view import AttemptRow, attempt_row, shown_state
from earmark.dispatcher.daemon.page.queries import CELL_IS_OF_SEAT, attempt_field, cell_fields, select
from earmark.ledger.money import to_dollars

ATTEMPTS_A_PAGE = 10
MOST_CELLS = 12

_UNUSABLE = "FROM state_cells WHERE experiment = ?1 AND unusable IS NOT NULL"
_SHOWN = {
    "held": "held IS NOT NULL",
    "estimated": "unbilled IS NOT NULL AND held IS NULL",
    "overran": "overran IS NOT NULL",
    "invalid": f"number IN (SELECT {cell_fields('latest')} {_UNUSABLE} AND {cell_fields('outcome')} = 'invalid')",
    **{phase: f"no_reply IS NOT NULL AND {attempt_field('phase')} = '{phase}'" for phase in ("failed", "in_doubt")},
    "in_flight": f"{attempt_field('phase')} = 'in_flight'",
}


class Search(Struct, frozen=True):
    q: Annotated[str, Meta(max_length=1000)] = ""  # part of an item's id, or all of a cell's or a request's
    seat: str = ""
    show: Literal["", "held", "estimated", "overran", "invalid", "failed", "in_doubt", "in_flight"] = ""
    page: Annotated[int, Meta(ge=1, le=10**12)] = 1


class FoundCell(Struct, frozen=True):
    id: str
    state: str


class Found(Struct, frozen=True):
    attempts: list[AttemptRow]
    attempt_count: int
    page: int
    pages: int
    cells: list[FoundCell]
    cell_count: int


class ModelSpend(Struct, frozen=True):
    seat: str
    model: str
    committed: str
    current: bool


def find(replay: Replay, search: Search) -> Found:
    """Attempts come newest first. Cells are listed only for a text, those of that very item first."""
    experiment, text = replay.experiment, search.q.strip()
    cells, cell_numbers = _cells(replay, search, text) if text else ([], "[]")
    numbers = _attempts(replay, search, text, cell_numbers)
    pages = max(1, -(-len(numbers) // ATTEMPTS_A_PAGE))
    page = min(search.page, pages)
    listed = numbers[(page - 1) * ATTEMPTS_A_PAGE : page * ATTEMPTS_A_PAGE]
    return Found(
        [attempt_row(experiment, experiment.attempts[number]) for number in listed],
        len(numbers),
        page,
        pages,
        [FoundCell(cell, shown_state(replay, experiment.cells.all[cell])) for cell in cells[:MOST_CELLS]],
        len(cells),
    )


def _cells(replay: Replay, search: Search, text: str) -> tuple[list[str], str]:
    """Their ids, and their numbers as JSON. The first test reads no JSON, and rules out most cells."""
    item = cell_fields("item")
    matching = (
        "SELECT id, number FROM state_cells WHERE experiment = ?1 "
        f"AND instr(lower(id), lower(?2)) AND (id = ?2 OR instr(lower({item}), lower(?2))) "
        f"AND (?3 = '' OR {CELL_IS_OF_SEAT}) ORDER BY {item} != ?2, place"
    )
    query = f"SELECT json_group_array(id), json_group_array(number) FROM ({matching})"
    ((ids, numbers),) = select(replay, query, text, search.seat)
    return msgspec.json.decode(ids, type=list[str]), numbers


def _attempts(replay: Replay, search: Search, text: str, cell_numbers: str) -> Sequence[int]:
    if not (text or search.seat or search.show):
        return range(replay.experiment.attempt_count, 0, -1)
    conditions = [_SHOWN.get(search.show, "1"), f"(?3 = '' OR {attempt_field('seat')} = ?3)"]
    of_cell = f"{attempt_field('cell_number')} IN (SELECT value FROM json_each(?4))"
    conditions.append(f"(?2 = '' OR {of_cell} OR {attempt_field('request_id')} = ?2)")
    query = f"SELECT json_group_array(number) FROM state_attempts WHERE experiment = ?1 AND {' AND '.join(conditions)}"
    ((found,),) = select(replay, query, text, search.seat, cell_numbers)
    return sorted(msgspec.json.decode(found, type=list[int]), reverse=True)


def spend_by_model(replay: Replay) -> list[ModelSpend]:
    """A call counts for the model that its seat had when it was sent."""
    experiment, spent = replay.experiment, Counter[tuple[str, str]]()
    for registration in experiment.registrations:
        spent.update({(name, seat.model): 0 for name, seat in registration.design.seats.items()})
    if len({name for name, _ in spent}) == len(spent):
        spent.update({(name, model): experiment.spend.by_seat.get(name, 0) for name, model in spent})
    else:
        query = (
            f"SELECT min(number), coalesce(sum({attempt_field('committed')}), 0) FROM state_attempts "
            f"WHERE experiment = ? GROUP BY {attempt_field('terms')}"
        )
        for number, committed in select(replay, query):
            row = attempt_row(experiment, experiment.attempts[number])
            spent[row.seat, row.model] += committed
    now = {(name, seat.model) for name, seat in experiment.design.seats.items()}
    return [ModelSpend(*key, to_dollars(amount), key in now) for key, amount in sorted(spent.items())]
