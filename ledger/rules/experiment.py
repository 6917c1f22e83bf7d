"""An experiment's state, and the rules for what may happen next. The writer and every replay share them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from operator import attrgetter
from typing import Any, get_args

import msgspec

from earmark.ledger.design import Design
from earmark.ledger.errors import BrokenLog
from earmark.ledger.format import events
from earmark.ledger.format.cells import Cell, read_cells
from earmark.ledger.format.chain import Chain, Entry
from earmark.ledger.rules import stopping
from earmark.ledger.rules.attempt import Attempt, Phase, SeatAccounting, Step
from earmark.ledger.rules.batches import Batch, BatchEvent
from earmark.ledger.rules.bill_files import BillFile, BillFiles
from earmark.ledger.rules.generation import as_rendered, skip, skip_cause
from earmark.ledger.rules.names import note_other_names
from earmark.ledger.rules.pilots import count_pilots
from earmark.ledger.rules.rows import Rows, Store
from earmark.ledger.rules.spend import OwnLimits
from earmark.ledger.rules.state import ExperimentState, Fields
from earmark.ledger.rules.tables import ATTEMPTS, HISTORY, INTERVALS, CellRow, Cells, HistoryRow, LatestAttempts
from earmark.ledger.rules.tariff import Tariff
from earmark.ledger.rules.timeline import Interval

GATEWAY_STAGE = "gateway"
_FIELDS = Fields(ExperimentState)

# A bill can arrive, and a call can end, after the work is over.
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
    | events.PilotsCounted
)


class Experiment(ExperimentState):
    design: Design
    registration: events.Registration
    limits: OwnLimits

    def __init__(self, chain: Chain, store: Store) -> None:
        super().__init__()
        self.id = chain.id
        self.chain = chain
        self.history: list[Entry] = []  # every event that is not about one call
        self.registrations: list[events.Registration] = []
        self.tariffs: dict[str, Tariff] = {}
        self.bill_files = BillFiles()
        terms: list[dict[str, SeatAccounting]] = []  # by registration and seat
        self._terms = terms

        self.cells = Cells(store)
        self.attempts = Rows(
            ATTEMPTS, Attempt, store, attrgetter("amendments", "seat"), lambda _, key: terms[key[0]][key[1]]
        )
        self._history_rows = Rows(HISTORY, HistoryRow, store)
        self.intervals = Rows(INTERVALS, Interval, store)
        self.tables: Sequence[Rows[Any]] = self.cells.all, self.attempts, self._history_rows, self.intervals
        self.latest = LatestAttempts(self.cells, self.attempts)
        # These two hold the very objects that the next events change. Any other attempt may be a copy.
        self.in_flight: dict[int, Attempt] = {}
        self.unsettled: dict[int, Attempt] = {}

    def dump(self) -> list[object]:
        """All that is not in its rows, for `restore`."""
        sizes = self.cells.registered, self.cells.in_force, self.cells.called, len(self.history)
        return [_FIELDS.dump(self), sizes, self.bill_files, list(self.in_flight), sorted(self.unsettled)]

    def restore(self, dumped: list[Any], entry_at: Callable[[int, int], Entry]) -> None:
        """Designs and decisions are not copied into the store. `entry_at` reads one, by sequence number and place."""
        fields, sizes, bill_files, in_flight, unsettled = dumped
        _FIELDS.load(self, fields)
        self.cells.registered, self.cells.in_force, self.cells.called, decisions = sizes
        self.bill_files += msgspec.convert(bill_files, list[BillFile])
        for row in self._history_rows.records():
            entry = entry_at(row.seq, row.entry_number)
            self.history.append(msgspec.structs.replace(entry, event=row.verdict) if row.verdict else entry)
            if isinstance(entry.event, events.Frozen | events.Amended):
                self._take_terms(entry.event.registration, _tariffs(entry.event.registration.design))
        if len(self.history) != decisions:
            raise LookupError("a decision is missing")
        self.in_flight = {number: self.attempts[number] for number in in_flight}
        self.unsettled = {number: self._attempt(number) for number in unsettled}

    @property
    def unblinded(self) -> bool:
        return self.closed or any(isinstance(entry.event, events.ScoresRevealed) for entry in self.history)

    def registration_of(self, attempt: Attempt) -> events.Registration:
        """The one in force when it was sent."""
        return self.registrations[attempt.terms.amendments]

    def awaited(self, number: int) -> Attempt | None:
        """A call in flight, or a line that waits in a batch. Lines are many, and are kept only as rows."""
        if (attempt := self.in_flight.get(number)) is None and self.batches.open:
            attempt = self.attempts.get(number)
        return attempt if attempt is not None and attempt.phase is Phase.IN_FLIGHT else None

    @property
    def awaits_outcomes(self) -> bool:
        return bool(self.in_flight) or any(batch.waiting for batch in self.batches.open.values())

    def awaited_numbers(self) -> list[int]:
        return [*self.in_flight, *(line.number for line in self.attempts.by("batched"))]

    def waiting_lines(self, batch: Batch) -> Iterator[Attempt]:
        nearby = takewhile(lambda line: line.number <= batch.last, self.attempts.by("batched", max(0, batch.first - 1)))
        return (line for line in nearby if line.batch == batch.number)

    def billed_by(self, bill_file: int) -> list[Attempt]:
        return [one for one in self.attempts.records() if any(row.file == bill_file for row in one.confirmations)]

    def last_replies(self) -> list[Attempt]:
        """One for each registration, seat, and name that the seat answered under. Oldest first."""
        return [self.attempts[number] for number in sorted(self.replied.values())]

    def pass_dropped(self, cell: Cell) -> bool:
        return cell.stage in self.dropped_passes and cell.pass_ >= self.dropped_passes[cell.stage]

    def wants_attempt(self, cell_id: str) -> bool:
        """Whether sending this cell buys nothing twice, or does so because the design or the user asked."""
        if (row := self.cells.row(cell_id)) is not None and row.skipped and skip_cause(self, row):
            return False
        if row is not None and row.cell.stage in self.settled:
            return False
        if row is not None and row.counted and row.outcome == "valid":
            return False
        if row is None or not row.latest or row.retry_allowed or row.ask_again:
            return True
        last = self.attempts[row.latest]
        if last.failure is not None:
            for_its_prompt = last.failure.cause == "rejected" and last.failure.setting is None
            passing = last.failure.free and last.committed == 0 and not for_its_prompt
            return passing and self.design.failures.retry_refusals
        return self.gets_more_room(row, last)

    def has_further_ask(self, row: CellRow, last: Attempt) -> bool:
        """A reply that is withheld or unread here may have been invalid, so only a valid one forbids it."""
        left = last.further_asks < self.design.further_asks(row.cell.instrument)
        return left and last.phase is Phase.RESPONDED and row.outcome != "valid"

    def gets_more_room(self, row: CellRow, last: Attempt) -> bool:
        cut_off = last.finish == "length" and row.outcome != "valid"  # one token may be a whole answer
        return cut_off and not last.escalated and bool(self.design.length_retry_tokens(last.cell.seat))

    def max_tokens(self, cell_id: str, seat: str) -> int:
        """The output limit of this cell's next attempt."""
        last = self.latest.find(cell_id)
        escalate = last is not None and last.escalates
        return (escalate and self.design.length_retry_tokens(seat)) or self.design.seats[seat].max_tokens

    def may_retry(self, cell_id: str, *, in_doubt: bool) -> bool:
        if (row := self.cells.row(cell_id)) is None or not (row.in_force and row.latest) or row.retry_allowed:
            return False
        if row.cell.stage in self.settled:
            return False
        if row.counted and row.outcome == "valid":
            return False
        last, allowed = self.attempts[row.latest], self.design.failures.retries
        ended_badly = last.phase is Phase.FAILED or (in_doubt and last.phase is Phase.IN_DOUBT)
        more_room = row.outcome != "valid" and self._limit_rose(last)
        return (ended_badly or more_room) and (allowed is None or row.retries_used < allowed)

    def _limit_rose(self, last: Attempt) -> bool:
        """Whether it was cut off at a limit that an amendment has since raised."""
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
                self._decide(event, entry)
                self._remember(entry)
        except (BrokenLog, ValueError) as error:
            raise self.broken_by(entry, error) from None
        self.head, self.length, self.last_seq, self.last_at = entry.hash, entry.number, entry.seq, entry.at

    def broken_by(self, entry: Entry, rule: object) -> BrokenLog:
        return BrokenLog(f"event {entry.seq} ({entry.kind}) of {self.id} breaks a rule: {rule}")

    def renumber_last(self, entry: Entry) -> None:
        """A decision that was applied before it was appended learns its sequence number."""
        self.history.pop()
        self._remember(entry)
        self.last_seq = entry.seq

    def _remember(self, entry: Entry) -> None:
        self.history.append(entry)
        verdict = entry.event if isinstance(entry.event, events.GateJudged) else None
        self._history_rows.put(HistoryRow(len(self.history), entry.seq, entry.number, verdict))

    def _decide(self, event: events.Event, entry: Entry) -> None:
        match event:
            case _ if isinstance(event, BatchEvent):
                self.batches.apply(event, entry, self.design, len(self.registrations) - 1)
            case events.Frozen():
                self._register(event.registration)
                self.simulated, self.format = event.simulated, event.format
                count_pilots(self, self.id, {pilot.id: pilot.spent for pilot in event.pilots})
            case events.Amended():
                stopping.check_amendment(self.chain, self.registration, event.registration)
                self._register(event.registration)
                may_stop = {stage.name for stage in stopping.stopping_stages(self.design)}
                self.settled = {stage: count for stage, count in self.settled.items() if stage in may_stop}
            case events.RunStarted() | events.RunStopped():
                self.running = isinstance(event, events.RunStarted)
            case events.RetryAllowed():
                for cell_id in event.cells:
                    if not self.may_retry(cell_id, in_doubt=event.in_doubt):
                        raise BrokenLog(f"cell {cell_id} may not be retried")
                for row in map(self.cells.all.__getitem__, event.cells):
                    row.retry_allowed, row.retries_used = True, row.retries_used + 1
                    self.cells.put(row)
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
            case events.Settled() | events.StoppingWaived():
                stopping.decide(self, self.design, event)
            case events.BillRetracted():
                self.bill_files.retract(event.file)
                for attempt in self.billed_by(event.file):
                    self.attempts.put(restored := attempt.without_file(event.file))
                    self._note_if_unsettled(restored)
            case events.Closed():
                if self.batches.open:
                    raise BrokenLog(f"batch {min(self.batches.open)} is still open")
                self.closed = True
            case events.BudgetSet() | events.RequestServed() | events.GatewayKeyIssued():
                raise BrokenLog("it belongs in the ledger's own stream")

    def _register(self, registration: events.Registration) -> None:
        design = registration.design
        if design.id != self.id:
            raise BrokenLog(f"it registers a design called {design.id}")
        if self.registrations and bool(registration.pilot) != bool(self.registration.pilot):
            raise BrokenLog("a pilot never becomes a study, nor a study a pilot")
        tariffs, read = _tariffs(design), partial(read_cells, self.chain, registration)
        same_cells = bool(self.registrations) and registration.cells == self.registration.cells
        seats = self.seats_with_cells if same_cells else {cell.seat for cell in read()}
        if unknown := (seats | set(self.spend.by_seat)) - set(tariffs):
            raise BrokenLog(f"it has cells or calls for seat {min(unknown)}, which is not in the design")

        if not same_cells:
            self.cells.register(read)
        self.seats_with_cells = seats
        # Gates and drops follow from the design in force, so they are decided again under the new one.
        self.gates, self.halted, self.dropped_passes = {}, set(), {}
        self.skip_rounds = {}
        if self._take_terms(registration, tariffs):
            for stored in self.attempts.records():
                attempt = self.in_flight.get(stored.number) or self.unsettled.get(stored.number) or stored
                self._note_if_unsettled(attempt)
                if attempt.committed > attempt.worst_case:  # a higher ceiling may mean that it no longer overran
                    self.attempts.put(attempt)

    def _take_terms(self, registration: events.Registration, tariffs: dict[str, Tariff]) -> bool:
        """Past calls take up whatever is stricter in the new tariffs. Says whether any did."""
        self.design, self.registration, self.tariffs = registration.design, registration, tariffs
        self.registrations.append(registration)
        self.limits = OwnLimits(self.design)
        tightened = False
        for seat, tariff in tariffs.items():
            for terms in (by_seat[seat] for by_seat in reversed(self._terms) if seat in by_seat):
                if (stricter := terms.tariff.tightened(tariff)) == terms.tariff:
                    break  # earlier terms are at least as strict
                terms.tariff, tightened = stricter, True
        self._terms.append({seat: SeatAccounting(len(self._terms), seat, tariff) for seat, tariff in tariffs.items()})
        return tightened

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
        batch = self.batches.taking(event.batch, attempt) if event.batch else None
        if (event.pricing == "batch") != (batch is not None):
            raise BrokenLog("batch prices are for the lines of a batch, and only those")
        attempt.pricing = event.pricing
        if event.amount != attempt.ceiling:
            raise BrokenLog("the amount is not the call's worst case")
        for limit in self.limits.on((seat,), self.spend):
            if not limit.admits(event.amount):
                raise BrokenLog(limit.explain(event.amount))

        if event.cell is not None:
            row = self.cells.all[event.cell]
            self.cells.called += not row.latest
            row.latest, row.retry_allowed, row.ask_again = attempt.number, False, False
            if row.ends_skips:
                row.ends_skips = False
                self.skip_rounds.pop("source", None)
            self.cells.put(row)
        self.attempt_count = attempt.number
        if self.earliest_call_at is None or entry.at < self.earliest_call_at:
            self.earliest_call_at = entry.at
        attempt.first_seq = entry.seq
        if batch is None:
            self.in_flight[attempt.number] = attempt
        else:
            batch.add(attempt)
        self._move_money(attempt, event, entry)

    def _move_money(self, attempt: Attempt, movement: events.Reserved | events.Released, entry: Entry) -> None:
        old_amount, old_basis, attempt.last_seq = attempt.committed, attempt.basis, entry.seq
        self.spend.fold(attempt, movement)
        self.attempts.put(attempt)
        if self.interval.ends_before(entry.at):
            if self.interval.number:
                self.intervals.put(self.interval)
            self.interval = self.interval.following(entry.at)
        self.interval.add(entry.at, attempt, old_amount, old_basis)

    def _wanted(self, event: events.Reserved, at: str) -> Attempt:
        """The attempt that a reservation begins."""
        terms = self._terms[-1]
        if (call := event.gateway) is not None:
            self._require_seat(call.seat)
            if event.cell is not None or event.prompt is not None or self.design.stages:
                raise BrokenLog("a design with stages takes no calls from outside")
            outside = Cell(GATEWAY_STAGE, "", "", call.seat, 1, "", 1, "", call.request, call.prompt_bytes)
            return Attempt(event.attempt, outside, at, terms[call.seat], call.max_tokens, event.amount)
        if (
            event.cell is None
            or not (row := self.cells.row(event.cell))
            or not row.in_force
            or self.pass_dropped(row.cell)
            or row.cell.stage in self.settled
        ):
            raise BrokenLog(f"cell {event.cell} is not in the design in force")
        cell, max_tokens = row.cell, self.design.seats[row.cell.seat].max_tokens
        if cell.sources or event.prompt:
            cell = as_rendered(self, row, event.prompt, self.latest)
        attempt = Attempt(event.attempt, cell, at, terms[cell.seat], max_tokens, event.amount, row.number)
        if previous := row.latest:
            last = self.attempts[previous]
            further = self.has_further_ask(row, last) and not (row.retry_allowed or self.gets_more_room(row, last))
            if not ((further and cell.stage not in self.settled) or self.wants_attempt(event.cell)):
                raise BrokenLog(f"cell {event.cell} was sent before, and nobody asked for it again")
            attempt.previous, attempt.escalated = previous, last.escalates
            attempt.further_asks = last.further_asks + further
            attempt.max_tokens = self.max_tokens(event.cell, cell.seat)
        return attempt

    def _advance(self, event: Step, entry: Entry) -> None:
        attempt = self._attempt(event.attempt)
        waited = attempt.batch and attempt.phase is Phase.IN_FLIGHT
        if type(event) is events.Reconciled and (bill_file := self.bill_files.number_of(event, entry.at)):
            attempt.advance(event, entry.seq, bill_file)
            self.bill_files.add_row(bill_file, event.cost, entry.at)
        else:
            attempt.advance(event, entry.seq)
        if type(event) is events.Responded and self.format > 1:  # format 1 took only the names in the design
            note_other_names(self.registration_of(attempt).design.seats[attempt.cell.seat], attempt, self.first_names)
        self.attempts.put(attempt)
        if attempt.phase is not Phase.IN_FLIGHT:
            self.in_flight.pop(attempt.number, None)
            if waited:
                self.batches.open[attempt.batch].waiting -= 1
            self._note_if_unsettled(attempt)
        if type(event) is events.Responded:
            key = attempt.terms.amendments, attempt.cell.seat, attempt.model, attempt.provider
            self.replied[key] = max(attempt.number, self.replied.get(key, 0))
        elif type(event) is events.Resolved:
            self._remember(entry)

    def _skip(self, event: events.CellSkipped, entry: Entry) -> None:
        row = self.cells.row(event.cell)
        if row is None or not (row.in_force and row.cell.sources and self.wants_attempt(row.id)):
            raise BrokenLog(f"cell {event.cell} is not one that waits for generated text")
        skip(self, row, event.cause, entry.number)
        self.cells.put(row)
        for source in (self.cells.all[one] for one in row.cell.sources if event.cause == "source"):
            source.ends_skips = source.ends_skips or not self.wants_attempt(source.id)
            self.cells.put(source)

    def _count_refused(self, event: events.CallsRefused, _: Entry) -> None:
        self.refused |= {code: self.refused.get(code, 0) + count for code, count in event.counts.items()}

    def _check_offer(self, event: events.OfferChecked, _: Entry) -> None:
        self._require_seat(event.seat)

    def _settle(self, movement: events.Reserved | events.Released, entry: Entry) -> None:
        attempt = self._attempt(movement.attempt)
        if movement != attempt.settlement():
            raise BrokenLog(f"the amount does not follow from what is known of attempt {attempt.number}")
        self._move_money(attempt, movement, entry)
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


def _tariffs(design: Design) -> dict[str, Tariff]:
    return {name: Tariff.of(design, name) for name in design.seats}


# Nearly every event is one of these, and a `match` on classes would cost more than most of the rules do.
_RULES_OF_CALLS: dict[type[events.Event], Callable[[Experiment, Any, Entry], None]] = {
    events.Reserved: Experiment._reserve,
    events.Released: Experiment._settle,
    events.CallsRefused: Experiment._count_refused,
    events.PilotsCounted: lambda experiment, event, _: count_pilots(experiment, experiment.id, event.spent),
    events.OfferChecked: Experiment._check_offer,
    events.CellSkipped: Experiment._skip,
    **dict.fromkeys(get_args(Step), Experiment._advance),
}
