"""Real processes, killed and interrupted. Nothing is paid twice and nothing recorded is lost."""

import os
import random
import resource
import signal
import time
from collections import Counter

import pytest

from earmark.dispatcher.simulator import Fault, Marketplace
from tests.support import Study, flat, nanos, per_call, rates_four

KILLS = int(os.environ.get("EARMARK_TEST_KILLS", 8))


def stall_after(count):
    return lambda question: Fault.STALL if question.number > count else None


def times_paid(market):
    return Counter(charge.text for charge in market.charges)


@pytest.mark.timeout(60 + 5 * KILLS)
def test_kill_9_at_random_moments_pays_nothing_twice_and_loses_nothing(tmp_path):
    chance = random.Random(9)
    with Marketplace(judge=rates_four, latency=lambda question: question.random.uniform(0, 0.05)) as market:
        study = Study(tmp_path, market, items=60 * KILLS, concurrency=8, budget={"cap": "100"})
        study.cli("freeze", study.path)
        answered = set()
        for kill in range(KILLS):
            with study.spawn("run", study.path) as process:
                if kill % 4:
                    market.wait_for(market.account.calls + chance.randint(1, 25))
                time.sleep(chance.uniform(0, 0.02 if kill % 4 else 0.6))  # the longer wait also hits the recovery
                process.kill()
            assert process.returncode == -signal.SIGKILL
            now_answered = {row["item"] for row in study.scores() if row["value"]}
            assert answered <= now_answered
            answered = now_answered
            assert study.committed() >= market.bill

        cells = study.run().status.cells
        assert max(times_paid(market).values()) == 1
        assert cells.in_doubt > 0
        assert cells.valid + cells.in_doubt == cells.total

        held = study.status().spend.held
        assert "--in-doubt" in study.cli("retry", "study", exit_code=2).stderr
        study.cli("retry", "study", "--in-doubt", "--reason", "the answers are worth paying for again")

    assert sum(count == 2 for count in times_paid(market).values()) <= cells.in_doubt
    assert study.status().attempts == cells.total + cells.in_doubt
    assert nanos(held) > 0
    assert study.status().spend.held == held
    assert study.committed() >= market.bill


def test_an_orphan_that_pins_the_budget_is_named_and_stays_until_resolved(tmp_path):
    with flat("0.001", faults=stall_after(0)) as market:
        study = Study(tmp_path, market, items=2, budget={"cap": "0.006"}, seats={"P1": per_call("0.004")})
        with study.spawn("run", study.path) as process:
            market.wait_for(1)
            assert study.status().cells.in_flight == 1
            process.kill()
        assert (study.status().cells.in_doubt, study.status().state) == (1, "crashed")

        market.release()
        said = study.cli("run", "study", exit_code=3).stdout
        assert "1 in doubt" in said
        assert "earmark reconcile study" in said
        (unknown,) = study.json("reconcile", "study")["unknown"]
        assert (unknown["attempt"], unknown["committed"]) == (1, "0.005")

        study.cli("resolve", "study", 1, "--cost", "0.001", "--reason", "on the dashboard", "--evidence", "row 7")
        assert study.run().status.cells.valid == 1

    assert study.committed() == market.bill


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_sends_no_more_and_waits_for_calls_in_flight(tmp_path, stop):
    with Marketplace(judge=rates_four, faults=stall_after(1)) as market:
        study = Study(tmp_path, market, items=20, concurrency=4)
        with study.spawn("run", study.path) as process:
            market.wait_for(5)
            process.send_signal(stop)
            assert any("in flight" in line for line in process.stderr)
            market.release()
            assert process.wait() == 3

    cells = study.status().cells
    assert (len(market.requests), cells.valid, cells.in_doubt, cells.pending) == (5, 5, 0, 15)


def test_a_second_ctrl_c_leaves_calls_in_doubt(tmp_path):
    with Marketplace(judge=rates_four, faults=stall_after(1)) as market:
        study = Study(tmp_path, market, items=20, concurrency=4)
        with study.spawn("run", study.path) as process:
            market.wait_for(5)
            process.send_signal(signal.SIGINT)
            assert any("in flight" in line for line in process.stderr)
            process.send_signal(signal.SIGINT)
            assert process.wait() == 3
            assert "Traceback" not in process.stderr.read()

    assert len(study.events("doubted")) == 4
    assert study.committed() >= market.bill


def test_a_second_writer_is_refused_and_readers_go_on(tmp_path):
    with Marketplace(judge=rates_four, faults=stall_after(1)) as market:
        study = Study(tmp_path, market)
        with study.spawn("run", study.path) as process:
            market.wait_for(2)
            assert "one writer" in study.cli("run", study.path, exit_code=2).stderr
            assert study.json("status", "study")["state"] == "running"
            assert study.json("audit", "study")["cells"]["in_flight"] == 1
            market.release()
            assert process.wait() == 0

    assert len(market.requests) == 6


def test_writers_racing_to_make_a_ledger_buy_each_cell_once(tmp_path):
    with Marketplace(judge=rates_four, latency=0.05) as market:
        study = Study(tmp_path, market)
        processes = [study.spawn("run", study.path) for _ in range(3)]
        errors = [process.communicate()[1] for process in processes]

    assert 0 in [process.returncode for process in processes]
    assert sum(error.startswith("study is frozen") for error in errors) == 1
    assert sum(error == "" or "one writer" in error for error in errors) == 2
    assert len(market.requests) == 6


def test_a_full_disk_stops_the_calls_and_loses_nothing_committed(tmp_path):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    with Marketplace(judge=rates_four) as market:
        study = Study(tmp_path, market, items=300, concurrency=4, budget={"cap": "10"})
        with study.spawn("run", study.path, preexec_fn=little_room) as process:
            error = process.communicate()[1]
        assert process.returncode != 0
        assert str(study.ledger) in error
        assert "Traceback" not in error
        assert 0 < len(market.requests) <= study.audit().attempts < 300
        assert study.committed() >= market.bill

        cells = study.run().status.cells

    assert cells.valid + cells.in_doubt == 300
    assert max(times_paid(market).values()) == 1
