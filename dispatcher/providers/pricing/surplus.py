"""Surplus's order book: who could serve a seat, and at what prices."""

from decimal import Decimal
from typing import NamedTuple

from earmark.dispatcher.providers.loose_json import Json, as_dollars, as_objects, as_price, as_text
from earmark.dispatcher.providers.pricing.bounds import Bound, NoPrice, Rate, highest
from earmark.dispatcher.providers.safe_text import PROVIDER, slug
from earmark.ledger.design import Seat
from earmark.ledger.rules.names import same_provider

MICRO_EXPONENT = -6


class Listing(NamedTuple):
    """Prices are dollars a million tokens, for input and for output."""

    provider: str
    prices: tuple[Decimal, Decimal]
    direct: tuple[Decimal, Decimal] | None
    multiplier: Decimal | None
    ready: bool

    def ceilings(self, discount: int) -> tuple[Decimal, Decimal] | None:
        """The highest prices that have this discount."""
        share = Decimal(100 - discount) / 100
        return self.direct and (self.direct[0] * share, self.direct[1] * share)

    def discounted(self, discount: int | None) -> tuple[bool, bool]:
        if discount is None:
            return True, True
        if ceilings := self.ceilings(discount):
            return self.prices[0] <= ceilings[0], self.prices[1] <= ceilings[1]
        enough = self.multiplier is not None and self.multiplier * 100 <= 100 - discount
        return enough, enough


def read_order_book(seat: Seat, book: Json) -> list[Listing]:
    """The priced offers that the seat's pin allows, cheapest first."""
    names = {slug(name) for name in (seat.pin or "", *seat.pin_aliases)}
    listings = []
    for offer in as_objects(book.get("offers")):
        provider, prices = as_text(offer.get("provider")), _pair(offer, "price")
        if prices and (not seat.pin or offer.get("id") == seat.pin or _is_pinned(provider, seat.pin, names)):
            ready = all(offer.get(flag) is True for flag in ("available", "healthy", "trusted"))
            ready &= as_dollars(offer.get("cap_remaining")) != 0
            multiplier = as_dollars(offer.get("cost_multiplier"))
            listings.append(Listing(provider, prices, _pair(offer, "direct"), multiplier, ready))
    return sorted(listings, key=lambda listing: sum(listing.prices))


def _is_pinned(provider: str, pin: str, names: set[str]) -> bool:
    return slug(provider) in names or same_provider(pin, provider)


def order_book_bound(seat: Seat, book: Json) -> Bound:
    """Sellers that are not ready count too, since health and trust change without notice.

    The floor is tested on a blend of both prices, so a seller with the discount on either may pass it.
    """
    listings = read_order_book(seat, book)
    if not listings:
        raise NoPrice("Surplus lists no offer for it" + (f" from {seat.pin!r}, its `pin`" if seat.pin else ""))
    reachable = [listing for listing in listings if any(listing.discounted(seat.min_discount))]
    if not reachable:
        raise NoPrice(f"no offer meets its `min_discount` of {seat.min_discount}%")
    names = [listing.provider for listing in reachable if PROVIDER.fullmatch(listing.provider)]
    pairs = [
        (each.prices, f"the offer of {each.provider if each.provider in names else 'a seller'}") for each in reachable
    ]
    if seat.min_discount is not None:  # what a seller who comes later could ask
        floor = f"{seat.min_discount}% below the direct price"
        pairs += [(ceilings, floor) for listing in listings if (ceilings := listing.ceilings(seat.min_discount))]
    rates = [Rate("input", prices[0], origin) for prices, origin in pairs]
    rates += [Rate("output", prices[1], origin) for prices, origin in pairs]
    return highest("Surplus's order book", rates, names if seat.pin else ())


def _pair(offer: Json, prefix: str) -> tuple[Decimal, Decimal] | None:
    for_input = as_price(offer.get(f"{prefix}_input_per_1m"), MICRO_EXPONENT)
    for_output = as_price(offer.get(f"{prefix}_output_per_1m"), MICRO_EXPONENT)
    return None if for_input is None or for_output is None else (for_input, for_output)
