"""A terminal that closes, or a process that is stopped for a while, costs no reply."""

import os
import pty
import signal
import subprocess
import time

import pytest

from earmark.dispatcher.simulator import Fault, Marketplace
from tests.serving import serving, until
from tests.support import EARMARK, Study, rates_four


@pytest.fixture
def market():
    with Marketplace(judge=rates_four, faults=lambda question: Fault.STALL if question.number > 1 else None) as market:
        yield market


def counts(study):
    cells = study.status().cells
    return cells.valid, cells.in_doubt, cells.pending


def test_a_closed_terminal_lets_the_calls_in_flight_finish(tmp_path, market):
    study = Study(tmp_path, market, items=20, concurrency=4)
    window, terminal = pty.openpty()
    with study.spawn("run", study.path, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        market.wait_for(5)
        os.close(window)  # every write fails from here on
        process.send_signal(signal.SIGHUP)
        until(lambda: study.events("run_stopped"))
        process.send_signal(signal.SIGHUP)  # the shell sends one too
        process.send_signal(signal.SIGTERM)  # and so does a logout
        time.sleep(0.3)
        market.release()
        assert process.wait() == 3
    assert counts(study) == (5, 0, 15)


def test_a_run_under_nohup_goes_on(tmp_path, market):
    study = Study(tmp_path, market, items=20, concurrency=4)
    command = ["nohup", EARMARK, "run", study.path, "--ledger", study.ledger]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        market.wait_for(5)
        process.send_signal(signal.SIGHUP)
        market.release()
        assert process.wait() == 0


def test_a_daemon_drains_at_a_hang_up(tmp_path, market):
    study = Study(tmp_path, market, items=20, concurrency=4)
    with serving(study.ledger) as daemon:
        study.cli("run", study.path, "--detach")
        market.wait_for(5)
        daemon.process.send_signal(signal.SIGHUP)
        until(lambda: daemon.logs("draining"))
        daemon.process.send_signal(signal.SIGHUP)
        market.release()
        assert daemon.process.wait(30) == 0
    assert counts(study) == (5, 0, 15)


def test_replies_that_arrived_during_ctrl_z_are_not_timeouts(tmp_path, market):
    study = Study(tmp_path, market, items=5, concurrency=4, providers={"market": {"timeout": 1}})
    with study.spawn("run", study.path) as process:
        market.wait_for(5)
        process.send_signal(signal.SIGSTOP)
        market.release()
        time.sleep(1.3)
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 0
    assert counts(study) == (5, 0, 0)
