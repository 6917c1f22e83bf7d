"""The gateway's HTTP side, at /v1."""

from collections.abc import Callable

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from earmark.dispatcher.daemon.auth import bearer
from earmark.dispatcher.daemon.bodies import json_response, read_body
from earmark.dispatcher.engine.gateway.call import Call
from earmark.dispatcher.engine.gateway.denial import NOT_TO_BE_RETRIED, Denial
from earmark.dispatcher.engine.gateway.embeddings import Embeddings
from earmark.dispatcher.engine.gateway.keys import key_hash
from earmark.dispatcher.engine.gateway.messages import Messages, MessagesCount
from earmark.dispatcher.engine.gateway.queue import Gateway
from earmark.dispatcher.engine.gateway.relay import message, named_message
from earmark.dispatcher.engine.gateway.relayed import Relayed
from earmark.dispatcher.engine.gateway.request import Chat, read_chat
from earmark.dispatcher.engine.gateway.responses import Responses, ResponsesCount
from earmark.dispatcher.engine.service import Dispatcher
from earmark.ledger.errors import EarmarkError

MAX_REQUEST_BYTES = 8_000_000

_Reader = Callable[[bytearray], Chat | Relayed]
_OPENAI_ROUTES: dict[str, _Reader] = {
    "/v1/chat/completions": read_chat,
    **{f"/v1{kind.path}": kind for kind in (Responses, ResponsesCount, Embeddings)},
}
ROUTES = _OPENAI_ROUTES | {f"/v1{kind.path}": kind for kind in (Messages, MessagesCount)}
MODELS_PATH = "/v1/models"
_HUNG_UP = "hung_up"


class Endpoint:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._scheduler = dispatcher.scheduler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            await self._answer(request, send)
        except Denial as denial:
            body = denial.anthropic_body if _speaks_anthropic(request) else denial.body
            await Response(body, denial.status, denial.headers, "application/json")(scope, receive, send)
        except ClientDisconnect:
            pass

    async def _answer(self, request: Request, send: Send) -> None:
        keys, headers = self._dispatcher.gateway_keys, request.headers
        offered = (
            bearer(headers.get("authorization", "").encode("latin-1")),
            headers.get("x-api-key", "").encode("latin-1"),
        )
        hashed = next((one for one in map(key_hash, offered) if one in keys.experiments), "")
        if (name := keys.experiments.get(hashed)) is None:
            raise Denial(401, "invalid_api_key", "this is not a gateway key; `earmark gateway DESIGN` issues one")
        gateway = self._scheduler.gateways.get(name) or await self._open(name)
        if request.method == "GET" and request.scope["path"] == MODELS_PATH:
            return await json_response(_models(gateway, request))(request.scope, request.receive, send)
        try:
            asked, size = await _read(request)
            await self._call(gateway, asked, size, lambda: keys.experiments.get(hashed) != name, request, send)
        except Denial as denial:
            if denial.code != _HUNG_UP:
                gateway.refusals.counts[denial.code] += 1
                await self._let_the_scheduler_step()
            raise

    async def _let_the_scheduler_step(self) -> None:
        self._dispatcher.wake()
        await anyio.lowlevel.checkpoint()
        await anyio.lowlevel.checkpoint()

    async def _open(self, name: str) -> Gateway:
        scheduler = self._scheduler
        try:
            async with self._dispatcher.loaded.held(name):
                if name not in scheduler.gateways:
                    scheduler.require_fit_to_send(replay := scheduler.recorder.replay(name))
                    scheduler.add_gateway(Gateway(scheduler, replay))
        except EarmarkError as error:
            raise Denial(NOT_TO_BE_RETRIED, "blocked", f"the daemon cannot serve {name}: {error}") from None
        return scheduler.gateways[name]

    async def _call(
        self,
        gateway: Gateway,
        asked: Chat | Relayed,
        size: int,
        revoked: Callable[[], bool],
        request: Request,
        send: Send,
    ) -> None:
        updates = _Updates()
        call = Call(asked, size, updates.notify, revoked)
        gateway.submit(call)
        await self._let_the_scheduler_step()  # most calls are sent at its next
        if call.attempt is None and call.end is None:
            async with anyio.create_task_group() as watching:
                watching.start_soon(self._withdraw_at_hang_up, gateway, call, request.receive)
                await updates.wait()
                watching.cancel_scope.cancel()

        streaming = False
        while call.end is None:
            if not call.pieces:
                await updates.wait()
                continue
            if not streaming:
                streaming = True
                await _begin(send, call, 200, {"content-type": "text/event-stream"})
            await send({"type": "http.response.body", "body": _take_pieces(call), "more_body": True})
        if isinstance(call.end, Denial) and call.attempt is None:
            raise call.end
        await _end(send, call, call.end, streaming, isinstance(asked, Messages))

    async def _withdraw_at_hang_up(self, gateway: Gateway, call: Call, receive: Receive) -> None:
        await receive()
        if call.attempt is None:  # one that was sent is billed whether or not anyone is listening
            gateway.withdraw(call)
            call.finish(Denial(400, _HUNG_UP, "the caller hung up"))
            self._dispatcher.wake()


class _Updates:
    """An event that can happen again."""

    def __init__(self) -> None:
        self._event = anyio.Event()

    def notify(self) -> None:
        self._event.set()

    async def wait(self) -> None:
        await self._event.wait()
        self._event = anyio.Event()


def _take_pieces(call: Call) -> bytes:
    pieces, call.pieces = call.pieces, []
    return b"".join(pieces)


async def _begin(send: Send, call: Call, status: int, headers: dict[str, str]) -> None:
    if call.attempt is not None:
        headers = headers | {"earmark-attempt": str(call.attempt)}
    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": status, "headers": encoded})


async def _end(send: Send, call: Call, end: bytes | Denial, streaming: bool, anthropic: bool) -> None:
    status, headers = 200, {"content-type": "text/event-stream" if call.ends_as_stream else "application/json"}
    if not isinstance(end, Denial):
        body = _take_pieces(call) + end
    elif streaming:  # too late for a status; clients raise at an event that holds an error
        body = _take_pieces(call) + _error_event(call, end, anthropic)
    else:
        status, headers = end.status, {"content-type": "application/json", **end.headers}
        body = end.anthropic_body if anthropic else end.body
    if not streaming:
        await _begin(send, call, status, headers | {"content-length": str(len(body))})
    await send({"type": "http.response.body", "body": body})


def _error_event(call: Call, denial: Denial, anthropic: bool) -> bytes:
    if isinstance(call.asked, Chat):
        return message(denial.body)
    return named_message("error", denial.anthropic_body if anthropic else denial.responses_event)


def _speaks_anthropic(request: Request) -> bool:
    path = request.scope["path"]
    return path not in _OPENAI_ROUTES and (path.startswith("/v1/messages") or "anthropic-version" in request.headers)


async def _read(request: Request) -> tuple[Chat | Relayed, int]:
    if request.method != "POST" or (read := ROUTES.get(request.scope["path"])) is None:
        raise Denial(404, "unknown_url", f"the gateway serves only GET {MODELS_PATH}, and POST at {', '.join(ROUTES)}")
    try:
        body = await read_body(request, MAX_REQUEST_BYTES)
    except HTTPException as error:
        raise Denial(error.status_code, "request_too_large", error.detail) from None
    asked = read(body)
    if isinstance(asked, Messages):
        asked.ask_for_betas(",".join(request.headers.getlist("anthropic-beta")))
    return asked, len(body)


def _models(gateway: Gateway, request: Request) -> dict[str, object]:
    experiment = gateway.experiment
    names = list(experiment.design.models())
    if not _speaks_anthropic(request):
        models = [{"id": name, "object": "model", "created": 0, "owned_by": experiment.id} for name in names]
        return {"object": "list", "data": models}
    listed = [
        {"id": name, "type": "model", "display_name": name, "created_at": experiment.history[0].at} for name in names
    ]
    return {"data": listed, "has_more": False, "first_id": names[0], "last_id": names[-1]}
