"""A cost that a reply states counts where it is above the estimate, even if it is not known to be the bill."""

import json

import pytest

from earmark import dispatcher
from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.simulator import Marketplace, Model
from earmark.dispatcher.simulator.dialects.openai import OpenAIDialect
from tests.serving import HELLO, gateway_study, serving
from tests.support import Study, nanos, rates_four, seat

PER_THOUSAND = {"P1": seat(price={"input": "0.002", "output": "0.012"})}


@pytest.fixture
def stating(monkeypatch):
    """A compatible server that states this multiple of each charge as `usage.cost`."""

    def market(factor=1):
        usage = OpenAIDialect.usage
        monkeypatch.setattr(
            OpenAIDialect, "usage", lambda _, sale: usage(_, sale) | {"cost": sale.charge.nanos * factor / 1e9}
        )
        return Marketplace({}, rates_four, any_model=Model("2", "12"))

    return market


def test_a_price_typed_per_thousand_tokens_costs_one_call(tmp_path, stating):
    with stating() as market:
        study = Study(tmp_path, market, kind="openai", items=30, seats=PER_THOUSAND)
        result = study.run()
    assert (len(market.charges), result.overruns, study.committed()) == (1, [1], market.bill)
    assert "worst case" in result.status.seats["P1"].paused
    study.cli("resolve", "study", 1, "--cost", "0", "--reason", "too much", exit_code=2)


@pytest.mark.parametrize(("factor", "counted"), [(2, 2), (1, 1.25), (0, 1.25)])
def test_it_raises_an_estimate_and_never_lowers_one(tmp_path, stating, factor, counted):
    with stating(factor) as market:
        status = Study(tmp_path, market, kind="openai").run().status
    assert (status.state, nanos(status.spend.estimated)) == ("complete", market.bill * counted)


@pytest.mark.parametrize("stream", [False, True])
def test_a_gateway_counts_it_too(tmp_path, stating, stream):
    with stating() as market, serving(tmp_path / "ledger.sqlite") as daemon:
        study = gateway_study(tmp_path, market, kind="openai", seats=PER_THOUSAND)
        with daemon.client(dispatcher.open_gateway(study.path, ledger=study.ledger).api_key) as client:
            served = [client.post("/v1/chat/completions", json=HELLO | {"stream": stream}).is_success for _ in range(3)]
    assert (served, study.committed()) == ([True, False, False], market.bill)


@pytest.mark.parametrize(
    ("kind", "usage", "headers", "stated"),
    [
        ("openai", {"cost": "0.5"}, {}, "0.5"),
        ("openai", {"cost": {"total_cost": 0.5}}, {}, "0.5"),
        ("openai", {"estimated_cost": 0.5}, {}, "0.5"),
        ("openai", {"cost_in_usd_ticks": 5 * 10**9}, {}, "0.5"),
        ("openai", {"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.4}}, {}, "0.5"),
        ("openai", {}, {"x-litellm-response-cost": "7.04e-06"}, "0.00000704"),
        ("openai", {"cost": -1, "total_cost": "x"}, {}, None),
        ("openrouter", {"cost": 0.5, "is_byok": True}, {}, "0.5"),
        ("anthropic", {"cost": 0.5}, {}, "0.5"),
        ("surplus", {"cost": 0.5}, {}, None),
    ],
)
def test_it_is_found_where_servers_put_it_and_a_refusal_with_one_is_not_free(
    make_adapter, kind, usage, headers, stated
):
    body = json.dumps({"error": {"type": "rate_limit_error", "message": "Slow down"}, "usage": usage}).encode()
    event = make_adapter(kind, "https://reseller.test/v1").outcome(1, Response(429, headers, body)).event
    assert (event.cost, event.stated_cost, event.free) == (None, stated and nanos(stated), not stated)
