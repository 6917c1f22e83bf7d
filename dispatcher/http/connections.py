"""How connections are opened: through which proxy, and with TCP keep-alive."""

import socket
import ssl
import urllib.request

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from earmark.dispatcher.http.messages import is_loopback

# A router drops a connection that is silent for a few minutes, as while a model reasons, and the call is billed.
IDLE_SECONDS = 60
_IDLE_OPTION = getattr(socket, "TCP_KEEPIDLE", None) or socket.TCP_KEEPALIVE  # type: ignore[attr-defined]  # macOS
_SOCKS = {"socks": "socks5", "socks5": "socks5", "socks5h": "socks5", "socks4": "socks4", "socks4a": "socks4"}
_SOCKS_PORT = 1080


def proxy_for(url: httpx.URL) -> httpx.URL | None:
    """Raises ValueError for a proxy that cannot be used, so that the call never goes around it."""
    if is_loopback(url.host) or urllib.request.proxy_bypass(url.host):
        return None
    proxies = urllib.request.getproxies()
    if not (address := proxies.get(url.scheme) or proxies.get("all")):
        return None
    proxy = httpx.URL(address if "://" in address else f"http://{address}")
    if proxy.scheme in _SOCKS:
        return proxy.copy_with(scheme=_SOCKS[proxy.scheme], port=proxy.port or _SOCKS_PORT)
    if proxy.scheme not in ("http", "https"):
        raise ValueError(f"only HTTP and SOCKS proxies are supported; name one in {url.scheme.upper()}_PROXY")
    return proxy


def open_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    opened = socket.socket(*address[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    opened.setsockopt(socket.IPPROTO_TCP, _IDLE_OPTION, IDLE_SECONDS)
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, IDLE_SECONDS)
    return opened


class Route(AiohttpTransport):
    proxy_errors: tuple[type[Exception], ...] = ()  # each shows that no connection was opened


class KeptAlive(Route):
    """The library accepts `socket_options` and ignores them."""

    def get_client(self) -> aiohttp.ClientSession:
        idle = self.limits.keepalive_expiry
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=idle, socket_factory=open_socket)
        return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


class ThroughSocks(Route):
    """The proxy resolves the host's name, which this machine may be unable to."""

    def __init__(self, socks: httpx.URL, verify: ssl.SSLContext, limits: httpx.Limits) -> None:
        super().__init__(verify=verify, limits=limits)
        self._socks = str(socks)

    def get_client(self) -> aiohttp.ClientSession:
        import aiohttp_socks as socks  # slow to import

        self.proxy_errors = socks.ProxyConnectionError, socks.ProxyTimeoutError, socks.ProxyError
        idle = self.limits.keepalive_expiry
        connector = socks.ProxyConnector.from_url(self._socks, rdns=True, limit=0, keepalive_timeout=idle)
        return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


def route_to(url: httpx.URL, verify: ssl.SSLContext, limits: httpx.Limits) -> Route:
    proxy = proxy_for(url)
    if proxy is not None and proxy.scheme in _SOCKS:
        return ThroughSocks(proxy, verify, limits)
    return KeptAlive(verify=verify, limits=limits, proxy=None if proxy is None else httpx.Proxy(proxy))
