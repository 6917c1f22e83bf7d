"""One experiment's run: which call leaves next, and what follows from each outcome. It does no I/O but the log's."""

import heapq
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import partial

from analysis.replay import Replay
from dispatcher.blinding import BannedStrings, decode_messages
from dispatcher.books import Books
from dispatcher.health import SeatHealth
from dispatcher.job import Job
from dispatcher.offers import OfferChecks
from dispatcher.pace import Pace
from dispatcher.panel import Panel
from dispatcher.providers import Adapter
from dispatcher.wire import Response
from ledger import events
from ledger.attempt import Attempt
from ledger.design import CRITIC_STAGE
from ledger.plan import Cell, required
from ledger.spend import Limit
from ledger.submission import read_source

RATE_LIMIT_TRIES = 8
FIRST_BACK_OFF_SECONDS = 0.5
LONGEST_BACK_OFF_SECONDS = 30.0
LONGEST_RETRY_AFTER_SECONDS = 300.0
_DAY_CAP_POLL_SECONDS = 60.0  # the wall clock may jump, so midnight is not simply slept until


class Run:
    """A patient run, as in the daemon, waits for midnight or for an offer where another would stop."""

    def __init__(
        self,
        books: Books,
        replay: Replay,
        environ: Mapping[str, str],
        pace_of: Callable[[Adapter], Pace],
        patient: bool,
    ) -> None:
        self.books = books
        self.replay = replay
        self.experiment = replay.experiment
        self.stop_cause: events.StopCause | None = None
        self.note = ""  # why it stopped or waits; never logged, as it may give shared balances
        self.wake_at: float | None = None
        self.provider_messages: dict[str, str] = {}  # by seat, what its provider last said of a failure
        self._environ = environ
        self._pace_of = pace_of
        self._patient = patient
        self._offers = OfferChecks(books, replay, patient)
        self._rate_limited: Counter[str] = Counter()
        self._stage = ""
        self.refresh()

    def refresh(self) -> None:
        """Start again from the first cell, after a decision that may have changed what is wanted."""
        experiment, design = self.experiment, self.experiment.design
        self._panel = Panel(experiment, self._environ)
        self._banned = BannedStrings(read_source(experiment).design.blinding.banned)
        self._health = SeatHealth(experiment)
        self._checked_stages = {stage.name for stage in design.stages if stage.checks}
        self._paces = {seat: self._pace_of(adapter) for seat, adapter in self._panel.adapters.items()}
        self._order = list(experiment.cells)
        self._queue = list(range(len(self._order)))  # a heap, so that a cell tried again takes its old place
        self._capped: dict[str, str] = {}
        self._offers.forget()

    def declare_rates(self) -> None:
        design = self.experiment.design
        for seat, pace in self._paces.items():
            pace.declared[f"{design.id}/{design.seats[seat].provider}"] = design.providers[design.seats[seat].provider]

    @property
    def over(self) -> bool:
        return self.stop_cause is not None and not self.experiment.in_flight and not self._offers.asking

    def stop(self, cause: events.StopCause, note: str = "") -> None:
        """Recorded at once, so that a crash while calls land cannot make it look like a run to carry on."""
        if self.stop_cause is None:
            self.stop_cause, self.note, self.wake_at = cause, note, None
            self.books.record(self.replay, events.RunStopped(cause, self._capped | self._offers.lacking))

    def next_job(self) -> Job | None:
        """None when nothing can leave now. Ask again after any landing or decision, and at `wake_at`."""
        experiment = self.experiment
        if experiment.closed or None in experiment.paused:
            self.stop("paused")
        if self.stop_cause is not None:
            return None
        self.wake_at, self.note = None, ""
        if len(experiment.in_flight) >= experiment.design.concurrency:
            return None
        if self._offers.worth_asking_again():
            self._queue = list(range(len(self._order)))
        while self._queue:
            cell_id = self._order[self._queue[0]]
            cell = experiment.cells[cell_id]
            if self._is_wanted(cell_id, cell):
                if cell.stage != self._stage and experiment.in_flight:
                    return None  # what the last stage's calls bring may decide whether this one goes
                self._stage = cell.stage
                if self.replay.held_back(cell) is None:
                    job = self._try(cell_id, cell)
                    if job is not None or cell.seat not in self._capped:
                        return job
            heapq.heappop(self._queue)
        if self._offers.retry_at is not None:
            self.wake_at, self.note = self._offers.retry_at, "waiting for an offer within the bounds"
        elif not experiment.in_flight:
            self.stop("finished")
        return None

    def _is_wanted(self, cell_id: str, cell: Cell) -> bool:
        experiment, seat = self.experiment, cell.seat
        if (
            seat in experiment.paused
            or seat in experiment.halted
            or seat in self._capped
            or seat in self._offers.lacking
        ):
            return False
        return experiment.wants_attempt(cell_id) and not experiment.pass_dropped(cell)

    def _try(self, cell_id: str, cell: Cell) -> Job | None:
        experiment, seat, pace = self.experiment, cell.seat, self._paces[cell.seat]
        goes_alone = seat not in self._health.proved or experiment.design.on_failure(seat) == "stop_seat"
        if goes_alone and any(attempt.cell.seat == seat for attempt in experiment.in_flight.values()):
            return None
        at, now = self.books.now(), self.books.clock.monotonic()
        max_tokens = experiment.max_tokens(cell_id, seat)
        worst_case = experiment.tariffs[seat].worst_case(cell.prompt_bytes, max_tokens)
        if binding := [
            limit for limit in self.books.limits(self.replay, seat, at[:10]) if not limit.admits(worst_case)
        ]:
            self._meet(binding, cell, worst_case)
            return None
        if pace.full or pace.not_before > now:
            self.wake_at = pace.not_before if pace.not_before > now else None
            return None
        adapter = self._panel.adapters[seat]
        if not self._offers.clears(seat, adapter):
            return self._offers.ask(seat, adapter)

        messages = required(experiment.chain, cell.prompt).data
        if self._banned and cell.stage != CRITIC_STAGE and (hit := self._banned.found_in(decode_messages(messages))):
            self.stop("blocked", f"the prompt of cell {cell_id} holds the banned string {hit!r}")
            return None
        request = self._panel.request(cell, messages, max_tokens)
        number = experiment.attempt_count + 1
        self.books.record(self.replay, events.Reserved(number, worst_case, cell_id), at=at)
        self.books.record(self.replay, events.Dispatched(number), at=at)
        ticket = pace.depart(now, cell.prompt_bytes, max_tokens)
        place = (self._order, heapq.heappop(self._queue))
        return Job(request, partial(self._land, experiment.attempts[number], adapter, pace, ticket, place))

    def _meet(self, binding: list[Limit], cell: Cell, worst_case: int) -> None:
        """Wait while a settlement may make room. A cheaper cell is never sent instead: that would bias the sample."""
        final = [limit for limit in binding if not self.books.may_ease(self.replay, limit)]
        if not final:
            return
        limit = next((limit for limit in final if limit.kind == "seat_cap"), final[0])
        if limit.kind == "seat_cap":
            self._capped[cell.seat] = limit.explain(worst_case)
        elif limit.kind == "day_cap" and self._patient and worst_case <= limit.amount:
            now = self.books.clock.now()
            midnight = now.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)
            self.wake_at = self.books.clock.monotonic() + min((midnight - now).total_seconds(), _DAY_CAP_POLL_SECONDS)
            self.note = f"waiting for midnight UTC: {limit.explain(worst_case)}"
        else:
            if limit.kind in ("cap", "stop_line"):
                self._drop_unfinished_pass(cell)
            self.stop(limit.kind, limit.explain(worst_case))

    def _drop_unfinished_pass(self, cell: Cell) -> None:
        if cell.stage == CRITIC_STAGE or self.experiment.design.stage(cell.stage).at_cap == "keep":
            return
        cells = self.experiment.cells.items()
        unsent = [
            one.pass_ for cell_id, one in cells if one.stage == cell.stage and cell_id not in self.experiment.latest
        ]
        if unsent:
            self.books.record(self.replay, events.PassDropped(cell.stage, max(2, min(unsent))))

    def _land(
        self,
        attempt: Attempt,
        adapter: Adapter,
        pace: Pace,
        ticket: int,
        place: tuple[list[str], int],
        response: Response,
    ) -> None:
        experiment, seat = self.experiment, attempt.cell.seat
        outcome = adapter.outcome(attempt.number, response)
        self.books.record(self.replay, outcome.event, outcome.contents)
        failure = attempt.failure
        limited = failure is not None and failure.cause == "rate_limited"
        pace.land(ticket, limited=limited)
        if failure is not None:
            said = [content.text for content in outcome.contents if content.ref == failure.detail]
            self.provider_messages[seat] = "".join(said)

        order, position = place
        cell_id = order[position]
        again = (limited or failure is None) and cell_id in experiment.cells and experiment.wants_attempt(cell_id)
        if limited:
            self._back_off(cell_id, seat, pace, outcome.retry_after, again)
        if not (limited and again) and (pause := self._health.observe(experiment.design, attempt)):
            self.books.pause(self.replay, seat, *pause)
        if again:
            heapq.heappush(self._queue, position if order is self._order else self._order.index(cell_id))
        if attempt.cell.stage in self._checked_stages:
            self.books.judge_gates(self.replay, [seat])

    def _back_off(self, cell_id: str, seat: str, pace: Pace, retry_after: float | None, again: bool) -> None:
        self._rate_limited[cell_id] += 1
        tries = self._rate_limited[cell_id]
        if retry_after is None:
            retry_after = min(FIRST_BACK_OFF_SECONDS * 2 ** min(tries - 1, RATE_LIMIT_TRIES), LONGEST_BACK_OFF_SECONDS)
        if retry_after > LONGEST_RETRY_AFTER_SECONDS:
            self.books.pause(
                self.replay, seat, "refusals", f"rate limited, and asked to wait {retry_after:,.0f} seconds"
            )
            return
        pace.hold_off(self.books.clock.monotonic() + retry_after)
        if again and tries >= RATE_LIMIT_TRIES:
            self.books.pause(self.replay, seat, "refusals", f"one cell was rate limited {tries} times")
