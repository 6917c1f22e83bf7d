"""The prices of providers that sell their own models, from the data bundled with genai-prices."""

import re
from collections.abc import Iterator
from datetime import date
from importlib.metadata import version

from genai_prices.data import providers
from genai_prices.types import ModelInfo, ModelPrice, StartDateConstraint, TieredPrices

from earmark.dispatcher.providers.pricing.bounds import Bound, NoPrice, Rate, Side, highest

_SIDES: dict[str, Side] = {
    "input_mtok": "input",
    "cache_read_mtok": "input",
    "cache_write_mtok": "input",
    "cache_write_1h_mtok": "input",
    "output_mtok": "output",
    "output_reasoning_mtok": "output",
    "requests_kcount": "request",
}
# The library has one price for each of its models, and its endpoints differ.
_MARKETPLACES = ("openrouter",)


def library_bound(base_url: str, host: str, model_name: str, today: date) -> Bound:
    library = f"genai-prices {version('genai-prices')}"
    url = re.sub(r"^[^/]*//[^/]*", lambda origin: origin[0].lower(), base_url) + "/"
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
            return highest(f"{library}, {seller.id} {model.id}", _rates(model, today))
    raise NoPrice(f"{library} does not list it for {sellers[0].id}")


def _rates(model: ModelInfo, today: date) -> Iterator[Rate]:
    for prices in _reachable(model, today):
        for name, side in _SIDES.items():
            listed = vars(prices).get(name)
            if isinstance(listed, TieredPrices):
                yield Rate(side, listed.base, name)
                yield from (Rate(side, tier.price, f"{name} above {tier.start:,} tokens") for tier in listed.tiers)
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
