"""A price typed per token or per thousand. Where replies state no cost, nothing would show it before the bill."""

from datetime import UTC, datetime

from earmark.dispatcher.providers import adapter_for
from earmark.dispatcher.providers.pricing.bounds import NoPrice
from earmark.ledger.design import Design
from earmark.ledger.errors import Refused

TIMES_TOO_LOW = 100


def check_price_unit(design: Design, name: str) -> None:
    """Against the bundled catalogue, so nothing is sent. A price of 0 is meant: it says that the seat is free."""
    seat = design.seats[name]
    adapter = adapter_for(seat.provider, design.providers[seat.provider])
    if seat.price is None or not adapter.base_url.startswith("https:"):
        return
    from earmark.dispatcher.providers.pricing.catalogue import library_bound

    try:
        listed = library_bound(adapter.base_url, adapter.host, seat.model, datetime.now(UTC).date()).price
    except NoPrice:
        return
    for side in ("input", "output"):
        written, usual = getattr(seat.price, side), getattr(listed, side)
        if 0 < written * TIMES_TOO_LOW <= usual:
            raise Refused(
                f"seats.{name}.price.{side}: {written:f} is far below the ${usual:f} a million tokens listed for "
                f"{seat.model}, so the cap would not hold. Write dollars a million tokens, or remove `price` to use "
                "the listed one."
            )
