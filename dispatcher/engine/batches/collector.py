"""Watches an experiment's submitted batches and records their lines. It buys nothing, so it needs no run."""

from collections.abc import Generator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import islice

from earmark.analysis.state.replay import Replay
from earmark.dispatcher.engine.batches.notes import BatchNotes, line_name
from earmark.dispatcher.engine.job import Job
from earmark.dispatcher.engine.seats.health import amended_since
from earmark.dispatcher.engine.sender import Scheduling, Sender
from earmark.dispatcher.http.messages import Request, Response
from earmark.dispatcher.providers import Outcome, adapter_for
from earmark.dispatcher.providers.batches import batch_api
from earmark.dispatcher.providers.batches.api import BatchApi, NoAnswer, NotFound, Progress, Steps
from earmark.dispatcher.providers.loose_json import parse
from earmark.dispatcher.providers.outcome import one_line
from earmark.ledger.errors import Refused
from earmark.ledger.format import events
from earmark.ledger.rules.attempt import Attempt
from earmark.ledger.rules.batches import Batch
from earmark.ledger.rules.source import addressed

FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 60.0
WAIT_GROWTH = 1.5
# A create that lost its connection may still be at work. So a run waits this long for the batch to be listed, and a
# second more for each hundred lines, before it leaves the decision to the user. No wait proves that there is none.
UNLISTED_SECONDS = 60.0
LINES_A_STEP = 500

_NEVER_RUN: dict[events.BatchEnd, events.FailureCause] = {
    "expired": "expired",
    "cancelled": "cancelled",
    "refused": "no_batch",
    "over_quota": "no_batch",
}

Round = Generator[Request | None, Response, None]
"""One look at a batch, with whatever follows from it. It yields None to let the writer commit and serve others."""


@dataclass
class _Watch:
    api: BatchApi
    due: float = 0.0
    wait: float = FIRST_WAIT_SECONDS
    round: Round | None = None
    response: Response = field(default_factory=Response)  # what the round is sent next
    exchanging: bool = False
    asked_to_cancel: bool = False
    unlisted_since: float | None = None
    others: set[str] = field(default_factory=set)


class Collector(Sender):
    def __init__(self, scheduler: Scheduling, replay: Replay, notes: BatchNotes) -> None:
        self._notes = notes
        self._watches: dict[int, _Watch] = {}
        self._ended: list[int] = []  # batches whose results are fetched in turn, since each is held whole
        super().__init__(scheduler, replay, in_daemon=scheduler.in_daemon)

    def refresh(self) -> None:
        """Look again at once, with the keys now in force."""
        super().refresh()
        self._notes.blocked = ""
        self._notes.looked_at.clear()
        self._notes.not_found.clear()
        for number, watch in self._watches.items():
            watch.due, watch.wait = 0.0, FIRST_WAIT_SECONDS
            if number in self.experiment.batches.open:
                watch.api = self._api(self.experiment.batches.open[number])

    def stop(self, cause: events.StopCause, note: str = "") -> None:
        self._notes.blocked, self.wake_at = note or cause, None

    @property
    def over(self) -> bool:
        return not self.experiment.batches.open and self.wake_at is None

    def _api(self, batch: Batch) -> BatchApi:
        """At the address that the batch went to, whatever has been amended since."""
        design = addressed(self.experiment, self.experiment.registrations[batch.amendments])
        seat = design.seats[batch.seat]
        adapter = adapter_for(seat.provider, design.providers[seat.provider])
        adapter.unlock(self._environ)
        return batch_api(adapter, seat)

    def next_job(self) -> Job | None:
        self.wake_at, notes, now = None, self._notes, self.recorder.clock.monotonic()
        dues = []
        self._ended = [n for n in self._ended if n in self.experiment.batches.open and self._watches[n].round]
        for batch in list(self.experiment.batches.open.values()):
            if notes.blocked or batch.number in notes.building:
                continue
            try:
                watch = self._watches.get(batch.number) or self._watches.setdefault(
                    batch.number, _Watch(self._api(batch))
                )
            except Refused as refusal:
                self.stop("blocked", f"batch {batch.number} cannot be collected: {refusal}")
                dues.append(now)
                continue
            if watch.exchanging or batch.number in self._ended[1:]:
                continue
            if watch.due > now:
                dues.append(watch.due)
            elif (request := self._continue(batch, watch)) is not None:
                watch.exchanging = True
                self.wake_at = now
                return Job(request, partial(self._on_response, watch))
            else:
                dues.append(now)  # one more step, in which the run sees what was recorded
        self.wake_at = min(dues, default=None)
        return None

    def _on_response(self, watch: _Watch, response: Response) -> None:
        watch.exchanging, watch.response = False, response

    def _continue(self, batch: Batch, watch: _Watch) -> Request | None:
        try:
            if watch.round is None:
                watch.round = self._round(batch, watch)
                return next(watch.round)
            response, watch.response = watch.response, Response()
            return watch.round.send(response)
        except StopIteration:
            self._notes.trouble = ""
        except NoAnswer as failure:
            self._on_failure(batch, watch, failure)
        except BaseException:
            watch.round = None
            raise
        self._notes.looked_at.add(batch.number)
        watch.round = None
        watch.due = self.recorder.clock.monotonic() + watch.wait
        watch.wait = min(WAIT_GROWTH * watch.wait, LONGEST_WAIT_SECONDS)
        return None

    def _on_failure(self, batch: Batch, watch: _Watch, failure: NoAnswer) -> None:
        api = watch.api
        said = f"batch {batch.number} could not be read at {api.adapter.host} ({api.describe(failure.response)})"
        if failure.may_pass and failure.response.broke != "too_large":
            self._notes.trouble = said
        else:
            self._block(f"{said}. Use a key of the project that created it")

    def _block(self, why: str) -> None:
        name = self.experiment.id
        self.stop(
            "blocked", f"{why}; if it is gone for good, `earmark collect {name} --abandon` leaves its lines in doubt"
        )

    def _round(self, batch: Batch, watch: _Watch) -> Round:
        api = watch.api
        if batch.provider_id is None:
            yield from self._find(batch, watch)
        if batch.provider_id is None:
            return
        progress = yield from api.look(batch.provider_id)
        if progress.end is None:
            if batch.cancelled and not watch.asked_to_cancel:
                watch.asked_to_cancel = (yield api.cancel(batch.provider_id)).status == 200
            return
        self._ended.append(batch.number)
        if self._ended[0] != batch.number:
            yield None
        results = yield from api.results(progress)
        yield from self._record_lines(batch, api, progress, results)

    def _find(self, batch: Batch, watch: _Watch) -> Steps[None]:
        experiment, began = self.experiment, self.recorder.clock.monotonic()
        created = (entry.event for entry in experiment.history)
        watch.others |= {event.provider_id for event in created if isinstance(event, events.BatchCreated)}
        opened = datetime.fromisoformat(batch.at).timestamp()
        found = yield from watch.api.find(batch.tag, batch.lines, opened, watch.others)
        self._notes.not_found.pop(batch.number, None)
        if isinstance(found, str):
            self.recorder.record(self.replay, events.BatchCreated(batch.number, found))
            return
        if watch.unlisted_since is None:
            watch.unlisted_since = began
        if found is NotFound.NOT_YET or began - watch.unlisted_since < UNLISTED_SECONDS + batch.lines / 100:
            return
        account = experiment.chain.content(batch.account, batch.submitted_seq)
        why = "does not list it" if found is NotFound.ABSENT else "lists a batch of its size, with empty results"
        if account is not None and account.data != watch.api.account:
            why += " (it was sent with another key, perhaps of another project)"
        self._notes.not_found[batch.number] = f"{watch.api.adapter.host} {why}"

    def _record_lines(self, batch: Batch, api: BatchApi, progress: Progress, results: dict[str, bytes]) -> Round:
        assert progress.end is not None
        # A line with no result was never run only if the batch was cut short and every line that ran is accounted for.
        never_run = _NEVER_RUN.get(progress.end)
        succeeded = sum(api.succeeded(parse(text)) for text in results.values()) if never_run else 0
        if succeeded != progress.succeeded or len(results) - succeeded < progress.failed:
            never_run = "no_batch" if never_run == "no_batch" and not progress.succeeded and not results else None
        while lines := list(islice(self.experiment.waiting_lines(batch), LINES_A_STEP)):
            for line in lines:
                text = results.pop(line_name(batch, line.number), None)
                if text is not None:
                    self._record(line, api.outcome(line.number, parse(text)))
                else:
                    self._record(line, never_run and api.free_failure(line.number, never_run, progress.words))
            self.recorder.judge_gates(self.replay, [batch.seat])
            if batch.waiting:
                yield None
        self.recorder.record(self.replay, events.BatchEnded(batch.number, progress.end))
        if progress.words:
            self._notes.provider_messages[batch.seat] = one_line(progress.words, api.adapter.scrubber)
        self._follow_end(batch, progress.end)

    def _record(self, line: Attempt, outcome: Outcome | None) -> None:
        experiment = self.experiment
        if outcome is None:
            self.recorder.record(self.replay, events.Doubted(line.number))
            return
        self.recorder.record(self.replay, outcome.event, outcome.contents)
        ended = experiment.attempts[line.number]
        if ended.failure is not None:
            said = (content.text for content in outcome.contents if content.ref == ended.failure.detail)
            self._notes.provider_messages[line.cell.seat] = "".join(said)
        if experiment.wants_attempt(line.cell.id):
            self._notes.ended_cells.append(line.cell.id)
        never_run = ended.failure is not None and ended.failure.cause in _NEVER_RUN.values()
        if not never_run and not amended_since(experiment, ended):
            self._observe(ended)

    def _follow_end(self, batch: Batch, end: events.BatchEnd) -> None:
        if end == "over_quota" and batch.lines > 1:
            self._notes.most_lines[batch.seat] = batch.lines // 2
        elif end in ("refused", "over_quota"):
            self.recorder.pause(self.replay, batch.seat, "refusals", f"the provider refused batch {batch.number}")
        elif end == "cancelled" and not batch.cancelled:
            self.recorder.pause(
                self.replay, batch.seat, "refusals", f"batch {batch.number} was cancelled at the provider"
            )
