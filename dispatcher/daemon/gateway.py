"""The gateway's HTTP side, at /v1."""

from collections.abc import Callable

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from earmark.dispatcher.daemon.auth import bearer
from earmark.dispatcher.daemon.bodies import json_response, read_body
from earmark.dispatcher.engine.gateway.denial import NOT_TO_BE_RETRIED, Denial
from earmark.dispatcher.engine.gateway.keys import key_hash
from earmark.dispatcher.engine.gateway.queue import Call, Gateway
from earmark.dispatcher.engine.gateway.relay import message
from earmark.dispatcher.engine.gateway.request import read_chat
from earmark.dispatcher.engine.service import Dispatcher
from earmark.ledger.errors import EarmarkError

MAX_REQUEST_BYTES = 8_000_000


class Endpoint:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._scheduler = dispatcher.scheduler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._answer(Request(scope, receive), send)
        except Denial as denial:
            await Response(denial.body, denial.status, denial.headers, "application/json")(scope, receive, send)
        except ClientDisconnect:
            pass

    async def _answer(self, request: Request, send: Send) -> None:
        keys = self._dispatcher.gateway_keys
        hashed = key_hash(bearer(request.headers.get("authorization", "").encode("latin-1")))
        if (name := keys.experiments.get(hashed)) is None:
            raise Denial(401, "invalid_api_key", "this is not a gateway key; `earmark gateway DESIGN` issues one")
        gateway = self._scheduler.gateways.get(name) or await self._open(name)
        match request.method, request.scope["path"]:
            case "POST", "/v1/chat/completions":
                try:
                    body = await read_body(request, MAX_REQUEST_BYTES)
                except HTTPException as error:
                    raise Denial(error.status_code, "request_too_large", error.detail) from None
                await self._chat(gateway, body, lambda: keys.experiments.get(hashed) != name, request.receive, send)
            case "GET", "/v1/models":
                names = gateway.experiment.design.models()
                models = [{"id": model, "object": "model", "created": 0, "owned_by": name} for model in names]
                await json_response({"object": "list", "data": models})(request.scope, request.receive, send)
            case _:
                raise Denial(404, "unknown_url", "the gateway serves only POST /v1/chat/completions and GET /v1/models")

    async def _open(self, name: str) -> Gateway:
        scheduler = self._scheduler
        try:
            async with self._dispatcher.loaded.held(name):
                if name not in scheduler.gateways:
                    scheduler.require_fit_to_send(replay := scheduler.recorder.replay(name))
                    scheduler.add_gateway(
                        Gateway(scheduler.recorder, replay, scheduler.environ_of(name), scheduler.limiter_of)
                    )
        except EarmarkError as error:
            raise Denial(NOT_TO_BE_RETRIED, "blocked", f"the daemon cannot serve {name}: {error}") from None
        return scheduler.gateways[name]

    async def _chat(
        self, gateway: Gateway, body: bytearray, revoked: Callable[[], bool], receive: Receive, send: Send
    ) -> None:
        updates = _Updates()
        call = Call(read_chat(body), len(body), updates.notify, revoked)
        gateway.submit(call)
        self._dispatcher.wake()
        await anyio.lowlevel.checkpoint()  # most calls are sent at the scheduler's next step
        await anyio.lowlevel.checkpoint()
        if call.attempt is None and call.end is None:
            async with anyio.create_task_group() as watching:
                watching.start_soon(self._withdraw_at_hang_up, gateway, call, receive)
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
        await _end(send, call, call.end, streaming)

    async def _withdraw_at_hang_up(self, gateway: Gateway, call: Call, receive: Receive) -> None:
        await receive()
        if call.attempt is None:  # one that was sent is billed whether or not anyone is listening
            gateway.withdraw(call)
            call.finish(Denial(400, "hung_up", "the caller hung up"))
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


async def _end(send: Send, call: Call, end: bytes | Denial, streaming: bool) -> None:
    status, headers = 200, {"content-type": "text/event-stream" if call.chat.fields.stream else "application/json"}
    if not isinstance(end, Denial):
        body = _take_pieces(call) + end
    elif streaming:  # too late for a status; clients raise at an event that holds an error
        body = _take_pieces(call) + message(end.body)
    else:
        status, headers, body = end.status, {"content-type": "application/json", **end.headers}, end.body
    if not streaming:
        await _begin(send, call, status, headers | {"content-length": str(len(body))})
    await send({"type": "http.response.body", "body": body})
