"""Each statistic means what docs/analysis.md says, judged by hand and by pandas and scipy."""

import random

import pandas
import pytest
from scipy import stats

from earmark.dispatcher.simulator import Marketplace, Model
from tests.analysis.imported import CHOICE, Imported, figure
from tests.support import Study, rates_four


@pytest.mark.parametrize("seed", range(3))
def test_statistics_agree_with_pandas_on_random_tables_with_gaps(tmp_path, seed):
    draw = random.Random(seed)
    items = [{"id": f"i{n}", "size": draw.randint(1, 9)} for n in range(12)]
    table = pandas.DataFrame(
        [
            (item["id"], seat, pass_, draw.randint(1, 7) if draw.random() > 0.2 else None)
            for item in items
            for seat in "abc"
            for pass_ in (1, 2)
        ],
        columns=["item", "judge", "pass", "score"],
    )
    named = ("mean", "sd", "sample_sd", "sum", "retest", "drift", "ceiling_share")
    figures = {name: {"statistic": name} for name in named}
    figures |= {
        "rho": {"statistic": "spearman", "against": "size"},
        "gap": {"statistic": "contrast", "between": {"seat": ["a", "b"]}},
    }
    study = Imported(tmp_path, items=items, passes=2, covariates=["size"], figures=figures)
    study.add("item,judge,pass,score", table.to_numpy().tolist())

    by_seat = table.groupby(["item", "judge"]).score.mean()
    by_item, passes = by_seat.groupby("item").mean(), table.pivot(index=["item", "judge"], columns="pass").score
    expected = {
        "mean": by_item.mean(),
        "sd": table.score.std(ddof=0),
        "sample_sd": table.score.std(),
        "sum": table.score.sum(),
        "retest": (passes[1] - passes[2]).abs().mean(),
        "drift": (passes[1] - passes[2]).mean(),
        "ceiling_share": (table.score.dropna() == 7).mean(),
        "rho": stats.spearmanr([item["size"] for item in items], [by_item[item["id"]] for item in items]).statistic,
        "gap": (by_seat.unstack().a - by_seat.unstack().b).mean(),
    }
    assert {name: figure(study, name)[()].value for name in expected} == pytest.approx(expected)
    mean = figure(study, "mean")[()]
    assert (mean.n, mean.missing) == (table.score.count(), table.score.isna().sum())
    assert mean.interval[0] < mean.value < mean.interval[1]


def test_more_passes_of_the_same_scores_do_not_narrow_an_interval(tmp_path):
    def interval(passes):
        study = Imported(
            tmp_path / str(passes), items=7, passes=passes, figures={"s": {"statistic": "share", "above": 3}}
        )
        study.add("item,judge,pass,score", [(f"i{n}", "a", p + 1, n + 1) for n in range(7) for p in range(passes)])
        return figure(study, "s")[()].interval

    assert interval(1) == interval(9) != None  # noqa: E711


def test_choices_are_counted_with_and_without_invalid_replies(tmp_path):
    items = [{"id": f"i{n}", "plain": "short", "ornate": "much longer", "gold": "plain"} for n in range(7)]
    figures = {
        "accuracy": {"statistic": "accuracy"},
        "strict": {"statistic": "accuracy", "invalid": "count"},
        "longer": {"statistic": "longer_share"},
        "slot": {"statistic": "same_slot_count"},
        "p": {"statistic": "binomial", "chooses": "plain", "alternative": "greater"},
    }
    study = Imported(tmp_path, CHOICE | {"gold": "gold"}, items=items, figures=figures)
    answers = [("AB", "plain")] * 3 + [("BA", "plain")] * 2 + [("BA", "ornate"), ("AB", "")]
    study.add("item,judge,order,score", [(f"i{n}", "a", *answer) for n, answer in enumerate(answers)])

    found = {name: figure(study, name)[()] for name in figures}
    assert [found[name].exact for name in ("accuracy", "strict", "longer", "slot")] == ["5/6", "5/7", "1/6", "4"]
    assert (found["p"].value, found["p"].n, found["p"].missing) == (7 / 64, 6, 1)


def test_a_figure_of_figures_is_undefined_where_one_of_them_is(tmp_path):
    figures = {
        "retest": {"statistic": "retest"},
        "null": {"statistic": "contrast", "between": {"item": ["i0", "i1"]}, "absolute": True},
        "floor": {"statistic": "max", "of": ["retest", "null"]},
    }
    study = Imported(tmp_path, passes=2, figures=figures).rate(a=[3, 4], b=[5, 3])
    assert (figure(study, "null")[()].value, figure(study, "floor")[()].reason) == (1.5, "retest is undefined")

    study.add("item,judge,pass,score", [("i0", "a", 2, 7)])
    assert figure(study, "floor")[()].value == 4


def test_change_is_measured_from_the_scores_copied_at_the_freeze(tmp_path):
    with Marketplace(judge=rates_four, any_model=Model(flat="0.0001")) as market:
        first = Study(tmp_path / "first", market, items=2, id="first")
        first.run()
        market.judge = lambda question: '{"clarity": 6}'
        second = Study(tmp_path / "second", market, items=3, ledger=first.ledger, seats={"P1": {"model": "acme/other"}})
        second.edit(
            reuse={"experiment": "first", "scores": True, "requests": False},
            figures={"c": {"statistic": "change", "by": ["item"]}},
        )
        second.run()

    assert {key: row.value for key, row in figure(second, "c").items()} == {("i0",): 2, ("i1",): 2}
    second.cli("report", second.id, "--out", tmp_path)
    assert "| i1 | P1 | acme/judge" in (tmp_path / "report.md").read_text()


def test_ratings_imported_beside_a_panel_move_no_registered_figure(tmp_path):
    with Marketplace(judge=rates_four) as market:
        study = Study(tmp_path, market, items=2, figures={"mean": {}})
        study.run()
    (tmp_path / "more.csv").write_text("item,judge,score\ni0,Ann,7\ni1,Ann,7\n")
    study.cli("import", study.id, tmp_path / "more.csv", "--source", "a colleague")

    assert len(study.scores()) == 4
    assert figure(study, "mean")[()].value == 4
