"""What must hold before money is spent on a stage, and what the design says to do when a call goes wrong."""

import json
import sys

import pytest

from earmark.dispatcher import commands
from earmark.dispatcher.simulator import Fault, Marketplace, Model, on_calls
from earmark.ledger.errors import Refused
from earmark.ledger.format.events import Runner
from tests.support import Study, rates_four, seat

RATE = {"name": "rate", "instrument": "quality"}
CHECKS = [
    {"item": "good", "measure": "clarity", "at_least": 5},
    {"item": "bad", "measure": "clarity", "at_most": 3},
    {"item": "good", "measure": "clarity", "minus": {"item": "bad"}, "above": 3},
]
CRITIC = {"seats": {"C": seat("acme/critic", role="critic", max_tokens=200)}, "critic": {"seat": "C"}}


def market_of(judge=rates_four, faults=None):
    return Marketplace(judge=judge, faults=faults, any_model=Model())


def calls(market, model):
    return [one.question for one in market.requests if one.question.model == model]


def gated(folder, market, kind="gate", **changes):
    fixtures = {"name": "fixtures", "kind": kind, "instrument": "quality", "items": "fixtures.jsonl", "checks": CHECKS}
    study = Study(folder, market, seats={"P2": seat("acme/other")}, stages=[fixtures, RATE], **changes)
    study.write_items([{"id": name, "text": f"A {name} one."} for name in ("good", "bad")], "fixtures.jsonl")
    return study


def other_gives(good, bad):
    def judge(question):
        scores = (good, bad) if question.model == "acme/other" else (7, 1)
        return json.dumps({"clarity": scores["bad" in question.text]})

    return judge


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize(
    ("scores", "calls_made", "missed"),
    [((4, 4), 1, "at "), ((5, 2), 2, "good minus bad: above 3"), ((9, 9), 1, "clarity of")],
)
def test_a_failed_gate_halts_that_seat_alone_at_its_first_miss(tmp_path, concurrency, scores, calls_made, missed):
    with market_of(other_gives(*scores)) as market:
        study = gated(tmp_path, market, concurrency=concurrency)
        result = study.run()
        study.run()
    assert (len(calls(market, "acme/judge")), len(calls(market, "acme/other"))) == (8, calls_made)
    assert result.status.seats["P2"].halted and result.status.seats["P2"].cells.dropped == 8 - calls_made
    assert missed in next(group.reason for group in result.missing if group.state == "dropped")
    assert study.committed() == market.bill


def test_a_failed_control_is_recorded_and_halts_nobody(tmp_path):
    with market_of(other_gives(4, 4)) as market:
        study = gated(tmp_path, market, kind="control")
        assert study.run().complete
    judged = {event["body"]["seat"]: event["body"] for event in study.events("gate_judged")}
    assert judged["P1"]["passed"] and len(judged["P2"]["missed"]) == 3


def test_a_halt_is_put_down_to_the_gate_and_not_to_a_control_that_failed_before_it(tmp_path):
    with market_of(other_gives(4, 4)) as market:
        study = gated(tmp_path, market)
        gate = study.design["stages"][0]
        result = study.edit(stages=[gate | {"name": "planted", "kind": "control"}, gate, RATE]).run()
    (dropped,) = result.missing
    assert dropped.reason.startswith("halted by gate fixtures,")


def test_a_gate_waits_for_a_failed_call_to_be_retried(tmp_path):
    with market_of(other_gives(7, 1), on_calls({1: Fault.BILLED_504})) as market:
        study = gated(tmp_path, market)
        result = study.run()
        assert len(calls(market, "acme/judge")) == 2 and not result.status.seats["P1"].halted
        assert any("not yet passed gate" in group.reason for group in result.missing)
        study.cli("retry", study.id)


def test_a_gate_on_a_choice_needs_the_right_arm_in_both_orders(tmp_path):
    better = {"kind": "choice", "prompt": "{{ A }}|{{ B }}", "arms": ["text", "damaged"]}
    gate = {"name": "gate", "kind": "gate", "instrument": "better", "checks": [{"item": "x", "chooses": "text"}]}

    def judge(question):
        return "A" if question.model == "acme/other" or question.text.startswith("Whole") else "B"

    with market_of(judge) as market:
        items = [{"id": "x", "text": "Whole.", "damaged": "Whl."}]
        seats = {"P2": seat("acme/other")}
        result = Study(tmp_path, market, items=items, seats=seats, instruments={"better": better}, stages=[gate]).run()
    assert {name: one.halted for name, one in result.status.seats.items()} == {"P1": False, "P2": True}


@pytest.mark.parametrize(("barrier", "sent"), [(True, 6), (False, 12)])
def test_a_barrier_holds_later_stages_until_every_cell_has_a_reply(tmp_path, barrier, sent):
    with market_of(faults=on_calls({3: Fault.BILLED_504})) as market:
        study = Study(tmp_path, market, concurrency=4, stages=[RATE | {"barrier": barrier}, RATE | {"name": "again"}])
        study.run()
        assert market.arrived == sent
        assert study.json("retry", study.id)["cells"]["valid"] == 12


def test_an_unfinished_second_pass_is_dropped_for_every_item_until_the_limit_is_raised(tmp_path):
    def passes():
        return [row["pass"] for row in study.scores() if row["value"] is not None]

    with Marketplace({"acme/judge": Model(flat="0.002")}, rates_four) as market:
        stages = [RATE | {"passes": 2, "at_cap": "drop_unfinished_pass"}]
        study = Study(tmp_path, market, budget={"stop_at": "0.016"}, stages=stages)
        assert (study.run().stop, market.arrived, passes()) == ("stop_line", 8, [1] * 6)
        study.amend(labels=["provisional"])
        assert passes() == [1] * 6
        study.amend(budget={"stop_at": "0.5"})
        assert study.run().complete
    assert (market.arrived, len(passes())) == (12, 12)


def critic_says(reply):
    return lambda question: reply if question.model == "acme/critic" else rates_four(question)


def test_judging_waits_for_a_disposition_of_each_blocking_finding(tmp_path):
    findings = [{"blocking": blocking, "text": "A flaw."} for blocking in (True, False, True)]
    with market_of(critic_says(json.dumps({"verdict": "amend", "findings": findings}))) as market:
        study = Study(
            tmp_path, market, concurrency=8, protocol="Hide ornate.", blinding={"banned": ["ornate"]}, **CRITIC
        )
        assert "earmark dispose study F3" in study.cli("run", study.path, exit_code=3).stdout
        assert "Hide ornate." in market.requests[0].question.text
        assert study.committed() == market.bill > 0

        study.cli("dispose", study.id, "F9", "accept", "--reason", "so", exit_code=2)
        study.cli("dispose", study.id, "F1", "accept", "--reason", "the prompt is mended")
        assert study.amend(instruments={"quality": {"prompt": "Please rate: {{ text }}"}}).seen.describe() == "nothing"
        study.cli("run", study.path, exit_code=3)
        assert market.arrived == 1
        study.cli("dispose", study.id, "f3", "reject", "--reason", "out of scope")
        study.cli("run", study.path)
    assert (len(calls(market, "acme/critic")), market.arrived) == (1, 7)


def test_an_unreadable_critique_blocks_and_removing_the_critic_does_not_clear_it(tmp_path):
    with market_of(critic_says("Looks dreadful.")) as market:
        study = Study(tmp_path, market, **CRITIC)
        study.run()
        study.amend(critic=None)
        assert (study.run().status.open_findings, market.arrived) == (1, 1)


def test_material_checks_run_at_the_freeze_and_before_a_run_without_the_key(tmp_path):
    script = "import os, sys; print('key', os.environ.get('MARKET_KEY')); sys.exit(not os.path.exists('ready'))"
    with market_of() as market:
        study = Study(tmp_path, market, checks=[{"name": "ready", "command": [sys.executable, "-S", "-c", script]}])
        assert "key None" in study.cli("freeze", study.path, exit_code=2).stderr
        assert not study.ledger.exists()
        (tmp_path / "ready").touch()
        study.cli("freeze", study.path)
        (tmp_path / "ready").unlink()
        study.cli("run", study.path, exit_code=2)
        study.cli("run", study.id, exit_code=2)
        assert market.arrived == 0
        (tmp_path / "ready").touch()
        study.cli("run", study.path)
    assert [event["body"]["exit_code"] for event in study.events("materials_checked")] == [0, 1, 0]


def test_a_run_by_id_is_refused_after_a_check_has_failed_at_a_second_freeze(tmp_path):
    (ready := tmp_path / "ready").touch()
    with market_of() as market:
        study = Study(tmp_path, market, checks=[{"name": "ready", "command": "test -e ready"}])
        study.cli("freeze", study.path)
        ready.unlink()
        study.cli("freeze", study.path, exit_code=2)
        assert "ready has not passed" in study.cli("run", study.id, exit_code=2).stderr
        assert market.arrived == 0
        ready.touch()
        study.cli("freeze", study.path)
        study.cli("run", study.id)


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ({"command": "./no-such-check"}, "could not be started"),
        ({"command": [sys.executable, "-c", "import time; time.sleep(60)"], "timeout": 0.05}, "did not finish"),
    ],
)
def test_a_material_check_that_cannot_finish_has_failed(tmp_path, check, cause):
    study = Study(tmp_path, checks=[{"name": "mine"} | check])
    assert cause in study.cli("freeze", study.path, exit_code=2).stderr


def test_a_length_finish_is_tried_once_at_the_larger_allowance(tmp_path):
    with market_of(faults=on_calls(dict.fromkeys((1, 3, 4), Fault.TRUNCATED))) as market:
        study = Study(tmp_path, market, items=2, failures={"length_retry_tokens": 400})
        cells = study.run().status.cells
        study.run()
    assert [one.question.body["max_tokens"] for one in market.requests] == [50, 400, 50, 400]
    assert (cells.valid, cells.invalid, study.committed()) == (1, 1, market.bill)


def test_explicit_retries_are_identical_and_counted_for_each_cell(tmp_path):
    with market_of(faults=lambda question: Fault.BILLED_504) as market:
        study = Study(tmp_path, market, items=1, failures={"retries": 1})
        study.run()
        study.cli("retry", study.id, exit_code=3)
        assert "used up" in study.cli("retry", study.id, exit_code=2).stderr
    first, second = market.requests
    assert first.question.body == second.question.body


def test_a_seat_can_stop_at_its_first_failure_while_another_goes_on(tmp_path):
    def faults(question):
        return Fault.BILLED_504 if question.number in (3, 4) else None

    with market_of(faults=faults) as market:
        seats = Study(tmp_path, market, seats={"P2": seat("acme/other", on_failure="stop_seat")}).run().status.seats
    assert [(one.cells.valid, one.cells.failed, one.cells.pending) for one in seats.values()] == [(5, 1, 0), (1, 1, 4)]


def test_pause_resume_and_close_are_obeyed(tmp_path):
    with market_of() as market:
        study = Study(tmp_path, market, seats={"P2": seat("acme/other")})
        study.cli("freeze", study.path)
        study.perform(commands.Pause(study.id, "think", "P2"))
        study.perform(commands.Pause(study.id, "think"))
        assert (study.run().stop, market.arrived) == ("paused", 0)
        study.cli("resume", study.id)
        study.run()
        study.cli("close", study.id, "--reason", "enough")
        for act in (study.run, lambda: study.amend(concurrency=2)):
            with pytest.raises(Refused, match="closed"):
                act()
    assert (len(calls(market, "acme/judge")), market.arrived) == (6, 6)


def test_a_changed_runner_is_logged_on_resume(tmp_path, monkeypatch):
    with market_of(faults=on_calls({1: Fault.BILLED_504})) as market:
        study = Study(tmp_path, market, items=2)
        study.run()
        monkeypatch.setattr("earmark.dispatcher.engine.scheduler.this_runner", lambda: Runner("9.9", "ab" * 32))
        study.cli("retry", study.id)
    first, second = (event["body"]["runner"] for event in study.events("run_started"))
    assert first == study.events("frozen")[0]["body"]["registration"]["runner"]
    assert second == {"version": "9.9", "source_hash": "ab" * 32}
