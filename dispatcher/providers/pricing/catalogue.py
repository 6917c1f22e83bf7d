"""The prices of providers that sell their own models, from the data bundled with genai-prices."""

import re
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from importlib.metadata import version

from genai_prices.data import providers
from genai_prices.types import ModelInfo, ModelPrice, StartDateConstraint, TieredPrices

from earmark.dispatcher.providers.pricing.bounds import Bound, NoPrice, Rate, Side, itemised

_SIDES: dict[str, Side] = {
    "input_mtok": "input",
    "cache_read_mtok": "cache_read",
    "cache_write_mtok": "cache_write",
    "cache_write_1h_mtok": "cache_write_1h",
    "output_mtok": "output",
    "output_reasoning_mtok": "output",
    "requests_kcount": "request",
}
# The library has one price for each of its models, and its endpoints differ.
_MARKETPLACES = ("openrouter",)
# A deployment's region can add to the listed price, and no reply says so.
_PRICED_BY_REGION = ("azure", "aws")


def library_bound(base_url: str, host: str, model_name: str, today: date) -> Bound:
    library = f"genai-prices {version('genai-prices')}"
    url = re.sub(r"^[^/]*//[^/]*", lambda origin: origin[0].lower(), base_url) + "/"
    if host == "api.together.ai":  # the library knows it by its older name
        url, host = url.replace(host, "api.together.xyz", 1), "api.together.xyz"
    # Some of its patterns are prefixes, which api.openai.com.example.org would also match.
    sellers = [
        provider
        for provider in providers
        if (match := re.match(provider.api_pattern, url))
        and match.end() >= len(f"https://{host}")
        and provider.id not in _MARKETPLACES
    ]
    if not sellers:
        raise NoPrice(f"no catalogue is known for {host}")
    for seller in sellers:
        if model := seller.find_model(model_name, all_providers=providers):
            return itemised(
                f"{library}, {seller.id} {model.id}",
                model.id,
                list(_rates(model, today)),
                exact=seller.id not in _PRICED_BY_REGION and "aiplatform" not in host,
                batch_rates=_batch_rates(model, today),
            )
    raise NoPrice(f"{library} does not list it for {sellers[0].id}")


def _rates(model: ModelInfo, today: date) -> Iterator[Rate]:
    for prices in _reachable(model, today):
        yield from _listed(prices)
    if "embed" in model.id:
        yield Rate("output", Decimal(0), "none")


def _batch_rates(model: ModelInfo, today: date) -> list[Rate]:
    """The highest that were ever listed. None, unless they cover input and output."""
    variants = [one for one in model.price_variants or () if one.when == {"processing": "batch"}]
    rates = [rate for variant in variants for rate in _listed(variant.prices)]
    if {"input", "output"} <= {rate.side for rate in rates}:
        return rates
    return list(_rates(model, today)) if model.id.startswith("ft:") else []  # a tuned model's discount may be smaller


def _listed(prices: ModelPrice) -> Iterator[Rate]:
    given = vars(prices)
    for name, side in _SIDES.items():
        listed = given.get(name)
        if listed is None and side == "cache_read":
            listed = given.get("input_mtok")
        if isinstance(listed, TieredPrices):
            yield Rate(side, listed.base, name)
            yield from (Rate(side, tier.price, name, tier.start) for tier in listed.tiers)
        elif listed is not None:
            yield Rate(side, listed / 1000 if side == "request" else listed, name)


def _reachable(model: ModelInfo, today: date) -> Iterator[ModelPrice]:
    """Today's prices at every hour, and any announced for later."""
    if isinstance(model.prices, ModelPrice):
        yield model.prices
        return
    for conditional in reversed(model.prices):
        yield conditional.prices
        start = conditional.constraint
        if start is None or (isinstance(start, StartDateConstraint) and start.start_date <= today):
            return  # it replaced all that came before
