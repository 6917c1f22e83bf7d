"""A decision that fails part of the way through is not recorded, and nothing is recorded on the strength of it."""

import os
import shutil
from contextlib import suppress
from itertools import count

import anyio
import pytest

from earmark.dispatcher import commands
from earmark.dispatcher.engine.service import open_dispatcher
from earmark.dispatcher.providers import BillRow
from earmark.dispatcher.simulator import Fault, Marketplace, on_calls
from earmark.ledger.design.load import read_design
from earmark.ledger.errors import EarmarkError, StorageError
from earmark.ledger.rules import rows
from earmark.ledger.store import projections
from earmark.ledger.store.projections import LedgerStore
from tests.support import Study, rates_four, seat

STRICTER = {"budget": {"cap": "2", "headroom": "0.9"}, "seats": {"P2": seat()}}  # which settles past calls anew


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Four calls, of which two timed out. Few rows stay in memory, so that most are read again."""
    with Marketplace(judge=rates_four, faults=on_calls({2: Fault.BILLED_504, 4: Fault.BILLED_504})) as market:
        study = Study(tmp_path, market, kind="openai", items=4)
        study.run()
        study.bill = [BillRow(charge.request_id, charge.nanos) for charge in market.charges]
        monkeypatch.setattr(rows, "ROWS_IN_MEMORY", 0)
        monkeypatch.setattr(projections, "_ROWS_PER_COPY", 1)
        yield study


def perform_and_go_on(study, command):
    """In a daemon. Gives the command's error, if any."""

    async def serve():
        async with open_dispatcher(study.ledger, os.environ, in_daemon=True) as dispatcher:
            await dispatcher.perform(commands.Pause("study", "so that it is open", "P1"))
            try:
                await dispatcher.perform(command)
            except EarmarkError as error:
                with suppress(StorageError):
                    await dispatcher.perform(commands.Pause("study", "any later event"))
                return error

    return anyio.run(serve)


def decisions(study):
    return [event["kind"] for event in study.events("amended", "bill_retracted", "retry_allowed")]


@pytest.mark.parametrize("decision", ["amend", "retract", "retry"])
def test_a_read_that_fails_at_any_point_records_all_or_nothing(study, monkeypatch, decision):
    if decision == "retract":
        study.perform(commands.Reconcile("study", study.bill))
    command = {
        "amend": commands.Amend(read_design(study.edit(**STRICTER).path), "stricter"),
        "retract": commands.Retract("study", "wrong"),
        "retry": commands.Retry("study", start=False),
    }[decision]
    before, saved = (decisions(study), study.audit().spend), shutil.copy(study.ledger, study.folder / "saved")
    query, outcomes = LedgerStore.query, []

    def fail_once(store, *arguments):
        if store.run_on_writer and next(reads) == failing:
            raise StorageError("disk I/O error")
        return query(store, *arguments)

    for failing in count():
        study.ledger = shutil.copy(saved, study.folder / f"{failing}.sqlite")
        study.cli("resume", "study", "--reason", "a copy")
        with monkeypatch.context() as faulty:
            faulty.setattr(LedgerStore, "query", fail_once)
            reads = count()
            error = perform_and_go_on(study, command)
        outcomes.append((decisions(study), study.audit().spend))
        if error is None:
            break
    assert len(outcomes) > 3 and outcomes[-1] != before
    assert [one for one in outcomes if one not in (before, outcomes[-1])] == []
