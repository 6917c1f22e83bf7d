"""An experiment with its replies read: the state of every cell, and the rules that depend on what was answered."""

import sys
from collections import Counter, defaultdict

from analysis import gates
from analysis.reading import WITHHELD, Reader, Reading
from analysis.reading.critique import Critique, Finding
from analysis.summary import CellState
from ledger import events
from ledger.attempt import Phase
from ledger.chain import Chain, Entry
from ledger.design import CRITIC_STAGE, Stage
from ledger.errors import Refused
from ledger.experiment import Experiment
from ledger.plan import Cell

# Of an attempt with no reply. With one, it depends on the reading.
_STATE_OF_PHASE: dict[Phase, CellState] = {
    Phase.RESERVED: "in_flight",
    Phase.IN_FLIGHT: "in_flight",
    Phase.FAILED: "failed",
    Phase.IN_DOUBT: "in_doubt",
}
_CHANGE_NO_CELL = {events.Dispatched, events.Released, events.Reconciled}
_OUTCOMES = (events.Responded, events.Failed, events.Doubted)
_UNANSWERED: tuple[CellState, ...] = ("pending", "in_flight", "failed", "in_doubt")


class Replay:
    reader: Reader

    def __init__(self, chain: Chain) -> None:
        self.experiment = Experiment(chain)
        self.readings: dict[str, Reading] = {}  # of each cell in force whose latest attempt has a reply
        self.counts: dict[tuple[str, str], Counter[CellState]] = {}  # by stage and seat
        self.critiques: dict[str, Critique] = {}  # by cell; an amendment does not make a finding go away
        self.dispositions: dict[tuple[str, str], events.Disposed] = {}
        self.snapshots: dict[str, events.PriceSnapshot] = {}
        self.snapshot_times: dict[str, str] = {}
        self.material_checks: dict[str, int] = {}  # the latest exit code of each
        self.stop: events.StopCause | None = None
        self.set_aside: dict[str, str] = {}
        self.answers_withheld = False
        self._fixtures: dict[tuple[str, str, str], list[str]] = {}  # cells by stage, seat and item
        self._prerequisites: dict[str, list[Stage]] = {}

    @classmethod
    def of(cls, chain: Chain, as_of: int | str | None = None) -> "Replay":
        """`as_of` is the last sequence number, or the last time, to take into account."""
        replay = cls(chain)
        for entry in chain.entries():
            if as_of is not None and (entry.seq > as_of if isinstance(as_of, int) else entry.at > as_of):
                break
            replay.apply(entry)
        if not replay.experiment.registrations:
            raise Refused(f"{chain.id} was not yet frozen at {as_of}")
        return replay

    def state(self, cell_id: str, cell: Cell) -> CellState:
        """Only an attempt that failed or was cut off is followed by another, so the latest one decides."""
        experiment = self.experiment
        last = experiment.latest.get(cell_id)
        if cell_id in experiment.superseded or (experiment.dropped_passes and experiment.pass_dropped(cell)):
            return "dropped"
        if last is None or cell_id in experiment.retry_allowed:
            return "dropped" if cell.seat in experiment.halted else "pending"
        return _STATE_OF_PHASE.get(last.phase) or ("valid" if self.readings[cell_id].reason is None else "invalid")

    def open_findings(self) -> list[tuple[str, Finding]]:
        """Blocking findings with no disposition, each with the critic's cell."""
        return [
            (cell_id, finding)
            for cell_id, critique in self.critiques.items()
            for finding in critique.findings
            if finding.blocking and (cell_id, finding.id) not in self.dispositions
        ]

    def held_back(self, cell: Cell) -> str | None:
        """What must happen before this cell may be sent."""
        if cell.stage == CRITIC_STAGE:
            return None
        experiment = self.experiment
        if (critic := experiment.design.critic.seat) is not None and self._unanswered(CRITIC_STAGE, critic):
            return "the critic has not answered"
        if self.critiques and self.open_findings():
            return "a blocking finding of the critic has no disposition"
        for earlier in self._prerequisites.get(cell.stage, ()):
            seats = experiment.design.seats_of(earlier)
            if earlier.kind == "gate" and cell.seat in seats and (earlier.name, cell.seat) not in experiment.gates:
                return f"the seat has not yet passed gate {earlier.name}"
            set_aside = {seat for seat, pause in experiment.paused.items() if pause.cause == "user"}
            if earlier.barrier and any(self._unanswered(earlier.name, seat) for seat in set(seats) - set_aside):
                return f"stage {earlier.name} is a barrier and has cells without a reply"
        return None

    def _unanswered(self, stage: str, seat: str) -> bool:
        return (stage, seat) in self.counts and any(self.counts[stage, seat][state] for state in _UNANSWERED)

    def gate_answers(self, stage: str, seat: str) -> gates.Answers:
        def answers(item: str) -> list[Reading] | None:
            cells = self._fixtures.get((stage, seat, item), [])
            if any(cell not in self.readings or self.experiment.wants_attempt(cell) for cell in cells):
                return None
            return [self.readings[cell] for cell in cells]

        return answers

    def verdict(self, stage: Stage, seat: str) -> events.GateJudged | None:
        return gates.judge(stage, seat, self.gate_answers(stage.name, seat))

    def apply(self, entry: Entry) -> None:
        event, experiment = entry.event, self.experiment
        if type(event) in _CHANGE_NO_CELL:
            experiment.apply(entry)
        elif type(event) is events.Reserved and event.cell and (cell := experiment.cells.get(event.cell)):
            if reason := self.held_back(cell):
                raise experiment.broken_by(entry, reason)
            self._apply_to_cell(entry, event.cell, cell)
        elif isinstance(event, _OUTCOMES) and event.attempt in experiment.in_flight:
            cell_id = sys.intern(experiment.in_flight[event.attempt].cell.id)
            if cell := experiment.cells.get(cell_id):
                self._apply_to_cell(entry, cell_id, cell)
            else:  # a gateway call, or a cell superseded while in flight
                experiment.apply(entry)
        else:
            if isinstance(event, events.GateJudged) and not self._follows(event):
                raise experiment.broken_by(entry, "the verdict does not follow from the seat's answers")
            experiment.apply(entry)
            self._note(event)

    def _follows(self, judged: events.GateJudged) -> bool:
        stages = [stage for stage in self.experiment.design.stages if stage.name == judged.stage]
        return self.answers_withheld or any(self.verdict(stage, judged.seat) == judged for stage in stages)

    def _apply_to_cell(self, entry: Entry, cell_id: str, cell: Cell) -> None:
        before = self.state(cell_id, cell)
        self.experiment.apply(entry)
        self._read(cell_id, cell)
        counts = self.counts[cell.stage, cell.seat]
        counts[before] -= 1
        counts[self.state(cell_id, cell)] += 1

    def _read(self, cell_id: str, cell: Cell) -> None:
        attempt = self.experiment.latest.get(cell_id)
        if attempt is None or attempt.phase in _STATE_OF_PHASE:
            self.readings.pop(cell_id, None)
            return
        self.readings[cell_id] = reading = self.reader.read(cell, attempt)
        if reading.reason == WITHHELD:
            self.answers_withheld = True
        elif cell.stage == CRITIC_STAGE and not self.experiment.wants_attempt(cell_id):
            self.critiques[cell_id] = reading.critique or Critique.unread(reading.reason or "")

    def _note(self, event: events.Event) -> None:
        match event:
            case events.Frozen() | events.Amended():
                self._register(event.registration)
            case events.GateJudged(passed=False) | events.PassDropped() | events.RetryAllowed():
                self._recount()
            case events.Disposed():
                self.dispositions[event.cell, event.finding] = event
            case events.PricesNoted():
                self.snapshots |= event.seats
                self.snapshot_times |= dict.fromkeys(event.seats, self.experiment.last_at)
            case events.MaterialsChecked():
                self.material_checks[event.name] = event.exit_code
            case events.RunStarted():
                self.stop = None
            case events.RunStopped():
                self.stop, self.set_aside = event.cause, event.set_aside

    def _register(self, registration: events.Registration) -> None:
        experiment, stages = self.experiment, registration.design.stages
        reader = Reader(experiment.chain, registration)
        still_right = self.readings if self.readings and reader.rules == self.reader.rules else {}
        self.reader, self.readings = reader, {}
        for cell_id in experiment.latest:
            if (cell := experiment.cells.get(cell_id)) is None:
                continue
            if cell_id in still_right and cell.stage != CRITIC_STAGE:
                self.readings[cell_id] = still_right[cell_id]
            else:
                self._read(cell_id, cell)
        self._prerequisites = {
            stage.name: [earlier for earlier in stages[:position] if earlier.kind == "gate" or earlier.barrier]
            for position, stage in enumerate(stages)
        }
        checked = {stage.name for stage in stages if stage.checks}
        self._fixtures = defaultdict(list)
        for cell_id, cell in experiment.cells.items() if checked else ():
            if cell.stage in checked:
                self._fixtures[cell.stage, cell.seat, cell.item].append(cell_id)
        self._recount()

    def _recount(self) -> None:
        self.counts = defaultdict(Counter)
        for cells in (self.experiment.cells, self.experiment.superseded):
            for cell_id, cell in cells.items():
                self.counts[cell.stage, cell.seat][self.state(cell_id, cell)] += 1
        self.counts = dict(self.counts)
