"""An experiment with its replies read: the state of every cell, and the rules that depend on what was answered."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from earmark.analysis.instruments.answers import Answers
from earmark.analysis.instruments.critique import Critique, Finding
from earmark.analysis.instruments.reader import UNREAD, WITHHELD, ParsedAnswer, Reader
from earmark.analysis.state import gates
from earmark.ledger.design import CRITIC_STAGE, Stage
from earmark.ledger.errors import Refused
from earmark.ledger.format import events
from earmark.ledger.format.cells import Cell, CellState
from earmark.ledger.format.chain import Chain, Entry
from earmark.ledger.rules.attempt import Attempt, Phase
from earmark.ledger.rules.experiment import Experiment

# Of an attempt with no reply. With one, it depends on the reading.
_STATE_OF_PHASE: dict[Phase, CellState] = {
    Phase.RESERVED: "in_flight",
    Phase.IN_FLIGHT: "in_flight",
    Phase.FAILED: "failed",
    Phase.IN_DOUBT: "in_doubt",
}
_CHANGE_NO_CELL = {events.Dispatched, events.Identified, events.Released, events.Reconciled}
_OUTCOMES = (events.Responded, events.Failed, events.Doubted)
_UNANSWERED: tuple[CellState, ...] = ("pending", "in_flight", "failed", "in_doubt")


class Replay:
    reader: Reader

    def __init__(self, chain: Chain, *, for_report: bool = False) -> None:
        """One that is `for_report` keeps its answers, and uses temporary files to leave memory for the scores."""
        self.experiment = Experiment(chain, spooled=for_report)
        self.answers = Answers(chain, keep=for_report)
        # By cell number, what its latest attempt has come to: a reading, or else a state. A superseded cell is dropped.
        self._outcomes: list[ParsedAnswer | CellState | None] = []
        self.counts: dict[tuple[str, str], defaultdict[CellState, int]] = {}  # by stage and seat
        self.critiques: dict[str, Critique] = {}  # by cell; an amendment does not make a finding go away
        self.dispositions: dict[tuple[str, str], events.Disposed] = {}
        self.snapshots: dict[str, events.PriceSnapshot] = {}
        self.snapshot_times: dict[str, str] = {}
        self.material_checks: dict[str, int] = {}  # the latest exit code of each
        self.run_only: frozenset[str] = frozenset()
        self.stop: events.StopCause | None = None
        self.set_aside: dict[str, str] = {}
        self.answers_withheld = False
        self.unchecked_verdict: Entry | None = None  # of a gate, taken on trust because a fixture is unread here
        self.reading_fault: Exception | None = None  # once set, the money is right but a cell's state is not
        self._fixtures: dict[tuple[str, str, str], list[str]] = {}  # cells by stage, seat and item
        self._prerequisites: dict[str, list[Stage]] = {}

    @classmethod
    def of(cls, chain: Chain, as_of: int | str | None = None, *, for_report: bool = False) -> "Replay":
        """`as_of` is the last sequence number, or the last time, to take into account."""
        replay = cls(chain, for_report=for_report)
        for entry in chain.entries():
            if as_of is not None and (entry.seq > as_of if isinstance(as_of, int) else entry.at > as_of):
                break
            replay.apply(entry)
        if not replay.experiment.registrations:
            raise Refused(f"{chain.id} was not yet frozen at {as_of}")
        return replay

    def state(self, cell_id: str, cell: Cell) -> CellState:
        return self.state_at(self.experiment.cell_ids.number(cell_id), cell)

    def state_at(self, number: int, cell: Cell) -> CellState:
        """Only an attempt that failed or was cut off is followed by another, so the latest one decides."""
        experiment, outcome = self.experiment, self._outcomes[number]
        if experiment.dropped_passes and experiment.pass_dropped(cell):
            return "dropped"
        if outcome is None or (
            experiment.retry_allowed and outcome != "dropped" and cell.id in experiment.retry_allowed
        ):
            return "dropped" if cell.seat in experiment.halted else "pending"
        if isinstance(outcome, str):
            return outcome
        return outcome.state

    def reading(self, cell_id: str) -> ParsedAnswer | None:
        """Of a cell in force whose latest attempt has a reply."""
        return self.reading_at(self.experiment.cell_ids.number(cell_id))

    def reading_at(self, number: int) -> ParsedAnswer | None:
        return outcome if isinstance(outcome := self._outcomes[number], ParsedAnswer) else None

    def readings(self) -> Iterator[tuple[str, ParsedAnswer]]:
        """By cell."""
        name = self.experiment.cell_ids.name
        return ((name(number), one) for number, one in enumerate(self._outcomes) if isinstance(one, ParsedAnswer))

    def places_without_answer(self) -> list[int]:
        """Of the cells in force that have no valid answer, in order. Only those can be sent, and none is unpacked."""
        readings = enumerate(map(self.reading_at, self.experiment.cells.numbers()), 1)
        return [place for place, reading in readings if reading is None or reading.reason is not None]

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
        if self.run_only and cell.seat not in self.run_only and cell.id not in self.run_only:
            return "the last run was for other seats or cells only"
        return None

    def _unanswered(self, stage: str, seat: str) -> bool:
        return (stage, seat) in self.counts and any(self.counts[stage, seat].get(state) for state in _UNANSWERED)

    def gate_answers(self, stage: str, seat: str) -> gates.Answers:
        def answers(item: str) -> list[ParsedAnswer] | None:
            cells = self._fixtures.get((stage, seat, item), [])
            readings = [
                one for cell in cells if not self.experiment.wants_attempt(cell) and (one := self.reading(cell))
            ]
            return readings if len(readings) == len(cells) and all(one.reason != UNREAD for one in readings) else None

        return answers

    def verdict(self, stage: Stage, seat: str) -> events.GateJudged | None:
        return gates.judge(stage, seat, self.gate_answers(stage.name, seat))

    def apply(self, entry: Entry) -> None:
        event, experiment = entry.event, self.experiment
        if type(event) in _CHANGE_NO_CELL:
            experiment.apply(entry)
        elif type(event) is events.Reserved and event.cell and (cell := experiment.cells.find(event.cell)):
            if reason := self.held_back(cell):
                raise experiment.broken_by(entry, reason)
            self._apply_to_cell(entry, experiment.cell_ids.number(event.cell), cell, None)
        elif isinstance(event, _OUTCOMES) and (attempt := experiment.in_flight.get(event.attempt)):
            amended = experiment.registration_of(attempt) is not experiment.registration
            if attempt.cell_number and (cell := experiment.cells.find(attempt.cell.id) if amended else attempt.cell):
                self._apply_to_cell(entry, attempt.cell_number, cell, attempt)
            else:  # a gateway call, or a cell superseded while in flight
                experiment.apply(entry)
        else:
            if isinstance(event, events.GateJudged):
                entry = replace(entry, event=self._checked_verdict(entry, event))
            experiment.apply(entry)
            self._note(event)

    def _checked_verdict(self, entry: Entry, judged: events.GateJudged) -> events.GateJudged:
        """With the checks that it missed, which an event of format 1 does not number."""
        experiment = self.experiment
        stage = next((stage for stage in experiment.design.stages if stage.name == judged.stage), None)
        if stage is not None and max(judged.missed, default=0) <= len(stage.checks):
            if self.answers_withheld:
                return judged
            if (found := self.verdict(stage, judged.seat)) and judged in (found, replace(found, missed=())):
                return found
            possible = found is None or found.passed == judged.passed
            counts = self.counts.get((stage.name, judged.seat))
            if possible and counts and counts.get("unread"):
                # Format 1 counted a pattern's timeout as a miss.
                if judged.passed or judged.missed:
                    self.unchecked_verdict = self.unchecked_verdict or entry
                return judged
        raise experiment.broken_by(entry, "the verdict does not follow from the seat's answers")

    def _apply_to_cell(self, entry: Entry, number: int, cell: Cell, landing: Attempt | None) -> None:
        """`landing` is the attempt that the event ends, or None if it begins one."""
        before = self.state_at(number, cell)
        self.experiment.apply(entry)
        try:
            self._outcomes[number] = self._read(cell, landing) if landing else "in_flight"
        except Exception as error:
            self.reading_fault = error
            raise
        counts = self.counts[cell.stage, cell.seat]
        counts[before] -= 1
        counts[self.state_at(number, cell)] += 1

    def _read(self, cell: Cell, attempt: Attempt) -> ParsedAnswer | CellState:
        if state := _STATE_OF_PHASE.get(attempt.phase):
            return state
        reading = self.reader.read(cell, attempt)
        if reading.reason == WITHHELD:
            self.answers_withheld = True
        elif cell.stage == CRITIC_STAGE and not self.experiment.wants_attempt(cell.id):
            self.critiques[cell.id] = reading.critique or Critique.unread(reading.reason or "")
        return reading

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
                self.stop, self.run_only = None, frozenset(event.only)
            case events.RunStopped():
                self.stop, self.set_aside = event.cause, event.set_aside

    def _register(self, registration: events.Registration) -> None:
        experiment, stages = self.experiment, registration.design.stages
        reader, before = Reader(experiment.chain, registration, self.answers), self._outcomes
        reads_alike = bool(before) and reader.rules == self.reader.rules
        outcomes: list[ParsedAnswer | CellState | None] = ["dropped"] * (len(experiment.cell_ids) + 1)
        self.reader, self._outcomes = reader, outcomes
        checked = {stage.name for stage in stages if stage.checks}
        self._fixtures = defaultdict(list)
        for number, cell in experiment.cells.numbered():
            if not (latest := experiment.latest.place(number)):
                outcomes[number] = None
            elif reads_alike and before[number] != "dropped" and cell.stage != CRITIC_STAGE:
                outcomes[number] = before[number]
            else:
                outcomes[number] = self._read(cell, experiment.attempts[latest])
            if cell.stage in checked:
                self._fixtures[cell.stage, cell.seat, cell.item].append(cell.id)
        self._prerequisites = {
            stage.name: [earlier for earlier in stages[:position] if earlier.kind == "gate" or earlier.barrier]
            for position, stage in enumerate(stages)
        }
        self._recount()

    def _recount(self) -> None:
        counts: defaultdict[tuple[str, str], defaultdict[CellState, int]] = defaultdict(lambda: defaultdict(int))
        for number, cell in self.experiment.every_cell():
            counts[cell.stage, cell.seat][self.state_at(number, cell)] += 1
        self.counts = dict(counts)
