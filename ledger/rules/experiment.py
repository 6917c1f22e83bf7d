"""An experiment's state, and the rules for what may happen next. The writer and every replay share them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, get_args

from earmark.ledger.design import Design
from earmark.ledger.errors import BrokenLog
from earmark.ledger.format import events
from earmark.ledger.format.cells import Cell, read_cells
from earmark.ledger.format.chain import GENESIS, Chain, Entry
from earmark.ledger.rules.attempt import Attempt, Phase, SeatAccounting, Step
from earmark.ledger.rules.bill_files import BillFiles
from earmark.ledger.rules.cells import Cells
from earmark.ledger.rules.numbering import ByName, Numbering
from earmark.ledger.rules.packed import Packed
from earmark.ledger.rules.spend import OwnLimits, Spend
from earmark.ledger.rules.tariff import Tariff

GATEWAY_STAGE = "gateway"

# A bill can arrive, and a call can land, after the work is over.
_ALLOWED_AFTER_CLOSE = (
    events.Reserved
    | events.Released
    | events.Identified
    | events.Responded
    | events.Failed
    | events.Doubted
    | events.Reconciled
    | events.Resolved
    | events.BillRetracted
    | events.GateJudged
    | events.RunStopped
    | events.Timestamped
)


class Experiment:
    design: Design
    registration: events.Registration
    limits: OwnLimits

    def __init__(self, chain: Chain, *, spooled: bool = False) -> None:
        """If `spooled`, its cells and attempts are kept in temporary files."""
        self._spooled = spooled
        self.id = chain.id
        self.chain = chain
        self.head = GENESIS
        self.length = 0
        self.last_seq = 0
        self.last_at = ""
        self.history: list[Entry] = []  # every event that is not about one call

        self.registrations: list[events.Registration] = []
        self.simulated = False
        self.cell_ids = Numbering()  # of every cell that was ever registered
        self.cells = Cells(self.cell_ids)  # in force, in dispatch order
        self.superseded = Cells(self.cell_ids)
        self.seats_with_cells: set[str] = set()
        self.tariffs: dict[str, Tariff] = {}

        self.spend = Spend()
        self.bill_files = BillFiles()
        self._terms: list[dict[str, SeatAccounting]] = []  # by registration and seat
        self.attempts = _packed_attempts(self._terms, spooled)
        self.attempt_count = 0
        self.earliest_call_at: str | None = None
        self.latest = ByName(self.cell_ids, self.attempts)  # by cell
        # These two hold the very objects that the next events change. Any other attempt is a copy.
        self.in_flight: dict[int, Attempt] = {}
        self.unsettled: dict[int, Attempt] = {}

        self.retry_allowed: set[str] = set()
        self.retries_used: Counter[str] = Counter()
        self.paused: dict[str | None, events.Paused] = {}  # by seat; None is the whole experiment
        self.gates: dict[tuple[str, str], events.GateJudged] = {}  # by stage and seat
        self.halted: set[str] = set()
        self.dropped_passes: dict[str, int] = {}
        self.running = False
        self.closed = False

    @property
    def unblinded(self) -> bool:
        return self.closed or any(isinstance(entry.event, events.ScoresRevealed) for entry in self.history)

    def registration_of(self, attempt: Attempt) -> events.Registration:
        """The one in force when it was sent."""
        return self.registrations[attempt.terms.amendments]

    def billed_by(self, bill_file: int) -> list[Attempt]:
        return [one for one in self.attempts.records() if any(row.file == bill_file for row in one.confirmations)]

    def every_cell(self) -> Iterator[tuple[int, Cell]]:
        """With its number: those in force, then the superseded."""
        return chain(self.cells.numbered(), self.superseded.numbered())

    def pass_dropped(self, cell: Cell) -> bool:
        return cell.stage in self.dropped_passes and cell.pass_ >= self.dropped_passes[cell.stage]

    def wants_attempt(self, cell_id: str) -> bool:
        """Whether sending this cell buys nothing twice, or does so because the design or the user asked."""
        last = self.latest.find(cell_id)
        if last is None or cell_id in self.retry_allowed:
            return True
        if last.failure is not None:
            passing = last.failure.free and last.committed == 0 and last.failure.cause != "rejected"
            return passing and self.design.failures.retry_refusals
        return last.finish == "length" and not last.escalated and bool(self.design.length_retry_tokens(last.cell.seat))

    def max_tokens(self, cell_id: str, seat: str) -> int:
        """The output limit of this cell's next attempt."""
        last = self.latest.find(cell_id)
        escalate = last is not None and last.escalates
        return (escalate and self.design.length_retry_tokens(seat)) or self.design.seats[seat].max_tokens

    def may_retry(self, cell_id: str, *, in_doubt: bool) -> bool:
        last, allowed = self.latest.find(cell_id), self.design.failures.retries
        return (
            last is not None
            and (last.phase is Phase.FAILED or (in_doubt and last.phase is Phase.IN_DOUBT) or self._limit_rose(last))
            and cell_id in self.cells
            and cell_id not in self.retry_allowed
            and (allowed is None or self.retries_used[cell_id] < allowed)
        )

    def _limit_rose(self, last: Attempt) -> bool:
        """Whether it was cut off, and so is invalid under any parser, at a limit that an amendment has since raised."""
        if last.finish != "length" or self.wants_attempt(cell_id := last.cell.id):
            return False
        return self.max_tokens(cell_id, last.cell.seat) > last.max_tokens

    def _reopen_gates(self, cells: Sequence[str]) -> None:
        """A gate or control that was judged on cut-off replies is judged again on those that replace them."""
        for attempt in (self.latest[cell_id] for cell_id in cells):
            if attempt.phase is Phase.RESPONDED:
                self.gates.pop((attempt.cell.stage, attempt.cell.seat), None)
        failed = (judged for judged in self.gates.values() if not judged.passed)
        self.halted = {judged.seat for judged in failed if self.design.stage(judged.stage).kind == "gate"}

    def apply(self, entry: Entry) -> None:
        """Raises BrokenLog, having changed nothing, if the event is not allowed here."""
        event = entry.event
        try:
            if (type(event) is events.Frozen) == bool(self.registrations):
                raise BrokenLog("an experiment is frozen once, before anything else")
            if self.closed and not isinstance(event, _ALLOWED_AFTER_CLOSE):
                raise BrokenLog("the experiment is closed")
            if (rule := _RULES_OF_CALLS.get(type(event))) is not None:
                rule(self, event, entry)
            else:
                self._decide(event)
                self.history.append(entry)
        except (BrokenLog, ValueError) as error:
            raise self.broken_by(entry, error) from None
        self.head, self.length, self.last_seq, self.last_at = entry.hash, entry.number, entry.seq, entry.at

    def broken_by(self, entry: Entry, rule: object) -> BrokenLog:
        return BrokenLog(f"event {entry.seq} ({entry.kind}) of {self.id} breaks a rule: {rule}")

    def _decide(self, event: events.Event) -> None:
        match event:
            case events.Frozen():
                self._register(event.registration)
                self.simulated = event.simulated
            case events.Amended():
                self._register(event.registration)
            case events.RunStarted() | events.RunStopped():
                self.running = isinstance(event, events.RunStarted)
            case events.RetryAllowed():
                for cell_id in event.cells:
                    if not self.may_retry(cell_id, in_doubt=event.in_doubt):
                        raise BrokenLog(f"cell {cell_id} may not be retried")
                self.retry_allowed.update(event.cells)
                self.retries_used.update(event.cells)
                self._reopen_gates(event.cells)
            case events.Paused():
                self._require_seat(event.seat)
                self.paused[event.seat] = event
            case events.Resumed():
                if self.paused.pop(event.seat, None) is None:
                    raise BrokenLog("it resumes what is not paused")
            case events.GateJudged():
                self._require_seat(event.seat)
                if not any(stage.name == event.stage and stage.kind != "judging" for stage in self.design.stages):
                    raise BrokenLog(f"there is no gate or control {event.stage}")
                self.gates[event.stage, event.seat] = event
                if not event.passed and self.design.stage(event.stage).kind == "gate":
                    self.halted.add(event.seat)
            case events.PassDropped():
                droppable = any(stage.name == event.stage and stage.at_cap != "keep" for stage in self.design.stages)
                if not droppable or event.from_pass < 2:
                    raise BrokenLog("the design registers no such drop")
                self.dropped_passes[event.stage] = event.from_pass
            case events.BillRetracted():
                self.bill_files.retract(event.file)
                for attempt in self.billed_by(event.file):
                    self.attempts[attempt.number] = restored = attempt.without_file(event.file)
                    self._note_if_unsettled(restored)
            case events.Closed():
                self.closed = True
            case events.BudgetSet() | events.RequestServed() | events.GatewayKeyIssued():
                raise BrokenLog("it belongs in the ledger's own stream")

    def _register(self, registration: events.Registration) -> None:
        design = registration.design
        if design.id != self.id:
            raise BrokenLog(f"it registers a design called {design.id}")
        tariffs = {name: Tariff.of(design, name) for name in design.seats}
        cells, superseded, seats = self._plan(registration)
        if unknown := (seats | set(self.spend.by_seat)) - set(tariffs):
            raise BrokenLog(f"it has cells or calls for seat {min(unknown)}, which is not in the design")

        self.cells, self.superseded, self.seats_with_cells = cells, superseded, seats
        self.design, self.registration, self.tariffs = design, registration, tariffs
        self.registrations.append(registration)
        self.limits = OwnLimits(design)

        # Gates and drops follow from the design in force, so they are decided again under the new one.
        self.gates, self.halted, self.dropped_passes = {}, set(), {}
        self._tighten()
        self._terms.append({seat: SeatAccounting(len(self._terms), seat, tariff) for seat, tariff in tariffs.items()})

    def _plan(self, registration: events.Registration) -> tuple[Cells, Cells, set[str]]:
        """Its cells, those that it supersedes, and the seats of the former."""
        if self.registrations and registration.cells == self.registration.cells:
            return self.cells, self.superseded, self.seats_with_cells
        cells, superseded = (Cells(self.cell_ids, spooled=self._spooled) for _ in range(2))
        seats = set()
        for cell in read_cells(self.chain, registration):
            cells.add(cell)
            seats.add(cell.seat)
        for number, cell in chain(self.superseded.numbered(), self.cells.numbered()):
            if not cells.place(number):
                superseded.add(cell)
        return cells, superseded, seats

    def _tighten(self) -> None:
        """Past calls take up whatever is stricter in the tariffs now in force."""
        tightened = False
        for seat, tariff in self.tariffs.items():
            for terms in (by_seat[seat] for by_seat in reversed(self._terms) if seat in by_seat):
                if (stricter := terms.tariff.tightened(tariff)) == terms.tariff:
                    break  # earlier terms are at least as strict
                terms.tariff, tightened = stricter, True
        for number in self.attempts if tightened else ():
            self._note_if_unsettled(self._attempt(number))

    def _reserve(self, event: events.Reserved, entry: Entry) -> None:
        if event.reason == "call":
            self._open_attempt(event, entry)
        else:
            self._settle(event, entry)

    def _open_attempt(self, event: events.Reserved, entry: Entry) -> None:
        attempt = self._wanted(event, entry.at)
        seat = attempt.cell.seat
        if event.attempt != self.attempt_count + 1 or event.basis != "held":
            raise BrokenLog(f"the next attempt is number {self.attempt_count + 1}, and begins as held")
        if self.closed or None in self.paused or seat in self.paused or seat in self.halted:
            raise BrokenLog(f"seat {seat} may not be called: it is closed, paused or halted")
        if self.unsettled:
            raise BrokenLog(f"attempt {min(self.unsettled)} must be settled first")
        if event.amount != self.tariffs[seat].worst_case(attempt.cell.prompt_bytes, attempt.max_tokens):
            raise BrokenLog("the amount is not the call's worst case")
        for limit in self.limits.on((seat,), self.spend):
            if not limit.admits(event.amount):
                raise BrokenLog(limit.explain(event.amount))

        if event.cell is not None:
            self.latest.point(attempt.cell_number, attempt.number)
            self.retry_allowed.discard(event.cell)
        self.attempt_count = attempt.number
        if self.earliest_call_at is None or entry.at < self.earliest_call_at:
            self.earliest_call_at = entry.at
        self.spend.fold(attempt, event)
        self.attempts[attempt.number] = self.in_flight[attempt.number] = attempt

    def _wanted(self, event: events.Reserved, at: str) -> Attempt:
        """The attempt that a reservation begins."""
        terms = self._terms[-1]
        if (call := event.gateway) is not None:
            self._require_seat(call.seat)
            if event.cell is not None or self.design.stages:
                raise BrokenLog("a design with stages takes no calls from outside")
            outside = Cell(GATEWAY_STAGE, "", "", call.seat, 1, "", 1, "", call.request, call.prompt_bytes)
            return Attempt(event.attempt, outside, at, terms[call.seat], call.max_tokens, event.amount)
        if event.cell is None or (cell := self.cells.find(event.cell)) is None or self.pass_dropped(cell):
            raise BrokenLog(f"cell {event.cell} is not in the design in force")
        number, max_tokens = self.cell_ids.number(event.cell), self.design.seats[cell.seat].max_tokens
        attempt = Attempt(event.attempt, cell, at, terms[cell.seat], max_tokens, event.amount, number)
        if previous := self.latest.place(number):
            if not self.wants_attempt(event.cell):
                raise BrokenLog(f"cell {event.cell} was sent before, and nobody asked for it again")
            attempt.previous, attempt.escalated = previous, self.attempts[previous].escalates
            attempt.max_tokens = self.max_tokens(event.cell, cell.seat)
        return attempt

    def _advance(self, event: Step, entry: Entry) -> None:
        attempt = self._attempt(event.attempt)
        if type(event) is events.Reconciled and (bill_file := self.bill_files.number_of(event, entry.at)):
            attempt.advance(event, entry.seq, bill_file)
            self.bill_files.add_row(bill_file, event.cost, entry.at)
        else:
            attempt.advance(event, entry.seq)
        self.attempts[attempt.number] = attempt
        if attempt.phase is not Phase.IN_FLIGHT:
            self.in_flight.pop(attempt.number, None)
            self._note_if_unsettled(attempt)
        if type(event) is events.Resolved:
            self.history.append(entry)

    def _check_offer(self, event: events.OfferChecked, _: Entry) -> None:
        self._require_seat(event.seat)

    def _settle(self, movement: events.Reserved | events.Released, _: Entry) -> None:
        attempt = self._attempt(movement.attempt)
        if movement != attempt.settlement():
            raise BrokenLog(f"the amount does not follow from what is known of attempt {attempt.number}")
        self.spend.fold(attempt, movement)
        self.attempts[attempt.number] = attempt
        self.unsettled.pop(attempt.number, None)

    def _note_if_unsettled(self, attempt: Attempt) -> None:
        if attempt.due() == (attempt.committed, attempt.basis):
            self.unsettled.pop(attempt.number, None)
        else:
            self.unsettled[attempt.number] = attempt

    def _attempt(self, number: int) -> Attempt:
        try:
            return self.in_flight.get(number) or self.unsettled.get(number) or self.attempts[number]
        except KeyError:
            raise BrokenLog(f"there is no attempt {number}") from None

    def _require_seat(self, seat: str | None) -> None:
        if seat is not None and seat not in self.design.seats:
            raise BrokenLog(f"there is no seat {seat}")


def _packed_attempts(terms: list[dict[str, SeatAccounting]], spooled: bool) -> Packed[Attempt]:
    return Packed(Attempt, attrgetter("amendments", "seat"), lambda _, key: terms[key[0]][key[1]], spooled=spooled)


# Nearly every event is one of these, and a `match` on classes would cost more than most of the rules do.
_RULES_OF_CALLS: dict[type[events.Event], Callable[[Experiment, Any, Entry], None]] = {
    events.Reserved: Experiment._reserve,
    events.Released: Experiment._settle,
    events.OfferChecked: Experiment._check_offer,
    **dict.fromkeys(get_args(Step), Experiment._advance),
}
