"""Reading a request's body within a limit, and answering in JSON."""

from collections.abc import Mapping

import anyio
import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

_LINGER_SECONDS = 2


async def read_body(request: Request, limit: int) -> bytearray:
    body, chunks = bytearray(), request.stream()
    if float(request.headers.get("content-length", 0)) <= limit:  # int() takes only so many digits
        async for chunk in chunks:
            body += chunk
            if len(body) > limit:
                break
        else:
            return body
    # Closing with the rest unread would reset the connection, and the sender would never see why.
    if request.headers.get("connection", "").lower() == "close":
        with anyio.move_on_after(_LINGER_SECONDS):
            async for _ in chunks:
                pass
    raise HTTPException(413, f"the request is larger than the limit of {limit:,} bytes")


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def error_response(status: int, text: str, headers: Mapping[str, str] | None = None) -> Response:
    return json_response({"error": text}, status, headers)
