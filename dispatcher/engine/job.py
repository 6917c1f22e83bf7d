"""One HTTP exchange for a worker to do. The worker hands the response back, and only the writer calls `on_response`."""

from collections.abc import Callable

from msgspec import Struct

from earmark.dispatcher.http.messages import Request, Response

NEVER_SENT = Response(broke="unsent", detail="the ledger could not be written, so the call did not leave")
"""The response that a job gets when its commit fails. It says nothing about the provider."""


class Job(Struct, frozen=True):
    request: Request
    on_response: Callable[[Response], None]
    on_chunk: Callable[[int, bytes], None] | None = None  # for a reply that is passed on as it arrives
    identify: Callable[[str], None] | None = None  # records the request id of a reply that is still arriving
