import json
import random
from fractions import Fraction
from urllib.parse import quote

import msgspec
import pytest

from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.providers import INADMISSIBLE
from earmark.ledger.design import Price
from earmark.ledger.format.events import Failed, Responded
from earmark.ledger.rules.tariff import Tariff

KINDS = ("openai", "openrouter", "surplus", "anthropic")
STREAM = {"content-type": "text/event-stream"}


def completion(usage=None, content="A", **fields):
    choice = {"message": {"content": content}, "finish_reason": "stop"}
    counts = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
    return {"model": "acme/judge", "choices": [choice], "usage": counts | (usage or {})} | fields


def reply(body, status=200, headers=None, **fields):
    return Response(status, headers or {}, body if isinstance(body, bytes) else json.dumps(body).encode(), **fields)


def text(outcome, name):
    return {content.ref: content for content in outcome.contents}[getattr(outcome.event, name)].text


def events(*chunks):
    return b"".join(b"data: %b\r\n\r\n" % (c if isinstance(c, bytes) else json.dumps(c).encode()) for c in chunks)


def delta(content, finish=None):
    return {"choices": [{"index": 0, "delta": {"content": content}, "finish_reason": finish}]}


UPSTREAM = {"cost_details": {"upstream_inference_cost": 0.0360795}}


@pytest.mark.parametrize(
    ("kind", "usage", "nanos"),
    [
        ("openrouter", {"cost": 0, "is_byok": True} | UPSTREAM, 36_079_500),
        ("openrouter", {"cost": 0.001, "is_byok": True} | UPSTREAM, 37_079_500),
        ("openrouter", {"cost": 0.001} | UPSTREAM, 1_000_000),
        ("openrouter", {"cost": 0.001, "is_byok": False} | UPSTREAM, 1_000_000),
        ("openrouter", {"cost": 0} | UPSTREAM, None),
        ("openrouter", {"cost": 0, "is_byok": False}, 0),
        ("openrouter", {"cost": 0.001, "is_byok": True}, None),
        ("openrouter", {"cost": 1e-12}, 1),
        *[("openrouter", {"cost": odd, "is_byok": False}, None) for odd in (-1, 1e30, float("nan"), True, "x", None)],
        ("surplus", {"cost": 0.5, "is_byok": False}, None),
        ("surplus", {"cost": 0.5, "buyer_cost_micro": 500}, 500_000),
        ("openai", {"cost": 0.5, "is_byok": False}, None),
        ("openai", {"cost_in_usd_ticks": 15}, 2),
    ],
)
def test_only_the_buyers_bill_is_a_cost(make_adapter, kind, usage, nanos):
    event = make_adapter(kind).outcome(1, reply(completion(usage, cost={"usd": 0.25}))).event
    assert isinstance(event, Responded)
    assert event.cost == nanos


def test_a_resellers_ticks_are_not_our_bill(make_adapter):
    adapter = make_adapter("openai", "https://reseller.test/v1")
    assert adapter.outcome(1, reply(completion({"cost_in_usd_ticks": 15}))).event.cost is None


def test_cache_writes_are_counted_once(make_adapter):
    usage = {"input_tokens": 3, "cache_creation_input_tokens": 12_304, "output_tokens": 550}
    event = make_adapter("anthropic").outcome(1, reply({"content": [], "usage": usage})).event
    price = msgspec.convert({"input": "3.75", "output": "15"}, Price)
    estimate = Tariff(price, Fraction(0), 0, Fraction(0), 0, "bill").estimate(event.usage, "stop", 1000)
    # 12,307 x 3.75 + 550 x 15: the true $0.054399, and three tokens at the dearer rate.
    assert estimate == 54_401_250


def error(code, message="No."):
    return {"error": {"code": code, "type": code, "message": message}}


@pytest.mark.parametrize(
    ("kind", "response", "cause", "free"),
    [
        ("openrouter", reply(error(400), 400), "rejected", False),
        ("openrouter", reply(error(404), 404), "no_route", False),
        ("openrouter", reply(b"<html>", 429), "rate_limited", False),
        ("openrouter", reply(error(429), 200), "provider_error", False),
        ("openrouter", reply(error(429), 429, broke="cut"), "cut", False),
        ("openrouter", reply(error(429) | {"usage": {"cost": 0.1}}, 429), "rate_limited", False),
        ("surplus", reply(error("no_sellers_for_model"), 404), "no_route", False),
        ("surplus", reply(error("no_healthy_sellers"), 503, {"x-si-marketplace-attempts": "0"}), "no_route", True),
        ("surplus", reply(error("no_healthy_sellers"), 503, {"x-si-marketplace-attempts": "2"}), "no_route", False),
        ("surplus", reply(error("minimum_discount_not_met"), 503), "no_route", True),
        ("surplus", reply(error("other"), 404), "no_route", False),
        ("openai", reply(error("content_filter"), 400), "rejected", False),
        ("openai", reply(b"", 429), "rate_limited", True),
        ("openai", reply({"choices": []}), "unreadable", False),
        ("anthropic", reply(error("overloaded_error"), 529), "server_error", False),
        ("anthropic", reply(error("invalid_request_error", "Output blocked"), 400), "rejected", False),
        ("anthropic", reply(error("invalid_request_error", "Your credit balance is too low"), 400), "no_credit", True),
    ],
)
def test_a_failure_is_free_only_where_that_is_shown(make_adapter, kind, response, cause, free):
    event = make_adapter(kind).outcome(1, response).event
    assert (event.cause, event.free) == (cause, free)


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("1.5", 1.5), ("-3", 0), ("Mon, 01 Jun 2026 09:00:30 GMT", 30), ("soon", None), ("nan", None), ("1e999", None)],
)
def test_retry_after_is_seconds_or_a_date(make_adapter, value, seconds):
    headers = {"retry-after": value, "date": "Mon, 01 Jun 2026 09:00:00 GMT"}
    assert make_adapter("openai").outcome(1, reply(b"", 429, headers)).retry_after == seconds


@pytest.mark.parametrize(
    "response",
    [
        reply(completion(), headers={"x-si-truncated": "1", "x-si-buyer-cost-micro": "7", "x-si-provider-family": "v"}),
        reply(completion(surplus={"truncated": True, "buyer_cost_micro": 7, "provider_family": "v"})),
    ],
)
def test_surplus_states_its_values_in_headers_or_in_the_body(make_adapter, response):
    event = make_adapter("surplus").outcome(1, response).event
    assert (event.finish, event.cost, event.provider) == ("length", 7000, "v")


@pytest.mark.parametrize(
    "name",
    ["https://host.test/m", "me@host.test", "it is for user 7", "m\n", 7, "m" * 300],
)
def test_a_name_that_cannot_be_published_becomes_a_marker(make_adapter, name):
    event = make_adapter("openrouter").outcome(1, reply(completion(model=name, provider=name, id=name))).event
    assert (event.model, event.provider, event.request_id) == (INADMISSIBLE, INADMISSIBLE, None)


def test_ordinary_names_and_those_in_the_design_are_kept(make_adapter, make_seat):
    adapter = make_adapter("openai")
    adapter.chat(make_seat(model="/models/judge"), b'{"model":"/models/judge"}', b"[]")
    for name in ("/models/judge", "org/Small-135M@main", "qwen3:0.6b"):
        assert adapter.outcome(1, reply(completion(model=name))).event.model == name


def test_the_key_is_scrubbed_in_every_spelling_and_the_rest_is_intact(make_adapter, key):
    spellings = [key, key.replace("/", "\\/"), "".join(f"\\u{ord(c):04X}" for c in key), quote(key, safe="")]
    for spelling in spellings:
        body = b'\n {"model":"KEY","choices":[{"message":{"content":"A KEY","reasoning":"KEY"}}]}'
        outcome = make_adapter("openai").outcome(1, reply(body.replace(b"KEY", spelling.encode()), 200, {"x-me": key}))
        assert text(outcome, "envelope") == "200\nx-me: [redacted]\n\n" + body.decode().replace("KEY", "[redacted]")
        assert (text(outcome, "answer"), text(outcome, "reasoning")) == ("A [redacted]", "[redacted]")
        assert outcome.event.model == INADMISSIBLE


def test_a_placeholder_key_does_not_mangle_an_answer(make_adapter):
    outcome = make_adapter("openai", key="none").outcome(1, reply(completion(content="none of them")))
    assert text(outcome, "answer") == "none of them"


def test_a_providers_words_become_one_private_line(make_adapter, key):
    outcome = make_adapter("openai").outcome(1, reply(error("x", f"Bad\n\x1b[2Jkey {key}"), 401))
    assert text(outcome, "detail") == "HTTP 401: Bad [2Jkey [redacted]"


@pytest.mark.parametrize("odd", [b"\\ud83d", b"\xff\xfe"])
def test_a_reply_with_broken_text_is_still_a_reply_with_its_bill(make_adapter, odd):
    body = json.dumps(completion({"cost": 0.002}, "A ODD")).encode().replace(b"ODD", odd)
    outcome = make_adapter("openrouter").outcome(1, reply(body))
    assert (outcome.event.cost, text(outcome, "answer")[:2]) == (2_000_000, "A ")
    assert outcome.contents[1].data.endswith(body)


def test_a_stream_is_cut_wherever_it_stops_before_its_end(make_adapter):
    usage = {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2, "cost": 0.002}}
    body = b": waiting\n\n" + events(delta("B is "), delta("better"), delta("", "stop"), usage)
    adapter = make_adapter("openrouter")
    whole = adapter.outcome(1, reply(body + events(b"[DONE]"), 200, STREAM))
    assert (text(whole, "answer"), whole.event.finish, whole.event.cost) == ("B is better", "stop", 2_000_000)
    for size in range(len(body.rstrip())):
        event = adapter.outcome(1, reply(body[:size], 200, STREAM)).event
        assert (event.cause, event.free, event.cost) == ("cut", False, None)


def test_a_key_spread_over_a_stream_cannot_be_pieced_together(make_adapter, key):
    body = events(delta(key[:9]), delta(key[9:], "stop"), b"[DONE]")
    outcome = make_adapter("openai").outcome(1, reply(body, 200, STREAM))
    assert text(outcome, "answer") == "[redacted]"
    assert key[9:] not in text(outcome, "envelope")


ODD_VALUES = [
    *b'null true -1 0 1.5 NaN -Infinity 1e999999999999999999999 1e-999999999 "" "\\ud800" "\xff" [] {} [[]]'.split(),
    b"9" * 5000,
    b"9" * 30,
    b"[" * 900 + b"]" * 900,
    b"[" * 100_000,
]


def mutated(value, chance):
    if chance.random() < 0.06:
        return chance.choice(ODD_VALUES)
    if isinstance(value, dict):
        return b"{%b}" % b",".join(b'"%b":%b' % (k.encode(), mutated(v, chance)) for k, v in value.items())
    if isinstance(value, list):
        return b"[%b]" % b",".join(mutated(each, chance) for each in value)
    return json.dumps(value).encode()


@pytest.mark.parametrize("kind", KINDS)
def test_any_bytes_give_an_event_that_the_log_can_hold(make_adapter, make_seat, key, kind):
    usage = {"cost": 0.1, "is_byok": True, "buyer_cost_micro": 5, "cost_in_usd_ticks": 5, **UPSTREAM}
    usage |= {"input_tokens": 1, "output_tokens": 1, "completion_tokens_details": {"reasoning_tokens": 1}}
    offer = {"provider": "V", "price_input_per_1m": 1, "price_output_per_1m": 1, "cost_multiplier": 0.2}
    offer |= {"available": True, "healthy": True, "trusted": True, "direct_input_per_1m": 9, "direct_output_per_1m": 9}
    whole = completion(usage, key, id="x", provider="P", stop_reason="end_turn", surplus={"truncated": 1})
    whole |= {"content": [{"type": "text", "text": key}], "offers": [offer]}
    whole["choices"][0] |= delta(key, "stop")["choices"][0]
    adapter, seat, chance, seen = make_adapter(kind), make_seat(min_discount=50), random.Random(kind), set()
    for _ in range(1500):
        body = mutated(whole | (error("x", key) if chance.random() < 0.2 else {}), chance)
        headers = {"retry-after": chance.choice(ODD_VALUES).decode(errors="surrogateescape")}
        if chance.random() < 0.2:
            body, headers = events(body, b"[DONE]"), headers | STREAM
        if chance.random() < 0.1:
            body = body[: chance.randrange(len(body))] + chance.randbytes(3)
        response = reply(body, chance.choice([200, 200, 200, 302, 400, 429, 500]), headers)
        outcome = adapter.outcome(1, response)
        event = outcome.event
        assert msgspec.json.decode(msgspec.json.encode(event), type=type(event)) == event
        named = {getattr(event, name, None) for name in ("answer", "reasoning", "envelope", "detail")} - {None}
        assert named == {content.ref for content in outcome.contents}
        assert not any(key.encode() in content.data for content in outcome.contents)
        msgspec.json.encode(adapter.read_offer(seat, response))
        seen.add(type(event))
    assert seen == {Responded, Failed}


@pytest.mark.parametrize(
    ("kind", "host", "model", "usage", "output"),
    [
        ("surplus", "market.test", "gemini-3.1-pro-preview", {}, 200),
        ("surplus", "market.test", None, {}, 200),
        ("openai", "reseller.test", "google/Gemini-3-flash", {}, 200),
        ("surplus", "market.test", "gemini-3.1-pro", {"total_tokens": 52}, 42),
        ("surplus", "market.test", "claude-opus-5", {}, 2),
        ("openai", "generativelanguage.googleapis.com", "gemini-3.1-pro", {}, 2),
        ("openrouter", "market.test", "google/gemini-3.1-pro", {}, 2),
    ],
)
def test_resold_gemini_is_taken_to_have_reasoned_unseen(make_adapter, make_seat, kind, host, model, usage, output):
    adapter, seat = make_adapter(kind, f"https://{host}/v1"), make_seat(model="gemini-3.1-pro")
    adapter.chat(seat, b"{}", b"[]")
    event = adapter.outcome(1, reply(completion(usage, model=model))).event
    tariff = Tariff(seat.price, Fraction(0), 0, Fraction(0), 0, "bill")
    assert tariff.estimate(event.usage, event.finish, 200) == 1000 * (10 * 2 + output * 12)
