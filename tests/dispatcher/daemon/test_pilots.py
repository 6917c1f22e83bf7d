"""Pilots through the daemon, and in a process that is killed."""

import threading

from earmark import analysis, dispatcher
from tests.serving import serving, until
from tests.support import Study, flat, nanos, per_call, rates_four


def stalling(released):
    def judge(question):
        released.wait(30)
        return rates_four(question)

    return judge


def test_a_freeze_beside_a_running_pilot_ends_it_and_counts_its_last_call(tmp_path):
    released = threading.Event()
    with flat("0.01", stalling(released)) as market:
        study = Study(tmp_path, market, items=20, seats={"P1": per_call("0.01")}, budget={"cap": "0.055"})
        with serving(study.ledger, without=["MARKET_KEY"]) as daemon:
            name = study.json("run", study.path, "--pilot", 4, "--detach")["id"]
            until(lambda: analysis.status(name, ledger=study.ledger).cells.in_flight)
            assert daemon.api.get(f"/api/experiments/{name}/scores").status_code == 200
            dispatcher.freeze(study.path, ledger=study.ledger)
            assert nanos(study.status().spend.pilots) == nanos("0.0125")
            released.set()
            assert study.run().status.cells.valid == 4
            assert market.bill == nanos("0.05")
    assert nanos(study.audit().spend.pilots) == nanos("0.01")


def test_a_killed_pilot_is_carried_on_by_the_daemon_and_buys_nothing_twice(tmp_path):
    released = threading.Event()
    with flat("0.01", stalling(released)) as market:
        study = Study(tmp_path, market, seats={"P1": per_call("0.01")})
        with study.spawn("run", study.path, "--pilot", 3) as process:
            until(lambda: market.requests)
            process.kill()
        released.set()
        with serving(study.ledger):
            result = dispatcher.run(study.path, pilot=3, ledger=study.ledger)
        assert (result.status.cells.in_doubt, result.pilot.valid, len(market.requests)) == (1, 2, 3)
        assert "clarity = 4" in result._repr_html_()
