"""The only code that sends anything to a provider or a timestamp authority."""

import ssl
import urllib.request
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Literal

import aiohttp
import anyio
import httpx
from httpx_aiohttp import AiohttpTransport

from dispatcher.hosts import is_loopback
from dispatcher.wire import Request, Response

CONNECT_SECONDS = 20.0
# Below the 5 seconds after which common servers close an idle connection. A request written to one that is
# closing looks like a cut call, and would keep its hold.
KEEPALIVE_SECONDS = 3.0

# The transport calls a dropped connection a ConnectError too, so the cause beneath it has to be asked.
_NEVER_OPENED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)
_FIXED_HEADERS = {"accept-encoding": "identity", "user-agent": "earmark"}

_parse_url = lru_cache(maxsize=256)(httpx.URL)


class Transport:
    """httpx over aiohttp's connection pool, which keeps its speed at high concurrency where httpx's own does not.

    Requests go straight to the transport, beneath any client: no redirects, cookies or retries exist here.
    """

    def __init__(self) -> None:
        self._routes: dict[tuple[str, str], AiohttpTransport] = {}

    async def aclose(self) -> None:
        for route in self._routes.values():
            await route.aclose()

    async def send(self, request: Request, on_chunk: Callable[[int, bytes], None] | None = None) -> Response:
        """`on_chunk` is given the status and each piece of the body as it arrives."""
        status: int | None = None
        headers: dict[str, str] = {}
        body = bytearray()
        broke: Literal["unsent", "timeout", "cut", "too_large"] | None = None
        detail = ""
        try:
            url = _parse_url(request.url)
            route = self._route(url)
            outgoing = httpx.Request(
                request.method,
                url,
                headers=_FIXED_HEADERS | request.headers,
                stream=httpx.ByteStream(request.body),  # aiohttp adds Host and Content-Length, and faster
                extensions={"timeout": {"connect": min(CONNECT_SECONDS, request.timeout / 2)}},
            )
            outgoing.read()  # or the body would be sent in chunks, with no length
        except (httpx.InvalidURL, ValueError, OSError) as error:
            return Response(broke="unsent", detail=f"the request could not be made: {error}")
        try:
            with anyio.move_on_after(request.timeout) as deadline:
                reply = await route.handle_async_request(outgoing)
                status, headers = reply.status_code, dict(reply.headers.items())
                try:
                    async for chunk in reply.stream:  # type: ignore[union-attr]
                        body += chunk
                        if len(body) > request.max_reply_bytes:
                            broke, detail = "too_large", f"the reply passed {request.max_reply_bytes:,} bytes"
                            break
                        if on_chunk is not None:
                            on_chunk(status, chunk)
                finally:
                    await reply.aclose()
            if deadline.cancelled_caught:
                broke, detail = "timeout", f"no whole reply within {request.timeout:g} seconds"
        except Exception as error:  # whatever it was, the request may have been billed and must be recorded
            never_opened = status is None and isinstance(error.__cause__, _NEVER_OPENED)
            broke, detail = "unsent" if never_opened else "cut", str(error) or type(error).__name__
        return Response(status, headers, bytes(body), broke, detail)

    def _route(self, url: httpx.URL) -> AiohttpTransport:
        key = (url.scheme, url.host)
        if key not in self._routes:
            direct = is_loopback(url.host) or urllib.request.proxy_bypass(url.host)
            proxy = None if direct else urllib.request.getproxies().get(url.scheme)
            self._routes[key] = AiohttpTransport(
                # Loading the root certificates takes a while, and plain http has no use for them.
                verify=_trusted_roots() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                limits=httpx.Limits(max_connections=None, keepalive_expiry=KEEPALIVE_SECONDS),
                proxy=httpx.Proxy(proxy) if proxy else None,
            )
        return self._routes[key]


@cache
def _trusted_roots() -> ssl.SSLContext:
    return httpx.create_ssl_context()
