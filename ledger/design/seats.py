"""Who judges, where, at what price, and within what budget."""

import re
from decimal import Decimal
from hashlib import sha256
from typing import Annotated, Literal

from msgspec import Meta

from earmark.ledger.design.base import Count, Name, Part, Positive, check_amounts

Accounting = Literal["bill", "usage", "allowance"]
"""From least to most strict: trust the reply's cost; bound it from token usage; assume all allowed output was used."""

PROVIDER_KINDS = ("openai", "anthropic", "openrouter", "surplus")
"""A seat may name one of these as its provider, with no table for it."""

SAMPLING = ("temperature", "top_p", "seed", "stop", "reasoning")
"""The settings of a seat that a model may reject."""

OnFailure = Literal["continue", "stop_seat"]

_PATH = re.compile(r"(?:\.{0,2}|~|[A-Za-z]:)[/\\]|.*[/\\].*\.(?:gguf|bin|safetensors|llamafile)$")


class Budget(Part, frozen=True, kw_only=True):
    cap: Decimal
    stop_at: Decimal | None = None
    join: tuple[Name, ...] = ()
    headroom: Decimal = Decimal("0.25")
    framing: Count = 1024
    allowance: Decimal = Decimal(0)

    def __post_init__(self) -> None:
        check_amounts(cap=self.cap, stop_at=self.stop_at, headroom=self.headroom, allowance=self.allowance)
        if self.stop_at is not None and self.stop_at > self.cap:
            raise ValueError(f"`stop_at` ({self.stop_at}) is above `cap` ({self.cap}), so it could never bind")
        if "day" in self.join:
            raise ValueError("the day cap covers every experiment already; take `day` out of `join`")


class Provider(Part, frozen=True, kw_only=True):
    kind: Name
    base_url: str | None = None
    api_key_env: str | None = None
    allow_http: bool = False
    timeout: Annotated[float, Meta(gt=0, le=86_400)] | None = None  # unless given, both follow the token limit
    max_reply_bytes: Positive | None = None
    requests_per_minute: Positive | None = None
    tokens_per_minute: Positive | None = None
    limit_field: Literal["max_tokens", "max_completion_tokens"] | None = None

    @property
    def public_url(self) -> str | None:
        """Only the domain, since a path or subdomain often names an account. No adapter accepts it as an address."""
        if self.base_url is None:
            return None
        host = re.split(r"[/:]", self.base_url.lower().partition("//")[2])[0].rstrip(".")
        if host not in ("localhost", "127.0.0.1"):
            domain = re.search(r"([\w-]+\.[a-z][\w-]*)$", host)
            host = "*" if domain is None else host if domain[1] == host else f"*.{domain[1]}"
        return f"*://{host}/*"


class Rates(Part, frozen=True, kw_only=True):
    """A catalogue's dollars for a million tokens of each kind, in a call whose prompt is longer than `above` tokens."""

    above: Count = 0
    input: Decimal
    output: Decimal
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None
    cache_write_1h: Decimal | None = None

    def __post_init__(self) -> None:
        check_amounts(input=self.input, output=self.output, cache_read=self.cache_read)
        check_amounts(cache_write=self.cache_write, cache_write_1h=self.cache_write_1h)


class Price(Part, frozen=True, kw_only=True):
    """Upper bounds in US dollars: `input` and `output` for a million tokens, `request` for a call.

    A catalogue fills in the rest. `input` and `output` then bound a short prompt that asks for no caching.
    """

    input: Decimal
    output: Decimal
    request: Decimal = Decimal(0)
    rates: tuple[Rates, ...] = ()
    batch_rates: tuple[Rates, ...] = ()
    caches_unasked: bool = False  # any prompt may be billed as a cache write
    exact: bool = False  # the rates are what is billed, so an estimate from complete usage needs no headroom

    def __post_init__(self) -> None:
        check_amounts(input=self.input, output=self.output, request=self.request)
        for rates in filter(None, (self.rates, self.batch_rates)):
            starts = [one.above for one in rates]
            if starts[0] or starts != sorted(set(starts)):
                raise ValueError("rates must begin with `above = 0`, and go on in rising order of `above`")


class Reasoning(Part, frozen=True, kw_only=True):
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    max_tokens: Positive | None = None

    def __post_init__(self) -> None:
        if (self.effort is None) == (self.max_tokens is None):
            raise ValueError("`reasoning` takes either `effort` or `max_tokens`, never both")


class Seat(Part, frozen=True, kw_only=True):
    provider: Name
    model: Annotated[str, Meta(min_length=1, max_length=200)]
    max_tokens: Positive
    price: Price | None = None
    aliases: tuple[str, ...] = ()
    role: Literal["judge", "critic", "parity", "writer"] = "judge"
    family: str | None = None

    temperature: Annotated[float, Meta(ge=0, le=10)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    seed: int | None = None
    stop: tuple[str, ...] = ()
    reasoning: Reasoning | None = None
    reasoning_allowance: Count | None = None

    pin: str | None = None
    pin_aliases: tuple[str, ...] = ()
    min_discount: Annotated[int, Meta(ge=0, le=100)] | None = None

    batch: bool = False
    cap: Decimal | None = None
    accounting: Accounting = "bill"
    on_failure: OnFailure | None = None
    length_retry_tokens: Positive | None = None

    def __post_init__(self) -> None:
        check_amounts(cap=self.cap)

    @property
    def sampling(self) -> tuple[object, ...]:
        """The parameters that shape an answer. Answers given under different ones are never pooled."""
        return (self.model, self.temperature, self.top_p, self.seed, self.stop, self.reasoning)


class Failures(Part, frozen=True, kw_only=True):
    retries: Count | None = None
    retry_refusals: bool = True
    on_failure: OnFailure = "continue"
    ask_again: Annotated[int, Meta(ge=0, le=10)] = 0  # further asks of a cell after an invalid reply
    length_retry_tokens: Positive | None = None


def public_name(model: str) -> str:
    """A local server names its model by a file's path, which is never published. A hash stands in for it."""
    if not _PATH.match(model[:4096]):
        return model
    return f"file:{sha256(model.encode(errors='surrogatepass')).hexdigest()[:16]}"
