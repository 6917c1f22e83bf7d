"""Following a run from the command line: its progress, and the signals that stop it."""

import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from earmark.analysis.cli.common import say
from earmark.analysis.state.status import status_of
from earmark.analysis.state.summary import read_summary
from earmark.dispatcher.api import Watcher
from earmark.dispatcher.commands import Done, RunResult
from earmark.dispatcher.daemon.hangup import discard_closed_output, hangup_signals
from earmark.dispatcher.session import find_daemon
from earmark.ledger.store.lock import has_writer
from earmark.ledger.store.reader import LedgerPath, Log, ledger_path

if TYPE_CHECKING:
    from earmark.dispatcher.cli.progress import Bars

EXIT_MISSING_CELLS = 3
_STOPPING = "Waiting for the calls in flight. Ctrl-C again stops waiting; without a daemon, that leaves them in doubt."
_LEFT_IN_DOUBT = "Stopped at once. Any call in flight is in doubt and keeps its hold; `earmark status` shows them."
_LEFT_TO_DAEMON = "Stopped. The daemon sends no more calls, and records those in flight as they end."


class FreezeNotice(Watcher):
    def frozen(self, done: Done) -> None:
        say(f"{done.message}\ndigest {done.digest}", err=True)


class _Terminal(FreezeNotice):
    def __init__(self, ledger: LedgerPath) -> None:
        self._ledger = ledger
        self._bars: Bars | None = None
        self._note = ""
        self._stopping = False

    def tick(self, name: str, waiting: str) -> None:
        with suppress(OSError):  # a terminal that has closed must not cost the calls in flight
            self._show(name, _STOPPING if self._stopping else waiting)

    def _show(self, name: str, note: str) -> None:
        if sys.stderr.isatty():
            from earmark.dispatcher.cli.progress import Bars

            self._bars = self._bars or Bars()
            with Log(self._ledger) as log:
                self._bars.show(status_of(read_summary(log, name), live=True), note)
        elif note and note != self._note:
            say(note, err=True)
        self._note = note

    def interrupted(self) -> None:
        self._stopping = True

    def close(self) -> None:
        if self._bars is not None:
            with suppress(OSError):
                self._bars.close()


class _StopSignals:
    """Raises KeyboardInterrupt at the first signal, to stop sending, and at a second Ctrl-C or SIGTERM, to give up.

    A hang-up never counts as the second: a closing terminal may send two, and a logout sends SIGTERM with it.
    """

    def __init__(self) -> None:
        self.hung_up = False
        self._requests = 0

    def interrupt(self, *_: object) -> None:
        self._requests += 1
        if self._requests > 1 or not self.hung_up:
            raise KeyboardInterrupt

    def hang_up(self, *_: object) -> None:
        stopping, self.hung_up = self.hung_up or self._requests, True
        if not stopping:
            raise KeyboardInterrupt


def watch(start: Callable[[Watcher], RunResult], ledger: LedgerPath) -> RunResult:
    """SIGTERM and a closed terminal are taken as a Ctrl-C, so that they also let the calls in flight finish."""
    signals = _StopSignals()
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signals.interrupt)
    if not has_writer(ledger_path(ledger)):  # else the run is a daemon's, and goes on without its terminal
        for hangup in hangup_signals():
            signal.signal(hangup, signals.hang_up)
    terminal = _Terminal(ledger)
    try:
        return start(terminal)
    except KeyboardInterrupt:
        terminal.close()
        with suppress(OSError):
            say(_LEFT_TO_DAEMON if find_daemon(ledger) else _LEFT_IN_DOUBT, err=True)
        sys.exit(EXIT_MISSING_CELLS)
    finally:
        terminal.close()
        if signals.hung_up:
            discard_closed_output()
