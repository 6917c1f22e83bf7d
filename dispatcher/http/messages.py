"""An HTTP exchange as plain values, so that deciding what to send and reading what came back need no network."""

from collections.abc import Awaitable, Callable
from ipaddress import ip_address
from typing import Literal

from msgspec import Struct, field

from earmark.ledger.format.cells import Cell


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


Breakage = Literal["unsent", "timeout", "cut", "too_large", "unreadable"]


class Request(Struct, frozen=True):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes = b""
    timeout: float = 60.0  # for the whole exchange: some providers keep a stalled call alive with blank lines
    max_reply_bytes: int = 64_000_000
    cell: Cell | None = None  # never sent; it tells a rehearsal what is being asked
    stream_grace: float = 0.0  # each event of a stream leaves the exchange this many seconds more, up to a bound
    read_id: "Callable[[Response], str | None] | None" = None  # finds a paid call's id in the start of its reply
    lines: dict[str, Cell] | None = None  # as `cell`, for a batch: by the name of each line

    def __repr__(self) -> str:
        return f"Request({self.method})"  # headers and signed URLs hold credentials


class Response(Struct, frozen=True):
    """As much as arrived. Only "unsent" shows that the provider never saw the request."""

    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)  # names in lower case
    body: bytes = b""
    broke: Breakage | None = None
    detail: str = ""


Send = Callable[[Request], Awaitable[Response]]
"""Sends once, follows no redirect, and reports every network failure in the response."""

Reroute = Callable[[Request], Request]
"""Points a request at the simulated marketplace, for a rehearsal."""
