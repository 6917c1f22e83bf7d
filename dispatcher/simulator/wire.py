"""Requests and replies as plain values, between the marketplace's logic and whatever carries them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any
from urllib.parse import quote

import msgspec

from earmark.dispatcher.simulator.records import Charge

Json = dict[str, Any]

encode = msgspec.json.Encoder(decimal_format="number").encode


@dataclass(slots=True)
class Request:
    method: str
    path: str  # decoded, without the query
    headers: Mapping[str, str] = field(default_factory=dict)  # names in lower case
    body: bytes = b""
    query: Mapping[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return self.headers.get("x-api-key") or self.headers.get("authorization", "").removeprefix("Bearer ")


class Delivery(Enum):
    WHOLE = auto()
    IN_PIECES = auto()
    STALLED = auto()
    CUT_BEFORE_HEADERS = auto()
    CUT_MID_BODY = auto()
    ENDLESS = auto()  # the body, then blanks for ever


@dataclass(slots=True)
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes
    delivery: Delivery = Delivery.WHOLE
    delay: float = 0.0  # seconds before the first byte
    charge: Charge | None = None
    is_chat: bool = False


class Writer:
    """Encodes replies. Given a `leak`, it plants that text in headers, error messages and every JSON object."""

    def __init__(self, leak: str = "") -> None:
        self.leak = leak

    def json(self, status: int, payload: Json, headers: Mapping[str, str] | None = None) -> Reply:
        return self.raw(status, "application/json", self._encode(payload), headers)

    def events(self, events: list[Json], headers: Mapping[str, str], comment: bytes) -> Reply:
        lines = [b"data: %b\n\n" % self._encode(event) for event in events]
        return self._stream([comment, *lines, b"data: [DONE]\n\n"], headers)

    def named_events(self, events: list[Json], headers: Mapping[str, str]) -> Reply:
        lines = [b"event: %b\ndata: %b\n\n" % (event["type"].encode(), self._encode(event)) for event in events]
        return self._stream(lines, headers)

    def _stream(self, lines: list[bytes], headers: Mapping[str, str]) -> Reply:
        return replace(self.raw(200, "text/event-stream", b"".join(lines), headers), delivery=Delivery.IN_PIECES)

    def page(self, status: int, title: str, headers: Mapping[str, str]) -> Reply:
        return self.raw(status, "text/html", f"<html><h1>{title}</h1>{self.leak}</html>".encode(), headers)

    def raw(self, status: int, content_type: str, body: bytes, headers: Mapping[str, str] | None = None) -> Reply:
        sent = {"content-type": content_type, **(headers or {})}
        if self.leak:
            value = quote(self.leak, safe=bytes(range(32, 127)))
            sent |= {"x-account": value, "set-cookie": f"session={value}"}
        return Reply(status, sent, body)

    def _encode(self, payload: Json) -> bytes:
        return encode(self._plant(payload) if self.leak else payload)

    def _plant(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict) and name != "pricing":
            return {key: self._plant(inner, key) for key, inner in value.items()} | {"account": self.leak}
        if isinstance(value, list):
            return [self._plant(inner) for inner in value]
        if isinstance(value, str) and name in ("message", "description"):
            return f"{value} ({self.leak})"
        return value
