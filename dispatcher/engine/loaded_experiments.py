"""What a long-lived writer keeps in memory. Stale rows are rebuilt in a thread, so that other work goes on."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from earmark.analysis.state.replay import Replay
from earmark.dispatcher.engine.scheduler import Scheduler
from earmark.ledger.format.events import Amended, Frozen
from earmark.ledger.store.reader import Log

IDLE_SECONDS = 120.0


class LoadedExperiments:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._holders: Counter[str] = Counter()
        self._loading: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._used_at: dict[str, float] = {}
        self.storing = anyio.Lock()  # held while a freeze or an amendment is written

    @asynccontextmanager
    async def registered(self, replay: Replay, event: Frozen | Amended) -> AsyncIterator[None]:
        """Record it, under `storing`. The experiment's calls, replies and commands wait until the block ends."""
        scheduler, name = self._scheduler, replay.experiment.id
        scheduler.deferred[name] = []
        try:
            with scheduler.recorder.whole_or_nothing(replay):
                if isinstance(event, Amended) and name in scheduler.gateways:  # it has no cells, and its callers wait
                    scheduler.recorder.record(replay, event)
                else:
                    await scheduler.recorder.register(replay, event)
                yield
        finally:
            for action in scheduler.deferred.pop(name):
                action()

    async def wait_if_registering(self, name: str | None) -> None:
        """With no name, for any experiment."""
        while name in self._scheduler.deferred or (name is None and self._scheduler.deferred):
            async with self.storing:
                pass

    @asynccontextmanager
    async def held(self, name: str | None) -> AsyncIterator[None]:
        """Within this the experiment is in memory."""
        await self.wait_if_registering(name)
        # A writer outside the daemon serves one command, so it holds nothing up.
        if name is None or not self._scheduler.in_daemon or not self._scheduler.recorder.has(name):
            yield
            return
        self._holders[name] += 1
        try:
            if name not in self._scheduler.recorder.opened:
                async with self._loading[name]:
                    await self._load(name)
            yield
        finally:
            self._holders[name] -= 1
            self._used_at[name] = self._scheduler.recorder.clock.monotonic()

    async def _load(self, name: str) -> None:
        recorder = self._scheduler.recorder
        if recorder.open_stored(name):
            return

        def replay() -> Replay:
            with Log(recorder.log.path) as log:
                return Replay.of(log.chain(name))

        for _ in recorder.rebuild(await anyio.to_thread.run_sync(replay, abandon_on_cancel=True)):
            await anyio.lowlevel.checkpoint()

    def tidy(self) -> None:
        scheduler, now = self._scheduler, self._scheduler.recorder.clock.monotonic()
        for name in list(scheduler.recorder.opened):
            if self._holders[name]:
                continue
            if name in scheduler.runs or name in scheduler.gateways or name in scheduler.collectors:
                self._used_at[name] = now
            elif now - self._used_at.setdefault(name, now) > IDLE_SECONDS:
                scheduler.recorder.put_away(name)
                scheduler.results.pop(name, None)
