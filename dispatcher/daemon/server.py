"""Starts and stops the daemon: lock the ledger, listen, resume runs, and at a signal wait for the calls in flight."""

import logging
import os
import secrets
import signal
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import anyio
import structlog
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Route
from starlette.types import ASGIApp
from structlog.stdlib import ProcessorFormatter
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from earmark.dispatcher.daemon import background
from earmark.dispatcher.daemon.accepting import Acceptor
from earmark.dispatcher.daemon.address import HOST, Address, published
from earmark.dispatcher.daemon.auth import Authentication
from earmark.dispatcher.daemon.gateway import Endpoint
from earmark.dispatcher.daemon.hangup import discard_closed_output, hangup_signals
from earmark.dispatcher.daemon.page import endpoints as page
from earmark.dispatcher.daemon.routes import ERROR_HANDLERS, Api
from earmark.dispatcher.engine.service import Dispatcher, open_dispatcher
from earmark.ledger.errors import EarmarkError, Refused
from earmark.ledger.store.reader import LedgerPath


def configure_logs() -> None:
    """Through the standard library, whose handler does not raise when stderr is on the disk that has filled."""
    handler = logging.StreamHandler()
    steps: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        ProcessorFormatter.remove_processors_meta,
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer(),
    ]
    handler.setFormatter(ProcessorFormatter(processors=steps))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger(__name__.partition(".")[0]).setLevel(logging.INFO)
    structlog.configure(
        processors=[ProcessorFormatter.wrap_for_formatter], logger_factory=structlog.stdlib.LoggerFactory()
    )


_BACKLOG = 4096
# Longer than clients keep an idle connection, so that they never write to one that is closing.
_KEEP_ALIVE_SECONDS = 120
_LAST_ANSWERS_SECONDS = 2
_DRAIN_POLL_SECONDS = 0.1

log = structlog.get_logger()


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would stop answering at the signal, and those who follow a run should see how it ends


async def serve(ledger: LedgerPath, port: int, bill_wait: float, ready: Callable[[Address], None]) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, *hangup_signals()) as signals:
        async with open_dispatcher(ledger, os.environ, in_daemon=True) as dispatcher:
            dispatcher.parting_cause = "shutdown"
            path = dispatcher.scheduler.recorder.log.path
            async with _answering(dispatcher, port) as address:
                with published(path, address):
                    log.info("serving", url=address.url, ledger=str(path))
                    ready(address)
                    await _work_until_stopped(dispatcher, bill_wait, signals)
        log.info("stopped")
        discard_closed_output()


@asynccontextmanager
async def serve_privately(ledger: LedgerPath) -> AsyncIterator[tuple[Dispatcher, Address]]:
    """For one command's gateway. It tells no other process its address, and resumes no run."""
    async with (
        open_dispatcher(ledger, os.environ, in_daemon=True) as dispatcher,
        _answering(dispatcher, 0) as address,
        anyio.create_task_group() as working,
    ):
        working.start_soon(background.tidy, dispatcher)
        yield dispatcher, address
        working.cancel_scope.cancel()


@asynccontextmanager
async def _answering(dispatcher: Dispatcher, port: int) -> AsyncIterator[Address]:
    with _listen(port) as listener:
        address = Address(f"http://{HOST}:{listener.getsockname()[1]}", secrets.token_urlsafe(32), os.getpid())
        closing = anyio.Event()
        acceptor = Acceptor(_app(dispatcher, address, closing))
        server = _server(acceptor)
        state = server.server_state
        protocol = partial(HttpToolsProtocol, server.config, state, {})
        try:
            async with anyio.create_task_group() as serving:
                serving.start_soon(server.serve, [])
                async with anyio.create_task_group() as accepting:
                    accepting.start_soon(acceptor.accept, listener, protocol, state.connections)
                    yield address
                    accepting.cancel_scope.cancel()
                closing.set()
                server.should_exit = True
        except* EarmarkError as group:
            error: BaseException = group
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            raise error from None


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port), backlog=_BACKLOG)
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise Refused(f"cannot listen on port {port}: {why}. Choose another with --port; 0 takes a free one") from None


def owner_routes(dispatcher: Dispatcher, address: Address, closing: anyio.Event) -> list[Route]:
    documents = [Route(path, lambda request: page.DOCUMENTS[request.scope["path"]]()) for path in page.DOCUMENTS]
    return [*Api(dispatcher, address, closing).routes(), *page.routes(dispatcher), *documents]


def _app(dispatcher: Dispatcher, address: Address, closing: anyio.Event) -> ASGIApp:
    owned = Starlette(routes=owner_routes(dispatcher, address, closing), exception_handlers=ERROR_HANDLERS)
    return Authentication(address.token, owned, Endpoint(dispatcher), page.DOCUMENTS)


def _server(app: ASGIApp) -> _Server:
    config = uvicorn.Config(
        app,
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_LAST_ANSWERS_SECONDS,
    )
    return _Server(config)


async def _work_until_stopped(dispatcher: Dispatcher, bill_wait: float, signals: AsyncIterator[int]) -> None:
    scheduler = dispatcher.scheduler
    async with anyio.create_task_group() as working:
        working.start_soon(background.resume_runs, dispatcher)
        working.start_soon(background.reconcile_late_bills, dispatcher, bill_wait)
        working.start_soon(background.tidy, dispatcher)
        requests = int(await anext(signals) != signal.SIGHUP)
        log.info("draining", hint="a second signal leaves the calls in flight in doubt")
        scheduler.drain()
        dispatcher.wake()
        working.start_soon(_cancel_once_drained, dispatcher, working.cancel_scope)
        while requests < 2:  # hang-ups do not count: a closing terminal may send two, and a logout SIGTERM too
            requests += await anext(signals) != signal.SIGHUP
        working.cancel_scope.cancel()


async def _cancel_once_drained(dispatcher: Dispatcher, scope: anyio.CancelScope) -> None:
    scheduler = dispatcher.scheduler
    while True:
        await anyio.sleep(_DRAIN_POLL_SECONDS)
        if not scheduler.runs and not any(gateway.experiment.in_flight for gateway in scheduler.gateways.values()):
            break
    scope.cancel()
