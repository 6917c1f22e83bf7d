"""Responses, Messages and embeddings through a real daemon, judged by the simulated marketplace's own bill."""

import json
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest
from pydantic import BaseModel

from earmark.dispatcher.simulator import Fault, Marketplace, Model, on_calls
from tests.serving import HELLO, gateway_study, serving, until
from tests.support import KEY, flat, nanos, per_call, seat

MODEL = "acme/judge"
RESPONSES, MESSAGES, EMBEDDINGS = "/v1/responses", "/v1/messages", "/v1/embeddings"
ASK = {"model": MODEL, "input": "Hello"}
ROUTES = {RESPONSES: ("openai", ASK), MESSAGES: ("anthropic", HELLO | {"max_tokens": 128_000})}
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
TOOLS = {
    RESPONSES: [{"type": "function", "name": "look", "parameters": SCHEMA}],
    MESSAGES: [{"name": "look", "input_schema": SCHEMA}],
}


class Answer(BaseModel):
    n: int


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("routes") / "ledger.sqlite") as daemon:
        yield daemon


@pytest.fixture
def opened(daemon, tmp_path):
    def open_gateway(market, kind, **changes):
        study = gateway_study(tmp_path, market, kind=kind, ledger=daemon.ledger, id=tmp_path.name, **changes)
        key = study.json("gateway", study.path)["api_key"]
        study.http = daemon.client(key)
        if kind == "anthropic":
            study.sdk = anthropic.Anthropic(base_url=daemon.url, api_key=key)
        else:
            study.sdk = openai.OpenAI(base_url=f"{daemon.url}/v1", api_key=key)
        return study

    return open_gateway


def respond(sdk, text):
    return sdk.responses.create(model=MODEL, input=text).output_text


def stream_response(sdk, text):
    with sdk.responses.stream(model=MODEL, input=text) as stream:
        pieces = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
        assert pieces == stream.get_final_response().output_text
    return pieces


def message(sdk, text):
    return (
        sdk.messages.create(model=MODEL, max_tokens=9000, messages=[{"role": "user", "content": text}]).content[-1].text
    )


def stream_message(sdk, text):
    with sdk.messages.stream(model=MODEL, max_tokens=128_000, messages=[{"role": "user", "content": text}]) as stream:
        return stream.get_final_text()


def embed(sdk, text):
    return len(sdk.embeddings.create(model=MODEL, input=[text, text]).data[1].embedding)


TEXT_CALLS = [
    *(("openai", respond), ("openai", stream_response), ("openrouter", respond), ("openrouter", stream_response)),
    *(("anthropic", message), ("anthropic", stream_message)),
]


@pytest.mark.parametrize(("kind", "call"), [*TEXT_CALLS, ("openai", embed), ("openrouter", embed)])
def test_the_sdks_cannot_pass_the_cap_on_any_route(opened, kind, call):
    def ask(number):
        try:
            return call(study.sdk, f"Question {number}")
        except (openai.APIStatusError, anthropic.APIStatusError) as error:
            return error.status_code

    with flat("0.1", judge=lambda question: "Fine, thanks", latency=0.01) as market, ThreadPoolExecutor(8) as pool:
        study = opened(market, kind, seats={"P1": per_call("0.1")})
        outcomes = list(pool.map(ask, range(14)))
    assert 8 <= market.arrived == outcomes.count(1536 if call is embed else "Fine, thanks") == 14 - outcomes.count(402)
    assert market.bill <= study.committed() <= nanos("1.00") and study.audit().spend.held == "0"
    until(lambda: study.status().refused == {"insufficient_quota": 14 - market.arrived})


@pytest.mark.parametrize(("kind", "call"), TEXT_CALLS)
def test_a_caller_is_held_to_the_seats_limit_and_never_sees_the_key(opened, kind, call):
    with Marketplace({MODEL: Model(reasoning_tokens=5)}, judge=lambda question: "Yes", echo_in_answer=True) as market:
        study = opened(market, kind)
        assert call(study.sdk, "Hello") == "Yes\n[redacted]"
    sent = market.requests[0].question.body
    assert sent.get("max_output_tokens", sent.get("max_tokens")) == 50
    ceiling = sent.get("provider", {}).get("max_price", {}).get("prompt")
    assert ceiling == ("2.000000001" if kind == "openrouter" else None)
    assert market.bill <= study.committed() <= 1.25 * market.bill
    assert KEY not in study.cli("log", study.id, "--attempt", 1).output


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("fault", [Fault.CUT, Fault.ERROR_IN_200])
def test_a_stream_that_fails_is_held_and_ends_in_an_error(opened, route, fault):
    kind, body = ROUTES[route]
    with Marketplace(judge=lambda question: "word " * 30, faults=on_calls({1: fault}), cut="mid_body") as market:
        study = opened(market, kind)
        reply = study.http.post(route, json=body | {"stream": True})
    assert "may have been billed" in reply.text.splitlines()[-2 if reply.status_code == 200 else -1]
    assert "message_stop" not in reply.text and "response.completed" not in reply.text
    assert nanos(study.audit().spend.held) == study.committed() > market.bill


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("stream", [False, True])
def test_tool_calls_are_in_the_log_and_are_withheld_with_answers(opened, route, stream, tmp_path):
    kind, body = ROUTES[route]
    with Marketplace(judge=lambda question: '{"n": 987654321012}') as market:
        study = opened(market, kind)
        assert study.http.post(route, json=body | {"tools": TOOLS[route], "stream": stream}).status_code == 200
    assert (
        '[tool call] {"name": "look", "arguments": {"n": 987654321012}}'
        in study.cli("log", study.id, "--attempt", 1).output
    )
    study.cli("export", study.id, "--out", tmp_path / "bundle", "--withhold", "answers")
    shown = study.cli("log", tmp_path / "bundle", "--attempt", 1).output
    assert "(withheld)" in shown and "987654321012" not in shown


@pytest.mark.parametrize(("control", "factor"), [({}, 1.25), ({"ttl": "1h"}, 2)])
def test_a_cache_write_is_paid_for_at_its_price(opened, control, factor):
    block = {"type": "text", "text": "word " * 4000}
    with Marketplace() as market:
        study = opened(market, "anthropic", budget={"headroom": "0"})
        for more in ({}, {"cache_control": {"type": "ephemeral"} | control}):
            study.sdk.messages.create(**HELLO, max_tokens=1, system=[block | more])
    plain, cached = (nanos(line.reserved) for line in study.audit().lines)
    assert cached / plain == pytest.approx(factor, rel=0.01)
    assert market.charges[1].nanos / market.charges[0].nanos == pytest.approx(factor, rel=0.01)
    assert study.committed() >= market.bill


def test_what_a_request_only_refers_to_is_reserved_for(opened):
    with Marketplace({MODEL: Model(reasoning_tokens=5000)}, judge=lambda question: '{"n": 1}') as market:
        study = opened(market, "openai", seats={"P1": seat(max_tokens=9000)}, budget={"cap": "9", "headroom": "0"})
        first = study.sdk.responses.parse(**ASK, text_format=Answer, include=["reasoning.encrypted_content"])
        thought, said = (item.model_dump(exclude_none=True) for item in first.output)
        study.sdk.responses.create(model=MODEL, input=[thought, said])
        study.sdk.responses.create(**ASK, previous_response_id=first.id)
        study.sdk.responses.create(model=MODEL, input=[thought | {"encrypted_content": "from elsewhere"}])
    base, *more = (nanos(line.reserved) // 2000 for line in study.audit().lines)
    assert [round(tokens - base, -3) for tokens in more] == [5000, 5000, 9000]
    assert "parsed" not in json.dumps(market.requests[1].question.body)


def test_reasoning_that_a_prompt_left_out_is_reserved_for_in_later_turns(opened):
    with Marketplace({MODEL: Model(reasoning_tokens=5000)}, judge=lambda question: "Yes.") as market:
        study = opened(market, "openai", seats={"P1": seat(max_tokens=9000)}, budget={"cap": "9", "headroom": "0"})
        reply = study.sdk.responses.create(**ASK)
        for context in ("current_turn", "current_turn", "all_turns"):
            reply = study.sdk.responses.create(**ASK, previous_response_id=reply.id, reasoning={"context": context})
        details = [{"type": "reasoning.encrypted", "data": "short"}]
        turn = {"role": "assistant", "content": "Yes.", "reasoning_details": details}
        study.sdk.chat.completions.create(model=MODEL, messages=[turn, {"role": "user", "content": "Sure?"}])
    base, *_, last_turn, chat = (nanos(line.reserved) // 2000 for line in study.audit().lines)
    assert last_turn - base >= 15_000 and round(chat - base, -3) == 9000


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


UNBOUNDED = {
    RESPONSES: [
        *({"previous_response_id": "resp_1"}, {"conversation": "c"}, {"prompt": {"id": "p"}}, {"background": True}),
        *({"service_tier": "priority"}, {"tools": [{"type": "web_search"}]}, {"reasoning": {"mode": "pro"}}),
        *({"input": [{"type": "item_reference", "id": "x"}]}, {"input": [{"id": "x"}]}, {"input": [7]}),
        *({"input": user({"type": "input_file", "file_id": "f"})}, {"input": [{"type": "reasoning", "id": "rs_1"}]}),
        {"prompt_cache_options": {"ttl": "12h"}},
        *({"max_output_tokens": 0}, {"provider": {}}, {"instructions": "ORNATE"}, {"input": [{"type": []}]}),
        {"input": user({"type": "input_text", "text": "orn"}, {"type": "input_text", "text": "ate"})},
    ],
    MESSAGES: [
        *({"speed": "fast"}, {"inference_geo": "us"}, {"container": "c"}, {"mcp_servers": []}, {"messages": [1]}),
        *({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, {"cache_control": {"ttl": "24h"}}),
        *({"thinking": {"type": "enabled", "budget_tokens": 2000}}, {"system": "ornate"}),
        {"messages": user({"type": "tool_result", "content": [{"type": "document", "source": {}}]})},
        {"messages": user({"type": "tool_use", "input": {"ornate": 1}})},
    ],
}


@pytest.mark.parametrize("route", ROUTES)
def test_what_cannot_be_bounded_is_refused_in_the_callers_shape_and_counted(opened, daemon, route):
    kind, body = ROUTES[route]
    [other] = ROUTES.keys() - {route}
    with Marketplace() as market:
        study = opened(market, kind, blinding={"banned": ["ornate"]})
        for change in UNBOUNDED[route]:
            refusal = study.http.post(route, json=body | change)
            assert (refusal.status_code, "type" in refusal.json()) == (400, route == MESSAGES), change
        mismatch = study.http.post(other, json=ROUTES[other][1]).json()
    assert f"kind {kind}" in mismatch["error"]["message"] and ("type" in mismatch) == (other == MESSAGES)
    until(lambda: sum(study.status().refused.values()) == len(UNBOUNDED[route]) + 1)
    assert market.arrived == 0 and "1 wrong_api" in study.cli("status", study.id).output
    assert f'refusals_total{{code="wrong_api",experiment="{study.id}"}} 1.0' in daemon.api.get("/metrics").text


def test_a_script_in_a_loop_of_refusals_writes_few_events(opened):
    with Marketplace() as market:
        study = opened(market, "openai")
        for _ in range(300):
            study.http.post(RESPONSES, json=ASK | {"model": "other"})
    until(lambda: study.status().refused == {"model_not_found": 300})
    assert study.status().events < 40


def test_tokens_are_counted_by_the_provider_with_nothing_reserved(opened, daemon):
    with Marketplace() as market:
        study = opened(market, "anthropic")
        assert study.sdk.beta.messages.count_tokens(**HELLO).input_tokens == 2
        assert [model.id for model in study.sdk.models.list()] == [MODEL]
        with daemon.client() as bare:
            path, key = f"{MESSAGES}/count_tokens", study.sdk.api_key
            assert bare.post(path, json=HELLO, headers={"x-api-key": key}).json() == {"input_tokens": 2}
            assert (
                bare.post(path, json=HELLO, headers={"x-api-key": "no"}).json()["error"]["type"]
                == "authentication_error"
            )
    assert market.bill == study.status().attempts == 0


def test_a_parsed_chat_reply_can_be_sent_back(opened):
    with Marketplace({MODEL: Model(default_tier="priority")}, judge=lambda question: '{"n": 1}') as market:
        study = opened(market, "openai")
        assert study.sdk.responses.input_tokens.count(**ASK).input_tokens == 2
        ask = {"model": MODEL, "response_format": Answer, "service_tier": "default"}
        said = study.sdk.chat.completions.parse(**ask, messages=HELLO["messages"]).choices[0].message
        study.sdk.chat.completions.parse(**ask, messages=[*HELLO["messages"], said.model_dump()])
    sent = market.requests[1].question.body
    assert "parsed" not in sent["messages"][1] and sent["service_tier"] == "default"
