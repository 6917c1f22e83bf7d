import socket

import msgspec
import pytest

from earmark.dispatcher.simulator import Fault, Marketplace, Model, every
from earmark.dispatcher.simulator.wire import Reply
from earmark.ledger.format.events import Responded

KINDS = ("openai", "openrouter", "surplus", "anthropic")
MARKETPLACES = ("openrouter", "surplus")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault", [None, Fault.SLOW, Fault.OWN_KEY, Fault.OVERRUN])
def test_a_reply_agrees_with_the_simulators_bill(make_adapter, call, key, kind, fault):
    with Marketplace(key=key, judge=lambda question: "B", faults=lambda question: fault) as market:
        outcome = call(make_adapter(kind, market.url(kind)))
    event, (charge,) = outcome.event, market.charges
    assert (outcome.contents[0].text, event.finish, event.model) == ("B", "stop", "acme/judge")
    assert (event.usage.prompt, event.usage.completion) == (charge.prompt_tokens, charge.output_tokens)
    assert event.request_id == charge.request_id
    assert event.cost == (charge.nanos if kind in MARKETPLACES else None)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (Fault.RATE_LIMIT, "rate_limited"),
        (Fault.NO_CREDIT, "no_credit"),
        (Fault.BAD_KEY, "bad_key"),
        (Fault.BILLED_504, "timeout"),
        (Fault.ERROR_IN_200, "provider_error"),
        (Fault.GARBAGE, "unreadable"),
        (Fault.CUT, "cut"),
        (Fault.ENDLESS, "too_large"),
    ],
)
def test_a_failure_is_free_just_when_the_simulator_billed_nothing(make_adapter, call, kind, fault, cause):
    with Marketplace(faults=every(1, fault), cut="mid_body") as market:
        outcome = call(make_adapter(kind, market.url(kind), max_reply_bytes=100_000))
    assert (outcome.event.cause, outcome.event.free, market.arrived) == (cause, market.bill == 0, 1)
    assert outcome.retry_after == (0.01 if fault is Fault.RATE_LIMIT else None)
    if market.bill:
        assert outcome.event.request_id == market.charges[0].request_id


@pytest.mark.parametrize("kind", KINDS)
def test_the_limit_reaches_the_server(make_adapter, call, kind):
    models = {"acme/judge": Model(limit_fields=["max_tokens"])}
    with Marketplace(models, judge=lambda question: "word " * 1000) as market:
        event = call(make_adapter(kind, market.url(kind))).event
    assert (event.finish, market.charges[0].output_tokens) == ("length", 200)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault", [None, Fault.BAD_KEY, Fault.ERROR_IN_200, Fault.GARBAGE])
def test_an_echoed_key_is_stored_nowhere(make_adapter, call, key, kind, fault):
    with Marketplace(echo=True, echo_in_answer=True, faults=lambda question: fault) as market:
        outcome = call(make_adapter(kind, market.url(kind)))
    stored = b"".join([msgspec.json.encode(outcome.event), *(content.data for content in outcome.contents)])
    assert b"[redacted]" in stored
    assert key.encode() not in stored


@pytest.mark.parametrize("kind", KINDS[:3])
def test_a_stream_gives_the_same_outcome_as_a_whole_reply(make_adapter, call, kind):
    streamed = b'{"model":"acme/judge","max_tokens":200,"stream":true,"stream_options":{"include_usage":true}}'
    with Marketplace({"acme/judge": Model(reasoning_tokens=5)}, judge=lambda question: "B, by a long way") as market:
        adapter = make_adapter(kind, market.url(kind))
        outcomes = call(adapter), call(adapter, parameters=streamed)
    whole, stream = [
        (o.contents[0].text, o.contents[2].text, o.event.finish, o.event.model, o.event.usage, o.event.cost)
        for o in outcomes
    ]
    assert "data: [DONE]" in outcomes[1].contents[1].text
    assert stream == whole


def test_a_request_states_its_host_and_its_length(make_adapter, call):
    with Marketplace() as market:
        call(make_adapter("openai", market.url()))
    (arrival,) = market.requests
    assert arrival.headers["host"] == f"127.0.0.1:{market.port}"
    assert int(arrival.headers["content-length"]) > 0
    assert "transfer-encoding" not in arrival.headers


def test_a_connection_that_never_opened_is_free(make_adapter, call):
    with socket.socket() as bound_but_not_listening:
        bound_but_not_listening.bind(("127.0.0.1", 0))
        event = call(make_adapter("openai", f"http://127.0.0.1:{bound_but_not_listening.getsockname()[1]}/v1")).event
    assert (event.cause, event.free, event.envelope) == ("unsent", True, None)


def test_a_reused_connection_cut_before_its_headers_is_not_free_and_not_resent(make_adapter, make_seat, online):
    with Marketplace(faults=every(2, Fault.CUT), cut="before_headers") as market:
        adapter, seat = make_adapter("openai", market.url()), make_seat()
        request = adapter.chat(seat, adapter.parameters(seat, 200, None), b'[{"role":"user","content":"A?"}]')

        async def twice(send):
            return [adapter.outcome(attempt, await send(request)).event for attempt in (1, 2)]

        first, second = online(twice)
    assert isinstance(first, Responded)
    assert (second.cause, second.free, market.arrived) == ("cut", False, 2)


@pytest.mark.parametrize("fault", [Fault.STALL, Fault.ENDLESS])
def test_silence_or_padding_ends_at_the_deadline_after_one_request(make_adapter, call, fault):
    with Marketplace(faults=every(1, fault)) as market:
        event = call(make_adapter("openai", market.url(), timeout=0.5, max_reply_bytes=10**9)).event
        market.wait_for(1)
    assert (event.cause, event.free, market.arrived) == ("timeout", False, 1)


def test_a_redirect_is_not_followed(make_adapter, call):
    class Moved(Marketplace):
        def handle(self, request):
            return Reply(307, {"location": f"{elsewhere.url()}/chat/completions"}, b"")

    with Marketplace() as elsewhere, Moved() as market:
        event = call(make_adapter("openai", market.url())).event
    assert (event.status, event.free, elsewhere.arrived, elsewhere.lookups) == (307, False, 0, [])


def test_openrouter_sells_nothing_above_the_seats_price(make_adapter, call):
    with Marketplace({"acme/judge": Model("2.01", "12.00")}) as market:
        event = call(make_adapter("openrouter", market.url("openrouter"))).event
    assert (event.cause, market.bill) == ("no_route", 0)


def test_an_unmet_floor_on_surplus_is_free(make_adapter, make_seat, call):
    with Marketplace() as market:
        event = call(make_adapter("surplus", market.url("surplus")), make_seat(min_discount=81)).event
    assert (event.cause, event.free, market.bill) == ("no_route", True, 0)
