"""In a run: how far a stage that may stop can go ahead of its answers, and when it stops."""

from collections.abc import Callable

from earmark.analysis.state.replay import Replay
from earmark.analysis.verdicts.stopping.tally import Tally
from earmark.dispatcher.engine.recorder import Recorder
from earmark.ledger.format import events
from earmark.ledger.format.cells import Cell
from earmark.ledger.rules.stopping import stopping_stages
from earmark.ledger.rules.tables import CellRow

# Calls ahead of the counted items are paid for even if the next reply settles the stage. So they are kept to a few,
# or to a share of those counted. This also bounds what one slow reply can waste.
LEAST_AHEAD = 6
COUNTED_FOR_ONE_AHEAD = 8


class Stopper:
    def __init__(self, recorder: Recorder, replay: Replay, given_up: Callable[[str], bool]) -> None:
        """`given_up` says of a cell that wants another attempt that this run will make none."""
        self._recorder, self._replay, self._given_up = recorder, replay, given_up
        self._tallies: dict[str, Tally] = {}
        self._stages: set[str] = set()
        self.is_busy = False  # it held the last cell back only because it has more to read

    @property
    def tallies(self) -> dict[str, Tally]:
        return {name: tally for name, tally in self._tallies.items() if tally.is_read}

    def refresh(self) -> None:
        """No amendment can change a tally's terms, so only its counting starts again."""
        experiment = self._replay.experiment
        self._stages = {stage.name for stage in stopping_stages(experiment.design) if not experiment.stopping_waived}
        self._tallies = {name: tally for name, tally in self.tallies.items() if name in self._stages}
        for tally in self._tallies.values():
            tally.restart()

    def admits(self, cell: Cell) -> bool:
        """Whether the cell may leave now. It records the stop, if the answers so far call for it."""
        experiment = self._replay.experiment
        if cell.stage not in self._stages:
            return True
        if (tally := self._tallies.get(cell.stage)) is None:
            tally = self._tallies[cell.stage] = Tally(self._replay, experiment.design.stage(cell.stage))
        self.is_busy = tally.step(self._has_ended)
        if self.is_busy:
            return False
        if tally.counted == len(tally.clusters):
            return True
        if tally.is_settled:
            self._recorder.record(self._replay, events.Settled(cell.stage, tally.counted))
            return False
        rows, (_, next_cells) = experiment.cells.all, tally.clusters[tally.counted]
        room = max(LEAST_AHEAD, len(next_cells), tally.cells_counted // COUNTED_FOR_ONE_AHEAD)
        row = rows[cell.id]
        return row.latest > 0 or row.place < rows[next_cells[0]].place + room

    def _has_ended(self, row: CellRow) -> bool:
        state = self._replay.state_of(row)
        if state in ("pending", "in_flight"):
            return False
        return state == "dropped" or not self._replay.experiment.wants_attempt(row.id) or self._given_up(row.id)
