"""What a long-lived writer keeps in memory. Replays are made in a thread, so that other work goes on meanwhile."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from earmark.analysis.state.replay import Replay
from earmark.dispatcher.engine.forgetting import Keep, forget_settled, lean_replay
from earmark.dispatcher.engine.scheduler import Scheduler
from earmark.ledger.store.reader import Log, StoredChain

IDLE_SECONDS = 120.0


class LoadedExperiments:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._holders: Counter[str] = Counter()
        self._loading: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._used_at: dict[str, float] = {}

    @asynccontextmanager
    async def held(self, name: str | None, recall: Keep | None = None) -> AsyncIterator[None]:
        """Within this the experiment is in memory and loses nothing. `recall` picks forgotten attempts to restore."""
        # A writer outside the daemon serves one command, and forgets nothing.
        if name is None or not self._scheduler.in_daemon or not self._scheduler.recorder.has(name):
            yield
            return
        self._holders[name] += 1
        try:
            if recall is not None or name not in self._scheduler.recorder.opened:
                async with self._loading[name]:
                    await self._load(name, recall)
            yield
        finally:
            self._holders[name] -= 1
            self._used_at[name] = self._scheduler.recorder.clock.monotonic()

    async def _load(self, name: str, recall: Keep | None) -> None:
        recorder = self._scheduler.recorder
        live = recorder.opened.get(name)
        if live is not None and (recall is None or len(live.experiment.attempts) == live.experiment.attempt_count):
            return

        def replay() -> Replay:
            with Log(recorder.log.path) as log:
                return lean_replay(log, name, recall)

        recorder.commit()
        fresh = await anyio.to_thread.run_sync(replay, abandon_on_cancel=True)
        if (live := recorder.opened.get(name)) is not None:
            live.experiment.attempts.fill_from(fresh.experiment.attempts)
        elif isinstance(chain := fresh.experiment.chain, StoredChain):
            chain.log = recorder.log
            recorder.adopt(fresh)

    def tidy(self) -> None:
        scheduler, now = self._scheduler, self._scheduler.recorder.clock.monotonic()
        for name, replay in list(scheduler.recorder.opened.items()):
            if self._holders[name]:
                continue
            forget_settled(replay.experiment)
            if name in scheduler.runs or name in scheduler.gateways:
                self._used_at[name] = now
            elif now - self._used_at.setdefault(name, now) > IDLE_SECONDS:
                scheduler.recorder.put_away(name)
                scheduler.results.pop(name, None)
