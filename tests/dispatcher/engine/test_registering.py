"""The rows of a freeze or an amendment are made in a thread and written in steps, while other work goes on."""

import os
import sqlite3
import threading
from contextlib import closing

import anyio
import pytest

from earmark.analysis.state.replay import Replay
from earmark.dispatcher import commands
from earmark.dispatcher.engine.service import open_dispatcher
from earmark.dispatcher.simulator import Marketplace
from earmark.ledger.design.load import read_design
from earmark.ledger.format import events
from earmark.ledger.rules import rows
from earmark.ledger.store import projections
from earmark.ledger.store.projections import first_difference
from earmark.ledger.store.reader import Log
from tests.support import Study, rates_four

NEW_PROMPT = {"quality": {"prompt": "Judge: {{ text }}"}}


@pytest.fixture(autouse=True)
def short_steps(monkeypatch):
    monkeypatch.setattr(projections, "_ROWS_PER_COPY", 2)
    monkeypatch.setattr(rows, "ROWS_IN_MEMORY", 3)


def checked_history(ledger):
    with Log(ledger) as log:
        stored, fresh = Replay.stored(log.chain("study")), Replay.of(log.chain("study"))
        assert first_difference(stored.projection(), fresh.projection()) is None
        return [type(entry.event) for entry in stored.experiment.history]


@pytest.mark.parametrize("stopping", [False, True])
def test_a_reply_that_lands_during_an_amendment_is_kept_and_other_work_goes_on(tmp_path, monkeypatch, stopping):
    applying, may_finish, apply = threading.Event(), threading.Event(), Replay.apply

    def slow_apply(replay, entry):
        if isinstance(entry.event, events.Amended) and not may_finish.is_set():
            applying.set()
            assert may_finish.wait(30)
        apply(replay, entry)

    def judge(*arguments):
        assert applying.wait(30)
        return rates_four(*arguments)

    async def until(condition):
        with anyio.fail_after(30):
            while not condition():  # noqa: ASYNC110
                await anyio.sleep(0.005)

    async def serve(study):
        async with open_dispatcher(study.ledger, os.environ, in_daemon=True) as dispatcher:
            scheduler = dispatcher.scheduler
            await dispatcher.perform(commands.Freeze(read_design(study.edit(id="other").path)))
            await dispatcher.perform(commands.Freeze(read_design(study.edit(id="study").path), start=True))
            await until(lambda: scheduler.runs["study"].experiment.in_flight)
            amended = read_design(study.edit(instruments=NEW_PROMPT).path)
            async with anyio.create_task_group() as group:
                group.start_soon(dispatcher.perform, commands.Amend(amended, "clearer"))
                await until(lambda: scheduler.deferred.get("study"))
                await dispatcher.perform(commands.Pause("other", "its event comes first"))
                if stopping:
                    scheduler.drain()
                may_finish.set()
            return (await dispatcher.perform(commands.Follow("study", 30))).result

    monkeypatch.setattr(Replay, "apply", slow_apply)
    with Marketplace(judge=judge) as market:
        study = Study(tmp_path, market)
        assert anyio.run(serve, study).stop == ("shutdown" if stopping else "finished")
    assert study.committed() == market.bill > 0
    assert events.Amended in checked_history(study.ledger)


@pytest.mark.parametrize("amending", [False, True])
def test_a_crash_between_steps_records_nothing(tmp_path, monkeypatch, amending):
    save_ahead, crashes = projections.LedgerStore.save_ahead, []

    def keep_what_a_crash_would_leave(store, tables):
        for _ in save_ahead(store, tables):
            with closing(sqlite3.connect(":memory:")) as copy:
                store.connection.backup(copy)
                crashes.append(copy.serialize())
            yield

    with Marketplace(judge=rates_four) as market:
        study = Study(tmp_path, market)
        if amending:
            study.run()
        monkeypatch.setattr(projections.LedgerStore, "save_ahead", keep_what_a_crash_would_leave)
        command = (
            ("amend", study.edit(instruments=NEW_PROMPT).path, "--reason", "r") if amending else ("freeze", study.path)
        )
        study.cli(*command)
        history = checked_history(study.ledger)
        monkeypatch.setattr(projections.LedgerStore, "save_ahead", save_ahead)
        assert len(crashes) > 1
        for image in crashes:
            study.ledger.write_bytes(image)
            (tmp_path / "study.earmark.lock").unlink(missing_ok=True)  # the receipt of the command that did finish
            with Log(study.ledger) as log:
                assert Replay.stored(log.chain("study")) is None if amending else not log.has("study")
            study.cli(*command)
            assert [kind for kind in checked_history(study.ledger) if kind is not events.Paused] == history
