"""Unchanged OpenAI clients through a real daemon, judged by the simulated marketplace's own bill."""

import asyncio
import os
import subprocess
from pathlib import Path

import httpx
import openai
import pytest

from earmark.dispatcher.simulator import Fault, Marketplace, Model, Offer, every, on_calls
from tests.serving import HELLO, gateway_study, serving, until
from tests.support import KEY, flat, nanos, per_call, seat

CHAT = "/v1/chat/completions"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("gateway") / "ledger.sqlite", without=["MARKET_KEY"]) as daemon:
        yield daemon


@pytest.fixture
def opened(daemon, tmp_path):
    def open_gateway(market, **changes):
        study = gateway_study(tmp_path, market, ledger=daemon.ledger, id=tmp_path.name, **changes)
        access = study.json("gateway", study.path)
        study.access = {"base_url": access["base_url"], "api_key": access["api_key"]}
        study.http = daemon.client(access["api_key"])
        return study

    return open_gateway


def text_of(stream):
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream)


@pytest.mark.parametrize("stream", [False, True])
def test_the_sdk_at_32_at_once_cannot_pass_the_cap(opened, stream):
    async def ask(client, slots, number):
        async with slots:
            messages = [{"role": "user", "content": f"Question {number}"}]
            try:
                reply = await client.chat.completions.create(model="acme/judge", messages=messages, stream=stream)
                return "".join([c.choices[0].delta.content or "" async for c in reply]) if stream else "fine"
            except openai.APIStatusError as error:
                return error.status_code

    async def ask_all(access):
        async with openai.AsyncOpenAI(**access) as client:
            slots = asyncio.Semaphore(32)
            return await asyncio.gather(*(ask(client, slots, number) for number in range(100)))

    with flat("0.02", judge=lambda question: "fine", faults=every(10, Fault.BILLED_504), latency=0.2) as market:
        study = opened(market, seats={"P1": per_call("0.02")})
        outcomes = asyncio.run(ask_all(study.access))

    assert market.peak_concurrency > 16
    assert market.account.paid_twice == 0
    assert market.bill <= study.committed() <= nanos(study.audit().spend.peak) <= nanos("1.00")
    assert study.committed() + nanos("0.025") > nanos("1.00")  # it waited for calls in flight before refusing
    failed = market.arrived // 10
    assert [outcomes.count(one) for one in ("fine", 424, 402)] == [
        market.arrived - failed,
        failed,
        100 - market.arrived,
    ]


@pytest.mark.parametrize("kind", ["openai", "openrouter", "surplus", "anthropic"])
def test_every_kind_answers_in_openais_words_without_its_key(opened, kind):
    with Marketplace(judge=lambda question: "Yes", echo=True, echo_in_answer=True) as market:
        study = opened(market, kind=kind, seats={"P1": seat(max_tokens=500)})
        with openai.OpenAI(**study.access) as client:
            whole = client.chat.completions.with_raw_response.create(**HELLO)
            assert study.status().attempts == 1 and study.status().spend.held == "0"
            assert whole.parse().choices[0].message.content == "Yes\n[redacted]"
            assert text_of(client.chat.completions.create(**HELLO, stream=True)) == "Yes\n[redacted]"
            *_, last = client.chat.completions.create(**HELLO, stream=True, stream_options={"include_usage": True})
            assert [model.id for model in client.models.list()] == ["acme/judge"]
        streamed = study.http.post(CHAT, json=HELLO | {"stream": True})
    assert last.usage.prompt_tokens == whole.parse().usage.prompt_tokens > 0
    assert KEY not in f"{whole.headers}{whole.text}{streamed.headers}{streamed.text}"
    assert study.access["api_key"] not in str([arrival.headers for arrival in market.requests])
    assert study.audit().spend.held == "0" and study.committed() >= market.bill


def test_what_cannot_be_bounded_is_refused_and_the_rest_is_reserved_for(opened):
    tool = {"type": "function", "function": {"name": "look", "description": "x" * 5000, "parameters": {}}}
    picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
    cached = [{"role": "user", "content": [{"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}]}]
    with Marketplace() as market:
        study = opened(market, blinding={"banned": ["ornate"]})
        for change in [
            *({"n": 2}, {"max_tokens": 0}, {"max_tokens": -1}, {"max_tokens": 1.5}, {"service_tier": "priority"}),
            *({"messages": picture}, {"messages": cached}, {"messages": []}, {"modalities": ["audio"]}),
            *({"tools": [{"type": "web_search"}]}, {"web_search_options": {}}, {"plugins": [{"id": "web"}]}),
            *({"provider": {"max_price": {}}}, {"models": ["dear/model"]}, {"prediction": {"content": "x"}}),
            {"tools": [{"type": "function", "function": {"name": "look", "cache_control": {"type": "ephemeral"}}}]},
            {"messages": [{"role": "user", "content": "Is it ORNATE?"}]},
        ]:
            refusal = study.http.post(CHAT, json=HELLO | change)
            assert (refusal.status_code, refusal.headers["x-should-retry"]) == (400, "false"), change
        assert study.http.post(CHAT, json=HELLO | {"model": "acme/judge:online"}).status_code == 404
        assert study.http.post(CHAT, content=b"[" * 100_000).status_code == 400
        assert study.http.post(CHAT, content=b" " * 8_000_001).status_code == 413
        assert study.http.post("/v1/images/generations", json={}).status_code == 404
        assert market.arrived == study.status().attempts == 0

        for change in (
            {"max_tokens": 900},
            {"max_completion_tokens": 10},
            {"tools": [tool], "temperature": 0, "seed": None},
        ):
            assert study.http.post(CHAT, json=HELLO | change).status_code == 200
    bodies = [arrival.question.body for arrival in market.requests]
    assert [body["max_tokens"] for body in bodies] == [50, 10, 50]
    assert (bodies[2]["tools"], bodies[2]["temperature"], "max_price" in bodies[2]["provider"]) == ([tool], 0, True)
    plain, shorter, with_tool = (nanos(line.reserved) for line in study.audit().lines)
    assert plain - shorter == 40 * 15_000 and with_tool - plain > 5000 * 2500
    assert '"Hello"' in study.cli("log", study.id, "--attempt", 1).output


def test_a_schema_is_reserved_for_with_its_references_written_out(opened):
    def twice(name):
        return {"type": "object", "properties": {side: {"$ref": f"#/$defs/{name}"} for side in "ab"}}

    def with_tool(depth):
        definitions = {f"d{n + 1}": twice(f"d{n}") for n in range(depth)} | {"d0": {"description": "x" * 1000}}
        function = {"name": "look", "parameters": twice(f"d{depth}") | {"$defs": definitions}}
        return HELLO | {"tools": [{"type": "function", "function": function}]}

    tree = {"type": "json_schema", "json_schema": {"name": "tree", "schema": {"items": {"$ref": "#"}}}}
    with Marketplace() as market:
        study = opened(market)
        requests = with_tool(4), with_tool(100), HELLO | {"response_format": tree}
        assert [study.http.post(CHAT, json=request).status_code for request in requests] == [200, 400, 200]
    assert nanos(study.audit().lines[0].reserved) > 32 * 1000 * 2500


def test_a_caller_is_told_nothing_of_the_account_or_of_other_work(opened):
    with flat("0.4", key="another-key") as market:
        study = opened(market, seats={"P1": per_call("0.4")})
        told = study.http.post(CHAT, json=HELLO).json()["error"]["message"]
        said = next(
            one for one in study.cli("log", study.id, "--attempt", 1).output.splitlines() if "HTTP 401: " in one
        )
        assert said.partition("HTTP 401: ")[2] not in told and f"earmark log {study.id} --attempt 1" in told

        study.cli("budget", "set", "thesis", "0.37")
        study.amend(budget={"join": ["thesis"]})
        study.cli("resume", study.id)
        refusal = study.http.post(CHAT, json=HELLO)
    assert (refusal.status_code, "thesis" in refusal.text, "0.37" in refusal.text) == (402, True, False)


def test_status_counts_a_gateways_calls(opened):
    with Marketplace() as market:
        study = opened(market)
        for _ in range(2):
            study.http.post(CHAT, json=HELLO)
    shown = study.cli("status", study.id).output
    assert ": gateway" in shown and "2 calls" in shown and "Cells" not in shown
    assert "2 calls" in next(line for line in study.cli("status").output.splitlines() if study.id in line)


def test_a_hang_up_releases_nothing_and_a_call_still_waiting_is_not_sent(opened):
    with flat("0.1", faults=on_calls({1: Fault.STALL})) as market:
        study = opened(market, seats={"P1": per_call("0.1")})
        for _ in range(2):  # the second waits, since a seat's first call goes alone
            with pytest.raises(httpx.ReadTimeout):
                study.http.post(CHAT, json=HELLO | {"stream": True}, timeout=0.3)
            market.wait_for(1)
        assert study.status().spend.held == "0.125"
        market.release()
        until(lambda: study.status().spend.billed == "0.1")
        assert study.http.post(CHAT, json=HELLO).headers["earmark-attempt"] == "2"


def test_only_a_free_failure_is_retried(opened):
    faults = on_calls({1: Fault.RATE_LIMIT, 3: Fault.CUT, 4: Fault.ERROR_IN_200, 5: Fault.GARBAGE})
    with Marketplace(judge=lambda question: "One two three four five", faults=faults, cut="mid_body") as market:
        study = opened(market)
        with openai.OpenAI(**study.access) as client:
            client.chat.completions.create(**HELLO)
            for stream in (True, True, False):
                with pytest.raises(openai.APIError, match="may have been billed"):
                    list(client.chat.completions.create(**HELLO, stream=stream))
    assert market.arrived == 5
    assert study.committed() >= market.bill


def test_a_missing_offer_sends_nothing(opened):
    offer = Offer("Acme", "2", "12", available=False)
    with Marketplace(models={"acme/judge": Model(offers=[offer])}) as market:
        study = opened(market, kind="surplus")
        assert (study.http.post(CHAT, json=HELLO).json()["error"]["code"], market.arrived) == ("no_offer", 0)
        offer.available = True
        assert study.http.post(CHAT, json=HELLO).status_code == 200


def test_a_key_spends_its_own_budget_and_opens_nothing_else(daemon, opened):
    with flat("0.4") as market:
        study = opened(market, seats={"P1": per_call("0.4")})
        ask = lambda client=study.http: client.post(CHAT, json=HELLO).status_code  # noqa: E731
        assert study.http.get("/api/experiments").status_code == ask(daemon.api) == 401
        assert [ask(), ask(), ask()] == [200, 200, 402]
        study.amend(budget={"cap": "5"})
        study.cli("pause", study.id)
        assert ask() == 403
        study.cli("resume", study.id)
        assert ask() == 200
        fresh = daemon.client(study.json("gateway", study.path, "--revoke")["api_key"])
        assert [ask(), ask(fresh)] == [401, 200]
        study.cli("close", study.id)
        assert ask(fresh) == 403
    assert study.committed() == market.bill == nanos("1.6")
    key = study.access["api_key"].encode()
    assert not [file for file in daemon.ledger.parent.iterdir() if key in file.read_bytes()]


def test_a_gateway_key_is_not_taken_for_the_providers(daemon, opened, tmp_path, monkeypatch):
    with Marketplace() as market:
        monkeypatch.setenv("OPENAI_API_KEY", opened(market).access["api_key"])
    study = gateway_study(tmp_path, None, kind="openai", ledger=daemon.ledger, id="direct")
    study.edit(providers={"market": {"base_url": None, "api_key_env": None}})
    assert "OPENAI_API_KEY is not set" in study.cli("gateway", study.path, exit_code=2).output


def test_a_wrong_model_costs_one_call(opened):
    with Marketplace(faults=lambda question: Fault.WRONG_MODEL) as market:
        study = opened(market)
        assert [study.http.post(CHAT, json=HELLO).status_code for _ in range(3)] == [200, 403, 403]
    assert market.arrived == 1


@pytest.mark.skipif("EARMARK_INSPECT" not in os.environ, reason="set EARMARK_INSPECT to an `inspect` program to run it")
def test_inspect_ai_at_32_at_once_cannot_pass_the_cap(opened, tmp_path):
    (tmp_path / "task.py").write_text(
        "from inspect_ai import Task, task\n"
        "from inspect_ai.dataset import Sample\n"
        "@task\n"
        "def questions():\n"
        "    return Task(dataset=[Sample(input=f'Question {n}') for n in range(200)])\n"
    )
    with flat("0.02", faults=every(10, Fault.BILLED_504), latency=0.5) as market:
        study = opened(market, seats={"P1": per_call("0.02")})
        environ = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "DO_NOT_TRACK": "1", "OTEL_SDK_DISABLED": "true"}
        environ |= {"CAPPED_BASE_URL": study.access["base_url"], "CAPPED_API_KEY": study.access["api_key"]}
        options = ["--model", "openai-api/capped/acme/judge", "--max-connections", "32", "--no-fail-on-error"]
        program = Path(os.environ["EARMARK_INSPECT"]).absolute()
        subprocess.run(
            [program, "eval", "task.py", *options, "--display", "none"], cwd=tmp_path, env=environ, check=True
        )
    assert market.peak_concurrency > 16
    assert market.account.paid_twice == 0
    assert nanos("0.9") < market.bill <= study.committed() <= nanos("1.00")
