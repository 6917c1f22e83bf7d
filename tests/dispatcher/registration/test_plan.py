"""Knowing the price before."""

from decimal import Decimal

from earmark.dispatcher.simulator import Marketplace, Model, Tier
from tests.support import Study, nanos, rates_four

UNPRICED = {"P1": {"price": None}}


def test_plan_gives_the_worst_case_by_the_formula_and_writes_nothing(tmp_path):
    study = Study(
        tmp_path, items=[{"id": "a", "text": "naïve"}], stages=[{"name": "s", "instrument": "quality", "passes": 2}]
    )
    plan = study.json("plan", study.path)

    assert plan["prompts"]["s"] == [{"role": "user", "content": "Rate: naïve"}]
    assert Decimal(plan["worst_case"]) == 2 * Decimal("1.25") * ((12 + 1024) * 2 + 50 * 12) / 10**6
    assert plan["expected"] is None
    assert not study.ledger.exists()


def test_plan_shows_each_headroom_and_the_cost_to_expect(tmp_path):
    with Marketplace(judge=rates_four) as market:
        past = Study(tmp_path / "past", market, id="past")
        past.cli("budget", "set", "day", "0.01")
        past.run()
    study = Study(
        tmp_path, market, ledger=past.ledger, items=3, budget={"stop_at": "0.9"}, seats={"P1": {"cap": "0.5"}}
    )
    plan = study.json("plan", study.path)

    assert nanos(plan["expected"]) == market.bill // 2
    assert [nanos(one["remaining"]) for one in plan["headroom"]] == [10**9, 9 * 10**8, 5 * 10**8, 10**7 - market.bill]
    assert [one["covers_worst_case"] for one in plan["headroom"]] == [True, True, True, False]


def test_a_catalogue_price_is_frozen_as_an_event_and_plan_shows_its_drift(tmp_path):
    with Marketplace({"acme/judge": Model("1", "5")}, judge=rates_four) as market:
        study = Study(tmp_path, market, seats=UNPRICED)
        study.cli("freeze", study.path)
        market.models = {"acme/judge": Model("3", "5")}
        assert "P1 was $1.00 / $5.00 at the last snapshot, and is $3.00 / $5.00" in study.cli("plan", study.path).stdout

        study.amend(concurrency=2)
        assert len(study.events("prices_noted")) == 1
        study.cli("amend", study.path, "--reprice", "--reason", "the price rose")
        assert study.run().complete

    assert Decimal(market.requests[0].question.body["provider"]["max_price"]["prompt"]) == Decimal("3.000000001")


def test_long_prompts_are_reserved_at_the_highest_tier(tmp_path):
    model = Model("0.2", "1", tiers=[Tier(200_000, "0.4", "2")])
    items = [{"id": n, "text": f"{n} " + "word" * 300_000} for n in range(5)]
    with Marketplace({"acme/judge": model}, judge=rates_four) as market:
        study = Study(tmp_path, market, items=items, concurrency=5, budget={"cap": "0.9"}, seats=UNPRICED)
        result = study.run()

    assert (result.stop, result.overruns) == ("cap", [])
    assert nanos("0.24") < market.bill <= nanos("0.9")
