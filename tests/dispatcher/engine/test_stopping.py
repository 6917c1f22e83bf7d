"""A stage that stops once it is settled, on the real scheduler."""

import json
from statistics import mean

import pytest

from earmark import analysis, dispatcher
from earmark.analysis.statistics.betting import Draw, SideOfBar
from earmark.dispatcher import commands
from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.simulator import Marketplace, Model
from earmark.ledger.errors import BrokenLog, Refused
from earmark.ledger.format import events
from tests.stepping import Stepper, reply
from tests.stopping import (
    STAGE,
    freeze,
    rated,
    results,
    run_out_of_order,
    share_of_bill,
    stopping_study,
    verdict_at_the_mean,
)
from tests.support import Study, seat


def mostly_good(item):
    return rated(int(item % 10 > 0))


def stopped(folder, **changes):
    study = freeze(stopping_study(folder, **changes))
    return study, run_out_of_order(study, mostly_good)


def order_of(study):
    return list(dict.fromkeys(row["item"] for row in study.scores()))


def test_a_clear_answer_stops_the_stage_and_the_rest_is_dropped(tmp_path):
    study, result = stopped(tmp_path, figures={"spread": {"statistic": "drift"}}, stages=[STAGE | {"passes": 2}])
    cells, found = result.status.cells, results(study)
    assert result.complete and result.status.state == "complete"
    assert cells.valid < 80 and cells.dropped == 400 - cells.valid == found.stops[0].saving.calls_saved
    assert found.outcomes() == {"good": "held"}
    (row,), (other,) = found.figures["quality"].rows, found.figures["spread"].rows
    assert row.interval[0] < 0.9 < row.interval[1] and "these 200 items only" in row.interval_note
    assert other.interval is None and "not valid" in other.interval_note
    assert study.audit().cells == cells
    assert run_out_of_order(study, mostly_good).status.attempts == result.status.attempts


def test_a_wide_gap_costs_a_small_share_of_the_bill(tmp_path):
    shares, verdicts = zip(*(share_of_bill(tmp_path / str(seed), 0.25, seed) for seed in range(3)), strict=True)
    assert mean(shares) <= 0.08 and set(verdicts) == {"held"}


@pytest.mark.parametrize("seed", range(6))
def test_slow_and_missing_replies_and_crashes_add_no_wrong_verdict(tmp_path, seed):
    """It may err only on an order that would mislead the test with every reply present."""
    verdict = verdict_at_the_mean(tmp_path, seed)
    faultless = SideOfBar(0.5, 60, 0.05)
    for item in order_of(Study(tmp_path)):
        faultless.add(Draw(int(item[1:]) % 2, int(item[1:]) % 2))
    assert verdict != "held" or faultless.above


def test_the_order_follows_the_salt_and_keeps_clusters_together(tmp_path):
    items = [{"id": f"i{n}", "text": f"Passage number {n}.", "talk": n % 10} for n in range(40)]
    orders = []
    for name in "ab":
        study = stopping_study(tmp_path / name, items, analysis={"cluster": "talk"}, covariates=["talk"])
        dispatcher.freeze(study.path, ledger=study.ledger)
        orders.append(order_of(study))
    assert orders[0] != orders[1]
    assert all(len({item[-1] for item in orders[0][at : at + 4]}) == 1 for at in range(0, 40, 4))


def test_missing_replies_count_against_both_verdicts(tmp_path):
    """Every score that arrives is 1, and the others could all be 0."""
    study = freeze(stopping_study(tmp_path, 40, bar=0.9))
    result = run_out_of_order(study, lambda item: rated(1) if item % 5 else reply("No rating."))
    assert result.status.attempts == 40 and results(study).outcomes() == {"good": "indeterminate"}


def test_with_every_reply_and_no_stop_the_full_mean_decides(tmp_path):
    study = freeze(stopping_study(tmp_path, 20, predictions={"good": {"above": None, "at_least": 0.5}}))
    assert run_out_of_order(study, lambda item: rated(item % 2)).status.cells.valid == 20
    assert results(study).outcomes() == {"good": "held"}


def test_several_claims_share_alpha_and_all_must_settle(tmp_path):
    study, _ = stopped(
        tmp_path,
        seats={"P2": seat()},
        stages=[STAGE | {"stop_when_settled": ["good", "poor"]}],
        figures={"quality": {"by": ["seat"]}},
        predictions={"poor": {"figure": "quality", "where": {"seat": "P2"}, "below": 0.7}},
    )
    good, poor = results(study).verdicts
    assert (good.verdict, poor.verdict) == ("held", "failed")
    assert "at most 1.25%" in good.evidence[1] and "at most 2.5%" in poor.evidence[1]


def test_a_claim_on_the_interval_is_about_items_in_general(tmp_path):
    study, _ = stopped(tmp_path, predictions={"good": {"on": "interval"}})
    found = results(study)
    assert found.outcomes() == {"good": "held"} and "items in general" in found.verdicts[0].evidence[1]
    assert found.figures["quality"].rows[0].interval[0] >= 0.499


def test_a_paired_contrast_stops_with_the_sign_of_the_difference(tmp_path):
    study = stopping_study(
        tmp_path,
        seats={"P2": seat("acme/other")},
        figures={"quality": {"statistic": "contrast", "between": {"seat": ["P1", "P2"]}}},
        bar=0,
    )

    def provider(now, body):
        model = json.loads(body)["model"]
        return reply(json.dumps({"clarity": int(model == "acme/other")}), model=model)

    with Stepper(freeze(study), provider) as writer:
        assert writer.run().status.attempts < 40
    assert results(study).outcomes() == {"good": "failed"}


def test_a_cell_that_is_always_rate_limited_does_not_hold_up_the_stop(tmp_path):
    study = freeze(stopping_study(tmp_path))
    second = int(order_of(study)[1][1:])
    result = run_out_of_order(study, lambda item: Response(429, {}, b"{}") if item == second else rated(1))
    assert result.complete and results(study).outcomes() == {"good": "held"}
    study.audit()


def test_a_run_that_meets_the_cap_first_gives_no_verdict(tmp_path):
    study = freeze(stopping_study(tmp_path, budget={"cap": "0.003"}, bar=0.85))
    assert run_out_of_order(study, mostly_good).stop == "cap"
    assert results(study).outcomes() == {"good": "indeterminate"}


@pytest.mark.parametrize(
    "changes",
    [
        {"predictions": {"good": {"above": 0.4}}},
        {"figures": {"quality": {"where": {"item": ["i1", "i2"]}}}},
        {"analysis": {"confidence": 0.5}},
        {"instruments": {"quality": {"prompt": "Rate kindly: {{ text }}"}}},
        {"stages": [STAGE | {"passes": 2}]},
    ],
)
def test_an_amendment_cannot_change_what_the_stop_rests_on(tmp_path, changes):
    with pytest.raises(Refused, match="only on the terms that were frozen"):
        freeze(stopping_study(tmp_path, 10)).amend(**changes)


def test_an_amendment_cannot_add_a_stop(tmp_path):
    study = freeze(stopping_study(tmp_path, 10, stages=[STAGE | {"stop_when_settled": []}]))
    with pytest.raises(Refused, match="only on the terms that were frozen"):
        study.amend(stages=[STAGE])


def test_other_amendments_leave_the_stop_and_giving_it_up_leaves_the_result_as_frozen(tmp_path):
    study, result = stopped(tmp_path)
    frozen = results(study)
    study.amend(budget={"cap": "200"}, seats={"P1": {"max_tokens": 60}}, covariates=["text"])
    assert study.status().cells == result.status.cells
    study.amend(stages=[STAGE | {"stop_when_settled": []}], predictions={"good": {"above": 0.95}})
    assert results(study).figures["quality"].rows[0].interval is None
    assert run_out_of_order(study, mostly_good).status.cells.valid == 200
    assert results(study).outcomes() == {"good": "failed"}
    assert results(study, as_frozen=True).verdicts == frozen.verdicts
    study.audit()


@pytest.mark.parametrize(("clusters", "fault"), [(1, "do not settle"), (150, "had ended")])
def test_the_audit_rejects_a_stop_that_was_not_due(tmp_path, clusters, fault):
    study = freeze(stopping_study(tmp_path))
    with Stepper(study, lambda now, body: rated(1)) as writer:
        writer.run(until=0.1)
        recorder = writer.scheduler.recorder
        recorder.record(recorder.replay("study"), events.Settled("rate", clusters))
    with pytest.raises(BrokenLog, match=fault):
        study.audit()


@pytest.mark.parametrize("withhold", [(), ("materials",), ("answers",)])
def test_a_stop_verifies_from_a_bundle(tmp_path, withhold):
    study, _ = stopped(tmp_path)
    analysis.export("study", tmp_path / "bundle", ledger=study.ledger, withhold=withhold)
    found = analysis.verify(tmp_path / "bundle")
    assert [one.verdict for one in found.verdicts] == ([] if "answers" in withhold else ["held"])
    assert any("settled each stage" in line for line in found.unchecked) == ("answers" in withhold)


def test_the_run_exits_0_and_one_command_buys_the_rest(tmp_path):
    with Marketplace({}, lambda question: '{"clarity": 1}', any_model=Model()) as market:
        study = stopping_study(tmp_path, 60, market=market)
        assert "were saved" in study.cli("run", study.path).output
        assert study.status().cells.dropped > 30
        with pytest.raises(Refused, match="nothing to retry"):
            study.perform(commands.Retry("study"))
        study.cli("run", "study", "--to-end")
    assert study.audit().cells.valid == study.status().attempts == 60
    assert not results(study).stops and results(study).outcomes() == {"good": "held"}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"figures": {"quality": {"statistic": "sd"}}}, "it is sd"),
        ({"figures": {"quality": {"by": ["model"]}}}, "until a reply arrives"),
        ({"predictions": {"good": {"above": 3}}}, "outside what quality can be"),
        ({"predictions": {"good": {"above": None, "equals": 0.5}}}, "must put"),
        ({"predictions": None, "figures": None}, "good"),
        ({"stages": [STAGE, {"name": "again", "instrument": "quality"}]}, "that stage alone"),
        ({"providers": {"market": {"kind": "openai"}}, "seats": {"P1": {"batch": True}}}, "before any is read"),
    ],
)
def test_a_claim_that_cannot_stop_is_refused_at_the_freeze(tmp_path, changes, cause):
    with pytest.raises(Refused, match=f"stop_when_settled.*{cause}"):
        freeze(stopping_study(tmp_path, 5, **changes))


@pytest.mark.parametrize("per", ["score", "item"])
def test_judging_of_generated_texts_stops_and_the_writers_are_bought_whole(tmp_path, per):
    def answer(question):
        if question.model != "acme/judge":
            return "" if "number 7." in question.text else f"Text by {question.model}."
        return "A" if question.text.index("acme/good") < question.text.index("acme/poor") else "B"

    with Marketplace({}, answer, any_model=Model()) as market:
        study = stopping_study(
            tmp_path,
            40,
            market=market,
            seats={name: seat(f"acme/{name}", role="writer") for name in ("good", "poor")},
            instruments={
                "answer": {"kind": "generation", "prompt": "{{ text }}"},
                "better": {"kind": "choice", "arms": ["good", "poor"], "prompt": "{{ A }} or {{ B }}"},
                "quality": None,
            },
            stages=[{"name": "write", "instrument": "answer"}, STAGE | {"instrument": "better"}],
            figures={"quality": {"statistic": "win_rate", "per": per}},
            predictions={"good": {"where": {"arm": "good"}}},
        )
        seats = freeze(study).run().status.seats
    assert seats["good"].cells.valid == 39 and seats["P1"].cells.valid < 40
    assert results(study).outcomes() == {"good": "held"}
    study.audit()
