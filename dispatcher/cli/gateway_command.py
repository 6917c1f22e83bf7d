"""Runs one command behind a gateway: the ledger's daemon if it has one, or else one that lasts as long as it."""

import os
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from anyio.from_thread import start_blocking_portal

from earmark.analysis.cli.common import say
from earmark.analysis.cli.status import refusals_text, spend_text
from earmark.analysis.state.status import status_of
from earmark.analysis.state.summary import Summary, read_summary
from earmark.analysis.text import counted
from earmark.dispatcher import api, commands
from earmark.dispatcher.cli.gateway_environment import command_environment
from earmark.dispatcher.commands import Done
from earmark.dispatcher.daemon.hangup import discard_closed_output
from earmark.dispatcher.registration.receipt import ReceiptFile
from earmark.dispatcher.session import LOOP_OPTIONS, find_daemon
from earmark.ledger.money import usd
from earmark.ledger.store.lock import has_writer
from earmark.ledger.store.reader import Log

EXIT_CANNOT_RUN = 126  # these two as a shell reports them
EXIT_NOT_FOUND = 127
_EXIT_SIGNALLED = 128
_POLL_SECONDS = 0.1
_KEYBOARD_SIGNALS = (signal.SIGINT, signal.SIGQUIT)
_OTHER_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def run_command(design: str, command: Sequence[str], ledger: Path, *, revoke: bool) -> int:
    """Returns the exit code. It takes over the process's signals, so it must be called in the main thread."""
    opening, key = api.opening_gateway(design, revoke=revoke)
    receipt = ReceiptFile(design, opening.submission.design.id)
    with _gateway(ledger, opening, receipt) as (opened, url, stop_sending):
        receipt.write(ledger)
        _tell(f"{opened.message}\ndigest {opened.digest}")
        before = _summary(ledger, opened.id)
        child = _Child()
        exit_code = child.run(command, command_environment(design, f"{url}/v1", key))
        stop_sending()
        if (ended := _summary(ledger, opened.id)).in_flight:
            _tell("Waiting for the calls in flight. Ctrl-C stops waiting; without a daemon, that leaves them in doubt.")
            while not child.stop_waiting and has_writer(ledger) and not _calls_have_ended(ledger, ended):
                time.sleep(_POLL_SECONDS)
    discard_closed_output()
    receipt.write(ledger)
    after = _summary(ledger, opened.id)
    calls, spent = counted(after.attempts - before.attempts, "call"), usd(max(0, after.committed - before.committed))
    _tell(f"\n{after.id} spent {spent} on {calls} while the command ran.\n{spend_text(status_of(after, live=False))}")
    if refused := Counter(after.refused) - Counter(before.refused):
        _tell(refusals_text(refused))
    return exit_code


def _tell(text: str) -> None:
    with suppress(OSError):  # the terminal may have closed
        say(text, err=True)


@contextmanager
def _gateway(
    ledger: Path, opening: commands.OpenGateway, receipt: ReceiptFile
) -> Iterator[tuple[Done, str, Callable[[], None]]]:
    """Gives the opening's answer, the URL, and what to call once the command has ended."""
    if (daemon := find_daemon(ledger)) is not None:
        receipt.require_ledger(ledger)
        yield api.perform(opening, ledger=ledger), daemon.url, lambda: None  # the daemon drops queued calls itself
        return

    from earmark.dispatcher.daemon import server

    server.configure_logs()
    with start_blocking_portal(backend_options=LOOP_OPTIONS) as portal:
        serving = ExitStack()
        dispatcher, address = serving.enter_context(portal.wrap_async_context_manager(server.serve_privately(ledger)))
        try:
            receipt.require_ledger(ledger)
            yield portal.call(dispatcher.perform, opening), address.url, lambda: portal.call(dispatcher.scheduler.drain)
        finally:
            serving.close()  # not `with`, whose task groups would wrap this thread's exception


class _Child:
    """The command's process. Signals are passed on to it; once it has ended, they stop the wait for its calls."""

    def __init__(self) -> None:
        self.stop_waiting = False
        self._process: subprocess.Popen[bytes] | None = None
        self._early: list[int] = []
        self._ended = False

    def run(self, command: Sequence[str], environ: dict[str, str]) -> int:
        for number in (*_KEYBOARD_SIGNALS, *_OTHER_SIGNALS):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup; the command ignores it too
                signal.signal(number, self._receive)
        try:
            # Python's own files close at exec anyway, and those that the shell opened are meant for the command.
            self._process = subprocess.Popen(command, env=environ, close_fds=False)
        except OSError as error:
            _tell(f"earmark: {command[0]!r} could not be run: {error.strerror}")
            return EXIT_NOT_FOUND if isinstance(error, FileNotFoundError) else EXIT_CANNOT_RUN
        for early in self._early:
            self._process.send_signal(early)
        code = self._process.wait()
        self._ended = True
        return code if code >= 0 else _EXIT_SIGNALLED - code

    def _receive(self, number: int, _: object) -> None:
        if self._ended:
            self.stop_waiting |= number in (signal.SIGINT, signal.SIGTERM)
        elif self._process is None:
            self._early.append(number)
        elif number not in _KEYBOARD_SIGNALS or not _has_keyboard():
            self._process.send_signal(number)


def _has_keyboard() -> bool:
    """If so, the terminal has sent its Ctrl-C to the command too, which must not get two."""
    try:
        with Path(os.ctermid()).open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _summary(ledger: Path, name: str) -> Summary:
    with Log(ledger) as log:
        return read_summary(log, name)


def _calls_have_ended(ledger: Path, ended: Summary) -> bool:
    """Only those that had been sent by then. Through a daemon, another script may still be making more."""
    with Log(ledger) as log:
        [(outcomes,)] = log.query(
            "SELECT count(*) FROM events WHERE experiment = ? AND kind IN ('responded', 'failed', 'doubted') "
            "AND json_extract(body, '$.attempt') <= ?",
            ended.id,
            ended.attempts,
        )
    return bool(outcomes >= ended.attempts)
