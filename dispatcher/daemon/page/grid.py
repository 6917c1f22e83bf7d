"""A replay that also keeps the state of every cell as one letter, seat by seat, in dispatch order."""

from array import array
from collections import defaultdict

from earmark.analysis.state.replay import Replay
from earmark.ledger.errors import Refused
from earmark.ledger.format import events
from earmark.ledger.format.cells import CellState
from earmark.ledger.format.chain import Entry
from earmark.ledger.store.reader import StoredChain

LETTERS: dict[CellState, int] = {
    "valid": ord("v"),
    "invalid": ord("i"),
    "unread": ord("u"),
    "failed": ord("f"),
    "in_doubt": ord("d"),
    "in_flight": ord("s"),
    "dropped": ord("x"),
    "pending": ord("p"),
}
_CHANGES_MANY_CELLS = (events.Frozen, events.Amended, events.GateJudged, events.PassDropped, events.RetryAllowed)


class Grid:
    def __init__(self, chain: StoredChain) -> None:
        self.chain = chain
        self.replay = Replay(chain)
        self.last: Entry | None = None
        self._cells: dict[str, array[int]] = {}  # by seat, their numbers
        self._places = array("I")  # by cell number, its place in its seat's row
        self._letters: dict[str, bytearray] = {}
        self._laid_out = False

    def apply(self, entry: Entry) -> None:
        self.replay.apply(entry)
        self.last, event = entry, entry.event
        if isinstance(event, _CHANGES_MANY_CELLS):
            self._laid_out = False
        elif self._laid_out and isinstance(event, events.Reserved | events.Responded | events.Failed | events.Doubted):
            attempt = self.replay.experiment.attempts[event.attempt]
            if number := attempt.cell_number:
                state = self.replay.state_of(self.replay.experiment.cells.all[attempt.cell.id])
                self._letters[attempt.cell.seat][self._places[number]] = LETTERS[state]

    def _lay_out(self) -> None:
        if self._laid_out:
            return
        experiment = self.replay.experiment
        self._cells, self._letters = defaultdict(lambda: array("I")), {}
        self._places = array("I", [0]) * (experiment.cells.registered + 1)
        for row in experiment.cells.every_row():
            number, cell = row.number, row.cell
            self._cells[cell.seat].append(number)
            letters = self._letters.setdefault(cell.seat, bytearray())
            self._places[number] = len(letters)
            letters.append(LETTERS[self.replay.state_of(row)])
        self._laid_out = True

    def letters(self) -> dict[str, str]:
        self._lay_out()
        return {seat: letters.decode() for seat, letters in self._letters.items()}

    def cell_id(self, seat: str, place: int) -> str:
        self._lay_out()
        if not 0 <= place < len(self._cells.get(seat, ())):
            raise Refused(f"{self.chain.id} has no cell at place {place} of seat {seat!r}")
        return next(self.replay.experiment.cells.by("number", self._cells[seat][place] - 1)).id
