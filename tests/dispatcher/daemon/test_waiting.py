"""What the daemon waits out, on a clock that the test sets."""

import os
from datetime import datetime

import anyio

from earmark.dispatcher import commands
from earmark.dispatcher.engine import run
from earmark.dispatcher.engine.seats import offers
from earmark.dispatcher.engine.service import open_dispatcher
from earmark.dispatcher.simulator import Marketplace, Model, Offer
from earmark.ledger.design.load import read_design
from tests.serving import ask, gateway_in, gateway_study
from tests.support import SetClock, Study, flat, per_call, rates_four


async def waits_for(dispatcher, words):
    with anyio.fail_after(20):
        while words not in (progress := await dispatcher.perform(commands.Follow("study", 0.02))).waiting:
            assert progress.result is None


def test_a_run_at_the_day_cap_goes_on_by_itself_after_midnight(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "_CLOCK_POLL_SECONDS", 0.02)
    clock = SetClock("2027-03-01T22:00:00Z")

    async def serve():
        async with open_dispatcher(study.ledger, os.environ, in_daemon=True, clock=clock) as dispatcher:
            await dispatcher.perform(commands.SetBudget("day", "0.35"))
            await dispatcher.perform(commands.Freeze(read_design(study.path), start=True))
            await waits_for(dispatcher, "midnight")
            assert market.arrived == 3
            clock.moment = datetime.fromisoformat("2027-03-02T00:00:00Z")
            return await dispatcher.perform(commands.Follow("study", 20))

    with flat("0.1") as market:
        study = Study(tmp_path, market, concurrency=2, seats={"P1": per_call("0.1")})
        assert anyio.run(serve).result.complete
    assert [event["at"][:10] for event in study.events("dispatched")] == ["2027-03-01"] * 3 + ["2027-03-02"] * 3


def test_a_run_without_an_offer_goes_on_by_itself_once_there_is_one(tmp_path, monkeypatch):
    monkeypatch.setattr(offers, "FIRST_WAIT_SECONDS", 0.05)
    offer = Offer("Acme", "2", "12", available=False)

    async def serve():
        async with open_dispatcher(study.ledger, os.environ, in_daemon=True) as dispatcher:
            await dispatcher.perform(commands.Freeze(read_design(study.path), start=True))
            await waits_for(dispatcher, "an offer")
            assert market.arrived == 0
            offer.available = True
            return await dispatcher.perform(commands.Follow("study", 20))

    with Marketplace(judge=rates_four, models={"acme/judge": Model(offers=[offer])}) as market:
        study = Study(tmp_path, market, kind="surplus")
        assert anyio.run(serve).result.complete
    assert market.arrived == 6


def test_a_gateway_sends_nothing_while_the_clock_is_before_its_freeze(tmp_path):
    clock = SetClock("2001-01-01T00:00:00Z")

    async def serve():
        async with open_dispatcher(study.ledger, os.environ, in_daemon=True, clock=clock) as dispatcher:
            gateway = gateway_in(dispatcher)
            denial = await ask(dispatcher, gateway)
            assert (denial.status, "before the freeze" in str(denial), market.arrived) == (424, True, 0)
            clock.moment = datetime.fromisoformat(study.status().last_at)
            await ask(dispatcher, gateway)

    with Marketplace() as market:
        study = gateway_study(tmp_path, market)
        study.cli("gateway", study.path)
        anyio.run(serve)
    assert market.arrived == study.audit().attempts == 1
