"""A blocking handle on the ledger's writer, for the CLI, scripts and notebooks: its daemon, or else this process.

Here the dispatcher has a thread and an event loop of its own, so it works under a notebook's running loop, and
Ctrl-C reaches the caller's thread and never the middle of a decision.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from earmark.dispatcher.commands import Answer, Command
from earmark.dispatcher.daemon.address import Address, read_address
from earmark.dispatcher.http.messages import Reroute
from earmark.ledger.store.lock import has_writer
from earmark.ledger.store.reader import LedgerPath, ledger_path

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

    from earmark.dispatcher.daemon.client import DaemonSession
    from earmark.dispatcher.engine.service import Dispatcher

LOOP_OPTIONS = {"use_uvloop": sys.platform != "win32"}


class Session(Protocol):
    def perform(self, command: Command[Answer]) -> Answer: ...


class _OwnWriter:
    def __init__(self, portal: "BlockingPortal", dispatcher: "Dispatcher") -> None:
        self._portal = portal
        self._dispatcher = dispatcher

    def perform(self, command: Command[Answer]) -> Answer:
        return self._portal.call(self._dispatcher.perform, command)


@contextmanager
def connect(
    ledger: LedgerPath = None, environ: Mapping[str, str] | None = None, reroute: Reroute | None = None
) -> Iterator[Session]:
    environ = os.environ if environ is None else environ
    if reroute is None and (remote := _daemon_session(ledger_path(ledger), environ)) is not None:
        with closing(remote):
            yield remote
        return

    from anyio.from_thread import start_blocking_portal

    from earmark.dispatcher.engine.service import open_dispatcher

    opening = open_dispatcher(ledger, environ, reroute=reroute)
    with (
        start_blocking_portal(backend_options=LOOP_OPTIONS) as portal,
        portal.wrap_async_context_manager(opening) as own,
    ):
        yield _OwnWriter(portal, own)


def find_daemon(ledger: LedgerPath = None) -> Address | None:
    if (remote := _daemon_session(ledger_path(ledger), {})) is None:
        return None
    remote.close()
    return remote.address


def _daemon_session(ledger: Path, environ: Mapping[str, str]) -> "DaemonSession | None":
    """The file may be stale or a copy, so it counts only if the lock is held and the server proves that it wrote it."""
    if (address := read_address(ledger)) is None or not has_writer(ledger):
        return None
    from earmark.dispatcher.daemon.client import DaemonSession

    remote = DaemonSession(ledger, address, environ)
    if remote.is_genuine():
        return remote
    remote.close()
    return None
