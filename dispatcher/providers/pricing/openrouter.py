"""OpenRouter's catalogue: the endpoints that could serve a seat, and every price that each might charge."""

from collections.abc import Iterator

from earmark.dispatcher.providers.loose_json import Json, as_count, as_dollars, as_object, as_objects, as_text
from earmark.dispatcher.providers.pricing.bounds import Bound, NoPrice, Rate, Side, itemised
from earmark.dispatcher.providers.safe_text import MODEL, PROVIDER, slug
from earmark.ledger.design import Seat
from earmark.ledger.design.seats import SAMPLING

_PER_MILLION = 6
_SIDES: dict[str, Side] = {
    "prompt": "input",
    "input_cache_read": "cache_read",
    "input_cache_write": "cache_write",
    "input_cache_write_1h": "cache_write_1h",
    "completion": "output",
    "internal_reasoning": "output",
    "request": "request",
}


def endpoints_bound(seat: Seat, listing: Json) -> Bound:
    model = as_object(listing.get("data"))
    endpoints = as_objects(model.get("endpoints"))
    if not endpoints:
        raise NoPrice("OpenRouter lists no endpoint for it")
    reachable = [endpoint for endpoint in endpoints if _can_serve(seat, endpoint)]
    if not reachable:
        tags = sorted({as_text(endpoint.get("tag")) for endpoint in endpoints})
        raise NoPrice(f"its `pin`, {seat.pin!r}, is none of its endpoints ({', '.join(map(repr, tags[:30]))})")
    rates = [rate for endpoint in reachable for rate in _rates(endpoint)]
    names = filter(None, map(_name, reachable)) if seat.pin else ()
    bound = itemised("OpenRouter's endpoints", seat.model, rates, exact=True, pin_aliases=names)
    # An endpoint is named "Provider | canonical name".
    canonical = {as_text(one.get("name")).partition(" | ")[2] for one in reachable}
    canonical.add(as_text(model.get("canonical_slug")))
    aliases = sorted(name for name in canonical if MODEL.fullmatch(name) and name != seat.model)
    fewest_rejected = min((_rejected(seat, endpoint) for endpoint in reachable), key=len)
    return bound._replace(aliases=tuple(aliases), rejected=fewest_rejected)


def _can_serve(seat: Seat, endpoint: Json) -> bool:
    """A base slug does not reach the endpoint of another service tier, such as "openai/priority"."""
    if not seat.pin:
        return True
    pins = _pins(endpoint)
    return slug(seat.pin) in (pins[:1] if endpoint.get("service_tier") in ("priority", "flex") else pins)


def _rejected(seat: Seat, endpoint: Json) -> tuple[str, ...]:
    if type(supported := endpoint.get("supported_parameters")) is not list or not supported:
        return ()
    return tuple(name for name in SAMPLING if getattr(seat, name) not in (None, ()) and name not in supported)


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
        when = "" if prices is pricing or threshold else " at some hours"
        if prices.get("input_cache_read") is None and pricing.get("input_cache_read") is None:
            prices = prices | {"input_cache_read": prices.get("prompt")}
        for field, side in _SIDES.items():
            if prices.get(field) is not None:
                dollars = as_dollars(prices[field], 0 if side == "request" else _PER_MILLION)
                if dollars is None:
                    raise NoPrice(f"the {field} price of {name} is dynamic, or cannot be read")
                yield Rate(side, dollars, f"{field} at {name}{when}", max(threshold or 0, 0))
