"""One gateway's calls, at the scheduler: they leave in order of arrival, and end only once their outcome is on disk."""

from collections import deque
from functools import partial

from earmark.analysis.state.replay import Replay
from earmark.analysis.state.runner_changes import last_runner
from earmark.dispatcher.engine.gateway.call import Call, ending
from earmark.dispatcher.engine.gateway.denial import NOT_TO_BE_RETRIED, Denial, Refusals, denial_at, denial_of
from earmark.dispatcher.engine.gateway.relay import NamedEventRelay, StreamRelay
from earmark.dispatcher.engine.gateway.relayed import EarlierReplies, Relayed, token_count
from earmark.dispatcher.engine.gateway.request import Chat, Purchase, publishable, purchase, seat_for
from earmark.dispatcher.engine.job import NEVER_SENT, Job
from earmark.dispatcher.engine.sender import Scheduling, Sender, SentCall
from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.providers import Adapter, Outcome
from earmark.dispatcher.providers.relayed import read_chat_reply
from earmark.dispatcher.registration.blinding import Message
from earmark.ledger.errors import StorageError
from earmark.ledger.format import events
from earmark.ledger.format.content import Content
from earmark.ledger.format.version import this_runner

MAX_WAITING_CALLS = 4096
MAX_WAITING_BYTES = 64_000_000
LONGEST_WAIT_FOR_TRY_SECONDS = 30.0  # in an outage; past it the caller is told when to come back


class Gateway(Sender):
    def __init__(self, scheduler: Scheduling, replay: Replay) -> None:
        self._waiting: deque[Call] = deque()
        self._waiting_bytes = 0
        self._responses: list[tuple[Call, bytes | Denial]] = []
        self._readers: dict[int, Chat | Relayed] = {}  # by attempt, while it is in flight
        self._earlier = EarlierReplies()
        self._counting = 0  # requests for a token count that are in flight
        self.refusals = Refusals()
        super().__init__(scheduler, replay, in_daemon=False)

    def refresh(self) -> None:
        super().refresh()
        self._runner_recorded = False
        self._stopped: tuple[events.StopCause, str] | None = None
        for call in self._waiting:
            call.purchase = None

    def _record_runner(self, at: str) -> None:
        if not self._runner_recorded and last_runner(self.experiment) != this_runner():
            self.recorder.record(self.replay, events.RunnerChanged(this_runner()), at=at)
        self._runner_recorded = True

    def declare_rates(self) -> None:
        if not self.experiment.closed:
            super().declare_rates()

    def stop(self, cause: events.StopCause, note: str = "") -> None:
        self._stopped = cause, note
        if cause == "shutdown":
            self.refusals.due_at = 0.0
        self.next_job()  # which now denies every call that waits

    def submit(self, call: Call) -> None:
        """Raises Denial for what need not wait in the queue to be refused."""
        self._prepare(call)
        if len(self._waiting) >= MAX_WAITING_CALLS or self._waiting_bytes + call.size > MAX_WAITING_BYTES:
            raise Denial(429, "rate_limit_exceeded", "too many calls are in the queue", retry=True, retry_after=1)
        self._waiting.append(call)
        self._waiting_bytes += call.size

    def withdraw(self, call: Call) -> None:
        if call in self._waiting:
            self._waiting.remove(call)
            self._waiting_bytes -= call.size

    def next_job(self) -> Job | None:
        self.wake_at = None
        self._record_refusals()
        place = 0  # past the calls whose seat waits out an outage
        while place < len(self._waiting):
            call = self._waiting[place]
            try:
                bought = self._prepare(call)
                if not self._waits_out_outage(bought.seat):
                    return self._try(call, bought)
                place += 1
            except Denial as denial:
                self.withdraw(call)
                call.finish(denial.with_traceback(None))
        return None

    def _record_refusals(self) -> None:
        if not self.refusals.counts or self.experiment.closed:
            return
        if (now := self.recorder.clock.monotonic()) < self.refusals.due_at:
            self.wake_at = self.refusals.due_at
        else:
            self.recorder.record(self.replay, events.CallsRefused(self.refusals.take(now)))

    def _prepare(self, call: Call) -> Purchase:
        experiment = self.experiment
        if call.revoked():
            raise Denial(401, "invalid_api_key", "the key was revoked, and this call was not sent")
        if self._stopped is not None:
            cause, note = self._stopped
            if cause == "shutdown":
                raise Denial(503, cause, "the daemon is stopping, and this call was not sent", retry=True)
            raise Denial(NOT_TO_BE_RETRIED, cause, note)
        if experiment.closed:
            raise Denial(403, "closed", f"{experiment.id} is closed")
        if call.purchase is None:
            seat = seat_for(experiment.design, call.asked.model)
            if self._banned and (hit := self._banned.found_in([Message("user", call.asked.shown_text())])):
                raise Denial(400, "banned_string", f"the request holds the banned string {hit!r}")
            terms = seat, experiment.design.seats[seat], self._clients.adapters[seat]
            asked = call.asked
            call.purchase = (
                purchase(asked, *terms) if isinstance(asked, Chat) else asked.purchase(*terms, self._earlier)
            )
        if (pause := experiment.paused.get(None) or experiment.paused.get(call.purchase.seat)) is not None:
            what = f"seat {pause.seat}" if pause.seat else experiment.id
            why = pause.reason or "by the user"
            resume = f"earmark resume {experiment.id}{f' --seat {pause.seat}' if pause.seat else ''}"
            raise Denial(403, "paused", f"{what} is paused ({why}); `{resume}` lifts that")
        return call.purchase

    def _waits_out_outage(self, seat: str) -> bool:
        if not self._outages.blocks(seat):
            return False
        if (seconds := self._outages.seconds_to_try(seat)) > LONGEST_WAIT_FOR_TRY_SECONDS:
            why = f"{self._outages.describe(seat)}. This call was not sent"
            raise Denial(503, "outage", why, retry=True, retry_after=seconds)
        self._wake_for_try(seat)
        return True

    def _try(self, call: Call, bought: Purchase) -> Job | None:
        experiment = self.experiment
        if lacking := self._offers.lacking.get(bought.seat):
            self._offers.forget()
            raise Denial(503, "no_offer", f"seat {bought.seat}: {lacking}", retry=True)
        if len(experiment.in_flight) + self._counting >= experiment.design.concurrency:
            return None
        if isinstance(call.asked, Relayed) and call.asked.only_counts:
            self.withdraw(call)
            self._counting += 1
            return Job(bought.request, partial(self._on_count, call, self._clients.adapters[bought.seat]))
        at = self.recorder.now()
        if problem := self._wrong_clock(at):
            raise Denial(NOT_TO_BE_RETRIED, "blocked", problem)
        tariff = experiment.tariffs[bought.seat].priced(bought.pricing)
        worst_case = tariff.worst_case(bought.prompt_bytes, bought.max_tokens)
        clearance = self._admit(bought.seat, worst_case, at)
        if isinstance(clearance, list):
            raise denial_at(clearance[0], worst_case)
        if clearance is not True:
            return clearance

        self._record_runner(at)
        scrubber = self._clients.adapters[bought.seat].scrubber
        sent = Content.of(scrubber.scrub(publishable(bought.request.body)))
        outside = events.GatewayCall(bought.seat, sent.ref, bought.prompt_bytes, bought.max_tokens)
        reserved = events.Reserved(experiment.attempt_count + 1, worst_case, gateway=outside, pricing=bought.pricing)
        sent_call = self._reserve(reserved, at, [sent])
        self.withdraw(call)
        call.attempt = sent_call.attempt.number
        self._readers[call.attempt] = asked = call.asked
        if isinstance(asked, Chat) and asked.stream:
            call.relay = StreamRelay(scrubber, bool(asked.fields.stream_options.include_usage))
        elif asked.stream:
            call.relay = NamedEventRelay(scrubber)
        return Job(
            bought.request, partial(self._on_response, call, sent_call), call.relay_chunk if call.relay else None
        )

    def _on_count(self, call: Call, adapter: Adapter, response: Response) -> None:
        self._counting -= 1
        self._responses.append((call, token_count(adapter, response)))

    def _outcome(self, sent_call: SentCall, response: Response) -> Outcome:
        asked = self._readers.pop(number := sent_call.attempt.number)
        reply = (read_chat_reply if isinstance(asked, Chat) else asked.read_reply)(sent_call.adapter, response)
        self._earlier.remember(reply, 0 if isinstance(asked, Chat) else asked.past_reasoning)
        return sent_call.adapter.outcome(number, response, reply.reading)

    def _on_response(self, call: Call, sent_call: SentCall, response: Response) -> None:
        try:
            self._responses.append((call, self._conclude(call, sent_call, response)))
        except Exception:
            why = f"attempt {call.attempt} was sent and may have been billed, but the daemon met a fault of its own"
            self._responses.append((call, Denial(NOT_TO_BE_RETRIED, "blocked", why)))
            raise

    def _conclude(self, call: Call, sent_call: SentCall, response: Response) -> bytes | Denial:
        outcome, attempt = self._record_outcome(sent_call, response), sent_call.attempt
        failure = attempt.failure
        if response is not NEVER_SENT:
            self._note_outage(sent_call, outcome.retry_after, persist=True)
        # A free failure costs nothing, and whether to go on is the script's decision.
        if failure is None or not failure.free or failure.cause in ("bad_key", "no_credit"):
            self._observe(attempt)
        if failure is None:
            return ending(call, sent_call, response, outcome)
        return denial_of(self.experiment.id, failure, self.provider_messages[attempt.cell.seat], outcome.retry_after)

    def deliver(self, fault: StorageError | None) -> None:
        """After each commit, or with the reason why it failed."""
        ended, self._responses = self._responses, []
        if fault is None:
            for call, end in ended:
                call.finish(end)
            return
        why = f"the ledger cannot be written ({fault.__cause__}), so nothing is sent or answered"
        for call in [*(call for call, _ in ended), *self._waiting]:
            self.withdraw(call)
            call.finish(Denial(NOT_TO_BE_RETRIED, "storage", why))
