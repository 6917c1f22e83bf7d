"""The only code that sends anything to a provider or a timestamp authority."""

import ssl
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import aiohttp
import httpx

from earmark.dispatcher.http.call_timer import CallTimer
from earmark.dispatcher.http.connections import Route, route_to
from earmark.dispatcher.http.messages import Breakage, Request, Response

CONNECT_SECONDS = 20.0
# Below the 5 seconds after which common servers close an idle connection. A request written to one that is
# closing looks like a cut call, and would keep its hold.
KEEPALIVE_SECONDS = 3.0
# Some gateways keep a stalled stream open with empty events, which must not hold a call for ever.
LONGEST_STREAM_IN_TIMEOUTS = 10
_BYTES_SEARCHED_FOR_ID = 65_536

# The transport calls a dropped connection a ConnectError too, so the cause beneath it has to be asked.
_NEVER_OPENED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)
_FIXED_HEADERS = {"accept-encoding": "identity", "user-agent": "earmark"}

_parse_url = lru_cache(maxsize=256)(httpx.URL)

_ENCODINGS = ("gzip", "x-gzip", "deflate")
_GZIP_MAGIC = b"\x1f\x8b"


class Transport:
    """httpx over aiohttp's connection pool, which keeps its speed at high concurrency where httpx's own does not.

    Requests go straight to the transport, beneath any client: no redirects, cookies or retries exist here.
    """

    def __init__(self) -> None:
        self._routes: dict[tuple[str, str], Route] = {}
        self._timer = CallTimer()

    async def aclose(self) -> None:
        for route in self._routes.values():
            await route.aclose()

    async def send(
        self,
        request: Request,
        on_chunk: Callable[[int, bytes], None] | None = None,
        on_id: Callable[[str], None] | None = None,
    ) -> Response:
        """`on_chunk` is given the status and each piece of the body as it arrives.

        `on_id` is given the request's id, once, unless the reply ends within a tick of its headers.
        """
        status: int | None = None
        headers: dict[str, str] = {}
        body = bytearray()
        broke: Breakage | None = None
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
        countdown = self._timer.start(request.timeout)
        allowed, longest = request.timeout, LONGEST_STREAM_IN_TIMEOUTS * request.timeout
        try:
            with countdown.scope:
                reply = await route.handle_async_request(outgoing)
                status, headers = reply.status_code, dict(reply.headers.items())
                if on_id is not None and request.read_id is not None:
                    countdown.on_tick = _IdSearch(request.read_id, on_id, status, headers, body).look
                encoding = headers.get("content-encoding", "").strip().lower()
                decompressor = Decompressor() if encoding in _ENCODINGS else None
                try:
                    async for sent in reply.stream:  # type: ignore[union-attr]
                        room = request.max_reply_bytes - len(body)
                        body += (chunk := decompressor.feed(sent, room + 1) if decompressor else sent)
                        if len(chunk) > room:
                            broke, detail = "too_large", f"the reply passed {request.max_reply_bytes:,} bytes"
                            break
                        # Blank lines and comments only keep a stalled call alive.
                        if countdown.seconds < request.stream_grace and b"data:" in body[-len(chunk) - 4 :]:
                            more = min(request.stream_grace - countdown.seconds, longest - allowed)
                            countdown.seconds += more
                            allowed += more
                        if on_chunk is not None:
                            on_chunk(status, chunk)
                finally:
                    await reply.aclose()
            if countdown.scope.cancelled_caught:
                broke, detail = "timeout", f"no whole reply within {allowed:g} seconds"
        except zlib.error as error:
            broke, detail = "unreadable", f"the reply could not be decompressed: {error}"
        except Exception as error:  # whatever it was, the request may have been billed and must be recorded
            never_opened = status is None and (
                isinstance(error.__cause__, _NEVER_OPENED) or isinstance(error, route.proxy_errors)
            )
            broke, detail = "unsent" if never_opened else "cut", str(error) or type(error).__name__
        finally:
            self._timer.stop(countdown)
        return Response(status, headers, bytes(body), broke, detail)

    def _route(self, url: httpx.URL) -> Route:
        key = (url.scheme, url.host)
        if key not in self._routes:
            self._routes[key] = route_to(
                url,
                # Loading the root certificates takes a while, and plain http has no use for them.
                verify=_trusted_roots() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                limits=httpx.Limits(max_connections=None, keepalive_expiry=KEEPALIVE_SECONDS),
            )
        return self._routes[key]


@dataclass(slots=True)
class _IdSearch:
    """Looks for the request id in a reply that is still arriving. `body` grows meanwhile."""

    read_id: Callable[[Response], str | None]
    on_id: Callable[[str], None]
    status: int
    headers: dict[str, str]
    body: bytearray
    waited: bool = False
    searched: int = -1  # bytes

    def look(self) -> None:
        size = min(len(self.body), _BYTES_SEARCHED_FOR_ID)
        if self.waited and size > self.searched:
            self.searched = size
            if request_id := self.read_id(Response(self.status, self.headers, bytes(self.body[:size]))):
                self.searched = _BYTES_SEARCHED_FOR_ID
                self.on_id(request_id)
        self.waited = True


class Decompressor:
    """Reads gzip of one or more members, and deflate with or without its zlib wrapper."""

    def __init__(self) -> None:
        self._unread = b""
        self._member: zlib._Decompress | None = None

    def feed(self, chunk: bytes, most: int) -> bytes:
        """Stops after `most` bytes, so that a small body cannot fill the memory. Raises zlib.error."""
        self._unread += chunk
        decoded = b""
        while self._unread and len(decoded) < most:
            if self._member is None or self._member.eof:
                if len(self._unread) < len(_GZIP_MAGIC):
                    break
                if self._member is not None and not self._unread.startswith(_GZIP_MAGIC):
                    self._unread = b""  # padding after the end
                    break
                self._member = zlib.decompressobj(_window_bits(self._unread))
            decoded += self._member.decompress(self._unread, most - len(decoded))
            self._unread = self._member.unused_data or self._member.unconsumed_tail
        return decoded


def _window_bits(start: bytes) -> int:
    """zlib's way to name a format."""
    if start.startswith(_GZIP_MAGIC):
        return zlib.MAX_WBITS | 16
    has_zlib_header = start[0] & 0x0F == zlib.DEFLATED and int.from_bytes(start[:2]) % 31 == 0
    return zlib.MAX_WBITS if has_zlib_header else -zlib.MAX_WBITS


@cache
def _trusted_roots() -> ssl.SSLContext:
    return httpx.create_ssl_context()
