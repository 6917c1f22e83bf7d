"""A pilot buys a few answers with no freeze, under the study's cap, and is never hidden."""

import json
import sqlite3
from contextlib import closing
from unittest.mock import patch

import pytest

from earmark import analysis, dispatcher
from earmark.dispatcher import commands
from earmark.dispatcher.engine.pilot_spend import PilotSpend
from earmark.dispatcher.simulator import Marketplace
from earmark.ledger.errors import BrokenLog, Refused
from earmark.ledger.rules.spend import OwnLimits
from tests.support import Study, flat, nanos, per_call, seat

CENT = nanos("0.01")


def pilot(study, size):
    return dispatcher.run(study.path, pilot=size, ledger=study.ledger)


def reworded(study, word):
    return study.edit(instruments={"quality": {"prompt": f"{word}: {{{{ text }}}}"}})


def test_a_pilot_shows_replies_readings_the_valid_share_and_the_cost_of_the_study(tmp_path):
    replies = iter(['{"clarity": 4}', "No idea \x1b[2J", '{"clarity": 6}', '{"clarity": 2}'])
    with flat("0.01", lambda _: next(replies)) as market:
        study = Study(tmp_path, market, items=50, seats={"P1": per_call("0.01")})
        shown = study.cli("run", study.path, "--pilot", 4, exit_code=3).stdout
    for words in ('| {"clarity": 6}\n  read as clarity = 6', "read as invalid", "3 of 4 replies (75%)", "about $0.50"):
        assert words in shown
    assert "\x1b" not in shown
    assert [one["id"] for one in study.json("status")] == ["study.pilot-1"]


def test_only_a_new_question_is_bought(tmp_path):
    with flat("0.01") as market:
        study = Study(tmp_path, market, items=20, seats={"P1": per_call("0.01")})
        first = pilot(study, 3).pilot.items
        assert pilot(study, 3).pilot.items == first
        pilot(study.edit(budget={"cap": "2"}, figures={"mean": {}}), 3)
        assert market.bill == 3 * CENT
        assert pilot(study, 5).pilot.items[:3] == first
        pilot(study, 2)
        assert market.bill == 5 * CENT
        assert pilot(reworded(study, "Judge"), 2).status.id == "study.pilot-2"
        assert pilot(reworded(study, "Rate"), 5).status.id == "study.pilot-1"
        assert market.bill == 7 * CENT


@pytest.mark.parametrize("limit", ["cap", "seat_cap", "budget"])
def test_pilots_and_the_run_together_stay_under_a_limit(tmp_path, limit):
    with flat("0.01") as market:
        study = Study(tmp_path, market, items=20, seats={"P1": per_call("0.01")})
        study.perform(commands.SetBudget("lab", "0.105"))
        terms = {"cap": {"budget": {"cap": "0.105"}}, "seat_cap": {"seats": {"P1": {"cap": "0.105"}}}}
        study.edit(**terms.get(limit, {"budget": {"join": ["lab"]}}))
        pilot(study, 4)
        pilot(reworded(study, "Judge"), 4)
        assert not dispatcher.plan(study.path, ledger=study.ledger).headroom[-1].covers_worst_case
        assert study.run().status.cells.valid == 2
        assert market.bill == 10 * CENT
    assert study.committed() == 2 * CENT


def test_a_late_bill_of_a_pilot_counts_against_the_study(tmp_path):
    with flat("0.01") as market:
        study = Study(tmp_path, market, items=20, seats={"P1": per_call("0.01")}, budget={"cap": "0.105"})
        pilot(study, 2)
        dispatcher.freeze(study.path, ledger=study.ledger)
        study.perform(commands.Resolve("study.pilot-1", 1, "0.06", "the invoice"))
        assert nanos(study.status().spend.remaining) == nanos("0.035")
        assert study.run().status.cells.valid == 3


@pytest.mark.parametrize("left_out_of", ["the limits", "the log"])
def test_an_audit_finds_a_call_that_ignored_the_pilots(tmp_path, left_out_of):
    on = OwnLimits.on
    bugs = {
        "the limits": patch.object(OwnLimits, "on", lambda *given: on(*given)[1:]),
        "the log": patch.object(PilotSpend, "due", return_value=None),
    }
    with flat("0.01") as market:
        study = Study(tmp_path, market, items=8, seats={"P1": per_call("0.01")}, budget={"cap": "0.105"})
        pilot(study, 2)
        dispatcher.freeze(study.path, ledger=study.ledger)
        with bugs[left_out_of]:
            study.perform(commands.Resolve("study.pilot-1", 1, "0.06", "the invoice"))
            study.run()
    with pytest.raises(BrokenLog, match="pilots"):
        study.audit()


@pytest.mark.parametrize("withhold", [(), ("materials",), ("answers",)])
def test_the_freeze_status_report_and_bundle_list_the_pilots_and_pool_nothing(tmp_path, withhold):
    with flat("0.01") as market:
        study = Study(tmp_path, market, seats={"P1": per_call("0.01")}, figures={"mean": {}})
        seen = ", ".join(pilot(study, 2).pilot.items)
        frozen = study.cli("freeze", study.path).output
        study.run()
        assert market.bill == 8 * CENT
    study.amend(title="Renamed")
    assert len(study.scores()) == len(study.scores(as_frozen=True)) == 6
    bundle = tmp_path / "bundle"
    study.cli("export", "study", "--out", bundle, *(f"--withhold={one}" for one in withhold))
    analysis.verify(bundle)
    files = [(bundle / name).read_text() for name in ("README.md", "report/report.md", "report/report.html")]
    for text in (frozen, study.cli("status", "study").stdout, *files):
        assert "study.pilot-1" in text and seen in text
    assert json.loads((bundle / "report/report.json").read_text())["status"]["pilots"][0]["items"] == seen.split(", ")


def test_nothing_is_piloted_after_the_freeze_or_in_another_ledger(tmp_path):
    with flat("0.01") as market:
        study = Study(tmp_path, market, seats={"P1": per_call("0.01")})
        pilot(study, 2)
        for size in (2, None):
            with pytest.raises(Refused, match="pilots of this design are in"):
                dispatcher.run(study.path, pilot=size, ledger=tmp_path / "other.sqlite")
        dispatcher.freeze(study.path, ledger=study.ledger)
        assert "study is frozen" in study.cli("run", study.path, "--pilot", 3, exit_code=2).stderr
        assert "closed" in study.cli("run", "study.pilot-1", exit_code=2).stderr
        with pytest.raises(Refused, match="study is frozen in"):
            dispatcher.run(study.path, pilot=3, ledger=tmp_path / "other.sqlite")
        assert market.bill == 2 * CENT


@pytest.mark.parametrize("size", [0, -1, 1.5, "3", True])
def test_a_size_must_be_a_whole_number_above_zero(tmp_path, size):
    with pytest.raises(Refused, match="pilot"):
        pilot(Study(tmp_path), size)


def test_a_pilot_writes_passes_gates_and_leaves_batches_out(tmp_path):
    items = [{"id": f"i{n}", "text": f"Passage {n}.", "fixture": n < 2} for n in range(12)]
    real = {"where": {"fixture": False}}
    check = {"item": "i0", "measure": "clarity", "at_least": 2}
    with Marketplace(judge=lambda _: '{"clarity": 4}') as market:
        study = Study(
            tmp_path,
            market,
            items=items,
            kind="openai",
            seats={"P1": seat(batch=True), "W": seat(role="writer", batch=True)},
            instruments={
                "write": {"kind": "generation", "prompt": "Answer: {{ text }}"},
                "judge": {"kind": "rating", "prompt": "Rate: {{ W }}", "scales": {"clarity": [1, 7]}},
            },
            stages=[
                {
                    "name": "gate",
                    "kind": "gate",
                    "instrument": "quality",
                    "where": {"fixture": True},
                    "checks": [check],
                },
                {"name": "write", "instrument": "write"} | real,
                {"name": "judge", "instrument": "judge"} | real,
            ],
        )
        result = pilot(study, 3)
    assert result.missing == []
    assert (result.pilot.valid, result.pilot.study_cells, result.pilot.study_items) == (2 + 3 + 3, 22, 10)
    assert not [event for event in study.json("log", "study.pilot-1") if "batch" in event["kind"]]


def test_a_mended_pattern_lifts_the_pause_and_rereads_for_free(tmp_path):
    with flat("0.01", lambda _: "Somewhat clear: I say four (4) of 7, not 5.") as market:
        study = Study(tmp_path, market, items=20, seats={"P1": per_call("0.01")})
        shown = study.cli("run", study.path, "--pilot", 8, exit_code=3).stdout
        assert "paused" in shown and "earmark amend" not in shown
        result = pilot(study.edit(instruments={"quality": {"pattern": r"\((\d)\)"}}), 8)
        assert (result.status.id, result.pilot.valid, market.bill) == ("study.pilot-1", 8, 8 * CENT)


def test_a_copy_that_may_lack_a_pilots_calls_takes_no_freeze_or_pilot_until_it_is_resumed(tmp_path):
    with flat("0.01") as market:
        study = Study(tmp_path, market, seats={"P1": per_call("0.01")})
        pilot(study, 2)
        study.cli("backup", copy := tmp_path / "copy.sqlite")
        study.ledger = copy
        for size in (3, None):
            with pytest.raises(Refused, match=r"earmark resume study\.pilot-1"):
                pilot(reworded(study, "Judge"), size)
        assert market.bill == 2 * CENT
        study.perform(commands.Resume("study.pilot-1"))
        assert nanos(study.run().status.spend.pilots) == 2 * CENT


def test_an_edit_to_the_items_buys_only_the_drawn_ones_that_changed(tmp_path):
    items = {f"i{n}": f"Passage {n}." for n in range(20)}

    def pilot_again():
        study.write_items({"id": name, "text": text} for name, text in items.items())
        before, result = len(market.charges), pilot(study, 3)
        assert result.status.id == "study.pilot-1" and result.complete
        return result.pilot.items, [charge.text for charge in market.charges[before:]]

    with flat("0.01") as market:
        study = Study(tmp_path, market, seats={"P1": per_call("0.01")})
        drawn, _ = pilot_again()
        items[min(set(items) - set(drawn))] = "Not drawn."
        assert pilot_again() == (drawn, [])
        items[drawn[0]] = "Mended."
        assert pilot_again() == (drawn, ["Rate: Mended."])
        items |= {f"new{n}": f"Added {n}." for n in range(40)}
        seen, bought = pilot_again()
        assert seen[:3] == drawn and sorted(bought) == sorted(f"Rate: {items[one]}" for one in seen[3:]) != []
        study.write_items({"id": name, "text": text} for name, text in items.items() if name != drawn[0])
        assert pilot(study, 3).status.id == "study.pilot-2"
        dispatcher.freeze(study.path, ledger=study.ledger)
    listed, _ = study.status().pilots
    assert (listed.items, nanos(listed.committed)) == (seen, (len(seen) + 1) * CENT)
    analysis.audit("study.pilot-1", ledger=study.ledger)


@pytest.mark.parametrize("kind", ["frozen", "reserved"])
@pytest.mark.parametrize("summary_lost", [False, True])
def test_a_damaged_pilot_still_counts_and_its_study_can_be_planned_and_audited(tmp_path, kind, summary_lost):
    with flat("0.01") as market:
        study = Study(tmp_path, market, seats={"P1": per_call("0.01")}, budget={"cap": "0.05"})
        pilot(study, 2)
        with closing(sqlite3.connect(study.ledger, isolation_level=None)) as connection:
            connection.execute("DROP TRIGGER events_no_update")
            connection.execute("UPDATE events SET body = body || ' ' WHERE kind = ?", (kind,))
            if summary_lost:
                connection.execute("DELETE FROM summaries")
        planned = dispatcher.plan(study.edit(budget={"cap": "0.2"}).path, ledger=study.ledger).headroom[0]
        assert study.run().complete
    assert nanos(planned.committed) == nanos(study.audit().spend.pilots) >= 2 * CENT
    with pytest.raises(BrokenLog):
        analysis.audit("study.pilot-1", ledger=study.ledger)


def test_a_pilot_says_how_many_replies_were_valid_only_when_asked_again(tmp_path):
    replies = iter(['{"clarity": 4}', "No idea", '{"clarity": 6}', '{"clarity": 2}'])
    with flat("0.01", lambda _: next(replies)) as market:
        study = Study(tmp_path, market, items=50, seats={"P1": per_call("0.01")}, failures={"ask_again": 9})
        shown = study.cli("run", study.path, "--pilot", 3).stdout
    assert "3 of 3 replies (100%), 1 of them only when asked again." in shown
    plan = dispatcher.plan(study.path, ledger=study.ledger)
    assert (nanos(plan.expected), nanos(plan.worst_case)) == (50 * CENT, 625 * CENT)


def test_a_rehearsed_pilot_leaves_no_trace_in_the_real_ledger(tmp_path):
    study = Study(tmp_path, items=20)
    shown = study.cli("run", study.path, "--pilot", 3, "--simulate").stdout
    assert "3 of 3 replies" in shown and "This was a rehearsal" in shown
    assert not study.ledger.exists() and not list(tmp_path.glob("*.earmark.lock"))
