"""Reading a request's body within a limit, and answering in JSON."""

from collections.abc import Mapping

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response


async def read_body(request: Request, limit: int) -> bytearray:
    body = bytearray()
    if int(request.headers.get("content-length", 0)) <= limit:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                break
        else:
            return body
    raise HTTPException(413, f"the request is larger than the limit of {limit:,} bytes")


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def error_response(status: int, text: str, headers: Mapping[str, str] | None = None) -> Response:
    return json_response({"error": text}, status, headers)
