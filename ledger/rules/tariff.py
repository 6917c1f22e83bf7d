"""The two bounds on a call's cost: the worst case before it is sent, and the estimate from its token usage."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from math import lcm
from typing import NamedTuple, get_args

from msgspec import structs

from earmark.ledger.design import Accounting, Design, Price
from earmark.ledger.design.seats import Rates
from earmark.ledger.errors import BrokenLog
from earmark.ledger.format.events import Pricing, Usage
from earmark.ledger.money import NANOS_PER_DOLLAR

_TOKENS_PER_PRICE = 10**6
# Where no catalogue gives the rate.
_BATCH_SHARE = Fraction(1, 2)
_WRITE_FACTORS: dict[Pricing, Fraction] = {"cache_5m": Fraction(5, 4), "cache_1h": Fraction(2)}


class _Tier(NamedTuple):
    """Nano-dollar rates over one denominator, so that each call needs only integer arithmetic."""

    above: int
    denominator: int
    input: int
    cache_read: int
    cache_write: int
    output: int
    any_input: int  # each `any_` rate is the highest that a call could meet, with headroom
    any_output: int
    call: int
    any_call: int


@dataclass(frozen=True)
class Tariff:
    price: Price
    headroom: Fraction
    framing: int
    allowance: Fraction
    reasoning_allowance: int
    accounting: Accounting
    pricing: Pricing = "standard"

    @classmethod
    def of(cls, design: Design, seat_name: str) -> "Tariff":
        seat, budget = design.seats[seat_name], design.budget
        if seat.price is None:
            raise BrokenLog(f"seat {seat_name} has no price")
        return cls(
            seat.price,
            Fraction(budget.headroom),
            budget.framing,
            Fraction(budget.allowance),
            seat.reasoning_allowance or 0,
            seat.accounting,
        )

    def priced(self, pricing: Pricing) -> "Tariff":
        return self if pricing == self.pricing else self._by_pricing[pricing]

    def worst_case(self, prompt_bytes: int, max_tokens: int) -> int:
        return self._bound(prompt_bytes + self.framing, max_tokens + self.reasoning_allowance)

    def estimate(self, usage: Usage | None, finish: str | None, max_tokens: int) -> int | None:
        """None where the usage is no evidence of the cost."""
        if usage is None or usage.prompt <= 0:
            return None
        if min(usage.completion, usage.total, usage.reasoning, usage.cached, usage.cache_written) < 0:
            return None
        output = self.output_tokens(usage, finish, max_tokens)
        if self.price.exact and self._is_complete(usage):
            return self._listed_cost(usage, output)
        bound = self._bound(usage.prompt, output)
        # A cache write that nobody asked for is outside the bound.
        return max(bound, self._listed_cost(usage, output)) if self.price.rates and usage.cache_written else bound

    def output_tokens(self, usage: Usage, finish: str | None, max_tokens: int) -> int:
        output = max(usage.completion, usage.total - usage.prompt, usage.reasoning)
        if finish == "length" or usage.uncounted_reasoning or self.accounting == "allowance":
            output = max(output, max_tokens + self.reasoning_allowance)
        return output

    def tightened(self, amended: "Tariff") -> "Tariff":
        """What a past call is accounted by after an amendment: its own prices, under the stricter of each rule."""
        return replace(
            self,
            headroom=max(self.headroom, amended.headroom),
            framing=max(self.framing, amended.framing),
            allowance=max(self.allowance, amended.allowance),
            reasoning_allowance=max(self.reasoning_allowance, amended.reasoning_allowance),
            accounting=max(self.accounting, amended.accounting, key=get_args(Accounting).index),
        )

    def _bound(self, input_tokens: int, output_tokens: int) -> int:
        """With headroom, and every input token at the highest price that it could meet."""
        tier = self._tier(input_tokens)
        return -(-(input_tokens * tier.any_input + output_tokens * tier.any_output + tier.any_call) // tier.denominator)

    def _is_complete(self, usage: Usage) -> bool:
        counted = not usage.uncounted_reasoning and usage.cached + usage.cache_written <= usage.prompt
        return counted and self.accounting != "allowance"

    def _listed_cost(self, usage: Usage, output_tokens: int) -> int:
        tier, fresh = self._tier(usage.prompt), usage.prompt - usage.cached - usage.cache_written
        unseen_writes = usage.uncounted_cache_writes and (self.price.caches_unasked or self.pricing in _WRITE_FACTORS)
        for_input = fresh * (tier.cache_write if unseen_writes else tier.input)
        for_input += usage.cached * tier.cache_read + usage.cache_written * tier.cache_write
        return -(-(for_input + output_tokens * tier.output + tier.call) // tier.denominator)

    def _tier(self, input_tokens: int) -> _Tier:
        for tier in self._tiers:
            if input_tokens > tier.above:
                break
        return tier

    @cached_property
    def _by_pricing(self) -> dict[Pricing, "Tariff"]:
        return {pricing: replace(self, pricing=pricing) for pricing in get_args(Pricing)}

    @cached_property
    def _tiers(self) -> list[_Tier]:
        """Longest prompts first."""
        price, share = self.price, Fraction(1)
        listed = price.rates or (Rates(input=price.input, output=price.output),)
        if self.pricing == "batch" and price.batch_rates:
            listed = price.batch_rates
        elif self.pricing == "batch":  # the two discounts are not known to add up
            listed, share = tuple(structs.replace(rates, cache_read=None) for rates in listed), _BATCH_SHARE
        return [self._in_nanos(rates, share) for rates in reversed(listed)]

    def _in_nanos(self, rates: Rates, share: Fraction) -> _Tier:
        fresh, output = Fraction(rates.input), Fraction(0 if self.pricing == "input_only" else rates.output)
        read = fresh if rates.cache_read is None else Fraction(rates.cache_read)
        asks_to_cache = self.pricing in _WRITE_FACTORS
        write = rates.cache_write_1h if self.pricing == "cache_1h" else rates.cache_write
        written = max(fresh, fresh * _WRITE_FACTORS.get(self.pricing, 1) if write is None else Fraction(write))
        highest = max(read, written if asks_to_cache or self.price.caches_unasked else fresh)

        a_token, margin = share * NANOS_PER_DOLLAR / _TOKENS_PER_PRICE, 1 + self.headroom
        fee, allowance = Fraction(self.price.request) * NANOS_PER_DOLLAR, self.allowance * NANOS_PER_DOLLAR
        amounts = [a_token * rate for rate in (fresh, read, written, output, highest * margin, output * margin)]
        amounts += [fee + allowance, fee * margin + allowance]
        denominator = lcm(*(amount.denominator for amount in amounts))
        return _Tier(rates.above, denominator, *(int(amount * denominator) for amount in amounts))
