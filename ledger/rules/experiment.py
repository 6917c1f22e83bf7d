"""Which event may come next in an experiment, and the rules for decisions. The writer and every replay share them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, get_args

from earmark.ledger.errors import BrokenLog
from earmark.ledger.format import events
from earmark.ledger.format.cells import read_cells
from earmark.ledger.format.chain import Entry
from earmark.ledger.rules import stopping
from earmark.ledger.rules.attempt import Phase, Step
from earmark.ledger.rules.batches import BatchEvent
from earmark.ledger.rules.calls import CallRules
from earmark.ledger.rules.pilots import count_pilots
from earmark.ledger.rules.record import tariffs_of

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


class Experiment(CallRules):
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
        tariffs, read = tariffs_of(design), partial(read_cells, self.chain, registration)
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
                attempt = self.in_flight.get(stored.number) or stored
                self._note_if_unsettled(attempt)
                if attempt.committed > attempt.worst_case:  # a higher ceiling may mean that it no longer overran
                    self.attempts.put(attempt)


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
