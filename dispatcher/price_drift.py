"""What the catalogue lists today for seats whose price is written in the design."""

import os
from contextlib import aclosing, suppress

import anyio

from dispatcher.providers import adapter_for
from ledger.design import Design, Price
from ledger.errors import Refused

LOOKUP_SECONDS = 5
SKIP_VARIABLE = "EARMARK_NO_PRICE_CHECK"


def catalogue_prices(design: Design) -> dict[str, Price]:
    """By seat. A written price needs no catalogue, so a seat that is not listed in time is simply left out."""
    written = [name for name, seat in design.seats.items() if seat.price is not None]
    if not written or os.environ.get(SKIP_VARIABLE):
        return {}
    from anyio.from_thread import start_blocking_portal

    from dispatcher.transport import Transport

    found: dict[str, Price] = {}

    async def look_up(name: str, transport: Transport) -> None:
        seat = design.seats[name]
        adapter = adapter_for(seat.provider, design.providers[seat.provider])
        with suppress(Refused), anyio.move_on_after(LOOKUP_SECONDS):
            found[name] = (await adapter.price(name, seat, transport.send)).price

    async def look_up_all() -> None:
        async with aclosing(Transport()) as transport, anyio.create_task_group() as group:
            for name in written:
                group.start_soon(look_up, name, transport)

    with start_blocking_portal() as portal:
        portal.call(look_up_all)
    return found
