"""From the prices that a catalogue lists to one bound that covers them all."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Literal, NamedTuple

from earmark.ledger.design import Price
from earmark.ledger.money import to_dollars, to_nanos

Side = Literal["input", "output", "request"]


class NoPrice(Exception):
    """The catalogue gives no bound for a seat. The message says why."""


class Rate(NamedTuple):
    """One listed price: dollars a million tokens, or a call."""

    side: Side
    dollars: Decimal
    origin: str


class Bound(NamedTuple):
    price: Price
    source: str
    pin_aliases: tuple[str, ...] = ()


def highest(catalogue: str, rates: Iterable[Rate], pin_aliases: Iterable[str] = ()) -> Bound:
    top: dict[str, Rate] = {}
    for rate in rates:
        if rate.side not in top or rate.dollars > top[rate.side].dollars:
            top[rate.side] = rate
    if "input" not in top or "output" not in top:
        raise NoPrice(f"{catalogue} does not give both an input and an output price")
    price = Price(**{side: Decimal(to_dollars(to_nanos(rate.dollars))) for side, rate in top.items()})
    origins = "; ".join(f"{side}: {rate.origin}" for side, rate in sorted(top.items()) if rate.dollars)
    return Bound(price, f"{catalogue} ({origins or 'free'})", tuple(sorted(set(pin_aliases))))
