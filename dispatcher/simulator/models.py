"""What is on sale. Prices are decimal strings, in dollars a million tokens unless a field says "a call".

Models, endpoints and offers may be changed while the marketplace runs; the next request sees the change.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from decimal import Decimal
from math import ceil


def slug(provider: str) -> str:
    return provider.lower().replace(" ", "-")


@dataclass(frozen=True)
class Tier:
    """Prices for prompts strictly longer than `above` tokens."""

    above: int
    input: str | None = None
    output: str | None = None


@dataclass(frozen=True)
class Window:
    """Prices from `start` until `end`, both HHMM in UTC. It may wrap midnight."""

    start: int
    end: int
    input: str | None = None
    output: str | None = None

    def covers(self, now: float) -> bool:
        moment = datetime.fromtimestamp(now, UTC)
        return (moment.hour * 100 + moment.minute - self.start) % 2400 < (self.end - self.start) % 2400


@dataclass
class Endpoint:
    """One provider's way to a model on OpenRouter."""

    provider: str
    input: str
    output: str
    _: KW_ONLY
    cache_write: str | None = None  # paid in place of `input` for a prompt long enough to be cached
    request_fee: str = "0"  # dollars a call, on top of the tokens
    tiers: Sequence[Tier] = ()
    windows: Sequence[Window] = ()

    def prices(self, now: float, prompt_tokens: int = 0) -> tuple[str, str]:
        """The input and output prices in force. Later overrides win, and tiers come after windows."""
        overrides: list[Tier | Window] = [window for window in self.windows if window.covers(now)]
        overrides += [tier for tier in self.tiers if prompt_tokens > tier.above]
        prices = self.input, self.output
        for override in overrides:
            prices = override.input or prices[0], override.output or prices[1]
        return prices


@dataclass
class Offer:
    """One seller's offer on Surplus: what the buyer pays, and how many percent that is below the direct price."""

    provider: str
    input: str
    output: str
    discount: str | int = "80"
    _: KW_ONLY
    available: bool = True
    healthy: bool = True
    trusted: bool = True

    @property
    def multiplier(self) -> Decimal:
        return 1 - Decimal(self.discount) / 100

    def direct(self, amount: int) -> int:
        """What `amount` would have been without the discount."""
        return ceil(amount / self.multiplier) if self.multiplier else amount


@dataclass
class Model:
    input: str = "2.00"
    output: str = "12.00"
    _: KW_ONLY
    flat: str | None = None  # dollars a call, in place of every other price; no price ceiling refuses it
    reports_as: str | None = None
    provider: str = "Acme"

    # OpenAI and Anthropic.
    snapshot: str | None = "2026-03-17"  # added to a name that has no date and no vendor, unless it `reports_as`
    default_tier: str = "default"  # the account's, for a request that names none; "priority" costs 1.75 times as much
    cache_read: str | None = None  # for the cached part of a repeated prompt; without one, it costs as `input`
    rejects: Sequence[str] | None = None  # request fields; by default those that real models of its name reject

    max_output: int = 16_384  # the limit of a request that sets none
    limit_fields: Sequence[str] = ("max_completion_tokens", "max_tokens")  # those read, the first present winning
    reasoning_tokens: int = 0  # reported, and inside the completion count
    hidden_reasoning: int = 0  # billed; OpenAI-compatible servers and Surplus show them only in the total
    limit_bounds_reasoning: bool = True

    # OpenRouter. The first four describe the model's own endpoint.
    cache_write: str | None = None
    request_fee: str = "0"
    tiers: Sequence[Tier] = ()
    windows: Sequence[Window] = ()
    endpoints: Sequence[Endpoint] = ()  # further ones
    spread: bool = False  # route at random among the endpoints allowed, not to the first

    # Surplus. None means one offer, from `provider` at the model's prices.
    offers: list[Offer] | None = None

    def all_endpoints(self) -> list[Endpoint]:
        own = Endpoint(
            self.provider,
            self.input,
            self.output,
            cache_write=self.cache_write,
            request_fee=self.flat or self.request_fee,
            tiers=self.tiers,
            windows=self.windows,
        )
        return [own, *self.endpoints]

    def order_book(self) -> list[Offer]:
        """The offers, cheapest first."""
        if self.offers is None:
            return [Offer(self.provider, self.input, self.output)]
        return sorted(self.offers, key=lambda offer: Decimal(offer.input) + Decimal(offer.output))
