"""`plan` says how many items and dollars a prediction needs, and how unsure that is."""

from math import ceil
from statistics import fmean, stdev

import numpy as np
import pytest
from scipy import stats

from earmark import analysis, dispatcher
from earmark.analysis.statistics.sample_size import Spread
from tests.support import Study, flat, nanos, per_call

MULTIPLE = 1.959964 + 0.841621


def judge(question):
    number = int(question.text.split()[-1].rstrip("."))
    return f'{{"clarity": {number % 5 + 1 + (question.model == "acme/kind" and number % 3 == 0)}}}'


def sized(folder, market, **changes):
    seats = {"P1": per_call("0.001"), "P2": per_call("0.001", model="acme/kind")}
    predictions = {
        "high": {"figure": "mean", "where": {"seat": "P1"}, "above": 2},
        "kinder": {"figure": "mean", "where": {"seat": "P2"}, "minus": {"where": {"seat": "P1"}}, "above": 0},
    }
    design = {"seats": seats, "figures": {"mean": {"by": ["seat"]}}, "predictions": predictions, "concurrency": 8}
    return Study(folder, market, items=200, **design | changes)


def test_the_latest_pilot_sizes_a_mean_and_a_paired_difference(tmp_path):
    with flat("0.001", judge) as market:
        study = sized(tmp_path, market)
        assert dispatcher.plan(study.path, ledger=study.ledger).sizing is None
        study.cli("run", study.path, "--pilot", 2)
        study.edit(instruments={"quality": {"prompt": "Judge: {{ text }}"}}).cli("run", study.path, "--pilot", 20)
        plan = dispatcher.plan(study.path, gap=0.2, ledger=study.ledger)
        shown = study.cli("plan", study.path).stdout
    scores = {(row["seat"], row["item"]): row["value"] for row in analysis.scores("study.pilot-2", ledger=study.ledger)}
    own = [value for (seat, _), value in scores.items() if seat == "P1"]
    paired = [scores["P2", item] - value for (seat, item), value in scores.items() if seat == "P1"]
    assert (plan.sizing.source, plan.sizing.cap_items) == ("study.pilot-2", 478)
    for claim, values in zip(plan.sizing.claims, (own, paired), strict=True):
        assert (claim.value, claim.sd) == pytest.approx((fmean(values), stdev(values)))
        assert claim.fewest_items < claim.items == ceil((MULTIPLE * stdev(values) / 0.2) ** 2) < claim.most_items
        assert nanos(claim.cost) == claim.items * nanos("0.002")
        assert claim.gap_at_cap == pytest.approx(MULTIPLE * stdev(values) / 478**0.5)
    assert "20 items of study.pilot-2" in shown and "rough" in shown
    assert "study.pilot-2" in plan._repr_html_()


def test_a_few_equal_answers_do_not_promise_a_tiny_study(tmp_path):
    with flat("0.001") as market:
        study = sized(tmp_path, market)
        study.cli("run", study.path, "--pilot", 4)
        high, kinder = study.json("plan", study.path)["sizing"]["claims"]
    assert high["sd"] == 3 and "guess" in high["note"]
    assert (high["most_items"], kinder["items"]) == (None, None)


@pytest.mark.parametrize(
    ("options", "cause"), [(["--gap", "0"], "above 0"), (["--gap", "1"], "--pilot"), (["--from", "other"], "other")]
)
def test_sizing_without_grounds_is_refused(tmp_path, options, cause):
    study = sized(tmp_path, None)
    assert cause in study.cli("plan", study.path, *options, exit_code=2).stderr


def test_the_size_has_its_power_and_the_range_holds_the_true_size():
    random, gap = np.random.default_rng(0), 0.3
    true = Spread(gap, 1, 1000, 0.95).needed(gap)
    found = stats.ttest_1samp(random.normal(gap, 1, (4000, true)), 0, axis=1).pvalue < 0.05
    assert found.mean() == pytest.approx(0.8, abs=0.03)
    held = 0
    for values in random.normal(gap, 1, (1000, 10)):
        spread = Spread(abs(values.mean()), values.std(ddof=1), 10, 0.95)
        fewest = spread.needed(spread.mean + spread.margin, spread.sd_range[0])
        held += fewest <= true <= (spread.needed(spread.mean - spread.margin, spread.sd_range[1]) or true)
    assert held >= 950
