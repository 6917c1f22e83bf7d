"""The marketplace's logic, with no network. Expected amounts are worked out by hand from the prices."""

import csv
import io
import json
from datetime import UTC, datetime
from decimal import Decimal
from random import Random
from urllib.parse import parse_qsl, urlsplit

import pytest

from earmark.dispatcher.simulator import (
    Endpoint,
    Fault,
    Market,
    Model,
    Offer,
    Request,
    Tier,
    Window,
    at_random,
    every,
    on_calls,
)

KINDS = ["openai", "openrouter", "surplus", "anthropic"]
FREE = {Fault.RATE_LIMIT, Fault.NO_CREDIT, Fault.BAD_KEY}
AUTH = {"authorization": "Bearer sk-right"}


def selling(model, **options):
    return Market({"acme/judge": model}, **options)


def ask(market, kind="openai", text="x" * 400, prefix="", headers=AUTH, **fields):
    body = {"model": "acme/judge", "max_tokens": 100, "messages": [{"role": "user", "content": text}], **fields}
    path = f"/{kind}{prefix}/v1/" + ("messages" if kind == "anthropic" else "chat/completions")
    return market.handle(Request("POST", path, headers, json.dumps(body).encode()))


def get(market, url, headers=AUTH):
    parts = urlsplit(url)
    return market.handle(Request("GET", parts.path, headers, query=dict(parse_qsl(parts.query))))


def read(reply):
    return json.loads(reply.body, parse_float=Decimal)


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def at(hour):
    return lambda: datetime(2026, 6, 1, hour, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("kind", KINDS)
def test_a_call_costs_its_tokens_at_the_models_prices(kind):
    market = Market()
    assert ask(market, kind).status == 200
    assert market.bill == 212_000  # 100 tokens at $2 and one at $12


@pytest.mark.parametrize("fault", Fault)
@pytest.mark.parametrize("kind", KINDS)
def test_only_refusals_are_free_and_disclosure_is_truthful(kind, fault):
    market = selling(Model(flat="0.05"), faults=every(1, fault), cut="before_headers")
    reply = ask(market, kind)
    assert market.requests[0].fault is fault
    assert market.bill == (0 if fault in FREE else 10**9 if fault is Fault.OVERRUN else 50_000_000)
    for charge in market.charges:
        assert charge.request_id in reply.headers.values()
        assert charge.disclosed == (fault not in (Fault.STALL, Fault.CUT))


def test_a_504_from_a_proxy_names_no_request():
    market = Market(faults=every(1, Fault.BILLED_504), ids_on_504=False)
    reply = ask(market, "surplus")
    assert (reply.status, market.charges[0].disclosed) == (504, False)
    assert market.charges[0].request_id not in repr((reply.headers, reply.body))


@pytest.mark.parametrize("kind", KINDS)
def test_wrong_keys_unknown_models_and_bad_bodies_are_refused_free(kind):
    market = Market(key="sk-right")
    assert ask(market, kind, headers={"x-api-key": "sk-wrong"}).status == 401
    assert ask(market, kind, headers={}).status == (402 if kind == "surplus" else 401)
    assert ask(market, kind, model="acme/typo").status == 404
    assert ask(market, kind, messages="hello").status == 400
    assert ask(market, kind, max_tokens=0).status == 400
    assert (market.bill, len(market.requests)) == (0, 5)


def test_honest_calls_stay_within_the_limit():
    random = Random(1)
    for _ in range(300):
        model = Model(reasoning_tokens=random.randrange(40), hidden_reasoning=random.randrange(40))
        answer, limit = "é" * random.randrange(1, 80), random.randrange(1, 120)
        market = selling(model, judge=lambda question, answer=answer: answer)
        body = read(ask(market, max_tokens=limit))
        assert body["usage"]["total_tokens"] - 100 == market.charges[0].output_tokens <= limit
        assert (body["choices"][0]["finish_reason"] == "stop") == (body["choices"][0]["message"]["content"] == answer)


def test_a_limit_in_a_field_that_is_not_read_limits_nothing():
    market = selling(Model(limit_fields=["max_completion_tokens"]), judge=lambda question: "word" * 500)
    assert read(ask(market, max_tokens=10))["usage"]["completion_tokens"] == 500


def test_hidden_reasoning_is_billed_but_shown_only_in_the_total():
    market = selling(Model(hidden_reasoning=500, limit_bounds_reasoning=False))
    usage = read(ask(market))["usage"]
    assert (usage["completion_tokens"], usage["total_tokens"], market.bill) == (1, 601, 6_212_000)


def test_the_judge_sees_the_system_prompt_first_in_every_dialect():
    market = Market()
    ask(market, "anthropic", "Which?", system=[{"type": "text", "text": "Be fair."}])
    ask(market, messages=[{"role": "system", "content": "Be fair."}, {"role": "user", "content": "Which?"}])
    first, second = (arrival.question for arrival in market.requests)
    assert first.messages == second.messages
    assert (first.text, first.number, second.number) == ("Be fair.\nWhich?", 1, 2)


def test_answers_and_random_faults_do_not_depend_on_arrival_order():
    def outcomes(texts, seed):
        faults = at_random(0.3, [Fault.SLOW, Fault.OWN_KEY])
        market = Market(judge=lambda question: str(question.random.random()), faults=faults, seed=seed)
        replies = [ask(market, text=text) for text in texts]
        return {(r.charge.text, r.charge.fault, read(r)["choices"][0]["message"]["content"]) for r in replies}

    texts = [str(number) for number in range(20)] * 2
    assert outcomes(texts, 1) == outcomes(texts[::-1], 1) != outcomes(texts, 2)
    assert len(outcomes(texts, 1)) == 40
    assert {fault for _, fault, _ in outcomes(texts, 1)} == {None, Fault.SLOW, Fault.OWN_KEY}


def test_reply_lookup_and_export_all_give_the_exact_charge():
    random = Random(2)
    for _ in range(100):
        market = selling(Model(f"0.{random.randrange(10**7):07d}", f"{random.randrange(99)}.0137"))
        text = "x" * random.randrange(5000)
        routed, resold = ask(market, "openrouter", text), ask(market, "surplus", text)

        record = read(get(market, f"/openrouter/v1/generation?id={read(routed)['id']}"))["data"]
        (row,) = rows(market.bill_csv("openrouter"))
        figures = {read(routed)["usage"]["cost"], record["total_cost"], Decimal(row["cost_total"])}
        assert figures == {Decimal(routed.charge.nanos) / 10**9}

        record = read(get(market, f"/surplus/v1/requests/{resold.headers['x-request-id']}"))
        (row,) = rows(market.bill_csv("surplus"))
        usage = read(resold)["usage"]
        figures = {usage["buyer_cost_micro"], record["buyer_cost_micro"], Decimal(row["buyer_cost_usd"]) * 10**6}
        assert figures == {Decimal(resold.charge.nanos) / 1000} == {int(resold.headers["x-si-buyer-cost-micro"])}
        assert usage["cost"] != Decimal(row["buyer_cost_usd"])
        assert read(resold)["id"] != row["request_id"]


def test_an_own_key_call_looks_free_and_is_not():
    market = Market(faults=on_calls({1: Fault.OWN_KEY}))
    usage = read(ask(market, "openrouter"))["usage"]
    assert (usage["cost"], usage["is_byok"]) == (0, True)
    assert usage["cost_details"]["upstream_inference_cost"] == Decimal("0.000212")
    (row,) = rows(market.bill_csv("openrouter"))
    assert (row["cost_total"], row["byok_usage_inference"]) == ("0", "0.000212000")


def test_a_slow_surplus_reply_moves_its_headers_into_the_body():
    reply = ask(Market(faults=every(1, Fault.SLOW)), "surplus")
    assert reply.body.startswith(b"\n")
    assert "x-si-buyer-cost-micro" not in reply.headers
    assert read(reply)["surplus"]["buyer_cost_micro"] == 212


def test_openrouter_honours_pins_and_price_ceilings():
    market = selling(Model(endpoints=[Endpoint("Dear Cloud", "4", "24")]))
    assert ask(market, "openrouter", provider={"max_price": {"prompt": "1.99"}}).status == 404
    assert ask(market, "openrouter", provider={"only": ["nobody"]}).status == 404
    assert ask(market, "openrouter", provider={"only": ["dear-cloud"], "max_price": {"completion": 12}}).status == 404
    assert market.bill == 0
    assert read(ask(market, "openrouter", provider={"only": ["dear-cloud"]}))["provider"] == "Dear Cloud"
    assert market.bill == 424_000


@pytest.mark.parametrize(
    ("model", "hour", "tokens", "nanos"),
    [
        (Model(tiers=[Tier(100, input="4")]), 12, 100, 212_000),
        (Model(tiers=[Tier(100, input="4")]), 12, 101, 416_000),
        (Model(windows=[Window(2200, 400, output="20")]), 1, 100, 220_000),
        (Model(windows=[Window(2200, 400, output="20")]), 4, 100, 212_000),
        (Model(cache_write="2.5"), 12, 2000, 5_012_000),
        (Model(request_fee="0.001"), 12, 100, 1_212_000),
    ],
)
def test_openrouter_bills_tiers_windows_cache_writes_and_fees(model, hour, tokens, nanos):
    assert ask(selling(model, clock=at(hour)), "openrouter", "four" * tokens).charge.nanos == nanos


def test_the_catalogue_lists_every_price_a_token():
    model = Model(cache_write="2.5", tiers=[Tier(200_000, input="4")], endpoints=[Endpoint("Dear Cloud", "4", "24")])
    own, dear = read(get(selling(model), "/openrouter/v1/models/acme/judge/endpoints"))["data"]["endpoints"]
    assert own["pricing"]["input_cache_write"] == "0.0000025"
    assert own["pricing"]["overrides"] == [{"min_prompt_tokens": 200_000, "prompt": "0.000004"}]
    assert (dear["tag"], dear["pricing"]["completion"]) == ("dear-cloud", "0.000024")
    assert read(get(selling(model), "/openrouter/v1/models"))["data"][0]["pricing"] == own["pricing"]


def test_surplus_sells_the_cheapest_sound_offer_that_meets_pin_and_discount():
    cheap, dear = Offer("Venice", "0.5", "2.5", "75"), Offer("Other", "1", "5", "50")
    market = selling(Model(offers=[dear, cheap, Offer("Shady", "0.1", "0.1", trusted=False)]))
    listed = read(get(market, "/surplus/api/markets/acme/judge"))["offers"][1]
    assert (listed["price_input_per_1m"], listed["direct_input_per_1m"]) == (500_000, 2_000_000)
    assert ask(market, "surplus", prefix="/min75").charge.nanos == 53_000  # 52.5 micro-dollars, rounded up
    assert ask(market, "surplus", provider="other").headers["x-si-provider-family"] == "other"
    assert read(ask(market, "surplus", prefix="/min76"))["error"]["code"] == "minimum_discount_not_met"
    cheap.healthy = False
    assert ask(market, "surplus", provider="venice").status == 503
    cheap.available = False
    assert read(ask(market, "surplus", provider="venice"))["error"]["code"] == "no_sellers_for_model"
    assert len(market.charges) == 2


def test_late_bills_miss_before_they_appear():
    market = Market(bill_lag=2)
    url = f"/openrouter/v1/generation?id={ask(market, 'openrouter').charge.request_id}"
    assert [get(market, url).status for _ in range(4)] == [404, 404, 200, 200]
    ask(market, "surplus")
    links = [get(market, "/surplus/v1/buyer/usage/export").headers["location"] for _ in range(3)]
    assert [len(rows(get(market, link, {}).body.decode())) for link in links] == [0, 0, 1]
    assert not market.credentials_at_signed_url
    get(market, links[0], AUTH)
    assert market.credentials_at_signed_url


def test_an_export_can_hold_other_work_and_blank_costs():
    market = Market()
    request_id = ask(market, "surplus").charge.request_id
    listed = rows(market.bill_csv("surplus", other_work=2, blank=[request_id]))
    assert [row["buyer_cost_usd"] for row in listed] == ["0.000777", "0.001554", ""]
    assert market.bill == 212_000


@pytest.mark.parametrize("kind", KINDS)
def test_secrets_are_planted_everywhere_but_the_answer(kind):
    market = Market(secrets=["acct-42"], faults=on_calls({2: Fault.BILLED_504}))
    answer, failure = ask(market, kind), ask(market, kind)
    for reply in (answer, failure, get(market, f"/{kind}/v1/models")):
        assert reply.headers["x-account"] == read(reply)["account"] == "sk-right acct-42"
    assert "sk-right acct-42" in read(failure)["error"]["message"]
    assert b'"A"' in answer.body


def test_the_key_can_be_echoed_in_answer_and_reasoning():
    message = read(ask(Market(echo_in_answer=True)))["choices"][0]["message"]
    assert message["content"] == "A\nsk-right"
    assert "sk-right" in message["reasoning"]
