"""Matching the marketplace's own bill to single attempts."""

import csv
import io

import pytest

from earmark.dispatcher.simulator import Fault, Marketplace, at_random, on_calls
from earmark.ledger import Log
from earmark.ledger.format.content import unpack
from tests.support import Study, flat, nanos, per_call, rates_four

MARKETPLACES = ["openrouter", "surplus"]
FAULTS = set(Fault) - {Fault.STALL, Fault.ENDLESS, Fault.OVERRUN, Fault.BAD_KEY, Fault.NO_CREDIT, Fault.WRONG_MODEL}


def save(tmp_path, text):
    (tmp_path / "bill.csv").write_text(text)
    return tmp_path / "bill.csv"


@pytest.mark.parametrize("by", ["api", "file"])
@pytest.mark.parametrize("kind", MARKETPLACES)
def test_after_a_faulty_run_every_attempt_with_an_id_is_billed_to_the_nano_dollar(tmp_path, kind, by):
    with Marketplace(judge=rates_four, faults=at_random(0.3, FAULTS), seed=3, other_work=5) as market:
        study = Study(tmp_path, market, kind=kind, items=120, concurrency=8)
        before = study.run().status.spend
        source = [save(tmp_path, market.bill_csv(kind))] if by == "file" else []
        first = study.json("reconcile", "study", *source)
        head = study.status().head
        second = study.json("reconcile", "study", *source)

    billed = {line.request_id: nanos(line.committed) for line in study.audit().lines if line.basis == "billed"}
    disclosed = {charge.request_id: charge.nanos for charge in market.charges if charge.disclosed}
    assert nanos(before.held) > 0
    assert nanos(before.estimated) > 0
    assert len(disclosed) > 100
    assert {request: billed.get(request) for request in disclosed} == disclosed
    assert study.committed() >= market.bill
    assert first["differing"]
    assert (second["recorded"], second["differing"], study.status().head) == (0, [], head)
    assert not market.credentials_at_signed_url


def test_a_late_bill_is_held_for_throughout_and_settled_once(tmp_path):
    with Marketplace(judge=rates_four, faults=on_calls({1: Fault.BILLED_504}), bill_lag=2) as market:
        study = Study(tmp_path, market, items=1)
        hold = study.run().status.spend.held
        committed = [study.json("reconcile", "study")["committed"] for _ in range(4)]

    assert committed[:2] == [hold, hold]
    assert list(map(nanos, committed[2:])) == [market.bill, market.bill]
    assert len(study.events("reconciled", "released")) == 2


def test_a_blank_cost_releases_nothing_and_other_work_is_not_stored(tmp_path):
    with Marketplace(judge=rates_four, faults=on_calls({1: Fault.BILLED_504})) as market:
        study = Study(tmp_path, market, items=2)
        hold = study.run().status.spend.held
    bill = market.bill_csv("openrouter", other_work=3, blank=[market.charges[0].request_id])
    result = study.json("reconcile", "study", save(tmp_path, bill))

    assert (result["matched"], result["unmatched"], study.status().spend.held) == (1, 3, hold)
    assert result["unknown"][0]["reason"] == "its row has no cost"
    others = {row["generation_id"] for row in csv.DictReader(io.StringIO(bill))} - {
        c.request_id for c in market.charges
    }
    with Log(study.ledger) as log:
        stored = b"".join(
            e.body + b"".join(c.data for c in unpack(e.attached or b"").values()) for e in log.entries("study")
        )
    assert len(others) == 3
    assert not any(request.encode() in stored for request in others)


def test_a_bill_above_the_hold_is_recorded_past_the_cap_and_named(tmp_path):
    with flat("0.50", faults=on_calls({1: Fault.BILLED_504})) as market:
        study = Study(tmp_path, market, items=1, budget={"cap": "0.10"}, seats={"P1": per_call("0.01")})
        study.run()
        assert study.json("reconcile", "study")["overruns"] == [1]

    assert (study.audit().spend.billed, study.audit().spend.remaining) == ("0.5", "-0.4")
    assert "worst case" in study.status().seats["P1"].paused


def test_a_call_with_no_id_is_shown_its_likely_row(tmp_path):
    with Marketplace(judge=rates_four, faults=on_calls({2: Fault.CUT}), cut="before_headers") as market:
        study = Study(tmp_path, market, items=3)
        study.run()
    bill = save(tmp_path, market.bill_csv("openrouter"))
    (unknown,) = study.json("reconcile", "study", bill)["unknown"]
    (row,) = unknown["likely"]
    assert row["request_id"] == market.charges[1].request_id

    study.cli("resolve", "study", 2, "--cost", row["cost"], "--request-id", row["request_id"], "--reason", "only row")
    assert study.committed() == market.bill
    assert study.json("reconcile", "study", bill)["unmatched"] == 0


def test_a_bill_saved_by_a_spreadsheet_reconciles_like_the_clean_one(tmp_path):
    with Marketplace(judge=rates_four, faults=on_calls({2: Fault.BILLED_504})) as market:
        study = Study(tmp_path, market)
        study.run()
    rows = [f"{charge.request_id};0,{charge.nanos:09d}" for charge in market.charges]
    saved = "\ufeffActivity export;\r\n;\r\nRequest_ID;COST\r\n" + "\r\n;\r\n".join(rows)

    conflicting = save(tmp_path, f"{saved}\r\n{market.charges[0].request_id};0,5")
    head = study.status().head
    assert "line 15" in study.cli("reconcile", "study", conflicting, exit_code=2).stderr
    assert study.status().head == head

    study.cli("reconcile", "study", save(tmp_path, saved))
    assert nanos(study.status().spend.billed) == study.committed() == market.bill
