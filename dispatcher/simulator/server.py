"""The marketplace on a loopback socket: it carries out the delays, stalls and cuts that a reply asks for."""

import asyncio
import socket
import sys
import threading
import time
from dataclasses import dataclass, field
from typing import Self

from aiohttp import web

from earmark.dispatcher.simulator.market import Market
from earmark.dispatcher.simulator.records import dollars
from earmark.dispatcher.simulator.wire import Delivery, Reply, Request, Writer

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

_BLANKS = b" " * 65_536


@dataclass(eq=False, repr=False)
class Marketplace(Market):
    """Serves from a background thread inside a `with` block, which re-raises on exit what a judge or plan raised."""

    port: int = field(default=0, kw_only=True)  # 0 takes a free one
    listener: socket.socket | None = field(default=None, kw_only=True)  # already bound, in place of `port`

    def __post_init__(self) -> None:
        self.in_flight = 0
        self._failure: Exception | None = None
        super().__post_init__()

    def reset(self) -> None:
        super().reset()
        self.peak_concurrency = 0

    def __enter__(self) -> Self:
        listener = self.listener or socket.create_server(("127.0.0.1", self.port))
        listener.listen(4096)
        self.port = listener.getsockname()[1]
        self.origin = f"http://127.0.0.1:{self.port}"
        self._loop = new_event_loop()
        self._closing, self._released = asyncio.Event(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=(listener,), name="marketplace", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        if self._failure is not None:
            raise self._failure

    def release(self) -> None:
        """Answer the stalled calls, and later ones too until `stall_again`."""
        self._loop.call_soon_threadsafe(self._released.set)

    def stall_again(self) -> None:
        self._loop.call_soon_threadsafe(self._released.clear)

    def wait_for(self, calls: int, timeout: float = 30.0) -> None:
        """Block until this many calls have been billed."""
        deadline = time.monotonic() + timeout
        while self.account.calls < calls:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.account.calls} of {calls} calls were billed within {timeout} s")
            time.sleep(0.002)

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        connections = web.Server(self._respond, access_log=None, handler_cancellation=True)
        server = await self._loop.create_server(connections, sock=listener, backlog=4096)
        await self._closing.wait()
        server.close()
        while open_ones := [each.transport for each in connections.connections if each.transport is not None]:
            for transport in open_ones:
                transport.abort()
            await asyncio.sleep(0)

    async def _respond(self, incoming: web.BaseRequest) -> web.StreamResponse:
        headers = {name.lower(): value for name, value in incoming.headers.items()}
        request = Request(incoming.method, incoming.path, headers, await incoming.content.read(), incoming.query)
        try:
            reply = self._control(request) or self.handle(request)
        except Exception as error:
            self._failure = self._failure or error
            return web.Response(status=500, text="The simulated marketplace failed.")
        self.in_flight += reply.is_chat
        self.peak_concurrency = max(self.peak_concurrency, self.in_flight)
        try:
            await self._hold_back(reply)
            return await self._send(reply, incoming)
        finally:
            self.in_flight -= reply.is_chat

    def _control(self, request: Request) -> Reply | None:
        """The two routes by which another process reads and clears the bill."""
        match request.method, request.path:
            case "POST", "/reset":
                self.reset()
            case "GET", "/bill":
                pass
            case _:
                return None
        totals = {
            "total": dollars(self.bill),
            "nanos": self.bill,
            "calls": self.account.calls,
            "requests": self.arrived,
            "paid_twice": self.account.paid_twice,
            "peak_concurrency": self.peak_concurrency,
        }
        return Writer().json(200, totals)

    async def _hold_back(self, reply: Reply) -> None:
        if reply.charge is None:
            if reply.delivery is Delivery.STALLED:
                await self._released.wait()
            return
        # A caller who hangs up meanwhile cancels this task, and so never learns the id.
        stalled = reply.delivery is Delivery.STALLED
        names_request = reply.charge.disclosed or stalled
        reply.charge.disclosed = False
        if reply.delay:
            await asyncio.sleep(reply.delay)
        if stalled:
            await self._released.wait()
        reply.charge.disclosed = names_request

    async def _send(self, reply: Reply, incoming: web.BaseRequest) -> web.StreamResponse:
        if reply.delivery in (Delivery.WHOLE, Delivery.STALLED):
            return web.Response(status=reply.status, headers=reply.headers, body=reply.body)
        response = web.StreamResponse(status=reply.status, headers=reply.headers)
        try:
            if reply.delivery is not Delivery.CUT_BEFORE_HEADERS:
                await response.prepare(incoming)
                for line in reply.body.splitlines(keepends=True):
                    await response.write(line)
            while reply.delivery is Delivery.ENDLESS:
                await response.write(_BLANKS)
                await asyncio.sleep(0.001)
        except ConnectionError:
            return response
        if reply.delivery is not Delivery.IN_PIECES and incoming.transport is not None:
            incoming.transport.close()
        return response
