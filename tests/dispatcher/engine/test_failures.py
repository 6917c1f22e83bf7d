"""What a failed call costs, and when it is sent again."""

import time
from datetime import datetime
from itertools import pairwise

import pytest

from earmark.dispatcher.simulator import Fault, Marketplace, Model, Offer, every, on_calls
from earmark.ledger import Log
from earmark.ledger.format.content import unpack
from tests.support import KEY, Study, closed_port, rates_four, time_out

BILLED_FAILURES = [Fault.BILLED_504, Fault.STALL, Fault.CUT, Fault.ERROR_IN_200, Fault.GARBAGE, Fault.ENDLESS]


@pytest.mark.parametrize("fault", BILLED_FAILURES)
def test_a_call_that_may_have_been_billed_keeps_its_hold_and_is_sent_again_only_by_retry(tmp_path, monkeypatch, fault):
    with Marketplace(judge=rates_four, faults=on_calls({2: fault})) as market:
        time_out(monkeypatch, lambda number: number == 2 and fault is Fault.STALL)
        limits = {"market": {"timeout": 30, "max_reply_bytes": 100_000}}
        study = Study(tmp_path, market, kind="openai", items=3, providers=limits)
        study.cli("run", study.path, exit_code=3)
        study.cli("run", study.path, exit_code=3)
        assert len(market.requests) == 3

        study.cli("retry", "study")

    failed, again = study.audit().lines[1], study.audit().lines[3]
    assert (failed.basis, failed.committed) == ("held", failed.reserved)
    assert again.cell == failed.cell
    assert market.requests[3].question.body == market.requests[1].question.body
    assert "never re-rolled" in study.cli("retry", "study", exit_code=2).stderr


@pytest.fixture
def short_delays(monkeypatch):
    monkeypatch.setattr("earmark.dispatcher.engine.seats.outages.FIRST_DELAY_SECONDS", 0.001)


def test_an_address_that_never_answered_is_soon_reported_and_the_next_run_goes_on(tmp_path, short_delays):
    listener = closed_port()
    market = Marketplace(judge=rates_four, listener=listener, origin=f"http://127.0.0.1:{listener.getsockname()[1]}")
    study = Study(tmp_path, market, items=20, concurrency=8)
    result = study.run()
    assert (result.status.attempts, result.status.spend.committed) == (6, "0")
    assert "the connection never opened" in result.status.seats["P1"].paused

    with market:
        assert study.run().complete


def test_a_wrong_key_costs_one_free_call(tmp_path, monkeypatch):
    with Marketplace(judge=rates_four, key="sk-the-right-key") as market:
        study = Study(tmp_path, market, items=20, concurrency=16)
        assert "the key was refused" in study.cli("run", study.path, exit_code=3).stdout
        assert (len(market.requests), study.committed()) == (1, 0)

        monkeypatch.setenv("MARKET_KEY", "sk-the-right-key")
        assert study.run().complete


def test_a_wrong_model_costs_one_call(tmp_path):
    with Marketplace({"acme/judge": Model(reports_as="acme/other")}, judge=rates_four) as market:
        study = Study(tmp_path, market, items=20, concurrency=16)
        result = study.run()

    assert (len(market.requests), result.status.cells.invalid) == (1, 1)
    assert study.committed() == market.bill > 0


def test_a_provider_that_has_only_ever_failed_pauses_the_seat(tmp_path, short_delays):
    with Marketplace(judge=rates_four, faults=every(1, Fault.BILLED_504)) as market:
        study = Study(tmp_path, market, items=20, concurrency=16)
        study.run()
        study.run()
        assert len(market.requests) == 6

        market.faults = None
        study.cli("retry", "study", "--reason", "the outage is over")


def test_a_429_is_free_and_tried_again_after_the_time_it_asks_for(tmp_path):
    arrivals = []

    def limit_the_second(question):
        arrivals.append(time.monotonic())
        return Fault.RATE_LIMIT if question.number == 2 else None

    with Marketplace(judge=rates_four, faults=limit_the_second, retry_after="0.3") as market:
        study = Study(tmp_path, market, items=3)
        assert study.run().complete

    assert arrivals[2] - arrivals[1] >= 0.3
    assert market.requests[2].question.text == market.requests[1].question.text
    assert study.committed() == market.bill


def test_nothing_but_429s_from_the_start_ends_in_a_pause_at_no_cost(tmp_path, short_delays):
    with Marketplace(faults=every(1, Fault.RATE_LIMIT)) as market:
        result = Study(tmp_path, market).run()

    assert (len(market.requests), result.status.spend.committed) == (9, "0")
    assert "rate limited" in result.status.seats["P1"].paused


def test_a_design_can_forbid_retrying_refusals(tmp_path):
    with Marketplace(judge=rates_four, faults=on_calls({2: Fault.RATE_LIMIT})) as market:
        study = Study(tmp_path, market, failures={"retry_refusals": False})
        study.run()
        assert (study.run().status.cells.failed, len(market.requests)) == (1, 6)


def test_concurrency_backs_off_to_what_the_provider_takes(tmp_path):
    with Marketplace(judge=rates_four, latency=0.02) as market:
        market.faults = lambda question: Fault.RATE_LIMIT if market.in_flight >= 4 else None
        assert Study(tmp_path, market, items=120, concurrency=64).run().complete

    assert len(market.requests) - 120 < 120


@pytest.mark.parametrize("limit", [{"requests_per_minute": 1200}, {"tokens_per_minute": 1200 * 57}])
def test_rate_limits_space_the_calls(tmp_path, limit):
    with Marketplace(judge=rates_four) as market:
        study = Study(tmp_path, market, concurrency=8, providers={"market": limit})
        assert study.run().complete

    sent = [datetime.fromisoformat(event["at"]) for event in study.events("dispatched")]
    assert all((later - earlier).total_seconds() >= 0.045 for earlier, later in pairwise(sent))


def test_each_call_on_surplus_follows_its_own_offer_check_and_no_offer_means_no_call(tmp_path):
    model = Model(offers=[Offer("Acme", "2", "12")])

    def the_seller_falls_ill(question):
        if question.number == 3:
            model.offers = [Offer("Acme", "2", "12", healthy=False), Offer("Acme", "2", "12", trusted=False)]
        return 0

    # The latency is asked for once a call is sold.
    with Marketplace({"acme/judge": model}, judge=rates_four, latency=the_seller_falls_ill) as market:
        study = Study(tmp_path, market, kind="surplus")
        result = study.run()

    kinds = [event["kind"] for event in study.events("offer_checked", "dispatched")]
    assert kinds == ["offer_checked", "dispatched"] * 3 + ["offer_checked"]
    assert "no available, healthy and trusted offer" in result.missing[0].reason


def test_a_key_that_the_provider_echoes_is_in_no_content_of_the_ledger(tmp_path):
    faults = on_calls({2: Fault.BILLED_504, 3: Fault.ERROR_IN_200})
    with Marketplace(judge=rates_four, faults=faults, echo=True, echo_in_answer=True) as market:
        study = Study(tmp_path, market)
        said = study.cli("run", study.path, exit_code=3).output

    with Log(study.ledger) as log:
        entries = list(log.entries("study"))
        contents = [content.data for entry in entries for content in unpack(entry.attached or b"").values()]
    assert len(contents) >= 12
    assert not any(KEY.encode() in data for data in [*contents, *(entry.body for entry in entries), said.encode()])
