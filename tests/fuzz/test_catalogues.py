"""A damaged catalogue gives no price, or one that the log can hold and that covers the seller left undamaged."""

import json
from contextlib import suppress

import msgspec
import pytest

from earmark.dispatcher.providers.loose_json import parse
from earmark.dispatcher.providers.pricing.bounds import NoPrice
from earmark.dispatcher.providers.pricing.openrouter import endpoints_bound
from earmark.dispatcher.providers.pricing.surplus import order_book_bound
from earmark.ledger.design import Seat
from tests.fuzz.mutation import ODD_VALUES, damaged_value, rounds

TIERS = [{"min_prompt_tokens": 9, "prompt": "0.000001"}]
ENDPOINT = {"tag": "a/b", "provider_name": "A", "pricing": {"prompt": "2e-6", "completion": "9e-6", "overrides": TIERS}}
OFFER = {"provider": "A", "price_input_per_1m": 2_000_000, "price_output_per_1m": 9_000_000, "cost_multiplier": 0.2}
OFFER |= {"direct_input_per_1m": 10**7, "direct_output_per_1m": 10**8, "available": True, "cap_remaining": 5}


@pytest.mark.parametrize(
    ("bound", "seller", "listing"),
    [
        (endpoints_bound, ENDPOINT, lambda sellers: {"data": {"endpoints": sellers}}),
        (order_book_bound, OFFER, lambda sellers: {"offers": sellers}),
    ],
    ids=["openrouter", "surplus"],
)
def test_damage_to_one_seller_never_lowers_the_bound_below_another(bound, seller, listing):
    priced = 0
    for chance in rounds(300):
        seat = Seat(provider="p", model="m", max_tokens=9, pin=chance.choice([None, "a"]), min_discount=50)
        body = json.dumps(listing([damaged_value(seller, chance, [*ODD_VALUES, None, "\ud800"]), seller]))
        with suppress(NoPrice):
            found = bound(seat, parse(body.encode()))
            assert found.price.input >= 2 and found.price.output >= 9
            msgspec.json.encode(found)
            priced += 1
    assert priced > 100
