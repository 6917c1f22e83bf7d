from datetime import date
from decimal import Decimal
from fractions import Fraction

import pytest

from earmark.dispatcher.providers.pricing.catalogue import library_bound
from earmark.dispatcher.simulator import Endpoint, Marketplace, Model, Offer, Tier, Window
from earmark.ledger.errors import Refused
from earmark.ledger.rules.tariff import Tariff


@pytest.fixture
def price(make_adapter, make_seat, online):
    def of(kind, listed, **fields):
        with Marketplace({"acme/judge": listed}, key="not-given") as market:
            adapter = make_adapter(kind, market.url(kind), key=None)
            return online(lambda send: adapter.price("P1", make_seat(price=None, **fields), send))

    return of


def figures(snapshot):
    return f"{snapshot.price.input} {snapshot.price.output} {snapshot.price.request}"


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (Model("0", "0"), "0 0 0"),
        (Model("2", "10", endpoints=[Endpoint("Dear", "3", "9", request_fee="0.005")]), "3 10 0.005"),
        (Model("2", "10", cache_write="2.5"), "2.5 10 0"),
        (Model("2", "10", tiers=[Tier(200_000, "4")], windows=[Window(100, 400, output="20")]), "2 20 0"),
    ],
)
def test_openrouter_is_bounded_by_its_highest_reachable_price(price, model, expected):
    assert figures(price("openrouter", model)) == expected


def test_a_pin_narrows_the_endpoints_and_brings_their_display_names(price):
    model = Model("9", "90", endpoints=[Endpoint("Amazon Bedrock", "3", "15")])
    snapshot = price("openrouter", model, pin="amazon-bedrock")
    assert (figures(snapshot), snapshot.pin_aliases) == ("3 15 0", ("Amazon Bedrock",))


def test_a_long_prompt_is_reserved_at_its_tier(price, make_adapter, make_seat, call):
    model = Model("0.2", "1", tiers=[Tier(200_000, "0.4", "2")])
    bound = price("openrouter", model).price
    with Marketplace({"acme/judge": model}) as market:
        event = call(
            make_adapter("openrouter", market.url("openrouter")), make_seat(price=bound), "x" * 1_200_000
        ).event
    estimate = Tariff(bound, Fraction(0), 0, Fraction(0), 0, "usage").estimate(event.usage, "stop", 200)
    assert estimate == market.bill > 120_000_000


@pytest.mark.parametrize(
    ("kind", "listed", "fields", "cause"),
    [
        ("openrouter", Model("-1000000", "-1000000"), {}, "dynamic"),
        ("openrouter", Model(), {"model": "acme/other"}, "no such model"),
        ("openrouter", Model(), {"pin": "nobody"}, "none of its endpoints .'acme'"),
        ("surplus", Model(offers=[]), {}, "no offer"),
        ("surplus", Model(), {"min_discount": 81}, "min_discount"),
        ("openai", Model(), {"model": "gpt-4o-mini"}, "no catalogue"),
    ],
)
def test_a_seat_with_no_known_price_is_refused(price, kind, listed, fields, cause):
    with pytest.raises(Refused, match=f"seats.P1.price: .*{cause}.*`price = "):
        price(kind, listed, **fields)


BOOK = [
    Offer("Venice", "1", "5", "80"),
    Offer("Resting", "1.1", "5.5", "78", healthy=False),
    Offer("Dear", "2.5", "12.5", "50"),
]


@pytest.mark.parametrize(
    ("fields", "expected"), [({}, "2.5 12.5 0"), ({"pin": "venice"}, "1 5 0"), ({"min_discount": 75}, "1.25 6.25 0")]
)
def test_surplus_is_bounded_by_every_seller_that_could_get_the_call(price, fields, expected):
    assert figures(price("surplus", Model(offers=BOOK), **fields)) == expected


@pytest.mark.parametrize(
    ("offers", "fields", "seller"),
    [
        (BOOK, {}, "Venice"),
        (BOOK, {"pin": "resting"}, None),
        (BOOK, {"pin": "dear"}, None),
        ([Offer("Down", "1", "1", available=False), Offer("New", "1", "1", trusted=False), BOOK[0]], {}, "Venice"),
        ([Offer("Venice", "0.5", "2.5", "75")], {"min_discount": 75}, "Venice"),
        ([Offer("Venice", "0.50004", "2.5002", "74.998")], {"min_discount": 75}, None),
        ([Offer("Lopsided", "3", "1"), BOOK[0]], {}, None),
    ],
)
def test_a_call_needs_a_ready_offer_within_the_bounds(make_adapter, make_seat, online, offers, fields, seller):
    with Marketplace({"acme/judge": Model(offers=offers)}) as market:
        adapter, seat = make_adapter("surplus", market.url("surplus")), make_seat(**fields)
        offer = adapter.read_offer(seat, online(lambda send: send(adapter.offer_request(seat))))
    assert (offer and offer.provider) == seller


def test_a_direct_provider_is_priced_offline_and_only_at_its_own_host(make_adapter, make_seat, online):
    def price_at(url, model):
        return online(lambda _: make_adapter("openai", url).price("P1", make_seat(model=model), send=None))

    assert figures(price_at(None, "gpt-4o-mini")) == "0.15 0.6 0"
    for url, model in [(None, "no-such-model"), ("https://api.openai.com.example.test/v1", "gpt-4o-mini")]:
        with pytest.raises(Refused, match="no price was found"):
            price_at(url, model)


def test_the_library_bound_covers_cache_writes_tiers_and_announced_rises():
    # On this day it was at a promotional 4 and 20, due to end in December.
    bound = library_bound("https://api.openai.com/v1", "api.openai.com", "gpt-5.6-sol", date(2026, 9, 1))
    assert (bound.price.input, bound.price.output) == (Decimal("6.25"), 30)
    longest = bound.price.rates[-1]
    assert (longest.above, longest.cache_write, longest.output) == (272_000, Decimal("12.5"), 45)
