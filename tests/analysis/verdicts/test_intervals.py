import pytest
from scipy import stats

from tests.analysis.imported import CHOICE, Imported, figure, outcomes, verdicts
from tests.support import Study

HIGH = {"statistic": "share", "at_least": 6}


def exact_binomial(hits, n):
    return pytest.approx(tuple(stats.binomtest(hits, n).proportion_ci()))


def test_a_perfect_share_has_the_exact_binomial_interval(tmp_path):
    study = Imported(tmp_path, items=50, figures={"high": HIGH}).rate(a=[7] * 50)
    assert figure(study, "high")[()].interval == exact_binomial(50, 50)


def test_equal_scores_leave_room_for_the_rest_of_the_declared_scale(tmp_path):
    figures = {"mean": {}, "gap": {"statistic": "contrast", "between": {"seat": ["a", "b"]}}}
    study = Imported(tmp_path, items=7, figures=figures).rate(a=[5] * 7, b=[5] * 7)
    unseen = 1 - 0.025 ** (1 / 7)
    assert figure(study, "mean")[()].interval == pytest.approx((5 - 4 * unseen, 5 + 2 * unseen), abs=0.15)
    assert figure(study, "gap")[()].interval == pytest.approx((-6 * unseen, 6 * unseen), abs=0.25)


def test_the_items_of_a_cluster_count_as_one(tmp_path):
    figures = {
        "high": HIGH,
        "agree": {"statistic": "exact_agreement"},
        "kappa": {"statistic": "cohen_kappa"},
        "gap": {"statistic": "contrast", "between": {"seat": ["a", "b"]}},
        "by_item": {"by": ["item"]},
        "of": HIGH | {"of": "by_item"},
    }
    a, b = [7, 7, 7, 2, 2, 7, 7, 2], [7, 7, 2, 2, 2, 7, 7, 7]
    alone = Imported(tmp_path / "alone", items=8, figures=figures).rate(a=a, b=b)
    turns = [{"id": f"i{n}", "text": "t", "talk": f"t{n // 5}"} for n in range(40)]
    study = Imported(
        tmp_path / "turns", items=turns, covariates=["talk"], analysis={"cluster": "talk"}, figures=figures
    )
    study.rate(a=[score for score in a for _ in range(5)], b=[score for score in b for _ in range(5)])
    for name in figures.keys() - {"by_item"}:
        assert figure(study, name)[()].interval == pytest.approx(tuple(figure(alone, name)[()].interval)), name


def test_figures_of_other_figures_have_intervals(tmp_path):
    figures = {
        "mean": {},
        "by_item": {"by": ["item"]},
        "by_seat": {"by": ["seat"]},
        "of_items": {"of": "by_item"},
        "of_seats": {"of": "by_seat"},
        "good_items": HIGH | {"of": "by_item"},
        "how_many": HIGH | {"of": "by_item", "statistic": "count"},
        "best_seat": {"of": "by_seat", "statistic": "max"},
        "good_seats": {"of": "by_seat", "statistic": "count", "above": 5},
        "best_item": {"of": "by_item", "statistic": "max"},
    }
    study = Imported(tmp_path, items=40, figures=figures).rate(a=[7, 7, 6, 5] * 10, b=[7, 6, 4, 3] * 10)
    found = {name: figure(study, name).get(()) for name in figures}
    assert found["of_items"].interval == pytest.approx(found["mean"].interval)
    assert found["of_seats"].interval == pytest.approx(found["mean"].interval)
    assert found["good_items"].interval == exact_binomial(20, 40)
    assert [end / 40 for end in found["how_many"].interval] == exact_binomial(20, 40)
    (low, high), own = found["best_seat"].interval, figure(study, "by_seat")["a",].interval
    assert 5 < low < own[0] < own[1] < high
    assert found["good_seats"].interval == (1, 2)
    assert found["best_item"].interval is None
    assert "greatest" in found["best_item"].interval_note


def test_one_verdict_an_item_gives_an_interval_over_items(tmp_path):
    figures = {
        "plain": {"statistic": "share", "chooses": "plain", "per": "item"},
        "wins": {"statistic": "win_rate", "per": "item"},
        "of": {"of": "wins", "where": {"arm": "plain"}},
    }
    study = Imported(tmp_path, CHOICE, items=20, passes=3, figures=figures)
    votes = [["plain", "plain", "ornate"]] * 18 + [["ornate"] * 3] * 2
    study.add("item,judge,pass,score", [(f"i{n}", "a", p + 1, own[p]) for n, own in enumerate(votes) for p in range(3)])
    for name, key in {"plain": (), "wins": ("plain",), "of": ()}.items():
        assert figure(study, name)[key].interval == exact_binomial(18, 20), name


def test_a_claim_on_the_interval_is_decided_only_when_all_of_it_is_on_one_side(tmp_path):
    bars = {"clear": 4, "close": 5.9, "missed": 6.8}
    predictions = {name: {"figure": "mean", "where": {"seat": "a"}, "above": bar} for name, bar in bars.items()}
    gap = {"figure": "mean", "where": {"seat": "a"}, "minus": {"where": {"seat": "b"}}}
    predictions |= {"wide_gap": gap | {"above": 1}, "close_gap": gap | {"above": 2.9}}
    predictions["few"] = {"figure": "mean", "where": {"seat": "c"}, "above": 1}
    predictions |= {f"{name}_surely": one | {"on": "interval"} for name, one in predictions.items()}
    predictions["both"] = {"all": [{"rule": "clear"}, {"rule": "close"}]}
    study = Imported(tmp_path, items=30, figures={"mean": {"by": ["seat"]}}, predictions=predictions)
    study.rate(a=[5, 6, 7] * 10, b=[2, 3, 4] * 10, c=[7, 7])
    found = outcomes(study)
    assert {name: (found[name], found[f"{name}_surely"]) for name in [*bars, "wide_gap", "close_gap", "few"]} == {
        "clear": ("held", "held"),
        "close": ("held", "indeterminate"),
        "missed": ("failed", "failed"),
        "wide_gap": ("held", "held"),
        "close_gap": ("held", "indeterminate"),
        "few": ("held", "indeterminate"),
    }
    assert {name for name, one in verdicts(study).items() if one.spans_bar} == {"close", "close_gap", "both"}
    study.cli("report", study.id, "--out", tmp_path / "report")
    assert (tmp_path / "report/report.md").read_text().count("spans the bar, so") == 3
    study.cli("export", study.id, "--out", tmp_path / "bundle")
    study.cli("verify", tmp_path / "bundle")


ON = {"figure": "f", "on": "interval"}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"figures": {"f": {"statistic": "sd"}}, "predictions": {"p": ON | {"above": 1}}}, "figure f has none"),
        ({"figures": {"f": {}}, "predictions": {"p": ON | {"equals": 1}}}, "never equals"),
        ({"figures": {"f": {}}, "predictions": {"p": ON | {"above": 1}}, "analysis": {"inference": False}}, "is false"),
        ({"analysis": {"cluster": "talk"}}, "list it in the design's `covariates`"),
        ({"analysis": {"cluster": "seat"}}, "a field of the items"),
    ],
)
def test_an_interval_that_cannot_exist_is_refused_at_the_freeze(tmp_path, changes, words):
    study = Study(tmp_path)
    study.edit(**changes)
    assert words in study.cli("freeze", study.path, exit_code=2).output
