"""A first call is not turned away for a price ceiling, or for a setting that could have been known to fail."""

import json
from datetime import date
from decimal import Decimal

import msgspec
import pytest

from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.providers import adapter_for
from earmark.dispatcher.providers.pricing.catalogue import library_bound
from earmark.dispatcher.providers.rejections import refuse_known_rejections
from earmark.dispatcher.simulator import Marketplace, Model, Tier
from earmark.ledger.design import Provider, Seat
from earmark.ledger.errors import Refused
from tests.support import Study, rates_four, seat


def test_the_ceiling_is_just_above_the_rate_that_each_prompt_is_reserved_at(tmp_path):
    items = [{"id": "short", "text": "A word."}, {"id": "long", "text": "Many words. " * 2000}]
    model = Model("2", "12", tiers=[Tier(3000, "4", "18")])
    with Marketplace({}, any_model=model, judge=rates_four) as market:
        study = Study(tmp_path, market, kind="openrouter", items=items, seats={"P1": seat(price=None)})
        assert study.run().complete
    ceilings = [request.question.body["provider"]["max_price"] for request in market.requests if request.question]
    sent = sorted((Decimal(one["prompt"]), Decimal(one["completion"])) for one in ceilings)
    assert sent == [(Decimal(f"{a}.000000001"), Decimal(f"{b}.000000001")) for a, b in ((2, 12), (4, 18))]


def test_a_ceiling_that_no_endpoint_meets_costs_nothing():
    error = {"error": {"message": "No endpoints found that satisfy the max price for this request", "code": 404}}
    adapter = adapter_for("market", Provider(kind="openrouter"))
    failed = adapter.outcome(1, Response(404, {}, json.dumps(error).encode())).event
    assert (failed.cause, failed.free) == ("no_route", True)


def test_a_tuned_model_is_given_no_batch_discount_that_is_not_listed():
    model = "ft:gpt-4o-2024-08-06:acme::abc"
    price = library_bound("https://api.openai.com/v1", "api.openai.com", model, date(2027, 1, 1)).price
    assert price.batch_rates[0].input > price.input / 2


@pytest.mark.parametrize(
    ("host", "model", "settings", "rejected"),
    [
        ("api.anthropic.com", "claude-sonnet-5", {"temperature": 0}, "temperature"),
        ("api.anthropic.com", "claude-opus-4-7", {"reasoning": {"max_tokens": 1024}}, "reasoning"),
        ("api.anthropic.com", "claude-haiku-4-5-20251001", {"reasoning": {"effort": "low"}}, "reasoning"),
        ("api.anthropic.com", "claude-sonnet-4-6", {"temperature": 0, "top_p": 0.9}, "top_p"),
        ("openrouter.ai", "anthropic/claude-opus-4.7", {"top_p": 0.5}, "top_p"),
        ("generativelanguage.googleapis.com", "gemini-3.5-flash", {"seed": 1}, "seed"),
        ("api.anthropic.com", "claude-sonnet-4-20250514", {"temperature": 0}, None),
        ("api.anthropic.com", "claude-3-7-sonnet-latest", {"temperature": 0}, None),
        ("api.anthropic.com", "claude-sonnet-4-6", {"reasoning": {"effort": "low"}}, None),
        ("openrouter.ai", "anthropic/claude-haiku-4.5", {"reasoning": {"effort": "low"}}, None),
        ("127.0.0.1", "claude-sonnet-5", {"temperature": 0}, None),
    ],
)
def test_only_what_a_model_is_known_to_reject_is_refused(host, model, settings, rejected):
    judge = msgspec.convert({"provider": "p", "model": model, "max_tokens": 2000} | settings, Seat)
    try:
        refuse_known_rejections("P1", judge, host)
    except Refused as refusal:
        assert str(refusal).startswith(f"seats.P1.{rejected}:")
    else:
        assert rejected is None


def test_it_is_refused_before_the_freeze_even_with_a_written_price(tmp_path):
    seats = {"P1": seat(model="claude-sonnet-5", temperature=0)}
    study = Study(tmp_path, kind="anthropic", providers={"market": {"base_url": None}}, seats=seats)
    for command in ("plan", "freeze"):
        assert "seats.P1.temperature" in study.cli(command, study.path, exit_code=2).stderr
