"""How connections are opened: through which proxy, and with TCP keep-alive."""

import socket
import urllib.request

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from earmark.dispatcher.http.messages import is_loopback

# A router drops a connection that is silent for a few minutes, as while a model reasons, and the call is billed.
IDLE_SECONDS = 60
_IDLE_OPTION = getattr(socket, "TCP_KEEPIDLE", None) or socket.TCP_KEEPALIVE  # type: ignore[attr-defined]  # macOS


def proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    """Raises ValueError for a proxy that cannot be used, so that the call never goes around it."""
    if is_loopback(url.host) or urllib.request.proxy_bypass(url.host):
        return None
    proxies = urllib.request.getproxies()
    if not (address := proxies.get(url.scheme) or proxies.get("all")):
        return None
    address = address if "://" in address else f"http://{address}"
    if not address.lower().startswith(("http://", "https://")):
        raise ValueError(f"only HTTP proxies are supported; name one in {url.scheme.upper()}_PROXY")
    return httpx.Proxy(address)


def open_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    opened = socket.socket(*address[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    opened.setsockopt(socket.IPPROTO_TCP, _IDLE_OPTION, IDLE_SECONDS)
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, IDLE_SECONDS)
    return opened


class KeptAlive(AiohttpTransport):
    """The library accepts `socket_options` and ignores them."""

    def get_client(self) -> aiohttp.ClientSession:
        idle = self.limits.keepalive_expiry
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=idle, socket_factory=open_socket)
        return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
