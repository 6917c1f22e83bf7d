"""From the prices that a catalogue lists to one bound that covers them all."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

from msgspec import structs

from earmark.ledger.design import Price
from earmark.ledger.design.seats import Rates
from earmark.ledger.money import to_dollars, to_nanos

Side = Literal["input", "output", "request", "cache_read", "cache_write", "cache_write_1h"]


class NoPrice(Exception):
    """The catalogue gives no bound for a seat. The message says why."""


class Rate(NamedTuple):
    """One listed price: dollars a million tokens, or a call."""

    side: Side
    dollars: Decimal
    origin: str
    above: int = 0  # it applies to prompts of more tokens than this


class Bound(NamedTuple):
    price: Price
    source: str
    pin_aliases: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()  # the catalogue's own names for the model
    rejected: tuple[str, ...] = ()  # settings of the seat that the catalogue says cannot be served


def highest(catalogue: str, rates: Iterable[Rate], pin_aliases: Iterable[str] = ()) -> Bound:
    """For sellers of whom only a ceiling is known."""
    top = _top(rates, 0)
    if "input" not in top or "output" not in top:
        raise NoPrice(f"{catalogue} does not give both an input and an output price")
    price = Price(**{side: _rounded_up(rate) for side, rate in top.items()})  # type: ignore[arg-type]
    origins = "; ".join(f"{side}: {rate.origin}" for side, rate in sorted(top.items()) if rate.dollars)
    return Bound(price, f"{catalogue} ({origins or 'free'})", tuple(sorted(set(pin_aliases))))


def itemised(
    catalogue: str,
    model: str,
    rates: Sequence[Rate],
    *,
    exact: bool,
    batch_rates: Sequence[Rate] = (),
    pin_aliases: Iterable[str] = (),
) -> Bound:
    """Keeps tiers and cache prices apart, so that a call is priced by those that it can reach."""
    # Claude writes to its cache only when the request asks.
    caches_unasked = "claude" not in model.lower() and any(rate.side == "cache_write" for rate in rates)
    as_input = ("cache_read", "cache_write") if caches_unasked else ("cache_read",)
    ordinary = [rate._replace(side="input") if rate.side in as_input else rate for rate in rates]
    if not any(rate.side == "input" and not rate.above for rate in rates):
        ordinary = []
    bound = highest(catalogue, (rate for rate in ordinary if rate.side in ("input", "output", "request")), pin_aliases)
    if batch_rates:  # a catalogue's batch rates may lack a tier, a kind of token or an announced rise
        batch_rates = [*batch_rates, *(rate._replace(dollars=rate.dollars / 2) for rate in rates)]
    price = structs.replace(
        bound.price, rates=_tiers(rates), batch_rates=_tiers(batch_rates), caches_unasked=caches_unasked, exact=exact
    )
    return bound._replace(price=price)


def _tiers(rates: Sequence[Rate]) -> tuple[Rates, ...]:
    return tuple(
        Rates(
            above=above, **{side: _rounded_up(rate) for side, rate in _top(rates, above).items() if side != "request"}
        )
        for above in sorted({rate.above for rate in rates})
    )


def _top(rates: Iterable[Rate], above: int) -> dict[str, Rate]:
    """The highest of each side for a prompt that is just longer than this."""
    reached = sorted((rate for rate in rates if rate.above <= above), key=lambda rate: rate.dollars, reverse=True)
    return {rate.side: rate for rate in reversed(reached)}


def _rounded_up(rate: Rate) -> Decimal:
    return Decimal(to_dollars(to_nanos(rate.dollars)))
