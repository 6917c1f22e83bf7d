"""Which calls the gateway lets leave, and how many at once."""

import json
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from earmark.dispatcher.simulator import Fault, Marketplace, on_calls
from tests.serving import HELLO, gateway_study, serving
from tests.support import KEY

CHAT = "/v1/chat/completions"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("admission") / "ledger.sqlite") as daemon:
        yield daemon


@pytest.fixture
def study_on(daemon, tmp_path):
    return lambda market, **changes: gateway_study(tmp_path, market, ledger=daemon.ledger, id=tmp_path.name, **changes)


def caller(daemon, study, *options):
    return daemon.client(study.json("gateway", study.path, *options)["api_key"])


def test_a_revoked_key_buys_nothing_with_a_call_that_was_waiting_or_still_arriving(daemon, study_on):
    def revoked_midway():
        yield b" "
        fresh.append(caller(daemon, study, "--revoke"))
        yield json.dumps(HELLO).encode()

    with ThreadPoolExecutor(2) as pool, Marketplace(faults=on_calls({1: Fault.STALL})) as market:
        old, fresh = caller(daemon, study := study_on(market)), []
        sent = pool.submit(old.post, CHAT, json=HELLO)
        market.wait_for(1)
        waiting = pool.submit(old.post, CHAT, json=HELLO)  # since a seat's first call goes alone
        with pytest.raises(TimeoutError):
            waiting.result(0.2)
        arriving = old.post(CHAT, content=revoked_midway(), timeout=5)
        assert (arriving.status_code, waiting.result(5).status_code) == (401, 401)
        market.release()
        assert sent.result().status_code == fresh[0].post(CHAT, json=HELLO).status_code == 200
    assert market.arrived == study.audit().attempts == 2


def turn(**fields):
    return {"messages": [*HELLO["messages"], {"role": "assistant"} | fields]}


def tool(**function):
    return {"tools": [{"type": "function", "function": {"name": "look"} | function}]}


def tool_call(name="look", arguments="{}", **more):
    return turn(tool_calls=[{"id": "1", "type": "function", "function": {"name": name, "arguments": arguments}} | more])


def reply_format(**schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}}


def test_a_banned_string_is_found_in_all_that_the_model_is_shown(daemon, study_on):
    with Marketplace() as market:
        http = caller(daemon, study_on(market, blinding={"banned": ["ornate", "café noir", "4711"]}))
        for change in [
            turn(content=[{"type": "text", "text": "orn"}, {"type": "text", "text": "ate"}]),
            turn(role="tool", tool_call_id="1", content="ornate"),
            turn(role="tool", tool_call_id="ornate_1", content="x"),
            *(turn(**{field: "Ornate"}) for field in ("name", "refusal", "reasoning", "reasoning_content")),
            turn(reasoning_details=[{"type": "reasoning.text", "text": "ornate"}]),
            turn(function_call={"name": "look", "arguments": '{"arm": "ornate"}'}),
            tool_call(name="ornate"),
            tool_call(arguments="ornate, and no JSON"),
            tool_call(arguments=json.dumps({"data": "Café\nnoir"})),  # which hides it behind escapes
            tool(name="rate_ornate"),
            tool(description="CAFÉ\nNOIR"),
            tool(parameters={"properties": {"ornate": {}}}),
            tool(parameters={"properties": {"data": {"enum": [4711]}}}),
            {"functions": [{"name": "ornate"}]},
            reply_format(properties={"role": {"enum": ["plain", "ornate"]}}),
        ]:
            assert http.post(CHAT, json=HELLO | change).json().get("error", {}).get("code") == "banned_string", change
    assert market.arrived == 0


def test_what_the_model_is_not_shown_may_hold_a_banned_string(daemon, study_on):
    thought = {"type": "reasoning.encrypted", "format": "anthropic-claude-v1", "data": "xGpT", "signature": "gPt="}
    with Marketplace() as market:
        http = caller(daemon, study_on(market, blinding={"banned": ["gpt", "claude", "assistant", "name", "judge"]}))
        for change in [
            {"user": "claude", "metadata": {"arm": "gpt"}, "stop": "gpt"},
            turn(content="g", name="pt", reasoning_details=[thought]),
            tool_call(extra_content={"google": {"thought_signature": "xGpT"}}) | tool(),
        ]:
            assert http.post(CHAT, json=HELLO | change).status_code == 200, change


@pytest.mark.parametrize("stated", [{"concurrency": 1}, {}])
def test_a_design_posted_as_json_sets_the_concurrency_or_leaves_it_to_the_script(daemon, study_on, stated):
    with ThreadPoolExecutor(3) as pool, Marketplace(latency=0.2) as market:
        study = study_on(market, **stated)
        opening = {"submission": {"design": study.design}, "key_hash": sha256(study.id.encode()).hexdigest()}
        daemon.api.post("/api/gateways", json=opening, headers={"earmark-keys": json.dumps({"MARKET_KEY": KEY})})
        http = daemon.client(study.id)
        http.post(CHAT, json=HELLO)  # a seat's first call goes alone
        assert list(pool.map(lambda _: http.post(CHAT, json=HELLO).status_code, range(3))) == [200] * 3
    assert (market.peak_concurrency == 1) == bool(stated)


def test_holding_a_gateway_to_one_call_at_a_time_is_an_amendment(daemon, study_on):
    caller(daemon, study := study_on(None))
    assert "in concurrency" in study.cli("gateway", study.edit(concurrency=1).path, exit_code=2).output
    assert [(one.place, one.before, one.after) for one in study.amend().changes] == [("concurrency", "1024", "1")]


def test_a_gateway_sends_nothing_from_a_failed_material_check_until_it_passes(daemon, study_on, tmp_path):
    (ready := tmp_path / "ready").touch()
    with Marketplace() as market:
        study = study_on(market, checks=[{"name": "ready", "command": "test -e ready"}])
        http = caller(daemon, study)
        assert http.post(CHAT, json=HELLO).status_code == 200
        ready.unlink()
        study.cli("gateway", study.path, exit_code=2)
        refusal = http.post(CHAT, json=HELLO)
        assert (refusal.status_code, market.arrived) == (424, 1) and "earmark gateway DESIGN" in refusal.text
        ready.touch()
        study.cli("gateway", study.path)
        assert http.post(CHAT, json=HELLO).status_code == 200


def test_revoking_with_a_key_already_issued_ends_the_others_and_repeating_it_records_nothing(daemon, study_on):
    def open_with(key, **more):
        opening = {"submission": {"design": study.design}, "key_hash": sha256(key.encode()).hexdigest()} | more
        keys = {"earmark-keys": json.dumps({"MARKET_KEY": KEY})}
        assert daemon.api.post("/api/gateways", json=opening, headers=keys).status_code == 200
        return daemon.api.get("/api/page/pulse").json()["seq"]

    with Marketplace() as market:
        study = study_on(market)
        open_with("kept")
        open_with("leaked")
        assert open_with("kept", revoke=True) == open_with("kept", revoke=True)
        assert [daemon.client(key).post(CHAT, json=HELLO).status_code for key in ("leaked", "kept")] == [401, 200]
    assert market.arrived == 1
