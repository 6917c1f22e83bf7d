"""A blocking handle on the ledger's writer, for the CLI, scripts and notebooks.

The dispatcher has a thread and an event loop of its own, so it works under a notebook's running loop, and
Ctrl-C reaches the caller's thread and never the middle of a decision.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Protocol

from anyio.from_thread import BlockingPortal, start_blocking_portal

from dispatcher.commands import Answer, Command
from dispatcher.service import Dispatcher, open_dispatcher
from dispatcher.wire import Reroute
from ledger.log import LedgerPath

LOOP_OPTIONS = {"use_uvloop": sys.platform != "win32"}


class Session(Protocol):
    def perform(self, command: Command[Answer]) -> Answer: ...


class _OwnWriter:
    def __init__(self, portal: BlockingPortal, dispatcher: Dispatcher) -> None:
        self._portal = portal
        self._dispatcher = dispatcher

    def perform(self, command: Command[Answer]) -> Answer:
        return self._portal.call(self._dispatcher.perform, command)


@contextmanager
def connect(
    ledger: LedgerPath = None, environ: Mapping[str, str] | None = None, reroute: Reroute | None = None
) -> Iterator[Session]:
    opening = open_dispatcher(ledger, os.environ if environ is None else environ, reroute=reroute)
    with (
        start_blocking_portal(backend_options=LOOP_OPTIONS) as portal,
        portal.wrap_async_context_manager(opening) as own,
    ):
        yield _OwnWriter(portal, own)
