"""The daemon across crashes, signals, a full disk and a stale address."""

import json
import random
import resource
import signal
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from earmark import dispatcher
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.summary import cached_summary, summarise
from earmark.dispatcher import commands
from earmark.dispatcher.clock import Clock
from earmark.dispatcher.engine.recorder import Recorder
from earmark.dispatcher.simulator import Fault, Marketplace, at_random, on_calls
from earmark.ledger.store.writer import LogWriter
from tests.serving import Daemon, gateway_study, serving, until
from tests.support import KEY, Study, flat, nanos, per_call, rates_four


def waiting_in(daemon):
    return {name for name, one in daemon.api.get("/api/page/situations").json().items() if one["label"] == "waiting"}


def test_twenty_experiments_share_a_day_cap_through_faults_and_kills(tmp_path):
    ledger, rng = tmp_path / "ledger.sqlite", random.Random(6)
    faults = at_random(0.12, [Fault.BILLED_504, Fault.CUT, Fault.RATE_LIMIT, Fault.ERROR_IN_200, Fault.MISSING_USAGE])
    with flat("0.01", faults=faults, latency=0.15) as market:
        studies = [
            Study(
                tmp_path / f"s{n}",
                market,
                ledger=ledger,
                id=f"s{n}",
                items=[{"id": k, "text": f"Passage {k} of study {n}."} for k in range(60)],
                concurrency=2,
                budget={"cap": "0.1" if n < 3 else "1"},
                seats={"P1": per_call("0.01")},
            )
            for n in range(20)
        ]
        daemon = Daemon(ledger)
        try:
            studies[0].cli("budget", "set", "day", "7")
            for study in studies:
                study.cli("run", study.path, "--detach")
            for _ in range(3):
                market.wait_for(market.account.calls + rng.randint(30, 70))
                daemon.kill()
                daemon = Daemon(ledger)
            until(lambda: waiting_in(daemon) >= {s.id for s in studies[3:]})
        finally:
            assert daemon.stop() == 0

    audits = [study.audit() for study in studies]
    billed = Counter()
    for charge in market.charges:
        billed[f"s{charge.text.rpartition(' ')[2].rstrip('.')}"] += charge.nanos
    assert market.account.paid_twice == 0
    assert market.bill <= sum(nanos(audit.spend.committed) for audit in audits) <= nanos("7")
    assert sum(nanos(audit.spend.committed) for audit in audits) > nanos("7") - nanos("0.0125")
    assert all(billed[a.id] <= nanos(a.spend.committed) <= nanos(a.spend.peak) <= nanos(a.spend.cap) for a in audits)
    assert sum(audit.cells.in_doubt for audit in audits) >= 3
    assert min(audit.attempts for audit in audits[3:]) >= 15


def test_a_restart_carries_on_only_what_nobody_stopped(tmp_path):
    ledger, names = tmp_path / "ledger.sqlite", ("going", "paused", "interrupted", "frozen")
    with Marketplace(judge=rates_four, faults=lambda question: Fault.STALL) as market:
        studies = {name: Study(tmp_path / name, market, ledger=ledger, id=name) for name in names}
        with serving(ledger) as daemon:
            for name, study in studies.items():
                study.cli(*(["freeze"] if name == "frozen" else ["run", "--detach"]), study.path)
            market.wait_for(3)
            studies["paused"].cli("pause", "paused")
            studies["interrupted"].perform(commands.Interrupt("interrupted"))
            retry = {"json": {"in_doubt": True, "start": False}, "headers": {"idempotency-key": "k"}}
        market.release()
        with serving(ledger) as daemon:
            until(lambda: daemon.logs("run ended"))
            assert [line["experiment"] for line in daemon.logs("run resumed")] == ["going"]
            first = daemon.api.post("/api/experiments/going/retry", **retry)
        with serving(ledger) as daemon:
            again = daemon.api.post("/api/experiments/going/retry", **retry)
    assert [study.audit().attempts for study in studies.values()] == [6, 1, 1, 0]
    assert (again.status_code, again.json(), again.headers["idempotent-replayed"]) == (200, first.json(), "true")


def test_the_next_writer_marks_calls_in_doubt_without_a_replay(tmp_path, monkeypatch):
    stalls = on_calls({2: Fault.STALL, 3: Fault.BILLED_504, 5: Fault.STALL, 8: Fault.STALL})
    with Marketplace(judge=rates_four, faults=stalls) as market:
        study = Study(tmp_path, market, items=12, concurrency=3)
        with study.spawn("run", study.path) as run:
            market.wait_for(8)
            run.kill()
    with LogWriter(study.ledger) as log:
        with monkeypatch.context() as patched:
            patched.delattr(Replay, "of")
            Recorder(log, Clock())
        status = study.status()  # a reader, while the lock is held
        assert cached_summary(log, "study") == summarise(Replay.of(log.chain("study")))
    assert (status.state, status.cells.in_doubt, status.cells.in_flight) == ("crashed", 3, 0)


def test_ctrl_c_stops_the_run_and_sigterm_lets_calls_finish(tmp_path):
    stalls = on_calls({2: Fault.STALL, 4: Fault.STALL})
    with Marketplace(judge=rates_four, faults=stalls) as market, serving(tmp_path / "ledger.sqlite") as daemon:
        study = Study(tmp_path, market)
        with study.spawn("run", study.path, "--json") as run:
            market.wait_for(2)
            run.send_signal(signal.SIGINT)
            until(lambda: study.events("run_stopped"))
            market.release()
            assert (json.loads(run.communicate()[0])["stop"], run.returncode) == ("interrupted", 3)
        market.stall_again()
        with study.spawn("run", study.id, "--json") as run:
            market.wait_for(4)
            daemon.process.terminate()
            until(lambda: daemon.api.get("/healthz").json()["status"] == "draining")
            assert "stopping" in study.cli("resume", study.id, exit_code=2).output
            market.release()
            assert (json.loads(run.communicate()[0])["stop"], run.returncode) == ("shutdown", 3)
        assert daemon.process.wait(30) == 0
    assert (study.audit().cells.valid, study.audit().cells.in_doubt, daemon.file.exists()) == (4, 0, False)


def test_late_bills_are_fetched_unasked(tmp_path):
    with Marketplace(judge=rates_four, faults=lambda question: Fault.BILLED_504, bill_lag=2) as market:
        study, gateway = Study(tmp_path, market, items=2), gateway_study(tmp_path / "g", market, id="g")
        gateway.ledger = study.ledger
        with serving(study.ledger, "--reconcile-after", "0.2") as daemon:
            study.run()
            chat = {"model": "acme/judge", "messages": [{"role": "user", "content": "Hello"}]}
            daemon.client(gateway.json("gateway", gateway.path)["api_key"]).post("/v1/chat/completions", json=chat)
            until(lambda: study.status().spend.held == gateway.status().spend.held == "0")
    assert study.committed() + gateway.committed() == market.bill > 0


@pytest.mark.skipif(sys.platform != "linux", reason="it needs prlimit")
def test_a_full_disk_stops_all_sending_until_there_is_room(tmp_path):
    with Marketplace(judge=rates_four) as market, serving(tmp_path / "ledger.sqlite") as daemon:
        study = Study(tmp_path, market, items=300, concurrency=4)
        gateway = gateway_study(tmp_path / "g", market, id="g", ledger=study.ledger)
        caller = daemon.client(gateway.json("gateway", gateway.path)["api_key"])
        study.cli("freeze", study.path)
        room = (tmp_path / "ledger.sqlite-wal").stat().st_size + 200_000
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
        study.cli("run", study.id, "--detach")
        until(lambda: daemon.logs("nothing is sent until the ledger can be written"))

        health = daemon.client().get("/healthz")
        assert (health.status_code, str(tmp_path) in health.text) == (503, False)
        assert "cannot be written" in health.json()["error"]
        chat = {"model": "acme/judge", "messages": [{"role": "user", "content": "Hello"}]}
        assert caller.post("/v1/chat/completions", json=chat).headers["x-should-retry"] == "false"
        assert "cannot be used" in study.cli("pause", study.id, exit_code=2).output
        assert 0 < market.arrived <= study.status().attempts < 300

        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        until(lambda: study.status().state == "complete")
    assert (market.arrived, study.committed()) == (300, market.bill)


def test_whoever_took_a_dead_daemons_port_is_sent_no_secret(tmp_path):
    heard = []

    class Stranger(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(f"{self.requestline}\n{self.headers}")
            self.send_response(200)
            self.end_headers()

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Stranger) as stranger, Marketplace(judge=rates_four) as market:
        threading.Thread(target=stranger.serve_forever, args=(0.01,), daemon=True).start()
        study = Study(tmp_path, market)
        address = {"url": f"http://127.0.0.1:{stranger.server_port}", "token": "stale-token", "pid": 1}
        (tmp_path / "ledger.sqlite.daemon").write_text(json.dumps(address))
        assert dispatcher.run(study.path, ledger=study.ledger).complete
        assert "needs the daemon" in study.cli("run", study.id, "--detach", exit_code=2).output
        assert heard == []
        with LogWriter(study.ledger):
            assert "one writer" in study.cli("run", study.id, exit_code=2).output
        stranger.shutdown()
    assert [request.startswith("GET /healthz") for request in heard] == [True]
    assert "stale-token" not in heard[0] and KEY not in heard[0]
