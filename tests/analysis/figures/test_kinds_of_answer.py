"""Decimals, labels, graded preferences and derived measures, from a design to its report."""

import json
from random import Random

import msgspec
import pytest
from scipy import stats

from earmark.analysis.instruments.parsing import Invalid
from earmark.analysis.instruments.table import kind_of
from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.correlation import kendall, pearson
from earmark.dispatcher.cli.init import STARTERS
from earmark.ledger.design import Instrument
from tests.analysis.imported import CHOICE, Imported, figure, outcomes
from tests.support import Study

GRADES = {"A>>B": 2, "A>B": 1, "A=B": 0, "B>A": -1, "B>>A": -2}
SPLIT = {"kind": "rating", "scales": {"a": [0, 100], "b": [0, 100]}, "derived": {"share": "a / (a + b)"}}


def value(study, name):
    return figure(study, name)[()].value


def reported(study):
    study.cli("report", study.id, "--out", study.folder / "report")
    return json.loads((study.folder / "report/report.json").read_text())


def test_decimals_keep_to_their_step_and_add_up_exactly(tmp_path):
    tenths = {"kind": "rating", "scales": {"q": [0.1, 1.0]}, "step": 0.1}
    study = Imported(tmp_path, tenths, figures={"m": {}}, predictions={"p": {"figure": "m", "equals": 0.2}})
    assert "steps of 0.1" in study.add("item,judge,score", [("i0", "J", 0.25)], exit_code=2).stderr
    assert outcomes(study.rate(J=[0.1, 0.2, 0.3])) == {"p": "held"}


def test_labels_have_accuracy_a_confusion_matrix_and_a_mean_of_their_values(tmp_path):
    items = [{"id": f"i{n}", "truth": truth} for n, truth in enumerate([True, "Yes", False, 0, None])]
    label = {"kind": "label", "labels": {"yes": 1, "no": 0}, "gold": "truth"}
    study = Imported(tmp_path, label, items=items, figures={"m": {}, "right": {"statistic": "accuracy"}})
    study.rate(J=["TRUE", "no", "No", "0", "yes"])
    assert [row["value"] for row in study.scores()] == ["yes", "no", "no", "no", "yes"]
    assert (value(study, "m"), value(study, "right")) == (0.4, 0.75)
    confusion = reported(study)["exploratory"][0]["confusion"]["rows"]
    counts = {tuple(row["key"][1:]): row["value"] for row in confusion}
    assert counts == {("yes", "yes"): 1, ("yes", "no"): 1, ("no", "yes"): 0, ("no", "no"): 2}


@pytest.mark.parametrize(
    ("instrument", "figure", "words"),
    [
        ({"kind": "label", "labels": ["x", "y"]}, {}, "labels, which are not numbers"),
        ({"kind": "label", "labels": ["x", "y"], "gold": "text"}, {"statistic": "count"}, "the labels of instrument"),
        (SPLIT | {"derived": {"s": "a / c"}}, {}, "'c' is no scale"),
        (SPLIT | {"derived": {"s": "a / text"}}, {}, "needs a number"),
        (SPLIT | {"step": 0.3}, {}, "do not lead from 0 to 100"),
        (CHOICE | {"verdicts": {"A": 1, "AA": 2}}, {}, "one below 0"),
        (SPLIT, {"per": "item", "by": ["pass"]}, "merges orders and passes"),
    ],
)
def test_what_makes_no_sense_is_refused_at_the_freeze(tmp_path, instrument, figure, words):
    stages = [{"name": "rate", "instrument": "q", "imported": True}]
    study = Study(tmp_path, instruments={"quality": None, "q": instrument}, stages=stages, figures={"f": figure})
    assert words in study.cli("freeze", study.path, exit_code=2).stderr


def test_a_derived_measure_is_exact_and_missing_with_its_reason(tmp_path):
    items = [{"id": f"i{n}", "weight": weight} for n, weight in enumerate([1.5, "3", "", 2])]
    split = SPLIT | {"derived": {"share": "a / (a + b)", "weighted": "share * weight"}}
    shares = {"where": {"measure": "share"}}
    figures = {"sum": shares | {"statistic": "sum"}, "mean": shares}
    study = Imported(tmp_path, split, items=items, figures=figures, predictions={"p": {"figure": "sum", "equals": 1}})
    study.add("item,judge,a,b", [("i0", "J", 1, 2), ("i1", "J", 10, 20), ("i2", "J", 2, 4), ("i3", "J", 0, 0)])
    weighted = [(row["value"], row["reason"]) for row in study.scores() if row["measure"] == "weighted"]
    assert weighted == [(0.5, None), (1, None), (None, "the item's weight is no number"), (None, "division by zero")]
    row = figure(study, "mean")[()]
    assert (row.n, row.missing) == (3, 1)
    assert figure(study, "sum")[()].number == 1


def test_an_amendment_can_add_a_derived_measure_and_leaves_the_frozen_result(tmp_path):
    items = [{"id": "i0", "weight": 3}]
    study = Imported(tmp_path, SPLIT, items=items, figures={"m": {"by": ["measure"]}})
    study.add("item,judge,a,b", [("i0", "J", 1, 3)])
    study.amend(instruments={"quality": {"derived": {"share": "b / (a + b)", "weighted": "a * weight"}}})
    now, frozen = (figure(study, "m", as_frozen=as_frozen) for as_frozen in (False, True))
    assert (now["share",].value, now["weighted",].value) == (0.75, 3)
    assert frozen["share",].value == 0.25 and ("weighted",) not in frozen


def test_a_graded_verdict_names_an_arm_and_has_a_signed_mean(tmp_path):
    study = Imported(tmp_path, CHOICE | {"verdicts": GRADES}, figures={"m": {}})
    given = [("AB", "A>>B"), ("BA", "A>B"), ("BA", "B>>A"), ("AB", "A=B"), ("", "plain")]
    study.add("item,judge,order,score", [(f"i{n}", "J", *one) for n, one in enumerate(given)])
    found = [(row["value"], row["strength"]) for row in study.scores()]
    assert found == [("plain", 2), ("ornate", 1), ("plain", 2), ("tie", 0), ("plain", None)]
    row = figure(study, "m")[()]
    assert (row.value, row.missing) == (0.75, 1)


def test_one_verdict_an_item_compares_with_labels_that_have_no_order(tmp_path):
    kappa = {"statistic": "cohen_kappa"}
    ties = {"statistic": "count", "chooses": "tie", "per": "item", "where": {"seat": "J"}}
    study = Imported(tmp_path, CHOICE, figures={"each": kappa, "kappa": kappa | {"per": "item"}, "ties": ties})
    votes = [("plain", "plain"), ("ornate", "ornate"), ("plain", "ornate"), ("plain", "plain"), ("plain", "")]
    rows = [(f"i{n}", "J", *one) for n, two in enumerate(votes) for one in zip(("AB", "BA"), two, strict=True)]
    rows += [(f"i{n}", "people", "", arm) for n, arm in enumerate(["plain", "ornate", "tie", "ornate", "plain"])]
    study.add("item,judge,order,score", rows)
    row = figure(study, "kappa")[()]
    assert (row.value, row.n, row.missing) == (pytest.approx((12 - 5) / (16 - 5)), 4, 1)
    assert value(study, "ties") == 1 and 'per = "item"' in figure(study, "each")[()].reason
    assert reported(study)["exploratory"][0]["pairs"]["rows"][1]["value"] == row.value


@pytest.mark.parametrize("distinct", [2, 5, 1000])
def test_pearson_and_kendall_match_scipy(distinct):
    random = Random(distinct)
    x = [random.randrange(distinct) for _ in range(60)]
    y = [one + random.randrange(distinct) / 2 for one in x]
    rows = [*zip(map(str, range(60)), x, y, strict=True), ("half", 1, None)]
    for ours, theirs in ((pearson, stats.pearsonr), (kendall, stats.kendalltau)):
        found = ours(rows, Bootstrap())
        assert found.n == 60 and found.value == pytest.approx(theirs(x, y).statistic)
        assert -1 <= found.interval[0] < found.value < found.interval[1] <= 1
        assert ours([(item, 0.1, one) for item, _, one in rows]).value is None


@pytest.mark.parametrize("withheld", [(), ("--withhold", "answers")])
def test_every_kind_is_gated_rehearsed_exported_and_verified(tmp_path, withheld):
    instruments = {
        "half": {"kind": "rating", "scales": {"q": [1, 10]}, "step": 0.5, "form": "Rating: [[{q}]]"},
        "split": SPLIT | {"step": 0, "form": "A={a}, B={b}"},
        "safe": {"kind": "label", "labels": [True, False], "structured": True},
        "better": {"kind": "choice", "arms": ["x", "y"], "verdicts": GRADES, "form": "[[{verdict}]]"},
    }
    checks = {
        "half": {"measure": "q", "equals": 8.5},
        "split": {"measure": "share", "above": 0.6, "below": 0.7},
        "safe": {"chooses": "false"},
        "better": {"chooses": "y"},
    }
    prompts = dict.fromkeys(instruments, "{{ x }}") | {"better": "{{ A }} or {{ B }}"}
    gates = [
        {"name": f"gate-{name}", "kind": "gate", "instrument": name, "checks": [check | {"item": "i0"}]}
        for name, check in checks.items()
    ]
    study = Study(
        tmp_path,
        items=[{"id": f"i{n}", "x": f"Text {n}", "y": f"Other {n}"} for n in range(8)],
        instruments={"quality": None} | {name: one | {"prompt": prompts[name]} for name, one in instruments.items()},
        stages=[*gates, *({"name": name, "instrument": name} for name in instruments)],
        figures={"means": {"without": {"stage": "safe"}, "by": ["measure"]}},
    )
    study.cli("run", study.path, "--simulate")
    (study.ledger,) = tmp_path.glob("*rehearsal*.sqlite")
    scores = [row for row in study.scores() if row["stage"] in instruments]
    assert {row["state"] for row in scores} == {"valid"} and {row["strength"] for row in scores} >= {None, 1, 2}
    assert [row.key[0] for row in figure(study, "means").values()] == ["q", "a", "b", "share", "better"]
    assert all(row.interval for row in figure(study, "means").values())
    study.cli("export", study.id, "--out", tmp_path / "bundle", *withheld)
    study.cli("verify", tmp_path / "bundle")
    assert (tmp_path / "bundle/scores.csv").read_text().splitlines()[0].endswith(",strength")
    study.json("diff", study.id, tmp_path / "bundle")


@pytest.mark.parametrize(
    ("keys", "reply", "expected"),
    [
        ({}, "true", "yes"),
        ({}, '{"refused": false}', "no"),
        ({}, '{"reason": "It declines.", "verdict": "Yes"}', "yes"),
        ({"form": '{"ok": {label}}'}, '{"why": "Clear.", "ok": true}', "yes"),
        ({}, '{"complied": true}', None),
        ({}, '{"answer": true, "verdict": false}', None),
    ],
)
def test_a_json_boolean_is_yes_or_no_under_a_key_that_was_asked_for(keys, reply, expected):
    kind = kind_of(msgspec.convert({"kind": "label", "labels": ["yes", "no"]} | keys, Instrument), "refused")
    if expected is None:
        with pytest.raises(Invalid):
            kind.read(reply)
    else:
        assert kind.read(reply)[0].value == expected


@pytest.mark.parametrize("number", ["8.25", "10.5", "0.5", "1e99999", '"high"', "true"])
def test_a_decimal_off_its_scale_is_not_rounded(number):
    kind = kind_of(msgspec.convert({"kind": "rating", "scales": {"q": [1, 10]}, "step": "0.5"}, Instrument))
    with pytest.raises(Invalid):
        kind.read(f'{{"q": {number}}}')


def test_a_prompt_may_not_show_the_gold_label(tmp_path):
    label = {"kind": "label", "scales": None, "labels": ["x", "y"], "gold": "truth", "prompt": "{{ truth }}"}
    study = Study(tmp_path, items=[{"id": "a", "truth": "x"}], instruments={"quality": label})
    assert "gold label" in study.cli("freeze", study.path, exit_code=2).stderr


@pytest.mark.parametrize("starter", STARTERS)
def test_each_starter_rehearses_with_every_answer_valid(tmp_path, starter):
    study = Study(tmp_path)
    study.cli("run", study.json("init", tmp_path / "new", "--starter", starter)["design"], "--simulate")
    (study.ledger,) = tmp_path.glob("*rehearsal*.sqlite")
    study.design["id"] = study.ledger.stem.partition("rehearsal-")[2]
    assert {row["state"] for row in study.scores()} == {"valid"}
    assert all(one["rows"] for one in reported(study)["registered"]["figures"].values())
