"""The single writer's recorder. Every event passes through `record`, which checks it and settles what it makes due."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import anyio
import anyio.from_thread
import anyio.lowlevel
import msgspec

from earmark.analysis.state.damage import UNREADABLE, damaged_summary
from earmark.analysis.state.replay import MAX_UNWRITTEN_ROWS, Replay, rules_hash
from earmark.analysis.state.shared_limits import SharedSpend
from earmark.analysis.state.summary import Summary, cached_summary, read_budgets, summarise
from earmark.dispatcher.clock import Clock
from earmark.dispatcher.engine.copies import pause_for_copy
from earmark.dispatcher.engine.pilot_spend import PilotSpend, study_of
from earmark.ledger.errors import BrokenLog, Refused, StorageError
from earmark.ledger.format import events
from earmark.ledger.format.chain import Entry, timestamp
from earmark.ledger.format.content import Content
from earmark.ledger.money import usd
from earmark.ledger.rules.batches import Batch
from earmark.ledger.rules.spend import Limit
from earmark.ledger.store.projections import LedgerStore
from earmark.ledger.store.reader import Log, StoredChain
from earmark.ledger.store.writer import LogWriter

# Their rules would take a cell whose row is lost for a new one, and leave a lost attempt unsettled.
_READ_EVERY_ROW = (events.Amended, events.BillRetracted)
_MOVE_MONEY = (events.Reserved, events.Released)


def _firmness(pause: events.Paused) -> int:
    """Running again lifts some pauses, a retry or an amendment others, and only `resume` the rest."""
    return 0 if pause.lifts_on_run else 2 if pause.cause in ("user", "overrun") else 1


def _rows_can_wait(replay: Replay) -> bool:
    """A call in flight means that another commit will follow, from this writer or, after a crash, from the next."""
    return bool(replay.experiment.in_flight) and replay.unwritten_rows <= MAX_UNWRITTEN_ROWS


def _apply(replay: Replay, entry: Entry) -> None:
    try:
        replay.apply(entry)
    except Exception as error:
        if replay.experiment.head == entry.hash or not isinstance(error, BrokenLog):
            replay.reading_fault = error  # its rows may be half changed, so they are no longer stored
        raise


async def _take_turns(steps: Iterator[None]) -> None:
    for _ in steps:
        await anyio.lowlevel.checkpoint()


class Recorder:
    """Events take effect here at once, but nothing may be sent on their strength until `commit` returns."""

    def __init__(self, log: LogWriter, clock: Clock) -> None:
        self.log = log
        self.clock = clock
        self.opened: dict[str, Replay] = {}
        self._changed: dict[str, Replay] = {}
        rules_hash()  # now, since the files may be upgraded while this runs
        self.shared = SharedSpend({}, [])  # recovery records events before the totals are known
        self.pilots = PilotSpend()
        self._registering: str | None = None
        self._half_applied = ""  # why nothing more may be committed
        summaries = list(map(self._summary_at_start, log.experiments()))
        self.shared, self.pilots = SharedSpend(read_budgets(log), summaries), PilotSpend(summaries)
        log.home.is_copy = False  # the commit that holds its pauses makes it a ledger in its own right
        self.commit()
        self.opened.clear()

    def _summary_at_start(self, name: str) -> Summary:
        summary, is_copy = cached_summary(self.log, name), self.log.home.is_copy
        unsubmitted = summary and any(not batch.submitted_seq for batch in summary.batches)
        if summary and not (
            summary.in_flight or summary.running or unsubmitted or (is_copy and pause_for_copy(summary))
        ):
            return summary
        try:
            self._changed[name] = replay = self.replay(name)
            self.abandon(replay, "died")
        except UNREADABLE as error:  # nothing can be sent for it, since that needs a replay too
            if is_copy and isinstance(error, Refused):  # it may open another time, and would then lack its pause
                raise
            return damaged_summary(self.log, name, error)
        if is_copy and (pause := pause_for_copy(summarise(replay))):
            self.record(replay, pause)
        return summarise(replay)

    def now(self) -> str:
        return timestamp(self.clock.now())

    def has(self, name: str) -> bool:
        return name in self.opened or self.log.has(name)

    def replay(self, name: str) -> Replay:
        if not self.open_stored(name):
            for _ in self.rebuild(Replay.of(self.log.chain(name))):
                pass
        return self.opened[name]

    def open_stored(self, name: str) -> bool:
        """Whether it is open, or could be opened without a replay."""
        if name not in self.opened and (stored := Replay.stored(self.log.chain(name))):
            self._open(stored)
        return name in self.opened

    def rebuild(self, fresh: Replay) -> Iterator[None]:
        """Store a replay from nothing, and open it. Other work may be done between steps, and may get there first."""
        name = fresh.experiment.id
        if name in self.opened:
            return
        for _ in LedgerStore(self.log, name).replace_with(fresh.projection()):
            yield
            if name in self.opened:
                return
        stored = Replay.restored(self.log.chain(name))
        if stored is None:
            raise BrokenLog(f"{name} changed while it was being replayed, and not by this writer")
        self._open(stored)

    def _open(self, replay: Replay) -> None:
        """From now on its rows are written ahead of their events whenever too many have changed."""
        assert isinstance(replay.store, LedgerStore)
        self.opened[replay.experiment.id], replay.store.run_on_writer = replay, list

    def put_away(self, name: str) -> None:
        """Free the memory of an experiment at rest. It is opened again when next needed."""
        if name in self.opened and name not in self._changed and not self.opened[name].experiment.in_flight:
            del self.opened[name]

    def new_replay(self, name: str) -> Replay:
        return Replay(StoredChain(self.log, name), LedgerStore(self.log, name, empty=True))

    async def register(self, replay: Replay, event: events.Frozen | events.Amended) -> None:
        """`record`, with the rows made in a thread and written in steps. Nothing else may use `replay` meanwhile.

        The event is appended last, to share one commit with what follows from it. A crash before then records nothing.
        """
        experiment, store, chain, at = replay.experiment, replay.store, replay.experiment.chain, self.now()
        assert isinstance(store, LedgerStore) and isinstance(chain, StoredChain)
        joins: tuple[str, ...] = ()
        if experiment.registrations:
            store.require_stamp()
            joins = experiment.design.budget.join
        self.commit()
        append = partial(self.log.append, experiment.id, event, at, (), experiment.length + 1)
        entry = append()
        self.log.retract(experiment.head)

        def apply() -> None:
            with Log(self.log.path) as snapshot:
                snapshot.connection.rollback()  # or it would not see the rows that are written meanwhile
                store.log = chain.log = snapshot  # the writer's connection belongs to the event loop
                store.run_on_writer = lambda steps: anyio.from_thread.run(_take_turns, steps)
                try:
                    _apply(replay, entry)
                finally:
                    store.log = chain.log = self.log
                    store.run_on_writer = list

        self._registering = experiment.id
        try:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(apply)
        finally:
            self._registering = None
        experiment.renumber_last(append())
        self.pilots.note(experiment)
        self.opened[experiment.id] = self._changed[experiment.id] = replay
        self._move_spend(replay, joins)
        self._settle_all(replay, at)

    @contextmanager
    def whole_or_nothing(self, replay: Replay) -> Iterator[None]:
        """For a decision that changes many rows. Half of one cannot be undone, so the writer ends as if it crashed."""
        name, head = replay.experiment.id, replay.experiment.head
        try:
            yield
        except Exception as error:
            if name in self.opened and (replay.reading_fault is error or replay.experiment.head != head):
                self._half_applied = f"a command on {name} failed part of the way through ({error})"
            raise

    def record(self, replay: Replay, event: events.Event, contents: Sequence[Content] = (), at: str = "") -> Entry:
        experiment, at = replay.experiment, at or self.now()
        joins, committed = experiment.design.budget.join, experiment.spend.committed
        if isinstance(event, _READ_EVERY_ROW) and isinstance(replay.store, LedgerStore):
            replay.store.require_stamp()
        entry = self._append(replay, event, contents, at)
        if isinstance(event, _MOVE_MONEY):
            change = experiment.spend.committed - committed
            self.shared.by_day[experiment.attempts[event.attempt].day] += change
            self.shared.count(joins, change)
            self.pilots.note(experiment)
            return entry
        if isinstance(event, events.Amended):
            self._move_spend(replay, joins)
        self._settle_all(replay, at)
        return entry

    def _move_spend(self, replay: Replay, old_joins: tuple[str, ...]) -> None:
        committed = replay.experiment.spend.committed
        self.shared.count(old_joins, -committed)
        self.shared.count(replay.experiment.design.budget.join, committed)

    def _settle_all(self, replay: Replay, at: str) -> None:
        for number in sorted(replay.experiment.unsettled):
            self._settle(replay, number, at)

    def _append(self, replay: Replay, event: events.Event, contents: Sequence[Content], at: str) -> Entry:
        experiment = replay.experiment
        entry = self.log.append(experiment.id, event, at, contents, experiment.length + 1)
        try:
            _apply(replay, entry)
        finally:
            # Reading a reply can fail after the rules have taken its event, which must then stay.
            if experiment.head == entry.hash:
                self._changed[experiment.id] = replay
            else:
                self.log.retract(experiment.head)
        return entry

    def _settle(self, replay: Replay, number: int, at: str) -> None:
        attempts = replay.experiment.attempts
        if (movement := attempts[number].settlement()) is None:
            return
        self.record(replay, movement, at=at)
        rose = isinstance(movement, events.Reserved) and movement.reason != "accounting"
        if rose and (attempt := attempts[number]).overran:
            cost, bound = usd(attempt.committed), usd(attempt.worst_case)
            self.pause(
                replay,
                attempt.cell.seat,
                "overrun",
                f"attempt {attempt.number} cost {cost}, above its worst case of {bound}",
            )

    def pause(self, replay: Replay, seat: str, cause: events.PauseCause, reason: str) -> None:
        """A pause replaces one that is more easily lifted, and never the other way."""
        pause, standing = events.Paused(cause, reason, seat), replay.experiment.paused.get(seat)
        if not replay.experiment.closed and (standing is None or _firmness(pause) > _firmness(standing)):
            self.record(replay, pause)

    def judge_gates(self, replay: Replay, seats: Sequence[str]) -> None:
        experiment = replay.experiment
        for stage in (stage for stage in experiment.design.stages if stage.checks):
            for seat in (seat for seat in experiment.design.seats_of(stage) if seat in seats):
                if (stage.name, seat) not in experiment.gates and (verdict := replay.verdict(stage, seat)) is not None:
                    self.record(replay, verdict)

    def abandon(self, replay: Replay, cause: events.StopCause) -> None:
        """Calls in flight will never be heard of again. They keep their holds. A submitted batch stays open."""
        for batch in [one for one in replay.experiment.batches.open.values() if not one.submitted_seq]:
            self.withdraw_batch(replay, batch)
        for number in list(replay.experiment.in_flight):
            self.record(replay, events.Doubted(number))
        if replay.experiment.running:
            self.record(replay, events.RunStopped(cause))

    def withdraw_batch(self, replay: Replay, batch: Batch, end: events.BatchEnd = "not_created") -> list[str]:
        """The provider is known not to have it. Its lines are free, and their cells, which it gives, may go again."""
        lines = list(replay.experiment.waiting_lines(batch))
        for line in lines:
            self.record(replay, events.Failed(line.number, "no_batch", free=True))
        self.record(replay, events.BatchEnded(batch.number, end))
        return [line.cell.id for line in lines]

    def abandon_batch(self, replay: Replay, batch: Batch) -> None:
        """Its lines may have been billed, so they keep their holds."""
        for line in list(replay.experiment.waiting_lines(batch)):
            self.record(replay, events.Doubted(line.number))
        self.record(replay, events.BatchEnded(batch.number, "lost"))

    def set_budget(self, event: events.BudgetSet) -> None:
        self.log.append(events.LEDGER_STREAM, event, self.now())
        if event.amount is None:
            self.shared.budgets.pop(event.name, None)
        else:
            self.shared.budgets[event.name] = event.amount

    def count_pilots(self, replay: Replay) -> None:
        if (counted := self.pilots.due(replay.experiment)) is not None:
            self.record(replay, counted)

    def limits(self, replay: Replay, seat: str, day: str) -> list[Limit]:
        """Asked before every reservation, so this is where the log catches up with the pilots."""
        experiment = replay.experiment
        self.count_pilots(replay)
        return experiment.limits.on((seat,), experiment.spend) + self.shared.limits(experiment.design.budget.join, day)

    def may_ease(self, replay: Replay, limit: Limit) -> bool:
        """Whether a call in flight counts against this limit, so that its settlement may make room."""
        own = replay.experiment.in_flight
        others = (one.experiment for one in self.opened.values())
        if limit.pilots and any(
            limit.kind != "seat_cap" or attempt.cell.seat == limit.name
            for one in self.opened.values()
            if study_of(one.experiment) == study_of(replay.experiment)
            for attempt in one.experiment.in_flight.values()
        ):
            return True
        match limit.kind:
            case "cap" | "stop_line":
                return bool(own)
            case "seat_cap":
                return any(attempt.cell.seat == limit.name for attempt in own.values())
            case "budget":
                return any(one.in_flight and limit.name in one.design.budget.join for one in others)
            case "day_cap":
                return any(attempt.day == limit.name for one in others for attempt in one.in_flight.values())

    def commit(self, *, rows_may_wait: bool = False) -> None:
        """Events and summaries are always written. Writing the cached rows each time would cost a run a fifth more."""
        if self._half_applied:
            raise StorageError(f"{self._half_applied}, and was not recorded. Restart the daemon to go on")
        for study in sorted(self.pilots.changed - {self._registering}) if self.pilots.changed else ():
            self.pilots.changed.remove(study)
            if self.has(study):  # a pilot's late bill shows in its study at once
                with suppress(*UNREADABLE):
                    self.count_pilots(self.replay(study))
        due = [one for one in self._changed.values() if not (rows_may_wait and _rows_can_wait(one))]
        if due or self.log.has_staged:
            summaries = map(summarise, self._changed.values())
            self.log.commit(
                [(one.id, one.head, msgspec.json.encode(one)) for one in summaries],
                [
                    (one.store, one.projection())
                    for one in due
                    if one.reading_fault is None and isinstance(one.store, LedgerStore)
                ],
            )
            for one in due:
                del self._changed[one.experiment.id]
