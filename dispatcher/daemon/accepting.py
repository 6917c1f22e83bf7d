"""Accepts only as many connections as there are open files for. The rest wait in the kernel's queue.

uvicorn alone accepts every caller, and leaves no file with which to reach a provider.
"""

import asyncio
import socket
from collections.abc import Callable, Sized

import anyio
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from earmark.dispatcher.http.open_files import connection_limit

_FULL_POLL_SECONDS = 0.02


class Acceptor:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._limit = connection_limit()
        self._connections: Sized = ()
        self._opening = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The app. At most half of the connections are kept alive, so idle ones never shut out those that wait."""

        async def send_closing_if_crowded(message: Message) -> None:
            if message["type"] == "http.response.start" and len(self._connections) > self._limit // 2:
                message["headers"] = [*message.get("headers", ()), (b"connection", b"close")]
            await send(message)

        await self._app(scope, receive, send_closing_if_crowded)

    async def accept(self, listener: socket.socket, protocol: Callable[[], asyncio.Protocol], opened: Sized) -> None:
        """Runs until it is cancelled. `opened` holds the server's connections."""
        self._connections = opened
        listener.setblocking(False)
        async with anyio.create_task_group() as opening:
            while True:
                if len(opened) + self._opening >= self._limit:
                    await anyio.sleep(_FULL_POLL_SECONDS)
                    continue
                try:
                    connection, _ = listener.accept()
                except BlockingIOError:
                    await anyio.wait_readable(listener)
                except OSError:  # the caller has gone, or the system is out of files for now
                    await anyio.sleep(_FULL_POLL_SECONDS)
                else:
                    self._opening += 1
                    opening.start_soon(self._open, connection, protocol)

    async def _open(self, connection: socket.socket, protocol: Callable[[], asyncio.Protocol]) -> None:
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await asyncio.get_running_loop().connect_accepted_socket(protocol, connection)
        except OSError:
            connection.close()
        finally:
            self._opening -= 1
