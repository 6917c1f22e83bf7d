"""The marketplace over real loopback sockets."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest

from earmark.dispatcher.simulator import Fault, Marketplace, every

CHAT = {"model": "acme/judge", "max_tokens": 50, "messages": [{"role": "user", "content": "Which is better?"}]}
ANSWER = "B, because it is the plainer — by far."


@pytest.fixture(scope="module")
def client():
    with httpx.Client(trust_env=False) as client:
        yield client


def chat_url(market):
    return market.url("openrouter") + "/chat/completions"


def sdk(market, kind):
    http_client = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=market.url(kind), api_key="sk-right", max_retries=0, http_client=http_client)


@pytest.mark.parametrize("kind", ["openai", "openrouter", "surplus"])
def test_the_official_sdk_reads_whole_streamed_and_failed_replies(kind):
    with Marketplace(judge=lambda question: ANSWER, key="sk-right") as market, sdk(market, kind) as official:
        create = official.chat.completions.create
        whole = create(**CHAT)
        chunks = list(create(**CHAT, stream=True, stream_options={"include_usage": True}))
        assert whole.choices[0].message.content == ANSWER
        assert "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices) == ANSWER
        assert chunks[-1].usage == whole.usage
        assert (list(create(**CHAT, stream=True))[-1].usage is not None) == (kind == "openrouter")

        market.faults = every(1, Fault.ERROR_IN_200)
        with pytest.raises(openai.APIError, match="failed while answering"):
            list(create(**CHAT, stream=True))
        market.faults = every(1, Fault.RATE_LIMIT)
        with pytest.raises(openai.RateLimitError) as refusal:
            create(**CHAT)
        assert refusal.value.response.headers["retry-after"] == "0.01"
        assert len(market.charges) == 4


def test_stalled_calls_are_billed_at_once_and_answered_on_release(client):
    with ThreadPoolExecutor(3) as pool, Marketplace(faults=every(1, Fault.STALL)) as market:
        calls = [pool.submit(client.post, chat_url(market), json=CHAT) for _ in range(3)]
        market.wait_for(3)
        assert not any(call.done() for call in calls)
        assert [charge.disclosed for charge in market.charges] == [False] * 3
        market.release()
        assert {call.result().json()["id"] for call in calls} == {c.request_id for c in market.charges if c.disclosed}
        assert market.peak_concurrency == 3


def test_a_caller_who_leaves_is_billed_and_never_learns_the_id(client):
    with Marketplace(latency=60) as market:
        with pytest.raises(httpx.ReadTimeout):
            client.post(chat_url(market), json=CHAT, timeout=httpx.Timeout(5, read=0.05))
        market.wait_for(1)
    assert (market.bill, market.charges[0].disclosed) == (20_000, False)


def test_shutdown_ends_a_stalled_call(client):
    with ThreadPoolExecutor(1) as pool:
        with Marketplace(faults=every(1, Fault.STALL)) as market:
            call = pool.submit(client.post, chat_url(market), json=CHAT, timeout=60)
            market.wait_for(1)
        assert isinstance(call.exception(), httpx.RemoteProtocolError | httpx.ReadError)


@pytest.mark.parametrize("cut", ["before_headers", "mid_body"])
def test_a_cut_call_discloses_its_id_only_if_the_headers_got_out(client, cut):
    seen = []
    with Marketplace(faults=every(1, Fault.CUT), cut=cut) as market:
        with pytest.raises(httpx.RemoteProtocolError), client.stream("POST", chat_url(market), json=CHAT) as reply:
            seen.append(reply.headers["x-generation-id"])
            reply.read()
        (charge,) = market.charges
    assert (seen, charge.disclosed) == (([charge.request_id], True) if cut == "mid_body" else ([], False))


def test_an_endless_reply_outlasts_its_reader(client):
    with (
        Marketplace(faults=every(1, Fault.ENDLESS)) as market,
        client.stream("POST", chat_url(market), json=CHAT) as reply,
    ):
        assert any(reply.num_bytes_downloaded > 2_000_000 for _ in reply.iter_bytes())


def test_the_surplus_export_redirects_to_a_signed_url(client):
    with Marketplace() as market:
        request_id = client.post(market.url("surplus") + "/chat/completions", json=CHAT).headers["x-request-id"]
        export = market.url("surplus") + "/buyer/usage/export"
        assert request_id in client.get(client.get(export).headers["location"]).text
        assert request_id not in client.get(export, params={"to": "2001-01-01"}, follow_redirects=True).text


def test_a_broken_judge_is_not_mistaken_for_a_provider_fault(client):
    with pytest.raises(ZeroDivisionError), Marketplace(judge=lambda question: 1 / 0) as market:
        client.post(chat_url(market), json=CHAT)


def test_a_marketplace_in_its_own_process_keeps_totals(client):
    options = ["--flat", "0.05", "--fault-every", "3", "BILLED_504"]
    with subprocess.Popen(
        [sys.executable, "-m", "earmark.dispatcher.simulator", *options], stdout=subprocess.PIPE
    ) as process:
        try:
            base = httpx.URL(process.stdout.readline().decode().strip())
            replies = [client.post(f"{base}/chat/completions", json=CHAT | {"model": name}) for name in "aba"]
            assert [reply.status_code for reply in replies] == [200, 200, 504]
            bill = client.get(base.join("/bill")).json()
            assert (bill["total"], bill["calls"], bill["paid_twice"]) == ("0.150000000", 3, 1)
            client.post(base.join("/reset"))
            assert client.get(base.join("/bill")).json()["nanos"] == 0
        finally:
            process.terminate()
