"""A lasting writer frees what is at rest, and still decides as if it had kept everything."""

import os

import anyio
import pytest

from earmark.analysis.state.replay import Replay
from earmark.analysis.state.summary import summarise
from earmark.dispatcher import commands
from earmark.dispatcher.engine import loaded_experiments
from earmark.dispatcher.engine.service import open_dispatcher
from earmark.dispatcher.providers.kinds.openrouter import OpenRouter
from earmark.dispatcher.simulator import Fault, Marketplace, every
from earmark.ledger.design.load import read_design
from earmark.ledger.rules import rows
from earmark.ledger.store.reader import Log
from tests.serving import ask, gateway_in, gateway_study
from tests.support import Study, rates_four


@pytest.mark.parametrize("headroom", ["0.25", "1"], ids=["a cap raised", "stricter accounting"])
def test_attempts_that_left_memory_are_read_back_for_bills_and_amendments(tmp_path, monkeypatch, headroom):
    monkeypatch.setattr(rows, "ROWS_IN_MEMORY", 0)

    async def serve(study):
        async with open_dispatcher(study.ledger, os.environ, in_daemon=True) as dispatcher:
            gateway = gateway_in(dispatcher)
            amended = read_design(study.edit(budget={"cap": "2", "headroom": headroom}).path)
            for command in (
                commands.Resolve("study", 3, "0", "a guess"),
                commands.Amend(amended, "more"),
                commands.Reconcile("study", only_unbilled=True),
                commands.Reconcile("study"),
            ):
                for _ in range(6):
                    await ask(dispatcher, gateway)
                dispatcher.loaded.tidy()
                answer = await dispatcher.perform(command)
            return answer

    with Marketplace(faults=every(3, Fault.BILLED_504)) as market:
        study = gateway_study(tmp_path, market)
        study.cli("gateway", study.path)
        assert anyio.run(serve, study).unknown == []
    assert study.committed() == market.bill
    with Log(study.ledger) as log:
        assert summarise(Replay.stored(log.chain("study"))) == summarise(Replay.of(log.chain("study")))


def test_the_bill_of_an_attempt_that_left_memory_settles_no_other_with_its_request_id(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "ROWS_IN_MEMORY", 0)
    read_dialect, ids = OpenRouter._read_dialect, []

    def repeat_the_first_id(adapter, response, body, reading):
        read_dialect(adapter, response, body, reading)
        ids.append(reading.request_id)
        reading.request_id = ids[0]

    async def serve(study):
        async with open_dispatcher(study.ledger, os.environ, in_daemon=True) as dispatcher:
            gateway = gateway_in(dispatcher)
            for _ in range(2):
                await ask(dispatcher, gateway)
            dispatcher.loaded.tidy()
            return await dispatcher.perform(commands.Reconcile("study", only_unbilled=True))

    monkeypatch.setattr(OpenRouter, "_read_dialect", repeat_the_first_id)
    with Marketplace(faults=every(2, Fault.BILLED_504)) as market:
        study = gateway_study(tmp_path, market)
        study.cli("gateway", study.path)
        assert [one.reason for one in anyio.run(serve, study).unknown] == ["other attempts have the same request id"]


def test_an_idle_experiment_is_put_away_and_comes_back(tmp_path, monkeypatch):
    monkeypatch.setattr(loaded_experiments, "IDLE_SECONDS", -1)

    async def serve(study):
        async with open_dispatcher(study.ledger, os.environ, in_daemon=True) as dispatcher:
            await dispatcher.perform(commands.Freeze(read_design(study.path)))
            for _ in range(2):
                dispatcher.loaded.tidy()
                assert not dispatcher.scheduler.recorder.opened and not dispatcher.scheduler.results
                await dispatcher.perform(commands.Start("study"))
                dispatcher.loaded.tidy()
                assert (await dispatcher.perform(commands.Follow("study", 30))).result.complete

    with Marketplace(judge=rates_four) as market:
        study = Study(tmp_path, market)
        anyio.run(serve, study)
    assert (market.arrived, study.committed()) == (6, market.bill)


def test_cells_that_return_after_a_time_without_stages_keep_their_answers(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "ROWS_IN_MEMORY", 0)

    async def serve(study):
        async with open_dispatcher(study.ledger, os.environ, in_daemon=True) as dispatcher:
            await dispatcher.perform(commands.Start("study"))
            return (await dispatcher.perform(commands.Follow("study", 30))).result

    with Marketplace(judge=rates_four) as market:
        study = Study(tmp_path, market)
        first = study.design
        study.run()
        study.amend(instruments={"quality": {"prompt": "Judge: {{ text }}"}})
        study.amend(items=None, instruments=None, stages=None)
        study.amend(**first)
        assert anyio.run(serve, study).complete
    assert market.arrived == 6


def test_a_design_with_stages_is_no_gateway(tmp_path):
    study = Study(tmp_path)
    assert "no stages" in study.cli("gateway", study.path, exit_code=2).output
    assert not study.ledger.exists()
