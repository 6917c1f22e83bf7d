"""Runs and gateways wait out an outage, and what their tries can hold is bounded."""

import json
from collections import Counter
from itertools import pairwise
from random import Random

import pytest

from earmark.dispatcher import commands
from earmark.dispatcher.engine.decisions import control
from earmark.dispatcher.engine.gateway.call import Call
from earmark.dispatcher.engine.gateway.queue import Gateway
from earmark.dispatcher.engine.gateway.request import read_chat
from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.simulator import Fault, Marketplace
from tests.serving import HELLO, gateway_study
from tests.simulation.terms import KEY
from tests.simulation.world import Network, VirtualClock
from tests.stepping import Stepper, reply
from tests.support import Study, rates_four, seat

REFUSED = Response(broke="unsent", detail="connection refused")
UNAVAILABLE = Response(503, {}, b"upstream is down")
LIMITED = Response(429, {}, b'{"error": {"message": "slow down"}}')
LIMITED_FOR_NO_TIME = Response(429, {"retry-after": "0"}, LIMITED.body)
LIMITED_FOR_LONG = Response(429, {"retry-after": "900"}, LIMITED.body)


def down(failure, start, seconds):
    return lambda now, body: failure if start <= now < start + seconds else reply()


def study_of(folder, **changes):
    return Study(folder, **{"kind": "openai", "items": 60, "concurrency": 8} | changes)


@pytest.mark.parametrize("daemon", [True, False])
@pytest.mark.parametrize("seconds", [2, 10, 3600])
@pytest.mark.parametrize("failure", [REFUSED, LIMITED, LIMITED_FOR_NO_TIME, LIMITED_FOR_LONG])
def test_free_failures_are_waited_out_and_the_run_completes(tmp_path, failure, seconds, daemon):
    with Stepper(study_of(tmp_path), down(failure, 0.25, seconds), daemon=daemon) as stepper:
        result = stepper.run()

    assert result.complete
    assert sum(response.status == 200 for _, _, response in stepper.calls) == 60
    assert len(stepper.calls) < 60 + 30 + seconds / 25


@pytest.mark.parametrize("daemon", [True, False])
def test_after_server_errors_the_run_goes_on_and_resends_none_of_them(tmp_path, daemon):
    with Stepper(study_of(tmp_path), down(UNAVAILABLE, 0.25, 20), daemon=daemon) as stepper:
        cells = stepper.run().status.cells

    assert set(Counter(body for _, body, _ in stepper.calls).values()) == {1}
    assert (cells.pending, cells.valid + cells.failed) == (0, 60)
    assert cells.failed <= 8 + 2 + 4
    assert any("waiting for the provider of seat P1: a server error (HTTP 503)" in note for note in stepper.notes)


@pytest.mark.parametrize(("cap", "tries"), [("1.00", 20), ("0.05", 6)])
def test_tries_that_may_be_billed_grow_rarer_and_are_bounded(tmp_path, cap, tries):
    study = study_of(tmp_path, concurrency=1, budget={"cap": cap})
    with Stepper(study, down(UNAVAILABLE, 0.05, 10**9), daemon=True) as stepper:
        result = stepper.run()

    times = [at for at, _, _ in stepper.calls[3:]]
    delays = [round(later - earlier) for earlier, later in pairwise(times)]
    assert delays == [min(2**n, 1800) for n in range(tries)]
    assert f"outlasted {tries} tries" in result.status.seats["P1"].paused


def test_other_seats_go_on_meanwhile_and_a_barrier_opens_afterwards(tmp_path):
    stages = [{"name": "rate", "instrument": "quality", "barrier": True}, {"name": "again", "instrument": "quality"}]
    study = study_of(tmp_path, items=10, seats={"P2": seat("acme/other")}, stages=stages)

    def provider(now, body):
        model = json.loads(body)["model"]
        return REFUSED if model == "acme/other" and now < 100 else reply(model=model)

    with Stepper(study, provider, daemon=True) as stepper:
        assert stepper.run().complete
    assert sum(at < 100 and response.status == 200 for at, _, response in stepper.calls) == 10


def test_one_cell_that_is_always_rate_limited_does_not_hold_up_the_rest(tmp_path):
    with Stepper(study_of(tmp_path), lambda now, body: LIMITED if b"number 7." in body else reply()) as stepper:
        cells = stepper.run().status.cells
    assert (cells.valid, cells.failed) == (59, 1)


def test_a_waiting_run_ends_when_its_seat_is_paused(tmp_path):
    with Stepper(study_of(tmp_path), down(REFUSED, 0.25, 10**9), daemon=True) as stepper:
        assert stepper.run(until=100) is None
        control.pause(stepper.scheduler, commands.Pause("study", seat="P1"))
        stepper.step()
        assert not stepper.scheduler.runs


def test_the_command_line_says_what_it_waits_for(tmp_path, monkeypatch):
    monkeypatch.setattr("earmark.dispatcher.engine.seats.outages.FIRST_DELAY_SECONDS", 0.6)
    limited = lambda question: Fault.RATE_LIMIT if 2 <= question.number <= 4 else None  # noqa: E731
    with Marketplace(judge=rates_four, faults=limited) as market:
        study = Study(tmp_path, market, concurrency=1)
        assert "waiting for the provider of seat P1: rate limited" in study.cli("run", study.path).stderr


def test_an_outage_that_meets_the_offer_check_is_waited_out_too(tmp_path, monkeypatch):
    monkeypatch.setenv("MARKET_KEY", KEY)
    random = Random(0)
    network = Network(random, Counter(), VirtualClock(random))
    network.heal()
    network.market.judge, network.market.faults = rates_four, None
    with Stepper(study_of(tmp_path, market=network.market, kind="surplus", items=10), None) as stepper:
        control.start(stepper.scheduler, commands.Start("study"))
        while stepper.scheduler.runs:
            stepper.clock.elapsed += 1
            for job in stepper.scheduler.step():
                job.on_response(REFUSED if 5 <= stepper.clock.elapsed < 20 else network.exchange(job.request).response)
        assert stepper.scheduler.results["study"].complete


def calls_to(gateway, count):
    body = json.dumps(HELLO).encode()
    calls = [Call(read_chat(body), len(body), lambda: None, lambda: False) for _ in range(count)]
    for call in calls:
        gateway.submit(call)
    return calls


def gateway_of(stepper):
    scheduler = stepper.scheduler
    scheduler.add_gateway(gateway := Gateway(scheduler, scheduler.recorder.replay("study")))
    return gateway


@pytest.mark.parametrize("seconds", [2, 200])
def test_server_errors_do_not_lock_a_gateway(tmp_path, seconds):
    study = gateway_study(tmp_path, None, kind="openai", concurrency=8)
    with Stepper(study, down(UNAVAILABLE, 0.05, seconds), daemon=True) as stepper:
        gateway = gateway_of(stepper)
        calls = calls_to(gateway, 30)
        while any(call.end is None for call in calls):
            stepper.step()
        if seconds == 200:
            told = calls[-1].end
            assert (told.status, told.code, told.headers["retry-after"], calls[-1].attempt) == (
                503,
                "outage",
                "32",
                None,
            )
            stepper.clock.elapsed = 300
            calls += calls_to(gateway, 1)
            stepper.step()
            stepper.step()

    assert isinstance(calls[-1].end, bytes)
    assert len(stepper.calls) == sum(call.attempt is not None for call in calls)
