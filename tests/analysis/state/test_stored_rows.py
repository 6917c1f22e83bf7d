"""Commands read stored rows in place of events. The rows are a cache: rebuilt on any mismatch, and audited."""

import os
import sqlite3
import threading
from contextlib import closing

import anyio
import pytest

from earmark.analysis.state.replay import MAX_UNWRITTEN_ROWS, Replay
from earmark.dispatcher import commands
from earmark.dispatcher.engine.service import open_dispatcher
from earmark.dispatcher.simulator import Fault, Marketplace, on_calls
from earmark.ledger.design.load import read_design
from earmark.ledger.errors import Refused
from earmark.ledger.rules.rows import Rows
from earmark.ledger.store import reader
from earmark.ledger.store.projections import first_difference
from earmark.ledger.store.writer import LogWriter
from tests.support import Study, rates_four


@pytest.fixture
def market():
    with Marketplace(judge=rates_four, faults=on_calls({3: Fault.BILLED_504})) as market:
        yield market


@pytest.fixture
def study(tmp_path, market):
    (study := Study(tmp_path, market)).run()
    return study


@pytest.fixture
def events_read(monkeypatch):
    """The thread that read each one."""
    read, check_chain = [], reader.check_chain

    def counting(*arguments):
        for entry in check_chain(*arguments):
            read.append(threading.current_thread())
            yield entry

    monkeypatch.setattr(reader, "check_chain", counting)
    return read


def edit(study, statement):
    with closing(sqlite3.connect(study.ledger, isolation_level=None)) as connection:
        connection.execute(statement)


def test_commands_read_no_more_of_a_larger_experiment(tmp_path, monkeypatch, events_read):
    rows_read, decode = [], Rows._decode
    monkeypatch.setattr(Rows, "_decode", lambda *arguments: rows_read.append(1) or decode(*arguments))

    def read_by_commands(items):
        with Marketplace(judge=rates_four, faults=on_calls({3: Fault.BILLED_504})) as market:
            (study := Study(tmp_path / str(items), market, items=items, concurrency=1)).run()
            events_read.clear()
            rows_read.clear()
            for command in ("pause", "resume", "retry", "run", "close"):
                study.cli(command, "study")
        assert study.status().cells.valid == items
        return len(events_read), len(rows_read)

    assert read_by_commands(10) == read_by_commands(60)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE state SET head = x'00'",
        "UPDATE state SET code = 'another release'",
        "UPDATE state SET body = 'nonsense'",
        "DELETE FROM summaries",
        "DELETE FROM state_attempts",
        "DELETE FROM state_attempts WHERE number = 4",
        "DELETE FROM state_cells WHERE number = 2",
        "DELETE FROM state_history WHERE number = 2",
        "DROP TABLE state_cells",
        "DROP INDEX state_cells_by_id",
        "ALTER TABLE state_cells ADD COLUMN newer",
    ],
)
def test_a_mismatch_is_rebuilt_and_nothing_is_bought_twice(study, market, statement):
    scores = study.scores()
    edit(study, statement)
    with reader.Log(study.ledger) as log:
        assert Replay.stored(log.chain("study")) is None
    assert study.scores() == scores
    study.run()
    with reader.Log(study.ledger) as log:
        assert Replay.stored(log.chain("study")) is not None
    assert (market.arrived, study.audit().cells.valid) == (6, 5)


@pytest.mark.parametrize(
    ("statement", "place"),
    [
        ("UPDATE state_cells SET unanswered = 2 WHERE number = 2", "row 2 of table `state_cells`"),
        ("UPDATE state_attempts SET overran = 4 WHERE number = 4", "row 4 of table `state_attempts`"),
        ("""UPDATE state SET body = CAST(replace(body, '"finished"', '"cap"') AS BLOB)""", "table `state`"),
    ],
)
def test_an_audit_names_an_edited_row_and_its_advice_mends_it(study, statement, place):
    edit(study, statement)
    assert place in study.cli("audit", "study", exit_code=1).output
    edit(study, "DELETE FROM state")
    study.cli("pause", "study")
    study.cli("audit", "study")


def test_a_killed_run_leaves_rows_that_are_caught_up_from_its_last_events(tmp_path, events_read):
    answered = MAX_UNWRITTEN_ROWS // 2 + 20  # a call changes two or three rows, so they were written once
    with Marketplace(judge=rates_four, faults=on_calls({answered + 1: Fault.STALL})) as market:
        study = Study(tmp_path, market, items=answered + 5, concurrency=1, budget={"cap": "100"})
        with study.spawn("run", study.path) as process:
            market.wait_for(answered + 1)
            process.kill()
        with reader.Log(study.ledger) as log:
            stored = Replay.stored(log.chain("study"))
            assert stored.unwritten_rows > 0
            assert len(events_read) < stored.experiment.length / 2
            assert first_difference(stored.projection(), Replay.of(log.chain("study")).projection()) is None
        assert sum(row["value"] == 4 for row in study.scores()) == answered

        edit(study, "UPDATE state_attempts SET overran = 4 WHERE number = 4")
        assert "row 4 of table `state_attempts`" in study.cli("audit", "study", exit_code=1).output
        edit(study, "UPDATE state_attempts SET overran = NULL WHERE number = 4")
        cells = study.run().status.cells
        assert (cells.valid, cells.in_doubt, market.arrived) == (answered + 4, 1, answered + 5)
    with reader.Log(study.ledger) as log:
        assert Replay.stored(log.chain("study")).unwritten_rows == 0


@pytest.mark.parametrize("table", ["state_cells", "state_attempts"])
def test_no_amendment_rests_on_rows_deleted_beside_the_writer(study, market, table):
    async def serve():
        async with open_dispatcher(study.ledger, os.environ, in_daemon=True) as dispatcher:
            await dispatcher.perform(commands.Pause("study"))
            edit(study, f"DELETE FROM {table} WHERE number = 2")
            changed = study.edit(instruments={"quality": {"prompt": "Judge: {{ text }}"}})
            with pytest.raises(Refused, match="were deleted while"):
                await dispatcher.perform(commands.Amend(read_design(changed.path), "reworded"))

    anyio.run(serve)
    assert (market.arrived, study.audit().cells.valid) == (6, 5)


def test_a_backup_by_the_first_release_is_still_a_copy_once_it_has_the_tables(study):
    for table in ("home", "state", "state_cells", "state_attempts", "state_history", "state_intervals"):
        edit(study, f"DROP TABLE {table}")
    edit(study, "PRAGMA schema_version = 1")
    LogWriter(study.ledger).close()  # it ends before its first commit
    assert "is a copy" in study.cli("run", "study", exit_code=2).output


def test_the_daemon_replays_off_its_event_loop(study, events_read):
    edit(study, "DELETE FROM state")

    async def serve():
        async with open_dispatcher(study.ledger, os.environ, in_daemon=True) as dispatcher:
            await dispatcher.perform(commands.Pause("study"))
            return dispatcher.scheduler.recorder.replay("study").experiment

    events_read.clear()
    experiment = anyio.run(serve)
    on_the_loop = events_read.count(threading.current_thread())
    assert on_the_loop < len(experiment.history) < experiment.length - 1 == len(events_read) - on_the_loop
