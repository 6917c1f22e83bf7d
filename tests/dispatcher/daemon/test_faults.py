"""A fault in one experiment ends that experiment's work, loses no other outcome, and leaves the daemon serving."""

import os
import sqlite3
from contextlib import closing

import anyio
import pytest

from earmark.analysis.instruments.reader import Reader
from earmark.dispatcher import commands
from earmark.dispatcher.daemon import background
from earmark.dispatcher.engine import run as running
from earmark.dispatcher.engine.decisions import reconcile
from earmark.dispatcher.engine.gateway.denial import Denial
from earmark.dispatcher.engine.service import open_dispatcher
from earmark.dispatcher.providers import Adapter
from earmark.dispatcher.simulator import Fault, Marketplace
from earmark.ledger.design.load import read_design
from earmark.ledger.errors import BrokenLog, StorageError
from earmark.ledger.store.writer import LogWriter
from tests.serving import ask, gateway_in, gateway_study, serving, until
from tests.support import Study, rates_four


def fail_once(monkeypatch, owner, name, error=None):
    real = getattr(owner, name)

    def failing(*_, **__):
        monkeypatch.setattr(owner, name, real)
        raise error or KeyError("planted")

    monkeypatch.setattr(owner, name, failing)


def as_daemon(study, work):
    async def serve():
        with anyio.fail_after(20):
            async with open_dispatcher(study.ledger, os.environ, in_daemon=True) as dispatcher:
                return await work(dispatcher)

    return anyio.run(serve)


async def run(dispatcher, study):
    await dispatcher.perform(commands.Freeze(read_design(study.path), start=True))
    return (await dispatcher.perform(commands.Follow(study.id, 10))).result


@pytest.mark.parametrize(
    ("owner", "name", "error", "in_doubt"),
    [
        (Adapter, "outcome", None, 1),
        (running.Run, "_observe", None, 0),
        (running.Run, "_try", None, 0),
        (Reader, "read", None, 0),
        (Reader, "read", BrokenLog("planted"), 0),
    ],
)
def test_a_fault_stops_its_own_run_and_buys_nothing_twice(tmp_path, monkeypatch, owner, name, error, in_doubt):
    async def work(dispatcher):
        fail_once(monkeypatch, owner, name, error)
        try:
            result = await run(dispatcher, study)
            assert (result.stop, result.complete, "planted" in result.note) == ("blocked", False, True)
        except BrokenLog as broken:
            assert owner is Reader and "planted" in str(broken)
        assert (await run(dispatcher, other)).complete
        await run(dispatcher, study)

    with Marketplace(judge=rates_four) as market:
        study = Study(tmp_path, market)
        other = Study(tmp_path / "other", market, id="other", ledger=study.ledger)
        as_daemon(study, work)
    cells = study.audit().cells
    assert (market.arrived, cells.valid, cells.in_doubt) == (12, 6 - in_doubt, in_doubt)
    assert study.status().cells == cells


@pytest.mark.parametrize("name", ["outcome", "offer_request"], ids=["after it left", "before"])
def test_a_gateways_caller_is_told_of_a_fault_and_not_to_retry(tmp_path, monkeypatch, name):
    async def work(dispatcher):
        gateway = gateway_in(dispatcher)
        fail_once(monkeypatch, Adapter, name)
        denial = await ask(dispatcher, gateway)
        assert (denial.status, denial.headers["x-should-retry"]) == (424, "false")

    with Marketplace() as market:
        study = gateway_study(tmp_path, market)
        study.cli("gateway", study.path)
        as_daemon(study, work)
    assert study.committed() >= market.bill and market.arrived == (name == "outcome")


def test_a_command_under_way_at_the_signal_does_not_reopen_a_gateway(tmp_path):
    async def work(dispatcher):
        gateway = gateway_in(dispatcher)
        dispatcher.scheduler.drain()
        dispatcher.scheduler.refresh("study")
        with pytest.raises(Denial, match="stopping"):
            await ask(dispatcher, gateway)

    study = gateway_study(tmp_path, None)
    study.cli("gateway", study.path)
    as_daemon(study, work)


def test_a_fault_in_a_background_task_does_not_end_it(tmp_path, monkeypatch):
    async def work(dispatcher):
        fail_once(monkeypatch, background, "was_cut_short")
        await background.resume_runs(dispatcher)
        fail_once(monkeypatch, reconcile, "fetch_bills")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(background.reconcile_late_bills, dispatcher, 0.01)
            await anyio.to_thread.run_sync(until, lambda: study.status().spend.held == "0")
            tasks.cancel_scope.cancel()

    with Marketplace(faults=lambda question: Fault.BILLED_504) as market:
        study = Study(tmp_path, market, items=1)
        study.run()
        as_daemon(study, work)
    assert study.committed() == market.bill


def test_a_crashed_experiment_with_a_damaged_event_keeps_no_other_from_running(tmp_path):
    with Marketplace(judge=rates_four, faults=lambda question: Fault.STALL) as market:
        study = Study(tmp_path, market)
        with serving(study.ledger):
            study.cli("run", study.path, "--detach")
            market.wait_for(1)
        market.release()
        with closing(sqlite3.connect(study.ledger)) as connection, connection:
            for (trigger,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
                connection.execute(f"DROP TRIGGER {trigger}")
            connection.execute("UPDATE events SET at = 'never' WHERE kind = 'run_started'")
        assert Study(tmp_path / "other", market, id="other", ledger=study.ledger).run().complete
        study.cli("run", study.id, exit_code=1)


def test_a_command_whose_commit_fails_says_that_it_still_stands(tmp_path, monkeypatch):
    async def work(dispatcher):
        fail_once(monkeypatch, LogWriter, "commit", StorageError("the disk is full"))
        with pytest.raises(StorageError, match=r"the disk is full.*takes effect once"):
            await dispatcher.perform(commands.Pause("study"))

    study = Study(tmp_path)
    study.cli("freeze", study.path)
    as_daemon(study, work)
    assert study.status().state == "paused"
