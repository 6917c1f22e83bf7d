"""OpenRouter's catalogue: the endpoints that could serve a seat, and every price that each might charge."""

from collections.abc import Iterator

from earmark.dispatcher.providers.loose_json import Json, as_count, as_dollars, as_object, as_objects, as_text
from earmark.dispatcher.providers.pricing.bounds import Bound, NoPrice, Rate, Side, highest
from earmark.dispatcher.providers.safe_text import PROVIDER, slug
from earmark.ledger.design import Seat

_PER_MILLION = 6
_SIDES: dict[str, Side] = {
    "prompt": "input",
    "input_cache_read": "input",
    "input_cache_write": "input",
    "input_cache_write_1h": "input",
    "completion": "output",
    "internal_reasoning": "output",
    "request": "request",
}


def endpoints_bound(seat: Seat, listing: Json) -> Bound:
    endpoints = as_objects(as_object(listing.get("data")).get("endpoints"))
    if not endpoints:
        raise NoPrice("OpenRouter lists no endpoint for it")
    reachable = [endpoint for endpoint in endpoints if not seat.pin or slug(seat.pin) in _pins(endpoint)]
    if not reachable:
        tags = sorted({as_text(endpoint.get("tag")) for endpoint in endpoints})
        raise NoPrice(f"its `pin`, {seat.pin!r}, is none of its endpoints ({', '.join(map(repr, tags[:30]))})")
    rates = [rate for endpoint in reachable for rate in _rates(endpoint)]
    return highest("OpenRouter's endpoints", rates, filter(None, map(_name, reachable)) if seat.pin else ())


def _pins(endpoint: Json) -> tuple[str, ...]:
    """A base slug, "google-vertex", also reaches each region and variant, "google-vertex/europe"."""
    tag = slug(as_text(endpoint.get("tag")))
    return tag, tag.partition("/")[0], slug(_name(endpoint))


def _name(endpoint: Json) -> str:
    name = as_text(endpoint.get("provider_name"))
    return name if PROVIDER.fullmatch(name) else ""


def _rates(endpoint: Json) -> Iterator[Rate]:
    name, pricing = _name(endpoint) or "an endpoint", as_object(endpoint.get("pricing"))
    if pricing.get("prompt") is None or pricing.get("completion") is None:
        raise NoPrice(f"{name} lists no price")
    for prices in (pricing, *as_objects(pricing.get("overrides"))):
        threshold = as_count(prices.get("min_prompt_tokens"))
        when = "" if prices is pricing else f" above {threshold:,} tokens" if threshold else " at some hours"
        for field, side in _SIDES.items():
            if prices.get(field) is not None:
                dollars = as_dollars(prices[field], 0 if side == "request" else _PER_MILLION)
                if dollars is None:
                    raise NoPrice(f"the {field} price of {name} is dynamic, or cannot be read")
                yield Rate(side, dollars, f"{field} at {name}{when}")
