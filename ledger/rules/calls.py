"""The rules for one call: when a cell may be sent, or sent again, and how its attempt moves money."""

from earmark.ledger.errors import BrokenLog
from earmark.ledger.format import events
from earmark.ledger.format.cells import Cell
from earmark.ledger.format.chain import Entry
from earmark.ledger.rules.attempt import Attempt, Phase, Step
from earmark.ledger.rules.generation import as_rendered, skip, skip_cause
from earmark.ledger.rules.names import note_other_names
from earmark.ledger.rules.record import ExperimentRecord
from earmark.ledger.rules.tables import CellRow

GATEWAY_STAGE = "gateway"


class CallRules(ExperimentRecord):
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
            stage = attempt.cell.stage if attempt.cell_number else None
            self.replies[stage] = self.replies.get(stage, 0) + 1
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
        self.unsettled.discard(attempt.number)
