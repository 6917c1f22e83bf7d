"""A statistic neither counts nor misses a score that could not bear on it."""

import pytest

from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.state.replay import Replay
from earmark.analysis.verdicts.results import results_of
from earmark.ledger.store.reader import Log
from tests.analysis.imported import RATING, Imported, figure

MATCHES = {"ab": {"arms": ["a", "b"]}, "bc": {"arms": ["b", "c"]}}
ITEMS = [{"id": f"i{n}", "a": "long text", "b": "x", "c": "y", "best": "a"} for n in range(4)]


def tournament(folder, **one):
    """Arm a wins 3 of its 4 matches. It is not in the other 4, one of which has no valid answer."""
    stage = {"name": "rate", "instrument": "quality", "imported": True, "conditions": list(MATCHES)}
    choice = {"kind": "choice", "arms": ["a", "b"], "gold": "best"}
    study = Imported(folder, choice, items=ITEMS, conditions=MATCHES, stages=[stage], figures={"f": one})
    chosen = {"ab": "aaab", "bc": ["b", "c", "b", ""]}
    rows = [(f"i{n}", "j", match, arm) for match, arms in chosen.items() for n, arm in enumerate(arms)]
    study.add("item,judge,condition,score", rows)
    return study


@pytest.mark.parametrize("invalid", ["omit", "count"])
@pytest.mark.parametrize(
    ("one", "value"),
    [
        ({"statistic": "share", "chooses": "a"}, 0.75),
        ({"statistic": "mean", "chooses": "a"}, 0.75),
        ({"statistic": "count", "chooses": "a"}, 3),
        ({"statistic": "binomial", "chooses": "a"}, 0.625),
        ({"statistic": "accuracy"}, 0.75),
        ({"statistic": "longer_share"}, 0.75),
    ],
)
def test_only_the_matches_that_could_bear_on_a_figure_count(tmp_path, one, value, invalid):
    row = figure(tournament(tmp_path, invalid=invalid, **one), "f")[()]
    assert (row.value, row.n, row.missing) == (pytest.approx(value), 4, 0)


def test_a_match_without_the_arm_has_no_row(tmp_path):
    assert list(figure(tournament(tmp_path, statistic="share", chooses="a", by=["condition"]), "f")) == [("ab",)]


def test_statistics_version_1_is_still_reproduced(tmp_path):
    study = tournament(tmp_path, statistic="share", chooses="a")
    with Log(study.ledger) as log:
        (row,) = results_of(ScoreSet(Replay.of(log.chain(study.id)), statistics=1)).figures["f"].rows
    assert (row.exact, row.missing) == ("3/7", 1)


def test_a_stage_with_one_pass_lacks_no_retest(tmp_path):
    stages = [{"name": f"s{n}", "instrument": "quality", "imported": True, "passes": n} for n in (1, 2)]
    study = Imported(tmp_path, RATING, stages=stages, figures={"f": {"statistic": "retest"}})
    study.add(
        "item,judge,stage,pass,score", [("i0", "j", "s1", 1, 4), ("i0", "j", "s2", 1, 4), ("i0", "j", "s2", 2, 6)]
    )
    row = figure(study, "f")[()]
    assert (row.value, row.n, row.missing) == (2, 1, 0)
