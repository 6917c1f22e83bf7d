"""Bounds on cost, against the formula worked in exact fractions."""

from decimal import Decimal
from fractions import Fraction
from math import ceil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from earmark.ledger.design import Price
from earmark.ledger.format.events import Usage
from earmark.ledger.money import to_dollars, to_nanos
from earmark.ledger.rules.tariff import Tariff

amounts = st.decimals(0, 1000, places=12)
counts = st.integers(0, 10**7)
TWO_AND_TEN = Tariff(Price(input=Decimal(2), output=Decimal(10)), Fraction(1, 4), 1024, Fraction(0), 0, "bill")


@settings(derandomize=True, max_examples=200)
@given(amounts, amounts, amounts, counts, counts)
def test_the_worst_case_is_the_formula_rounded_up(price_in, price_out, allowance, prompt_bytes, max_tokens):
    tariff = Tariff(Price(input=price_in, output=price_out), Fraction(1, 4), 1024, Fraction(allowance), 7, "bill")
    tokens = (prompt_bytes + 1024) * Fraction(price_in) + (max_tokens + 7) * Fraction(price_out)
    assert tariff.worst_case(prompt_bytes, max_tokens) == ceil((tokens * 5 / 4 / 10**6 + Fraction(allowance)) * 10**9)


@settings(derandomize=True)
@given(st.integers(0, 10**18))
def test_amounts_survive_being_written_and_read(nanos):
    assert to_nanos(Decimal(to_dollars(nanos))) == nanos


def test_costs_round_up():
    assert to_nanos(Decimal("0.0004970133333333333")) == 497_014
    assert to_nanos(Decimal("1e-80")) == 1


@pytest.mark.parametrize(
    ("usage", "finish", "estimate"),
    [
        (Usage(100, 10, 110), "stop", 375_000),
        (Usage(100, 10, 150), "stop", 875_000),  # reasoning shows only in the total
        (Usage(100, 10, 110), "length", 2_750_000),
        (Usage(100, 10, 110, uncounted_reasoning=True), "stop", 2_750_000),
        (Usage(0, 10, 10), "stop", None),
        (Usage(100, -1, 99), "stop", None),
        (None, "stop", None),
    ],
)
def test_an_estimate_needs_usable_counts(usage, finish, estimate):
    assert TWO_AND_TEN.estimate(usage, finish, 200) == estimate
