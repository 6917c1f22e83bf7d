"""The two bounds on a call's cost: the worst case before it is sent, and the estimate from its token usage."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from math import lcm
from typing import get_args

from earmark.ledger.design import Accounting, Design, Price
from earmark.ledger.errors import BrokenLog
from earmark.ledger.format.events import Usage
from earmark.ledger.money import NANOS_PER_DOLLAR

_TOKENS_PER_PRICE = 10**6


@dataclass(frozen=True)
class Tariff:
    price: Price
    headroom: Fraction
    framing: int
    allowance: Fraction
    reasoning_allowance: int
    accounting: Accounting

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

    def worst_case(self, prompt_bytes: int, max_tokens: int) -> int:
        return self._bound(prompt_bytes + self.framing, max_tokens + self.reasoning_allowance)

    def estimate(self, usage: Usage | None, finish: str | None, max_tokens: int) -> int | None:
        """None where the usage is no evidence of the cost."""
        if usage is None or usage.prompt <= 0:
            return None
        if min(usage.completion, usage.total, usage.reasoning, usage.cached, usage.cache_written) < 0:
            return None
        return self._bound(usage.prompt, self.output_tokens(usage, finish, max_tokens))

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
        for_input, for_output, for_call, denominator = self._rates
        return -(-(input_tokens * for_input + output_tokens * for_output + for_call) // denominator)

    @cached_property
    def _rates(self) -> tuple[int, int, int, int]:
        """Nano-dollar rates over one denominator, so that each call needs only integer arithmetic."""
        scale = (1 + self.headroom) * NANOS_PER_DOLLAR
        for_input = scale * Fraction(self.price.input) / _TOKENS_PER_PRICE
        for_output = scale * Fraction(self.price.output) / _TOKENS_PER_PRICE
        for_call = scale * Fraction(self.price.request) + self.allowance * NANOS_PER_DOLLAR
        denominator = lcm(for_input.denominator, for_output.denominator, for_call.denominator)
        return int(for_input * denominator), int(for_output * denominator), int(for_call * denominator), denominator
