"""A price in the wrong unit is refused before the freeze, with nothing sent."""

import anyio
import msgspec
import pytest

from earmark.dispatcher.registration.prepare import look_up_prices
from earmark.ledger.design import Design
from earmark.ledger.errors import Refused
from tests.support import seat


def priced(price):
    seats = {"P1": seat("gpt-4o", price={"input": price, "output": price})}
    design = {"id": "s", "budget": {"cap": "1"}, "providers": {"market": {"kind": "openai"}}, "seats": seats}
    return anyio.run(look_up_prices, msgspec.convert(design, Design), None, {})


def test_a_price_per_thousand_tokens_is_refused_and_a_discount_or_a_free_seat_is_not():
    with pytest.raises(Refused, match=r"seats.P1.price.input: 0.0025 is far below"):
        priced("0.0025")
    assert priced("1.25") == priced("0") == {}
