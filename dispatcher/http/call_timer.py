"""One timer for all the calls in flight. It counts only the time in which this process could read their replies.

An ordinary deadline fires as soon as a stopped process wakes (after Ctrl-Z, a laptop's sleep or a long commit), and
throws away a paid reply that is waiting in the socket's buffer.
"""

import asyncio
import time
from collections.abc import Callable

import anyio

TICK_SECONDS = 0.05
_LATE_SECONDS = 3 * TICK_SECONDS


class Countdown:
    """Cancels `scope` when its seconds have run out. Until then `on_tick`, if set, is called at each tick."""

    __slots__ = ("on_tick", "scope", "seconds")

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds + TICK_SECONDS  # the first tick may come at once
        self.scope = anyio.CancelScope()
        self.on_tick: Callable[[], None] | None = None


class CallTimer:
    def __init__(self) -> None:
        self._running: set[Countdown] = set()
        self._ticking = False

    def start(self, seconds: float) -> Countdown:
        self._running.add(countdown := Countdown(seconds))
        if not self._ticking:
            self._schedule()
        return countdown

    def stop(self, countdown: Countdown) -> None:
        self._running.remove(countdown)
        countdown.on_tick = None

    def _schedule(self) -> None:
        # A callback, since a task would need a task group around every use of the transport.
        self._ticking = bool(self._running)
        if self._ticking:
            asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick, time.monotonic())

    def _tick(self, scheduled_at: float) -> None:
        elapsed = time.monotonic() - scheduled_at
        self._schedule()
        for countdown in self._running:
            countdown.seconds -= min(elapsed, _LATE_SECONDS)
            if countdown.seconds <= 0 and elapsed < _LATE_SECONDS:  # after a late tick, replies may be waiting unread
                countdown.scope.cancel()
            elif countdown.on_tick is not None:
                countdown.on_tick()
