"""A corrected figure claims no more than its labels support."""

import csv
import json

import numpy as np
import pytest

import earmark
from benchmarks.correction import measure
from tests.analysis.imported import figure, outcomes
from tests.sheets import Sampled, fill, number_in, sheet_of

FIGURES = {"fixed": {"corrected_by": "people"}, "raw": {}}
CLAIM = {"high": {"figure": "fixed", "above": 3.5, "on": "interval"}}
LOW = {n: 1 + n % 5 for n in range(200)}  # people give one point more, so their mean is 4


def truth(prompt):
    return LOW[number_in(prompt)] + 1


def study_of(folder, judged=LOW, **changes):
    return Sampled(folder, **{"figures": FIGURES, "predictions": CLAIM} | changes).frozen().judge(judged)


def test_a_steady_bias_is_removed_reported_and_verified(tmp_path):
    judged = {n: 1 + 4 * (n % 2) for n in LOW}  # so far apart that the judge saves labels, whichever items are drawn
    study = study_of(tmp_path, judged)
    assert outcomes(study) == {"high": "indeterminate"}
    fill(study, lambda prompt: judged[number_in(prompt)] + 1)
    assert outcomes(study) == {"high": "held"}
    study.cli("report", study.id, "--out", tmp_path / "report")
    figures = json.loads((tmp_path / "report/report.json").read_text())["registered"]["figures"]
    (row,), (raw,) = figures["fixed"]["rows"], figures["raw"]["rows"]
    own = row["correction"]
    assert (row["value"], row["n"], own["judge"], own["items"], raw["value"], raw["n"]) == (4, 60, 3, 200, 3, 200)
    assert row["interval"][1] - row["interval"][0] < own["people_interval"][1] - own["people_interval"][0]
    assert 60 < own["labels_worth"] == own["labels_saved"] + 60 < 200
    assert {int(one["people"]) - int(one["judge"]) for one in own["confusion"]} == {1}
    assert sum(one["count"] for one in own["confusion"]) == 60
    assert "Labels saved" in (tmp_path / "report/report.md").read_text()
    for number, options in enumerate([(), *(("--withhold", part) for part in ("materials", "answers"))]):
        study.cli("export", study.id, "--out", tmp_path / f"bundle{number}", *options)
        study.cli("verify", tmp_path / f"bundle{number}")


@pytest.mark.parametrize(("share", "missed", "labels"), [(0.1, 0.3, 50), (0.06, 0.3, 100), (0.5, 0.1, 50)])
def test_the_interval_covers_where_the_judge_seldom_errs(share, missed, labels):
    random, place = np.random.RandomState(0), np.arange(2000) / 2000
    people, judge = (place < share) * 1.0, (place < share * (1 - missed)) * 1.0
    assert measure(people, judge, [random.permutation(2000)[:labels] for _ in range(300)]).coverage >= 0.93


def test_rows_that_raters_skip_cannot_help_a_verdict(tmp_path):
    study = study_of(tmp_path, dict.fromkeys(LOW, 3), sample=200, predictions={"high": CLAIM["high"] | {"above": 4.5}})
    fill(study, lambda prompt: truth(prompt) if truth(prompt) > 4 else "")
    row = figure(study, "fixed")[()]
    assert (row.value, row.n, row.missing) == (5.5, 80, 120) and row.interval[0] < 4 < row.interval[1]
    assert outcomes(study)["high"] != "held"


def test_items_that_the_judge_left_out_still_count(tmp_path):
    study = study_of(tmp_path, {n: score for n, score in LOW.items() if score < 4}, sample=200)
    fill(study, truth)
    row = figure(study, "fixed")[()]
    assert (row.value, row.interval, row.correction.judge, row.correction.judge_missing) == (4, (4, 4), 2, 80)


def test_few_labels_get_no_value_or_a_cautious_interval(tmp_path):
    study = study_of(tmp_path, sample=20)
    fill(study, truth, rows=slice(4))
    assert "fewer than 5" in figure(study, "fixed")[()].reason
    fill(study, truth)
    row = figure(study, "fixed")[()]
    assert row.correction.labels_saved == 0 and "fewer than 50" in row.interval_note
    assert row.interval[1] - row.interval[0] > 0.7


def test_labels_that_earmark_did_not_draw_support_no_interval(tmp_path):
    study = study_of(tmp_path, sample=None).judge({n: LOW[n] + 1 for n in range(60)}, "ann", "people")
    row = figure(study, "fixed")[()]
    assert (row.value, row.interval, row.correction.random) == (4, None, False)
    assert outcomes(study) == {"high": "indeterminate"}


def test_an_amendment_leaves_the_frozen_sample_in_the_result_as_frozen(tmp_path):
    study = study_of(tmp_path)
    study.amend(stages=[study.design["stages"][0], study.design["stages"][1] | {"sample": 90}])
    fill(study, truth)
    now, frozen = figure(study, "fixed")[()], figure(study, "fixed", as_frozen=True)[()]
    assert (now.n, frozen.n, frozen.missing, frozen.correction.not_drawn) == (90, 60, 0, 30)


def test_each_judge_and_a_contrast_are_corrected_by_the_same_labels(tmp_path):
    instrument = {"kind": "rating", "prompt": "{{ text }} ({{ how }})", "scales": {"clarity": [1, 7]}}
    conditions = {name: {"values": {"how": name}} for name in ("loud", "soft")}
    gap = {
        "statistic": "contrast",
        "between": {"condition": ["loud", "soft"]},
        "by": ["seat"],
        "corrected_by": "people",
    }
    study = Sampled(tmp_path, instrument, stage={"conditions": list(conditions)}, conditions=conditions)
    study.edit(figures={"gap": gap}).frozen()
    scores = {("x", "loud"): 3, ("x", "soft"): 3, ("y", "loud"): 1, ("y", "soft"): 7}
    study.add([{"item": f"i{n}", "judge": j, "condition": c, "score": s} for n in LOW for (j, c), s in scores.items()])
    assert len(sheet_of(study)) == 120
    fill(study, lambda prompt: truth(prompt) - ("soft" in prompt))
    assert {key: (row.value, row.correction.judge) for key, row in figure(study, "gap").items()} == {
        ("x",): (1, 0),
        ("y",): (1, -6),
    }


def test_a_judge_as_good_as_the_raters_passes_the_alt_test_and_a_poor_one_fails(tmp_path):
    study = study_of(tmp_path, figures={"alt": {"statistic": "alt_test", "by": ["seat"]}}, predictions={})
    study.judge({n: score + 1 for n, score in LOW.items()}, "good")
    fill(study, truth)
    assert figure(study, "alt")["good",].value is None
    for rater in ("bo", "cy"):
        fill(study, truth, rater)
    fill(study, truth, "di", slice(29))
    rows = figure(study, "alt")
    assert [(row.value, row.alt_test.passed, row.alt_test.raters_left_out) for row in rows.values()] == [
        (1, True, 1),
        (0, False, 1),
    ]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"corrected_by": "peple"}, "there is: rate, people"),
        ({"statistic": "sd"}, "`corrected_by` is for"),
        ({"by": ["item"]}, "`by` item"),
        ({"where": {"stage": "people"}}, "no judge's scores"),
    ],
)
def test_what_cannot_be_corrected_is_refused_at_the_freeze(tmp_path, keys, said):
    study = Sampled(tmp_path, figures={"fixed": FIGURES["fixed"] | keys})
    assert said in study.cli("freeze", study.path, exit_code=2).stderr


def test_the_table_and_its_csv_give_the_judge_and_the_people_alone(tmp_path):
    study = study_of(tmp_path)
    fill(study, truth)
    own = figure(study, "fixed")[()].correction
    alone = {"judge_alone": 3, "people_alone": own.people}
    alone |= dict(zip(("people_alone_low", "people_alone_high"), own.people_interval, strict=True))
    assert alone.items() <= earmark.figure(study.id, "fixed", ledger=study.ledger)[0].items()
    assert "judge_alone" not in earmark.figure(study.id, "raw", ledger=study.ledger)[0]
    earmark.report(study.id, tmp_path / "out", ledger=study.ledger)
    (saved,) = csv.DictReader((tmp_path / "out/tables/fixed.csv").read_text("utf-8-sig").splitlines())
    assert {name: float(saved[name]) for name in alone} == pytest.approx(alone)
