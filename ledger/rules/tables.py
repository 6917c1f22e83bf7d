"""The rows that an experiment keeps for each cell, attempt and decision, and the indexes by which they are found.

To store more, add a field to a row or a line to its table. Other code never trusts what this code stored, so
nothing is migrated.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, takewhile
from operator import attrgetter

from msgspec import Struct

from earmark.ledger.format.cells import Cell, CellState
from earmark.ledger.format.events import GateJudged, SkipCause
from earmark.ledger.rules.attempt import Attempt, Phase
from earmark.ledger.rules.rows import Rows, Store, Table


class CellRow(Struct, array_like=True, omit_defaults=True, gc=False):
    number: int  # no amendment changes it
    id: str
    cell: Cell
    place: int  # in dispatch order, from 1; superseded cells come last
    in_force: bool = True
    latest: int = 0  # the number of its latest attempt
    # Whoever reads the replies sets these three.
    outcome: CellState = "pending"  # of the latest attempt, before halts, dropped passes and retries
    reading: str = ""
    fixture: bool = False
    retry_allowed: bool = False
    retries_used: int = 0
    read_otherwise: bool = False  # the current parser would give its reply other scores
    skipped: tuple[SkipCause, int] | None = None  # with the round of that cause; an earlier round no longer counts
    ends_skips: bool = False  # a cell was skipped when this source of it was to have no further attempt
    ask_again: bool = False  # its reply is invalid, and the design registers a further ask
    counted: int = 0  # an attempt before the latest, whose reply counts
    reading_amended: bool = False  # it was first read, or read otherwise, under an amendment


class HistoryRow(Struct, array_like=True, omit_defaults=True, gc=False):
    number: int
    seq: int
    entry_number: int
    verdict: GateJudged | None = None  # with the checks that it missed, which an event of format 1 does not number


_UNUSABLE = {"failed", "in_doubt", "invalid", "unread"}
_WITHOUT_REPLY = (Phase.FAILED, Phase.IN_DOUBT)

CELLS = Table(
    "state_cells",
    "id",
    {
        "place": attrgetter("place"),
        "unanswered": lambda row: row.place if row.outcome != "valid" and row.in_force else None,
        "unusable": lambda row: row.number if row.outcome in _UNUSABLE and row.in_force else None,
        "fixture": lambda row: row.place if row.fixture and row.in_force else None,
    },
    steady=("place",),
)
ATTEMPTS = Table(
    "state_attempts",
    "number",
    {
        "unbilled": lambda one: one.number if one.basis != "billed" and one.phase is not Phase.IN_FLIGHT else None,
        "held": lambda one: one.number if one.basis == "held" and one.phase is not Phase.IN_FLIGHT else None,
        "batched": lambda one: one.number if one.batch and one.phase is Phase.IN_FLIGHT else None,
        "no_reply": lambda one: one.number if one.phase in _WITHOUT_REPLY else None,
        "overran": lambda one: one.number if one.overran else None,
    },
)
HISTORY = Table("state_history", "number", {})
INTERVALS = Table("state_intervals", "number", {})
TABLES = (CELLS, ATTEMPTS, HISTORY, INTERVALS)


class Cells(Mapping[str, Cell]):
    """As a mapping, the cells in force by id, in dispatch order."""

    def __init__(self, store: Store) -> None:
        self.all = Rows(CELLS, CellRow, store)
        self.row, self.put, self.by = self.all.get, self.all.put, self.all.by
        self.registered = 0  # ever
        self.in_force = 0
        self.called = 0

    def find(self, cell_id: str) -> Cell | None:
        return row.cell if (row := self.row(cell_id)) is not None and row.in_force else None

    def rows(self) -> Iterator[CellRow]:
        return takewhile(attrgetter("in_force"), self.every_row())

    def every_row(self) -> Iterator[CellRow]:
        return self.by("place")

    def records(self) -> Iterator[Cell]:
        return map(attrgetter("cell"), self.rows())

    def first_unsent_pass(self, stage: str) -> int | None:
        unsent = (row.cell for row in self.by("unanswered") if not row.latest)
        return min((cell.pass_ for cell in unsent if cell.stage == stage), default=None)

    def register(self, read: Callable[[], Iterator[Cell]]) -> None:
        """Put these in force, and supersede the rest."""
        places: dict[str, int] = {}
        is_first, self.all.reordered = not self.registered, True
        for cell in () if is_first else read():
            places.setdefault(cell.id, len(places) + 1)
        gone = [row.id for row in chain(self.by("place", self.in_force), self.rows()) if row.id not in places]
        for place, cell_id in enumerate(gone, len(places) + 1):
            old = self.all[cell_id]
            old.place, old.in_force = place, False
            self.put(old)
        for cell in read():
            place = places.setdefault(cell_id := cell.id, len(places) + 1)
            if (row := None if is_first and place > self.registered else self.row(cell_id)) is None:
                self.registered += 1
                self.put(CellRow(self.registered, cell_id, cell, place))
            elif (row.cell, row.place, row.in_force) != (cell, place, True):
                row.cell, row.place, row.in_force = cell, place, True
                self.put(row)
        self.in_force = len(places)

    def __getitem__(self, cell_id: str) -> Cell:
        if (cell := self.find(cell_id)) is None:
            raise KeyError(cell_id)
        return cell

    def __iter__(self) -> Iterator[str]:
        return map(attrgetter("id"), self.rows())

    def __len__(self) -> int:
        return self.in_force


class LatestAttempts:
    """By cell, in force or superseded."""

    def __init__(self, cells: Cells, attempts: Rows[Attempt]) -> None:
        self._cells = cells
        self._attempts = attempts

    def find(self, cell_id: str) -> Attempt | None:
        return self._attempts[row.latest] if (row := self._cells.row(cell_id)) is not None and row.latest else None

    def __getitem__(self, cell_id: str) -> Attempt:
        return self._attempts[self._cells.all[cell_id].latest]

    def __contains__(self, cell_id: str) -> bool:
        return (row := self._cells.row(cell_id)) is not None and row.latest > 0
