"""The cap holds, judged by the simulated marketplace's own bill."""

import os
import random

import anyio
import pytest

from earmark.dispatcher import commands
from earmark.dispatcher.engine.service import open_dispatcher
from earmark.dispatcher.simulator import Fault, Marketplace, at_random, every, on_calls
from earmark.ledger import read_design
from tests.support import SetClock, Study, flat, nanos, per_call, rates_four, time_out


@pytest.mark.parametrize("kind", ["openrouter", "openai"])
def test_billed_504s_at_high_concurrency_stay_under_the_cap(tmp_path, kind):
    def faults(question):
        if market.in_flight == 31:  # calls are stalled until this one, so that all 32 are surely out at once
            market.release()
        return every(10, Fault.BILLED_504)(question) or (Fault.STALL if question.number > 1 else None)

    with flat("0.02", faults=faults) as market:
        study = Study(tmp_path, market, kind=kind, items=200, concurrency=32, seats={"P1": per_call("0.02")})
        result = study.run()

    assert market.peak_concurrency == 32
    assert market.bill <= study.committed() <= nanos("1.00")
    assert result.stop == "cap"
    assert study.committed() + nanos("0.025") > nanos("1.00")
    assert nanos(study.audit().spend.peak) <= nanos("1.00")


def test_stalled_calls_count_before_any_spend_is_recorded(tmp_path, monkeypatch):
    stalls = lambda question: Fault.STALL if question.number > 1 else None  # noqa: E731
    with flat("0.001", faults=stalls) as market:
        study = Study(tmp_path, market, items=9, concurrency=8, seats={"P1": per_call("0.24")})
        time_out(monkeypatch, lambda number: number > 1)
        result = study.run()

    assert len(market.requests) == 1 + 3
    assert (result.stop, result.status.spend.held) == ("cap", "0.9")


def test_a_dear_cell_is_not_skipped_for_a_cheaper_one(tmp_path):
    items = [{"id": "a", "text": "short"}, {"id": "b", "text": "long " * 9000}, {"id": "c", "text": "brief"}]
    with Marketplace(judge=rates_four) as market:
        stages = [{"name": "rate", "instrument": "quality", "order_by": []}]
        result = Study(tmp_path, market, items=items, budget={"cap": "0.05"}, stages=stages).run()

    assert [arrival.question.text for arrival in market.requests] == ["Rate: short"]
    assert result.status.cells.pending == 2


def test_an_overrun_is_recorded_in_full_and_pauses_its_seat(tmp_path):
    with Marketplace(judge=rates_four, faults=on_calls({1: Fault.OVERRUN})) as market:
        study = Study(tmp_path, market, concurrency=8, budget={"cap": "50"})
        result = study.run()
        assert study.run().status.attempts == 1

        assert result.overruns == study.audit().overruns == [1]
        assert study.committed() == market.bill
        study.perform(commands.Resume("study", "the price is understood"))
        assert study.run().complete


def test_the_stop_line_waits_for_calls_in_flight(tmp_path):
    with flat("0.01", latency=0.01) as market:
        budget = {"stop_at": "0.10"}
        result = Study(tmp_path, market, items=40, concurrency=8, budget=budget, seats={"P1": per_call("0.04")}).run()

    assert (result.stop, market.bill) == ("stop_line", nanos("0.10"))


def test_a_seat_stops_at_its_own_cap_and_the_others_go_on(tmp_path):
    with flat("0.01") as market:
        seats = {"P1": per_call("0.01", cap="0.035"), "P2": per_call("0.01")}
        result = Study(tmp_path, market, concurrency=4, seats=seats).run()

    assert [one.cells.valid for one in result.status.seats.values()] == [3, 6]
    assert "the cap of seat P1" in result.missing[0].reason


def test_experiments_share_a_named_budget(tmp_path):
    with flat("0.01") as market:
        shared = {
            "ledger": tmp_path / "ledger.sqlite",
            "budget": {"join": ["thesis"]},
            "seats": {"P1": per_call("0.01")},
        }
        first, second = (Study(tmp_path / name, market, id=name, **shared) for name in ("first", "second"))
        assert "budget set thesis" in first.cli("run", first.path, exit_code=2).stderr
        first.cli("budget", "set", "thesis", "0.095")
        assert first.run().complete
        result = second.run()

    assert (result.stop, market.bill) == ("budget", nanos("0.09"))
    assert "thesis" in result.note
    assert first.json("budget")["thesis"]["remaining"] == "0.005"


def test_two_experiments_at_once_cannot_pass_a_day_cap_on_either_side_of_midnight(tmp_path):
    clock = SetClock("2027-03-01T23:59:59Z")

    def midnight_falls_mid_flight(question):
        if question.number == 6:
            clock.moment = clock.moment.replace(day=2, hour=0, minute=0, second=0)

    async def run_together(studies):
        async with open_dispatcher(studies[0].ledger, os.environ, clock=clock) as writer:
            await writer.perform(commands.SetBudget("day", "0.15"))
            for study in studies:
                await writer.perform(commands.Freeze(read_design(study.path), start=True))
            return [(await writer.perform(commands.Follow(study.id, 30))).result for study in studies]

    with flat("0.01", faults=midnight_falls_mid_flight, latency=0.01) as market:
        shared = {"ledger": tmp_path / "l.sqlite", "items": 40, "concurrency": 3, "seats": {"P1": per_call("0.01")}}
        studies = [Study(tmp_path / name, market, id=name, **shared) for name in ("first", "second")]
        results = anyio.run(run_together, studies)

    days = [sum(nanos(one.audit().by_day[day].committed) for one in studies) for day in ("2027-03-01", "2027-03-02")]
    assert [result.stop for result in results] == ["day_cap", "day_cap"]
    assert 0 < days[0] <= nanos("0.15")
    assert days[1] == nanos("0.14")
    assert sum(days) == market.bill


def test_spend_adds_up_over_restarts(tmp_path):
    with flat("0.10") as market:
        study = Study(tmp_path, market, items=3, budget={"cap": "0.2"}, seats={"P1": per_call("0.10")})
        assert study.run().status.spend.committed == "0.1"
        study.amend(budget={"cap": "1"})
        assert study.run().status.spend.committed == "0.3"


@pytest.mark.parametrize("seed", range(8))
def test_live_totals_equal_replayed_totals_and_cover_the_bill(tmp_path, seed):
    chance = random.Random(seed)
    faults = at_random(0.3, set(Fault) - {Fault.STALL, Fault.OVERRUN, Fault.BAD_KEY, Fault.NO_CREDIT})
    kind, cap = ["openai", "openrouter", "anthropic", "surplus"][seed % 4], f"0.0{chance.randint(1, 9)}"
    with Marketplace(judge=rates_four, faults=faults, seed=seed) as market:
        study = Study(tmp_path, market, kind=kind, items=60, concurrency=chance.choice([1, 5, 32]), budget={"cap": cap})
        study.edit(providers={"market": {"max_reply_bytes": 100_000}})
        live = study.run().status

    replayed = study.audit()
    assert (live.spend, live.cells) == (replayed.spend, replayed.cells) == (study.status().spend, study.status().cells)
    assert 0 < market.bill <= nanos(replayed.spend.committed) <= nanos(replayed.spend.peak) <= nanos(cap)
