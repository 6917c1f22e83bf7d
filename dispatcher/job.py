"""One HTTP exchange for a worker to do. The worker hands the response back, and only the writer calls `land`."""

from collections.abc import Callable

from msgspec import Struct

from dispatcher.wire import Request, Response


class Job(Struct, frozen=True):
    request: Request
    land: Callable[[Response], None]
