"""The JSON API. Commands go to the dispatcher; whatever only reads does so from the file, in a thread."""

from collections.abc import Awaitable, Callable, Iterable
from decimal import Decimal
from functools import partial
from typing import Any

import anyio
import msgspec
import structlog
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from earmark.analysis.state.damage import every_summary
from earmark.analysis.state.generation import text_rows
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.scores import score_rows
from earmark.analysis.state.status import status_of
from earmark.analysis.state.summary import read_summary
from earmark.dispatcher import commands
from earmark.dispatcher.commands import Command
from earmark.dispatcher.daemon import openapi
from earmark.dispatcher.daemon.address import Address
from earmark.dispatcher.daemon.auth import scores_are_hidden
from earmark.dispatcher.daemon.bodies import error_response, json_response, read_body
from earmark.dispatcher.daemon.event_stream import event_stream
from earmark.dispatcher.daemon.idempotency import IdempotentRequests
from earmark.dispatcher.daemon.protocol import IDEMPOTENCY_HEADER, KEYS_HEADER, PATHS, status_for
from earmark.dispatcher.engine.decisions.freeze import on_snapshot
from earmark.dispatcher.engine.service import Dispatcher
from earmark.dispatcher.sheets.files import make_sheet, sheet_rows
from earmark.dispatcher.sheets.filled import FilledSheet, ratings_of
from earmark.ledger.errors import EarmarkError, Refused
from earmark.ledger.store.reader import Log

MAX_BODY_BYTES = 1_000_000
MAX_MATERIALS_BYTES = 256_000_000

_WITH_MATERIALS = (commands.Freeze, commands.Amend, commands.OpenGateway, commands.Import, commands.Reconcile)

log = structlog.get_logger()


class Api:
    def __init__(self, dispatcher: Dispatcher, address: Address, closing: anyio.Event) -> None:
        self._scheduler = dispatcher.scheduler
        self._writer = dispatcher.scheduler.recorder.log
        self._address = address
        self._closing = closing
        self._requests = IdempotentRequests(dispatcher)

    def routes(self) -> list[Route]:
        return [
            Route("/healthz", self._health),
            Route("/metrics", self._metrics),
            Route("/openapi.json", lambda _: json_response(openapi.description())),
            Route("/api/events", self._events),
            Route("/api/experiments", self._experiments),
            Route("/api/experiments/{id}", self._experiment),
            Route("/api/experiments/{id}/scores", partial(self._unless_hidden, "scores", score_rows)),
            Route("/api/experiments/{id}/texts", partial(self._unless_hidden, "texts", text_rows)),
            Route("/api/experiments/{id}/sheet", self._sheet),
            Route("/api/experiments/{id}/sheet", self._filled_sheet, methods=["POST"]),
            *(Route(path, partial(self._command, kind), methods=["POST"]) for kind, path in PATHS.items()),
        ]

    async def _health(self, request: Request) -> Response:
        headers = {}
        if challenge := request.query_params.get("challenge"):
            headers["earmark-proof"] = self._address.proof(self._writer.path, challenge)
        if (fault := self._scheduler.fault) is not None:  # its own words give the path, and this route needs no token
            why = f"the ledger cannot be written, so nothing is sent: {fault.__cause__}"
            return json_response({"status": "blocked", "error": why}, 503, headers)
        if self._scheduler.draining:
            return json_response({"status": "draining"}, 503, headers)
        return json_response({"status": "ok"}, 200, headers)

    async def _metrics(self, _: Request) -> Response:
        from earmark.dispatcher.daemon import metrics

        today, writable = self._scheduler.recorder.now()[:10], self._scheduler.fault is None
        return await self._read(
            lambda log: Response(metrics.exposition(log, today, writable), media_type=metrics.CONTENT_TYPE)
        )

    async def _events(self, request: Request) -> Response:
        after = request.headers.get("last-event-id") or request.query_params.get("after") or "0"
        if not (after.isdecimal() and len(after) < 19):
            raise Refused("`after` and Last-Event-ID take the sequence number of an event")
        stream = event_stream(self._writer, int(after), request.query_params.get("experiment") or None, self._closing)
        return StreamingResponse(stream, media_type="text/event-stream", headers={"cache-control": "no-store"})

    async def _experiments(self, _: Request) -> Response:
        return await self._read(lambda log: json_response([status_of(one, live=True) for one in every_summary(log)]))

    async def _experiment(self, request: Request) -> Response:
        name = self._named(request)
        return await self._read(lambda log: json_response(status_of(read_summary(log, name), live=True)))

    async def _unless_hidden(self, what: str, rows: Callable[[Replay], Iterable[object]], request: Request) -> Response:
        name = self._named(request)

        def table(log: Log) -> Response:
            if scores_are_hidden(replay := Replay.open(log.chain(name))):
                reveal = PATHS[commands.Reveal].format(id=name)
                return error_response(409, f"{name} is unfinished. POST {reveal} shows its {what}, and is recorded")
            return json_response(list(rows(replay)))

        return await self._read(table)

    async def _sheet(self, request: Request) -> Response:
        name, stage = self._named(request), request.query_params.get("stage")
        return await self._read(
            lambda log: json_response(sheet_rows(make_sheet(Replay.open(log.chain(name)), stage, None)))
        )

    async def _filled_sheet(self, request: Request) -> Response:
        name, body = self._named(request), await read_body(request, MAX_MATERIALS_BYTES)
        try:
            sheet = msgspec.json.decode(body, type=FilledSheet)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Refused(f"the request's body: {error}") from None
        rows = await on_snapshot(self._scheduler, lambda log: ratings_of(Replay.open(log.chain(name)), sheet))
        return await self._perform(commands.Import(name, sheet.source, rows), request)

    async def _command(self, kind: type[Command[Any]], request: Request) -> Response:
        name = self._named(request) if request.path_params else None
        body = await read_body(request, MAX_MATERIALS_BYTES if kind in _WITH_MATERIALS else MAX_BODY_BYTES)
        return await self._perform(_decode(kind, body, name), request)

    async def _perform(self, command: Command[Any], request: Request) -> Response:
        kind = type(command)
        try:
            keys = msgspec.json.decode(request.headers.get(KEYS_HEADER, "{}"), type=dict[str, str])
        except msgspec.DecodeError:
            raise Refused("Earmark-Keys must be a JSON object of variables and their keys") from None
        answer, repeated = await self._requests.perform(command, request.headers.get(IDEMPOTENCY_HEADER), keys)
        if kind is not commands.Follow:
            log.info("command", command=kind.__name__, experiment=command.experiment, repeated=repeated)
        return Response(answer, 200, {"idempotent-replayed": "true"} if repeated else None, "application/json")

    def _named(self, request: Request) -> str:
        try:
            return self._writer.chain(request.path_params["id"]).id
        except Refused as refusal:
            raise HTTPException(404, str(refusal)) from None

    async def _read(self, reading: Callable[[Log], Response]) -> Response:
        def read() -> Response:
            with Log(self._writer.path) as log:
                return reading(log)

        return await anyio.to_thread.run_sync(read)


def _decode(kind: type[Command[Any]], body: bytes | bytearray, name: str | None) -> Command[Any]:
    try:
        if "id" in kind.__struct_fields__:
            body = msgspec.json.encode({"id": name} | msgspec.json.decode(body or b"{}", type=dict[str, msgspec.Raw]))
        command: Command[Any] = msgspec.json.Decoder(kind, float_hook=Decimal).decode(body or b"{}")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, ArithmeticError) as error:
        raise Refused(f"the request's body: {error}") from None
    if name not in (None, command.experiment):
        raise Refused(f"the path names {name}, and the body names {command.experiment}")
    return command


async def _explain(_: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return error_response(error.status_code, error.detail, error.headers)
        case EarmarkError():
            return error_response(status_for(error), str(error))
        case ClientDisconnect():
            return error_response(400, "the request ended early")
    return error_response(500, "the daemon met a fault of its own; its log has the details")


ERROR_HANDLERS: dict[Any, Callable[[Request, Exception], Awaitable[Response]]] = dict.fromkeys(
    (HTTPException, EarmarkError, ClientDisconnect, Exception), _explain
)
