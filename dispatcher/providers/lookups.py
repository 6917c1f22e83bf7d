"""Free requests for prices and bills. Unlike a paid call, one of these may simply be made again."""

from collections.abc import Awaitable, Callable, Iterable

import anyio

from earmark.dispatcher.http.messages import Request, Response, Send
from earmark.dispatcher.providers.bills import BillRow
from earmark.dispatcher.providers.outcome import retry_after
from earmark.ledger.errors import Refused

LOOKUPS_AT_ONCE = 8
TRIES = 3
PAUSE_SECONDS = 0.2
LONGEST_PAUSE_SECONDS = 10.0


async def look_up(request: Request, send: Send) -> Response:
    """The first answer that is not a passing failure, or else the last."""
    response = await send(request)
    for tried in range(1, TRIES):
        if response.broke != "cut" and response.status not in (429, 500, 502, 503, 504):
            break
        await anyio.sleep(min(retry_after(response.headers) or PAUSE_SECONDS * tried, LONGEST_PAUSE_SECONDS))
        response = await send(request)
    return response


async def find_each(request_ids: Iterable[str], find: Callable[[str], Awaitable[BillRow | None]]) -> list[BillRow]:
    """The rows found, in the order asked. The first refusal stops every lookup."""
    rows: dict[str, BillRow | None] = dict.fromkeys(request_ids)
    waiting = iter(list(rows))
    refusals: list[Refused] = []

    async def work() -> None:
        try:
            for request_id in waiting:
                rows[request_id] = await find(request_id)
        except Refused as refusal:
            refusals.append(refusal)
            group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for _ in range(LOOKUPS_AT_ONCE):
            group.start_soon(work)
    if refusals:
        raise refusals[0]
    return [row for row in rows.values() if row is not None]
