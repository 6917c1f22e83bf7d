"""What follows from the replies read so far: each cell's state, what holds it back, and the verdicts of gates."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import msgspec

from earmark.analysis.instruments.critique import Critique, Finding
from earmark.analysis.instruments.derived import with_derived
from earmark.analysis.instruments.reader import UNREAD, Answers, ParsedAnswer, Reader
from earmark.analysis.state import gates
from earmark.ledger.design import CRITIC_STAGE, Stage
from earmark.ledger.format import events
from earmark.ledger.format.cells import Cell, CellState, seat_of
from earmark.ledger.format.chain import Chain, Entry
from earmark.ledger.rules.attempt import Attempt
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.generation import skip_cause
from earmark.ledger.rules.rows import Store
from earmark.ledger.rules.tables import CellRow
from earmark.ledger.store.projections import TemporaryStore

_UNANSWERED: tuple[CellState, ...] = ("pending", "in_flight", "failed", "in_doubt")
_reading_from = lru_cache(maxsize=4096)(msgspec.json.Decoder(ParsedAnswer).decode)


@dataclass(eq=False, repr=False)
class ReplayState:
    """A field that is added here is stored, restored and audited with no other change."""

    counts: dict[tuple[str, str], dict[CellState, int]] = field(default_factory=dict)  # by stage and seat
    superseded: dict[str, int] = field(default_factory=dict)  # by seat: the cells that `counts` leaves out
    # By seat and instrument, the last attempt that was asked as it would be now, and has a valid answer.
    last_valid: dict[tuple[str, str], int] = field(default_factory=dict)
    critiques: dict[str, Critique] = field(default_factory=dict)  # by cell; no amendment makes a finding go away
    dispositions: dict[tuple[str, str], events.Disposed] = field(default_factory=dict)
    snapshots: dict[str, events.PriceSnapshot] = field(default_factory=dict)
    snapshot_times: dict[str, str] = field(default_factory=dict)
    material_checks: dict[str, int] = field(default_factory=dict)  # the latest exit code of each
    stop: events.StopCause | None = None
    set_aside: dict[str, str] = field(default_factory=dict)
    has_unread: bool = False  # a pattern ran out of time on a reply, which another try may read
    read_otherwise: int = 0  # how many cells in force the current parser would score otherwise


class CellStates(ReplayState):
    reader: Reader

    def __init__(self, chain: Chain, store: Store | None = None) -> None:
        super().__init__()
        self.store = store or TemporaryStore()
        self.experiment = Experiment(chain, self.store)
        self.answers = Answers(chain)
        self.run_only: frozenset[str] = frozenset()
        self.answers_withheld = False
        self.unchecked_verdict: Entry | None = None  # of a gate, taken on trust because a fixture is unread here
        self.reading_fault: Exception | None = None  # once set, the money is right but a cell's state is not
        self._prerequisites: dict[str, list[Stage]] = {}

    def state_of(self, row: CellRow) -> CellState:
        experiment = self.experiment
        if not row.in_force or (experiment.dropped_passes and experiment.pass_dropped(row.cell)):
            return "dropped"
        if row.skipped and skip_cause(experiment, row):
            return "dropped"
        asks_again = row.ask_again and row.cell.stage not in experiment.settled  # after a stop, its reply stands
        if row.outcome == "pending" or asks_again or (row.retry_allowed and not row.counted):
            return (
                "dropped" if row.cell.seat in experiment.halted or row.cell.stage in experiment.settled else "pending"
            )
        return row.outcome

    def is_saved(self, row: CellRow) -> bool:
        """Whether it is unsent only because its stage is settled."""
        experiment = self.experiment
        if row.cell.stage not in experiment.settled or not (row.outcome == "pending" or row.retry_allowed):
            return False
        return row.cell.seat not in experiment.halted and not (row.skipped and skip_cause(experiment, row))

    def unfinished_stopping_stages(self) -> set[str]:
        """Those frozen with a stop that have unsent cells, even if the stop was given up since."""
        experiment = self.experiment
        may_stop = {stage.name for stage in experiment.registrations[0].design.stages if stage.stop_when_settled}
        unsent = (stage for (stage, _), counts in self.counts.items() if counts.get("pending"))
        return may_stop.intersection([*unsent, *experiment.settled])

    def reading(self, cell_id: str) -> ParsedAnswer | None:
        """Of a cell in force whose latest attempt has a reply."""
        return None if (row := self.experiment.cells.row(cell_id)) is None else self.reading_of(row)

    def reading_of(self, row: CellRow) -> ParsedAnswer | None:
        return _reading_from(row.reading) if row.reading else None

    def readings(self) -> Iterator[tuple[str, ParsedAnswer]]:
        """By cell."""
        return ((row.id, _reading_from(row.reading)) for row in self.experiment.cells.all.records() if row.reading)

    def asked_as_now(self, attempt: Attempt) -> bool:
        """Whether its seat's requests are still what they were when it was sent."""
        then, now, seat = self.experiment.registration_of(attempt), self.experiment.registration, attempt.cell.seat
        return then is now or then.requests[seat] == now.requests[seat]

    def pricing_of(self, cell: Cell) -> events.Pricing:
        """A batch may take a day to say that a request does not work, so ordinary calls go until one is valid."""
        batches = self.experiment.design.seats[cell.seat].batch and (cell.seat, cell.instrument) in self.last_valid
        return "batch" if batches else "standard"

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
        for source in self.unwritten_sources(cell) if cell.sources else ():
            return f"writer {seat_of(source.id)} has not given the text that it needs"
        if self.run_only and cell.seat not in self.run_only and cell.id not in self.run_only:
            return "the last run was for other seats or cells only"
        return None

    def unwritten_sources(self, cell: Cell) -> list[CellRow]:
        """Its sources that have no valid text. A withheld one is taken to be valid."""
        rows = (self.experiment.cells.all[source] for source in cell.sources)
        return [
            row for row in rows if row.outcome != "valid" and not ((one := self.reading_of(row)) and one.is_withheld)
        ]

    def lost_source(self, cell: Cell) -> CellRow | None:
        """One that has no valid text, and will get none unless the user retries or amends."""
        ended = (row for row in self.unwritten_sources(cell) if row.outcome != "in_flight")
        return next((row for row in ended if not self.experiment.wants_attempt(row.id)), None)

    def _unanswered(self, stage: str, seat: str) -> bool:
        return (stage, seat) in self.counts and any(self.counts[stage, seat].get(state) for state in _UNANSWERED)

    @cached_property
    def _fixtures(self) -> dict[tuple[str, str, str], list[str]]:
        """Cells by stage, seat and item."""
        fixtures = defaultdict(list)
        for row in self.experiment.cells.by("fixture"):
            fixtures[row.cell.stage, row.cell.seat, row.cell.item].append(row.id)
        return fixtures

    def gate_answers(self, stage: str, seat: str) -> gates.Answers:
        def answers(item: str) -> list[ParsedAnswer] | None:
            cells = self._fixtures.get((stage, seat, item), [])
            readings = [
                with_derived(self.reader, self.experiment.cells[cell], one)
                for cell in cells
                if not self.experiment.wants_attempt(cell) and (one := self.reading(cell))
            ]
            return readings if len(readings) == len(cells) and all(one.reason != UNREAD for one in readings) else None

        return answers

    def verdict(self, stage: Stage, seat: str) -> events.GateJudged | None:
        return gates.judge(stage, seat, self.gate_answers(stage.name, seat))

    def _take_design(self) -> None:
        experiment, stages = self.experiment, self.experiment.design.stages
        self.reader = Reader(experiment.chain, experiment.registration, self.answers)
        vars(self).pop("_fixtures", None)
        self._prerequisites = {
            stage.name: [earlier for earlier in stages[:position] if earlier.kind == "gate" or earlier.barrier]
            for position, stage in enumerate(stages)
        }
