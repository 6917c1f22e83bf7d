"""What every paid call goes through, from a run or a gateway: limits, pace, offers, the record, the seat's health."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from math import inf
from typing import Literal, Protocol

from msgspec import Struct

from earmark.analysis.state.replay import Replay
from earmark.dispatcher.engine.job import Job
from earmark.dispatcher.engine.recorder import Recorder
from earmark.dispatcher.engine.seats.clients import SeatClients
from earmark.dispatcher.engine.seats.health import SeatHealth
from earmark.dispatcher.engine.seats.offers import OfferChecks
from earmark.dispatcher.engine.seats.outages import SHORT_RETRY_AFTER_SECONDS, Outages
from earmark.dispatcher.engine.seats.rate_limits import RateLimiter
from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.providers import Adapter, Outcome
from earmark.dispatcher.registration.blinding import BannedStrings
from earmark.ledger.errors import Refused
from earmark.ledger.format import events
from earmark.ledger.format.chain import CLOCK_CORRECTION, timestamp
from earmark.ledger.format.content import Content
from earmark.ledger.rules.attempt import Attempt
from earmark.ledger.rules.source import read_source
from earmark.ledger.rules.spend import Limit

FIRST_BACK_OFF_SECONDS = 0.5


class SentCall(Struct, frozen=True, gc=False):
    """A call that has left, with what it left under: an amendment may replace those before it ends."""

    attempt: Attempt
    adapter: Adapter
    limiter: RateLimiter
    ticket: int

    @property
    def rate_limited(self) -> bool:
        return self.attempt.failure is not None and self.attempt.failure.cause == "rate_limited"


class Scheduling(Protocol):
    """What a sender needs of the scheduler."""

    recorder: Recorder
    in_daemon: bool

    def environ_of(self, name: str) -> Mapping[str, str]: ...

    def limiter_of(self, adapter: Adapter) -> RateLimiter: ...


class Sender(ABC):
    """In the daemon it waits for midnight or for an offer where another would stop."""

    def __init__(self, scheduler: Scheduling, replay: Replay, *, in_daemon: bool) -> None:
        self.recorder = recorder = scheduler.recorder
        self.replay = replay
        self.experiment = replay.experiment
        self.wake_at: float | None = None
        self.served_at = 0  # the scheduler's count of jobs when it last took one from here
        self.provider_messages: dict[str, str] = {}  # by seat, what its provider last said of a failure
        self._environ = scheduler.environ_of(replay.experiment.id)
        self._limiter_of = scheduler.limiter_of
        self._in_daemon = in_daemon
        self._earliest = timestamp(datetime.fromisoformat(self.experiment.history[0].at) - CLOCK_CORRECTION)
        self._offers = OfferChecks(recorder, replay, in_daemon, self._has_answered)
        self._outages = Outages(self.experiment, recorder.clock)
        self.refresh()

    @property
    def outage_notes(self) -> list[str]:
        return [self._outages.describe(seat) for seat in self._outages.by_seat if seat not in self.experiment.paused]

    @abstractmethod
    def next_job(self) -> Job | None:
        """None when nothing can leave now. Ask again after any response or decision, and at `wake_at`."""

    @abstractmethod
    def stop(self, cause: events.StopCause, note: str = "") -> None: ...

    def refresh(self) -> None:
        """Take up the design and the keys now in force, or refuse if nothing may be sent under them."""
        experiment = self.experiment
        for check in experiment.design.checks:
            if self.replay.material_checks.get(check.name) != 0:
                command = f"earmark {'run' if experiment.design.stages else 'gateway'} DESIGN"
                raise Refused(f"the material check {check.name} has not passed; run it again with `{command}`")
        self._clients = SeatClients(experiment, self._environ)
        self._banned = BannedStrings(read_source(experiment).design.blinding.banned)
        self._health = SeatHealth(self.replay)
        self._limiters = {seat: self._limiter_of(adapter) for seat, adapter in self._clients.adapters.items()}
        self._offers.forget()
        self._outages.try_now()

    def declare_rates(self) -> None:
        design = self._clients.design  # not the one in force, if that could not be taken up
        for seat, limiter in self._limiters.items():
            limiter.declared[f"{design.id}/{design.seats[seat].provider}"] = design.providers[
                design.seats[seat].provider
            ]

    def _has_answered(self, seat: str) -> bool:
        return self._health.has_answered(self.experiment.design, seat)

    def _wrong_clock(self, at: str) -> str | None:
        """Such a call would count against another day's cap, and its export could never be verified."""
        if at >= self._earliest:
            return None
        return (
            f"this machine's clock says {at}, which is before the freeze at {self.experiment.history[0].at}. "
            "Set the clock right or, if it was wrong at the freeze, give the design a new id"
        )

    def _admit(
        self, seat: str, worst_case: int, at: str, alone: bool = False
    ) -> Literal[True] | list[Limit] | Job | None:
        """True to go; the limits that bar it and that no settlement can ease; a check to make first; None to wait."""
        experiment, limiter = self.experiment, self._limiters[seat]
        goes_alone = alone or seat not in self._health.proved or experiment.design.on_failure(seat) == "stop_seat"
        if goes_alone and any(attempt.cell.seat == seat for attempt in experiment.in_flight.values()):
            return None
        limits = self.recorder.limits(self.replay, seat, at[:10])
        if binding := [limit for limit in limits if not limit.admits(worst_case)]:
            return [limit for limit in binding if not self.recorder.may_ease(self.replay, limit)] or None
        now = self.recorder.clock.monotonic()
        if limiter.full or limiter.not_before > now:
            if limiter.not_before > now:
                self.wake_at = min(limiter.not_before, self.wake_at or inf)
            return None
        adapter = self._clients.adapters[seat]
        return self._offers.clears(seat, adapter) or self._offers.ask(seat, adapter)

    def _reserve(self, reserved: events.Reserved, at: str, contents: Sequence[Content] = ()) -> SentCall:
        self.recorder.record(self.replay, reserved, contents, at)
        self.recorder.record(self.replay, events.Dispatched(reserved.attempt), at=at)
        attempt = self.experiment.in_flight[reserved.attempt]
        cell, limiter = attempt.cell, self._limiters[attempt.cell.seat]
        ticket = limiter.start_call(self.recorder.clock.monotonic(), cell.prompt_bytes, attempt.max_tokens)
        return SentCall(attempt, self._clients.adapters[cell.seat], limiter, ticket)

    def _outcome(self, sent_call: SentCall, response: Response) -> Outcome:
        return sent_call.adapter.outcome(sent_call.attempt.number, response)

    def _record_outcome(self, sent_call: SentCall, response: Response) -> Outcome:
        attempt = sent_call.attempt
        try:
            outcome = self._outcome(sent_call, response)
            self.recorder.record(self.replay, outcome.event, outcome.contents)
        finally:
            sent_call.limiter.end_call(sent_call.ticket, limited=sent_call.rate_limited)
            if attempt.number in self.experiment.in_flight:  # by a fault of ours, and nothing else would end it
                self.recorder.record(self.replay, events.Doubted(attempt.number))
        if attempt.failure is not None:
            said = [content.text for content in outcome.contents if content.ref == attempt.failure.detail]
            self.provider_messages[attempt.cell.seat] = "".join(said)
        return outcome

    def _observe(self, attempt: Attempt) -> None:
        if pause := self._health.observe(self.experiment.design, attempt):
            self.recorder.pause(self.replay, attempt.cell.seat, *pause)

    def _note_outage(self, sent_call: SentCall, retry_after: float | None, *, persist: bool) -> None:
        """A rate limit holds back the whole account for a moment. Failures in a row make their own seat wait."""
        seat, outages = sent_call.attempt.cell.seat, self._outages
        if pause := outages.observe(sent_call.attempt, retry_after, persist=persist):
            self.recorder.pause(self.replay, seat, *pause)
        if not sent_call.rate_limited:
            return
        if retry_after is None:
            retry_after = FIRST_BACK_OFF_SECONDS * max(1, outages.in_a_row[seat])
        if retry_after <= SHORT_RETRY_AFTER_SECONDS:
            sent_call.limiter.hold_off(self.recorder.clock.monotonic() + retry_after)

    def _wake_for_try(self, seat: str) -> None:
        """For a seat that was just found blocked. If its try is in flight, the response wakes the scheduler."""
        if not self._outages.trying(seat):
            self.wake_at = min(self._outages.by_seat[seat].next_try_at, self.wake_at or inf)
