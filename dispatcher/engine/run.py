"""One experiment's run: which call leaves next, and what follows from each outcome. It does no I/O but the log's."""

import heapq
from collections import Counter
from datetime import timedelta
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Literal

from earmark.analysis.state.replay import Replay
from earmark.analysis.state.savings import stop_note
from earmark.dispatcher.engine.batches.builder import BatchBuilder
from earmark.dispatcher.engine.batches.notes import BatchNotes
from earmark.dispatcher.engine.job import NEVER_SENT, Job
from earmark.dispatcher.engine.prompts import PromptRenderer, Rendered
from earmark.dispatcher.engine.seats.outages import may_pass
from earmark.dispatcher.engine.sender import Scheduling, Sender, SentCall
from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.registration.blinding import decode_messages
from earmark.ledger.design import CRITIC_STAGE
from earmark.ledger.format import events
from earmark.ledger.format.cells import Cell, required, seat_of
from earmark.ledger.rules.spend import Limit

if TYPE_CHECKING:
    from earmark.dispatcher.engine.stopping import Stopper

RATE_LIMIT_TRIES = 8  # of one cell, before the others go ahead of it
_WAITS_FOR_EARLIER_ITEMS = "a stage that may stop early goes no further until its earlier items have all been sent"
_CLOCK_POLL_SECONDS = 60.0  # the wall clock may jump, so midnight is not simply slept until


class Run(Sender):
    def __init__(self, scheduler: Scheduling, replay: Replay, batch_notes: BatchNotes) -> None:
        self.stop_cause: events.StopCause | None = None
        self.note = ""  # why it stopped or waits; never logged, as it may give shared balances
        self._rate_limited: Counter[str] = Counter()
        self._stage = next((batch.stage for batch in replay.experiment.batches.open.values()), "")
        self._batch_notes, self._batches = batch_notes, BatchBuilder(scheduler.recorder, replay, batch_notes)
        self.stopper: Stopper | None = None
        if replay.experiment.registration.order_salt:
            from earmark.dispatcher.engine import stopping  # slow to import

            self.stopper = stopping.Stopper(scheduler.recorder, replay, self._gave_up_on)
        super().__init__(scheduler, replay, in_daemon=scheduler.in_daemon)

    def refresh(self) -> None:
        """Start again from the first cell, after a decision that may have changed what is wanted."""
        super().refresh()
        self._checked_stages = {stage.name for stage in self.experiment.design.stages if stage.checks}
        self._prompts = PromptRenderer(self.replay)
        self.capped: dict[str, str] = {}  # why each of these seats has reached its own cap
        self._waiting_seats: set[str] = set()  # their cells were taken off the queue during an outage
        self._requeue()
        self._postponed: set[str] = set()  # cells that were rate limited again and again
        self._last_chance: set[str] = set()
        self._batches.refresh()
        if self.stopper:
            self.stopper.refresh()

    @property
    def over(self) -> bool:
        return self.stop_cause is not None and not self._exchanging

    @property
    def _exchanging(self) -> bool:
        return bool(self.experiment.in_flight) or self._offers.asking or self._batches.exchanging

    @property
    def waits_only_for_batches(self) -> bool:
        return (
            bool(self.experiment.batches.open)
            and self.wake_at is None
            and not self._exchanging
            and self._batch_notes.saw_all(self.experiment)
        )

    def stop(self, cause: events.StopCause, note: str = "") -> None:
        """Recorded at once, so that a crash while the last calls end cannot make it look like a run to carry on."""
        if self.stop_cause is None:
            self.stop_cause, self.note, self.wake_at = cause, note, None
            self._batches.stop()
            self.recorder.record(self.replay, events.RunStopped(cause, self.capped | self._offers.lacking))

    def next_job(self) -> Job | None:
        experiment = self.experiment
        if experiment.closed or None in experiment.paused:
            self.stop("paused")
        if self._batch_notes.blocked:
            self.stop("blocked", self._batch_notes.blocked)
        if self.stop_cause is not None:
            return None
        self.wake_at, self.note = None, ""
        if not all(map(self._outages.blocks, self._waiting_seats)):
            self._requeue()
        for cell_id in self._batches.cells_to_send_again():
            heapq.heappush(self._queue, (experiment.cells.all[cell_id].place, cell_id))
        job = self._next_in_queue()
        if job is None and self.stop_cause is None and experiment.batches.open:
            job = self._batches.next_job(no_more_lines=not self._exchanging and self.wake_at is None)
            if (due := self._batches.wake_at) is not None:
                self.wake_at = min(due, self.wake_at or inf)
            self.note = self.note or self._batch_notes.describe(experiment)
        if job is None and self.stop_cause is None and self._outages.by_seat:
            for seat in self._waiting_seats:
                self._wake_for_try(seat)
            self.note = "; ".join(filter(None, [self.note, *self.outage_notes]))
        return job

    def _requeue(self) -> None:
        """Every cell, since those of other seats may have been held back behind the ones that waited."""
        self._unanswered = self.experiment.cells.by("unanswered", keep=True)
        self._queue: list[tuple[int, str]] = []  # a heap, so that a cell tried again takes its old place
        self._waiting_seats.clear()
        self._queue_another()

    def _queue_another(self) -> None:
        """The queue holds only the first of the cells that the run has not yet come to."""
        if (row := next(self._unanswered, None)) is not None:
            self._furthest = row.place
            heapq.heappush(self._queue, (row.place, row.id))
        else:
            self._furthest = 0

    def _pop(self) -> None:
        if heapq.heappop(self._queue)[0] == self._furthest:
            self._queue_another()

    def _next_in_queue(self) -> Job | None:
        experiment = self.experiment
        if len(experiment.in_flight) >= experiment.design.concurrency:
            return None
        if self._offers.worth_asking_again():
            self._requeue()
        while self._queue and not (self._waiting_seats and self._waiting_seats >= experiment.seats_with_cells):
            _, cell_id = self._queue[0]
            cell = experiment.cells[cell_id]
            wanted = self._is_wanted(cell_id, cell)
            if wanted and self._outages.blocks(cell.seat):
                self._waiting_seats.add(cell.seat)
            elif wanted:
                if cell.stage != self._stage and experiment.awaits_outcomes:
                    return None  # what the last stage's calls bring may decide whether this one goes
                self._stage = cell.stage
                if self.stopper and not self.stopper.admits(cell):
                    if self.stopper.is_busy:  # others have their turn, and then it reads on
                        self.wake_at = self.recorder.clock.monotonic()
                        return None
                    if cell.stage in experiment.settled:
                        continue
                    break  # until earlier items have ended
                if cell.sources and (cause := self._prompts.why_skip(cell)):
                    self.recorder.record(self.replay, events.CellSkipped(cell_id, cause))
                elif self.replay.held_back(cell) is None:
                    job = self._try(cell_id, cell)
                    if job is True:
                        continue
                    if job is not None or cell.seat not in self.capped:
                        return job
            self._pop()
        if self._offers.retry_at is not None:
            self.wake_at, self.note = self._offers.retry_at, "waiting for an offer within the bounds"
        elif not (experiment.in_flight or experiment.batches.open) and not self._waiting_seats:
            if self._bring_back_postponed():
                return self._next_in_queue()
            self.stop("finished", _WAITS_FOR_EARLIER_ITEMS if self._queue else stop_note(self.replay))
        return None

    def _bring_back_postponed(self) -> bool:
        """A cell that is refused while the seat's others are answered may be too large for the account's limit."""
        if not (back := self._postponed - self._last_chance):
            return False
        self._postponed -= back
        self._last_chance |= {cell for cell in back if seat_of(cell) not in self._outages.by_seat}
        self._requeue()
        return True

    def _gave_up_on(self, cell_id: str) -> bool:
        return cell_id in self._postponed and cell_id in self._last_chance

    def _is_wanted(self, cell_id: str, cell: Cell) -> bool:
        experiment, seat = self.experiment, cell.seat
        if (
            seat in experiment.paused
            or seat in experiment.halted
            or seat in self.capped
            or seat in self._offers.lacking
            or seat in self._waiting_seats
            or cell_id in self._postponed
            or self._batches.gave_up_on(cell_id, seat)
        ):
            return False
        return experiment.wants_attempt(cell_id) and not experiment.pass_dropped(cell)

    def _try(self, cell_id: str, cell: Cell) -> Job | Literal[True] | None:
        """True if it joined a batch."""
        experiment, at = self.experiment, self.recorder.now()
        if problem := self._wrong_clock(at):
            if self._in_daemon:
                self.wake_at, self.note = self.recorder.clock.monotonic() + _CLOCK_POLL_SECONDS, problem
            else:
                self.stop("blocked", problem)
            return None
        pricing = self.replay.pricing_of(cell)
        if (in_batch := pricing == "batch") and not self._batches.has_room(cell.seat):
            return None
        max_tokens = experiment.max_tokens(cell_id, cell.seat)
        rendered = self._prompts.render(cell) if cell.sources else None
        logged, contents = (rendered.logged, [rendered.content]) if isinstance(rendered, Rendered) else (None, [])
        worst_case = experiment.tariffs[cell.seat].priced(pricing).worst_case((logged or cell).prompt_bytes, max_tokens)
        alone = self._health.invalid.goes_alone(cell) or experiment.design.seats[cell.seat].batch
        clearance = self._admit(cell.seat, worst_case, at, alone)
        if isinstance(clearance, list):
            self._meet(clearance, cell, worst_case)
            return None
        if clearance is not True:
            return clearance

        messages = (contents[0] if contents else required(experiment.chain, cell.prompt)).data
        if self._banned and cell.stage != CRITIC_STAGE and (hit := self._banned.found_in(decode_messages(messages))):
            self.stop("blocked", f"the prompt of cell {cell_id} holds the banned string {hit!r}")
            return None
        request = self._clients.request(cell, messages, max_tokens, in_batch=in_batch)
        self._pop()  # first, since it reads the ledger, and a call that is reserved must leave
        reserved = events.Reserved(experiment.attempt_count + 1, worst_case, cell_id, prompt=logged, pricing=pricing)
        if in_batch:
            self._batches.add(cell, reserved, contents, request, self._clients.adapters[cell.seat], at)
            return True
        sent_call = self._reserve(reserved, at, contents)
        return Job(request, partial(self._on_response, sent_call))

    def _meet(self, final: list[Limit], cell: Cell, worst_case: int) -> None:
        """A cheaper cell is never sent instead: that would bias the sample."""
        limit = next((limit for limit in final if limit.kind == "seat_cap"), final[0])
        if self._batches.may_ease(limit):
            return
        if limit.kind == "seat_cap":
            self.capped[cell.seat] = limit.explain(worst_case)
        elif limit.kind == "day_cap" and self._in_daemon and worst_case <= limit.amount:
            now = self.recorder.clock.now()
            midnight = now.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)
            self.wake_at = self.recorder.clock.monotonic() + min((midnight - now).total_seconds(), _CLOCK_POLL_SECONDS)
            self.note = f"waiting for midnight UTC: {limit.explain(worst_case)}"
        else:
            if limit.kind in ("cap", "stop_line"):
                self._drop_unfinished_pass(cell)
            self.stop(limit.kind, limit.explain(worst_case))

    def _drop_unfinished_pass(self, cell: Cell) -> None:
        if cell.stage == CRITIC_STAGE or self.experiment.design.stage(cell.stage).at_cap == "keep":
            return
        if (unsent := self.experiment.cells.first_unsent_pass(cell.stage)) is not None:
            self.recorder.record(self.replay, events.PassDropped(cell.stage, max(2, unsent)))

    def _on_response(self, sent_call: SentCall, response: Response) -> None:
        outcome = self._record_outcome(sent_call, response)
        experiment, attempt, limited = self.experiment, sent_call.attempt, sent_call.rate_limited
        cell_id, seat = attempt.cell.id, attempt.cell.seat
        kept_back = response is NEVER_SENT
        passing = attempt.failure is None or may_pass(attempt.failure)
        again = passing and cell_id in experiment.cells and experiment.wants_attempt(cell_id)
        if limited:
            self._rate_limited[cell_id] += 1
            if self._rate_limited[cell_id] % RATE_LIMIT_TRIES == 0:
                self._postponed.add(cell_id)
        if not (kept_back or (limited and again)):
            self._observe(attempt)
        if not kept_back:
            # An address that has never answered is more likely mistyped than down, and someone is watching.
            persist = self._in_daemon or self._has_answered(seat)
            self._note_outage(sent_call, outcome.retry_after, persist=persist)
        if again:
            heapq.heappush(self._queue, (experiment.cells.all[cell_id].place, cell_id))
        if attempt.cell.stage in self._checked_stages:
            self.recorder.judge_gates(self.replay, [seat])
