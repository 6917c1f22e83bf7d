"""What a long-lived writer keeps in memory. Replays are made in a thread, so that other work goes on meanwhile."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from analysis.replay import Replay
from dispatcher.desk import Desk
from dispatcher.forgetting import Keep, forget_settled, lean_replay
from ledger.log import Log, StoredChain

IDLE_SECONDS = 120.0


class Residence:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._holders: Counter[str] = Counter()
        self._loading: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._used_at: dict[str, float] = {}

    @asynccontextmanager
    async def held(self, name: str | None, recall: Keep | None = None) -> AsyncIterator[None]:
        """Within this the experiment is in memory and loses nothing. `recall` picks forgotten attempts to restore."""
        # An impatient writer serves one command, and forgets nothing.
        if name is None or not self._desk.patient or not self._desk.books.has(name):
            yield
            return
        self._holders[name] += 1
        try:
            if recall is not None or name not in self._desk.books.opened:
                async with self._loading[name]:
                    await self._load(name, recall)
            yield
        finally:
            self._holders[name] -= 1
            self._used_at[name] = self._desk.books.clock.monotonic()

    async def _load(self, name: str, recall: Keep | None) -> None:
        books = self._desk.books
        live = books.opened.get(name)
        if live is not None and (recall is None or len(live.experiment.attempts) == live.experiment.attempt_count):
            return

        def replay() -> Replay:
            with Log(books.log.path) as log:
                return lean_replay(log, name, recall)

        books.commit()
        fresh = await anyio.to_thread.run_sync(replay, abandon_on_cancel=True)
        if (live := books.opened.get(name)) is not None:
            live.experiment.attempts.fill_from(fresh.experiment.attempts)
        elif isinstance(chain := fresh.experiment.chain, StoredChain):
            chain.log = books.log
            books.adopt(fresh)

    def tidy(self) -> None:
        desk, now = self._desk, self._desk.books.clock.monotonic()
        for name, replay in list(desk.books.opened.items()):
            if self._holders[name]:
                continue
            forget_settled(replay.experiment)
            if name in desk.runs or name in desk.gateways:
                self._used_at[name] = now
            elif now - self._used_at.setdefault(name, now) > IDLE_SECONDS:
                desk.books.put_away(name)
                desk.results.pop(name, None)
