"""Bradley-Terry rankings, from imported votes and from simulated judges."""

import json
import tomllib
from math import log

import pytest

import earmark
from benchmarks.ranking import KINDS, coverage
from earmark.dispatcher.rehearsal import likes_length, writes_about
from earmark.ledger.errors import Refused
from tests.analysis.imported import Imported, figure, outcomes
from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "leaderboard"
HEADER = "item,first,second,winner"
RANKING = {"statistic": "bradley_terry"}


def arena(folder, arms="wxyz", choice=(), ranking=(), **changes):
    instrument = {"kind": "choice", "arms": list(arms), **dict(choice)}
    return Imported(folder, instrument, figures={"ranking": RANKING | dict(ranking)}, **changes)


def values(study):
    return {",".join(key): row.value for key, row in figure(study, "ranking").items()}


def reported(source, ledger, folder):
    return earmark.report(source, folder / "report", ledger=ledger)["report.md"].read_text()


def test_a_tie_is_half_a_win_and_an_arm_with_no_vote_is_named(tmp_path):
    study = arena(tmp_path, "xyz", predictions={"p": {"figure": "ranking", "where": {"arm": "y"}, "above": 0}})
    votes = [
        ("i0", "y", "x", "model_a"),
        ("i0", "y", "x", "Y"),
        ("i1", "X", "y", "tie (bothbad)"),
        ("i2", "x", "y", ""),
    ]
    study.add("question_id,Model A,Model B,Winner", votes)
    assert values(study) == {"y": pytest.approx(log(5) / 2), "x": pytest.approx(-log(5) / 2), "z": None}
    row = figure(study, "ranking")["y",]
    assert (row.n, row.missing, row.interval) == (3, 1, None)
    assert outcomes(study) == {"p": "held"}
    assert "y 0.805 x -0.805 z undefined" in " ".join(
        study.cli("report", study.id, "--out", tmp_path / "out").stdout.split()
    )
    assert "no valid score" in reported(study.id, study.ledger, tmp_path)
    study.add("id,Model A,Model B,Winner", votes)
    assert len(study.scores()) == 4


def test_a_graded_verdict_counts_as_often_as_its_strength(tmp_path):
    study = arena(tmp_path, "xy", {"verdicts": {"A>>B": 3, "A>B": 1, "A=B": 0, "B>A": -1, "B>>A": -3}})
    study.add(HEADER, [("i0", "y", "x", "B>>A"), ("i1", "y", "x", "A>B"), ("i2", "x", "y", "draw")])
    assert values(study)["x"] == pytest.approx(log(3.5 / 1.5) / 2)


def test_each_group_is_ranked_by_itself(tmp_path):
    study = arena(tmp_path, "xy", ranking={"by": ["seat"], "where": {"item": ["i0", "i1", "i2"]}})
    votes = [(f"i{n}", "x", "y", *won) for n, won in enumerate(["12", "12", "21", "11"])]
    study.add("item,first,second,ann,bob", votes, "--judge-column=ann", "--judge-column=bob", "--winners=1,2,0")
    half = log(2) / 2
    assert values(study) == pytest.approx({"ann,x": half, "ann,y": -half, "bob,y": half, "bob,x": -half})


@pytest.mark.parametrize(
    ("votes", "control", "reason"),
    [
        ("wx= yz=", [], "w and x never met the other arms"),
        ("wxw xy= yz=", [], "w never lost to or tied with the other arms"),
        ("wx= xy= yzy", [], "z never beat or tied with the other arms"),
        ("wx= yz= xyx", [], "w and x never lost to or tied with the other arms"),
        ("wx= wy= wz=", ["position"], "the effect of position cannot be told from the arms' strengths"),
        ("wxw xwx xyx yxy", ["position"], "the arm in the first position always won"),
        ("wxx xww xyy yxx", ["position"], "the arm in the second position always won"),
        ("wxw xwx xy=", ["position"], "with position known, some votes are certain"),
        ("wx=", ["length"], "the lengths of the arms' texts are not known"),
    ],
)
def test_votes_that_fix_no_strengths_are_named_and_not_fitted(tmp_path, votes, control, reason):
    study = arena(tmp_path, ranking={"control": control})
    study.add(HEADER, [("i0", first, second, won.replace("=", "tie")) for first, second, won in votes.split()])
    rows = figure(study, "ranking")
    assert {row.value for row in rows.values()} == {None}
    assert reason in rows["w",].reason


@pytest.mark.parametrize(
    ("vote", "problem"),
    [
        (("i0", "w", "v", "w"), "line 2: there is no arm 'v'"),
        (("i0", "w", "w", "w"), "w is compared with itself"),
        (("i0", "w", "x", "y"), "the winner is 'y', which is not w, x, first, second or tie"),
        (("i0", "w", "x", "1"), "--winners 1,2,0"),
        (("i0", "y", "x", "x"), "stage rate does not compare y with x"),
    ],
)
def test_a_vote_that_does_not_fit_is_refused_with_its_line(tmp_path, vote, problem):
    study = arena(tmp_path, choice={"baseline": "w"})
    assert problem in " ".join(study.add(HEADER, [vote], exit_code=2).stderr.split())
    assert study.scores() == []


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"chooses": "alder"}, "takes no bar or `chooses`"),
        ({"control": ["position"], "per": "item"}, "needs each choice as it was made"),
        ({"control": ["style"]}, "style"),
        ({"statistic": "win_rate", "control": ["length"]}, '`control` is for statistic = "bradley_terry"'),
    ],
)
def test_a_ranking_that_makes_no_sense_is_refused_at_the_freeze(tmp_path, keys, problem):
    choice = {"better": {"kind": "choice", "arms": ["alder", "birch"]}}
    design = {"id": "votes", "budget": {"cap": 0}, "instruments": choice, "figures": {"ranking": RANKING | keys}}
    design["stages"] = [{"name": "vote", "instrument": "better", "imported": True}]
    with pytest.raises(Refused, match=problem):
        earmark.freeze(design, items=[{"id": 1}], ledger=tmp_path / "ledger.sqlite")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("items", [6, 20])
def test_intervals_hold_the_truth_with_few_items(items, kind):
    assert 0.94 <= coverage(items, 150, *KINDS[kind])[0] < 1


def test_items_that_all_agree_still_give_an_interval_some_width(tmp_path):
    study = arena(tmp_path, "xy")
    study.add(HEADER, [(f"i{n}", "x", "y", "tie") for n in range(6)])
    low, high = figure(study, "ranking")["x",].interval
    assert low < -0.3 < 0.3 < high


def test_a_judge_who_likes_length_favours_the_wordy_writer_only_without_the_control(tmp_path):
    words = {"alder": 60, "birch": 130, "cedar": 70, "damson": 65}
    judges = {name: writes_about(count) for name, count in words.items()} | {"judge": likes_length}
    leaders = []
    for seed in range(6):
        ledger = earmark.rehearse(
            EXAMPLE / "design.toml", judges=judges, seed=seed, ledger=tmp_path / "l.sqlite"
        ).ledger
        (ranking,) = earmark.analyse("leaderboard", ledger=ledger).figures["ranking"].rankings
        assert ranking.uncontrolled.rows[0].key == ("birch",)
        assert ranking.uncontrolled.gaps[0].interval[0] > 0
        assert ranking.board.gaps[0].interval[0] < 0 < ranking.board.effects[0].interval[0]
        leaders += ranking.board.rows[0].key
    assert leaders.count("birch") <= 3  # at equal length the four are equal, so chance picks the leader
    page = reported("leaderboard", ledger, tmp_path)
    for part in ("Rank without controls", "told apart", "against birch"):
        assert part in page
    for withheld in ((), ("materials",)):
        earmark.export("leaderboard", bundle := tmp_path / f"bundle{len(withheld)}", ledger=ledger, withhold=withheld)
        earmark.verify(bundle)
        assert earmark.analyse(bundle).figures["ranking"].rankings == [ranking]


def test_a_stage_that_stopped_early_gives_no_ordinary_interval_anywhere_in_its_ranking(tmp_path):
    design = tomllib.loads((EXAMPLE / "design.toml").read_text())
    del design["items"]
    design["stages"][1]["stop_when_settled"] = ["wordy"]
    design["figures"]["wins"] = {"statistic": "win_rate", "chooses": "birch"}
    design["predictions"] = {"wordy": {"figure": "wins", "above": 0.4}}
    judges = {name: writes_about(30 if name == "birch" else 15) for name in design["seats"]} | {"judge": likes_length}
    items = [{"id": n, "question": f"Why {n}?"} for n in range(60)]
    ledger = earmark.rehearse(design, items=items, judges=judges, ledger=tmp_path / "l.sqlite").ledger
    (ranking,) = earmark.analyse("leaderboard", ledger=ledger).figures["ranking"].rankings
    for board in (ranking.board, ranking.uncontrolled):
        assert {row.interval for row in (*board.rows, *board.gaps, *board.effects)} == {None}
        assert "stop early" in board.rows[0].interval_note


def test_the_notebook_ranks_four_writers(tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLE)
    monkeypatch.setenv("EARMARK_LEDGER", str(tmp_path / "ledger.sqlite"))
    cells = json.loads((EXAMPLE / "leaderboard.ipynb").read_text())["cells"]
    *lines, last = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code").splitlines()
    exec("\n".join(lines), names := {})
    table = eval(last, names)
    assert sorted(row["arm"] for row in table) == ["alder", "birch", "cedar", "damson"]
    assert all(row["low"] < row["value"] < row["high"] and row["n"] == 180 for row in table)
    assert sum(row["value"] for row in table) == pytest.approx(0, abs=1e-9)
    assert "<table" in table._repr_html_()
