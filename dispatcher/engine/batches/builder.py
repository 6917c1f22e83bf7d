"""A run's batches, from the first line's reservation until the provider has them."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from earmark.analysis.state.replay import Replay
from earmark.dispatcher.engine.batches.notes import BatchNotes, line_name
from earmark.dispatcher.engine.job import NEVER_SENT, Job
from earmark.dispatcher.engine.recorder import Recorder
from earmark.dispatcher.http.messages import Request, Response
from earmark.dispatcher.providers import Adapter
from earmark.dispatcher.providers.batches import batch_api
from earmark.dispatcher.providers.batches.api import BatchApi, NoAnswer, Steps
from earmark.dispatcher.registration.temporary_records import TemporaryRecords
from earmark.ledger.format import events
from earmark.ledger.format.cells import Cell
from earmark.ledger.format.content import Content
from earmark.ledger.rules.batches import Batch
from earmark.ledger.rules.spend import Limit

# Well inside both providers' limits (50,000 lines and 200 MB), so that a batch and its results fit in memory.
MOST_LINES = 10_000
MOST_BYTES = 50_000_000
MOST_OUTPUT_TOKENS = 50_000_000
LINES_A_STEP = 2000  # then the writer commits, and serves others
FILLING_SECONDS = 60.0  # the longest that lines wait for others, while ordinary calls hold up the queue
TRIES_OF_A_CELL = 3  # in one run, when its lines keep failing for free
TRIES_OF_A_REQUEST = 8


@dataclass(eq=False)
class _Unsent:
    batch: Batch
    api: BatchApi
    due: float  # when it is sealed or, once it is, next tried
    lines: TemporaryRecords[tuple[str, Cell, bytes]] = field(default_factory=TemporaryRecords)
    cells: dict[str, Cell] = field(default_factory=dict)  # by line, once its request is made
    size: int = 0
    output_tokens: int = 0
    tries: int = 0
    steps: Steps[Request] | None = None
    request: Request | None = None  # the next to send; made only in its turn, since it holds every line
    creates: bool = False  # whether that is the one that buys the batch

    def bodies(self) -> Iterator[tuple[str, bytes]]:
        for name, cell, body in self.lines:
            self.cells[name] = cell
            yield name, body


class BatchBuilder:
    def __init__(self, recorder: Recorder, replay: Replay, notes: BatchNotes) -> None:
        self.exchanging = False
        self._recorder, self._replay, self._experiment, self._notes = recorder, replay, replay.experiment, notes
        self._filling: dict[str, _Unsent] = {}
        self._sealed: deque[_Unsent] = deque()
        self._tries: Counter[tuple[str, int | None]] = Counter()
        self._stopped = self._look_again = False
        self._added = 0  # lines, in this step

    def gave_up_on(self, cell_id: str, seat: str) -> bool:
        return bool(self._tries) and self._tries[cell_id, self._notes.most_lines.get(seat)] >= TRIES_OF_A_CELL

    def refresh(self) -> None:
        """For a run that starts again from its first cell."""
        self._tries.clear()
        self._notes.ended_cells.clear()

    def cells_to_send_again(self) -> list[str]:
        if not (cells := self._notes.ended_cells):
            return []
        self._notes.ended_cells = []
        return [cell for cell in cells if cell in self._experiment.cells]

    def may_ease(self, limit: Limit) -> bool:
        """Whether an open batch holds money under this limit, so that its end may make room."""
        return any(
            {"seat_cap": batch.seat, "day_cap": batch.at[:10]}.get(limit.kind, limit.name) == limit.name
            for batch in self._experiment.batches.open.values()
        )

    @property
    def _step_is_full(self) -> bool:
        return bool(self._filling) and self._added >= LINES_A_STEP

    def has_room(self, seat: str) -> bool:
        """One batch is created at a time. Where the provider's queue is short, a seat also has only one out."""
        if self._sealed or self._step_is_full:
            return False
        queued = (batch.seat for batch in self._experiment.batches.open.values() if batch.submitted_seq)
        return seat not in self._notes.most_lines or seat not in queued

    def add(
        self,
        cell: Cell,
        reserved: events.Reserved,
        contents: Sequence[Content],
        request: Request,
        adapter: Adapter,
        at: str,
    ) -> None:
        experiment, seat = self._experiment, cell.seat
        if (unsent := self._filling.get(seat)) is None:
            api, number = batch_api(adapter, experiment.design.seats[seat]), experiment.batches.count + 1
            self._recorder.record(self._replay, events.BatchOpened(number, seat), at=at)
            due = self._recorder.clock.monotonic() + FILLING_SECONDS
            unsent = self._filling[seat] = _Unsent(experiment.batches.open[number], api, due)
            self._notes.building.add(number)
        batch, attempt, most_lines = unsent.batch, reserved.attempt, self._notes.most_lines.get(seat)
        if cell.id in experiment.latest:
            self._tries[cell.id, most_lines] += 1
        self._recorder.record(self._replay, replace(reserved, batch=batch.number), contents, at)
        unsent.lines.append((line_name(batch, attempt), cell, request.body))
        self._added += 1
        unsent.size += len(request.body)
        unsent.output_tokens += experiment.attempts[attempt].max_tokens
        full = unsent.size >= MOST_BYTES or unsent.output_tokens >= MOST_OUTPUT_TOKENS
        if full or batch.lines >= (most_lines or MOST_LINES):
            self._seal(seat)

    def _seal(self, seat: str) -> None:
        self._sealed.append(unsent := self._filling.pop(seat))
        unsent.due = 0.0

    def _advance(self, unsent: _Unsent, response: Response | None) -> None:
        assert unsent.steps is not None
        try:
            unsent.request = next(unsent.steps) if response is None else unsent.steps.send(response)
        except StopIteration as prepared:
            unsent.request, unsent.creates = prepared.value, True

    @property
    def wake_at(self) -> float | None:
        if self._look_again:  # at the run's queue
            return self._recorder.clock.monotonic()
        waiting = [*self._filling.values(), *([self._sealed[0]] if self._sealed and not self.exchanging else [])]
        return min((unsent.due for unsent in waiting), default=None)

    def stop(self) -> None:
        """Withdraw whatever the provider does not have. A request that is on its way is waited for."""
        self._stopped = True
        for unsent in [*self._filling.values(), *list(self._sealed)[self.exchanging :]]:
            self._withdraw(unsent)

    def next_job(self, *, no_more_lines: bool) -> Job | None:
        self._stopped, now = False, self._recorder.clock.monotonic()
        self._look_again, self._added = self._step_is_full and not self._sealed, 0
        no_more_lines = no_more_lines and not self._look_again
        for seat in [seat for seat, unsent in self._filling.items() if no_more_lines or unsent.due <= now]:
            self._seal(seat)
        while self._sealed and not self.exchanging:
            unsent, experiment = self._sealed[0], self._experiment
            batch = unsent.batch
            amended = batch.amendments != len(experiment.registrations) - 1
            if amended or batch.cancelled or batch.seat in experiment.paused or batch.seat in experiment.halted:
                self._withdraw(unsent)
                continue
            if unsent.due > now:
                return None
            if unsent.request is None:
                unsent.steps = unsent.api.prepare(batch.tag, unsent.bodies())
                self._advance(unsent, None)
            if unsent.creates and not batch.submitted_seq:
                account = Content.of(unsent.api.account)
                self._recorder.record(self._replay, events.BatchSubmitted(batch.number, account.ref), [account])
            assert unsent.request is not None
            self.exchanging = True
            return Job(replace(unsent.request, lines=unsent.cells), partial(self._on_response, unsent))
        return None

    def _on_response(self, unsent: _Unsent, response: Response) -> None:
        self.exchanging = False
        try:
            if not unsent.creates:
                self._advance(unsent, response)
            else:
                created = events.BatchCreated(unsent.batch.number, unsent.api.id_in(response))
                self._recorder.record(self._replay, created)
                self._hand_over(unsent)
        except NoAnswer as failure:
            self._on_failure(unsent, failure)
        if self._stopped:
            self.stop()

    def _on_failure(self, unsent: _Unsent, failure: NoAnswer) -> None:
        seat, response = unsent.batch.seat, failure.response
        if unsent.creates and not failure.nothing_was_done:
            self._hand_over(unsent)  # it may exist, so it is looked for and never created again
            return
        unsent.tries += response is not NEVER_SENT
        if failure.may_pass and unsent.tries < TRIES_OF_A_REQUEST:
            unsent.due = self._recorder.clock.monotonic() + 2 ** (unsent.tries - 1)
            if not unsent.creates:
                unsent.request = unsent.steps = None
            return
        self._notes.provider_messages[seat] = unsent.api.describe(response)
        self._withdraw(unsent, "refused")
        status = f"HTTP {response.status}" if response.status else "it could not be reached"
        self._recorder.pause(self._replay, seat, "refusals", f"the provider did not take its batch ({status})")

    def _withdraw(self, unsent: _Unsent, end: events.BatchEnd = "not_created") -> None:
        self._hand_over(unsent)
        self._look_again = True
        self._notes.ended_cells += self._recorder.withdraw_batch(self._replay, unsent.batch, end)

    def _hand_over(self, unsent: _Unsent) -> None:
        self._notes.building.discard(unsent.batch.number)
        if self._filling.get(unsent.batch.seat) is unsent:
            del self._filling[unsent.batch.seat]
        else:
            self._sealed.remove(unsent)
