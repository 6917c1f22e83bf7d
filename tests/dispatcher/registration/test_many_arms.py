"""A choice of more than two arms is asked in pairs."""

import re
from collections import Counter

import pytest

import earmark
from earmark.ledger.errors import Refused
from tests.support import Study, flat

RANKS = {"w": 3, "x": 2, "y": 2, "z": 1}


def by_rank(question):
    first, second = re.findall(r"rank (\d)", question.text)
    return "A" if first > second else "B" if first < second else "same"


def study_of(folder, market=None, choice=(), **changes):
    items = [{"id": n} | {arm: f"{arm}{n} rank {rank}" for arm, rank in RANKS.items()} for n in range(2)]
    quality = {"kind": "choice", "scales": None, "arms": list(RANKS), "tie": "same", "prompt": "{{ A }} or {{ B }}"}
    return Study(folder, market, items=items, instruments={"quality": quality | dict(choice)}, **changes)


def test_every_pair_is_asked_in_both_orders_and_a_tie_is_half_a_win(tmp_path):
    figures = {"wins": {"statistic": "win_rate"}, "x": {"statistic": "win_rate", "chooses": "x", "by": ["condition"]}}
    predictions = {
        "best": {"figure": "wins", "where": {"arm": "w"}, "above": 0.9},
        "close": {"figure": "wins", "where": {"arm": "x"}, "minus": {"where": {"arm": "y"}}, "above": 0},
    }
    with flat("0.0001", by_rank) as market:
        (study := study_of(tmp_path, market, figures=figures, predictions=predictions)).run()
    pairs = ["w-vs-x", "w-vs-y", "w-vs-z", "x-vs-y", "x-vs-z", "y-vs-z"]
    assert Counter(row["condition"] for row in study.scores()) == dict.fromkeys(pairs, 4)
    results = earmark.analyse(study.id, ledger=study.ledger)
    wins, of_x = (results.figures[name] for name in figures)
    assert wins.by == ("arm",)
    assert [(*row.key, row.value, row.n) for row in wins.rows] == [
        ("w", 1, 12),
        ("x", 0.5, 12),
        ("y", 0.5, 12),
        ("z", 0, 12),
    ]
    assert {row.key[0]: row.value for row in of_x.rows} == {"w-vs-x": 0, "x-vs-y": 0.5, "x-vs-z": 1}
    assert [one.verdict for one in results.verdicts] == ["held", "failed"]
    earmark.export(study.id, tmp_path / "bundle", ledger=study.ledger)
    earmark.verify(tmp_path / "bundle")


def test_a_baseline_asks_only_its_pairs_and_they_stand_when_it_is_taken_away(tmp_path):
    with flat("0.0001", by_rank) as market:
        (study := study_of(tmp_path, market, {"baseline": "y"})).run()
        assert {row["condition"] for row in study.scores()} == {"w-vs-y", "x-vs-y", "y-vs-z"}
        study.amend(instruments={"quality": {"baseline": None}})
        study.run()
    assert len(study.scores()) == len(study.audit().lines) == 24


def test_each_written_condition_is_split_into_pairs(tmp_path):
    study = study_of(
        tmp_path,
        choice={"baseline": "w", "prompt": "{{ tone }} {{ A }} or {{ B }}"},
        conditions={"kind": {"values": {"tone": "Please"}}, "one": {"values": {"tone": "Now"}, "arms": ["x", "z"]}},
        stages=[{"name": "rate", "instrument": "quality", "conditions": ["kind", "one"]}],
    )
    prompts = study.json("plan", study.path)["prompts"]
    assert list(prompts) == ["rate:kind.w-vs-x", "rate:kind.w-vs-y", "rate:kind.w-vs-z", "rate:one"]
    assert prompts["rate:kind.w-vs-z"][0]["content"] == "Please w0 rank 3 or z0 rank 1"


@pytest.mark.parametrize(
    ("choice", "changes", "problem"),
    [
        ({"arms": [f"a{n}" for n in range(101)]}, {}, "quality: its 101 arms make 5,050 pairs, and the limit is 5,000"),
        ({"arms": ["w", "x", "w"]}, {}, "`arms` names one twice"),
        ({"baseline": "v"}, {}, "'v', is not one of its `arms`"),
        ({}, {"conditions": {"w-vs-x": {"values": {"a": "b"}}}}, "a pair of arms is called w-vs-x"),
        ({}, {"figures": {"f": {"statistic": "win_rate", "above": 1}}}, "win_rate takes no bar"),
        (
            {},
            {
                "figures": {"f": {"statistic": "win_rate"}},
                "predictions": {"p": {"figure": "f", "where": {"arm": "v"}, "above": 0}},
            },
            "no arm 'v'",
        ),
    ],
)
def test_bad_arms_are_refused_with_their_place_and_cause(tmp_path, choice, changes, problem):
    with pytest.raises(Refused, match=problem):
        study_of(tmp_path, None, choice, **changes).run()
