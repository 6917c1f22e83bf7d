"""A bill or a retraction may write its rows ahead of its events, and is still recorded whole or not at all."""

import sqlite3
from contextlib import closing

import pytest

from earmark.ledger.rules import rows
from earmark.ledger.store import projections
from earmark.ledger.store.projections import LedgerStore
from tests.dispatcher.engine.decisions.test_bill_files import bill, finished
from tests.dispatcher.engine.test_registering import checked_history


@pytest.fixture(params=["reconcile", "retract"])
def decision(request, tmp_path, monkeypatch):
    study, market = finished(tmp_path, "openai")
    command, before = ("reconcile", "study", bill(study, market)), study.committed()
    after = market.bill
    if request.param == "retract":
        study.cli(*command)
        command, before, after = ("retract", "study", "--reason", "wrong"), after, before
    assert before != after
    monkeypatch.setattr(projections, "_ROWS_PER_COPY", 2)
    monkeypatch.setattr(rows, "ROWS_IN_MEMORY", 3)
    return study, command, before, after


def test_a_crash_after_rows_were_written_ahead_records_nothing(decision, monkeypatch):
    study, command, before, after = decision
    save_ahead, crashes = LedgerStore.save_ahead, []

    def keep_what_a_crash_would_leave(store, changed):
        for _ in save_ahead(store, changed):
            with closing(sqlite3.connect(":memory:")) as copy:
                store.connection.backup(copy)
                crashes.append(copy.serialize())
            yield

    with monkeypatch.context() as watching:
        watching.setattr(LedgerStore, "save_ahead", keep_what_a_crash_would_leave)
        study.cli(*command)
    checked_history(study.ledger)
    assert study.committed() == after and len(crashes) > 2
    for image in crashes[0], crashes[-1]:
        study.ledger.write_bytes(image)
        assert study.committed() == before
        study.cli(*command)
        checked_history(study.ledger)
        assert study.committed() == after


def test_rows_that_cannot_be_written_ahead_go_with_the_events(decision, monkeypatch):
    study, command, _, after = decision
    save, tries = LedgerStore.save, []

    def fail_the_second_step(store, projection, limit=None):
        save(store, projection, limit)
        if limit:
            tries.append(limit)
            if len(tries) > 1:
                raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(LedgerStore, "save", fail_the_second_step)
    study.cli(*command)
    checked_history(study.ledger)
    assert study.committed() == after and len(tries) == 2
