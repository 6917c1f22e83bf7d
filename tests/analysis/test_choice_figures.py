"""Figures about choices and labels, in a design that asks other questions too."""

import numpy as np
import pytest

import earmark
from earmark.analysis.figures.score_set import ABOUT_ARMS
from earmark.analysis.figures.statistic_table import STATISTICS
from earmark.analysis.statistics.bradley_terry import Fit, Unrankable, Votes
from earmark.ledger.errors import Refused

DESIGN = """
id = "mixed"
items = "items.csv"
budget = { cap = 1 }
providers.p = { kind = "openai" }
seats.j = { provider = "p", model = "m", max_tokens = 50, price = { input = 1, output = 1 } }
instruments.grade = { kind = "rating", scales = { q = [1, 5] }, prompt = "Rate {{ x }}" }
instruments.known = { kind = "label", labels = ["yes", "no"], gold = "truth", prompt = "True? {{ x }}" }
instruments.open = { kind = "label", labels = ["yes", "no"], prompt = "Kind? {{ x }}" }
instruments.better = { kind = "choice", arms = ["x", "y"], prompt = "{{ A }} or {{ B }}" }
stages = [
  { name = "grade", instrument = "grade" },
  { name = "known", instrument = "known" },
  { name = "open", instrument = "open" },
  { name = "better", instrument = "better" },
]
[figures]
"""


def figures(folder, lines):
    (folder / "items.csv").write_text("x,y,truth\n" + "".join(f"a{n},bb{n},yes\n" for n in range(6)))
    (folder / "design.toml").write_text(DESIGN + lines)
    rehearsed = earmark.rehearse(folder / "design.toml", ledger=folder / "ledger.sqlite")
    return earmark.analyse("mixed", ledger=rehearsed.ledger).figures


@pytest.mark.parametrize(("statistic", "stage", "n"), [("accuracy", "known", 6), ("bradley_terry", "better", 12)])
def test_a_statistic_reads_the_instruments_that_can_give_it(tmp_path, statistic, stage, n):
    found = figures(
        tmp_path,
        f'bare = {{ statistic = "{statistic}" }}\nnamed = {{ statistic = "{statistic}", where.stage = "{stage}" }}',
    )
    assert found["bare"].rows == found["named"].rows
    assert found["bare"].rows[0].n == n


def test_accuracy_of_a_named_stage_without_gold_names_its_instrument(tmp_path):
    with pytest.raises(Refused, match=r"needs `gold` in instruments\.open"):
        figures(tmp_path, 'f = { statistic = "accuracy", where.stage = ["known", "open"] }')


def test_every_statistic_about_arms_is_listed():
    assert set(ABOUT_ARMS) == {name for name, one in STATISTICS.items() if one.level == "choice"} - {"accuracy"}


@pytest.mark.parametrize(("sign", "winner"), [(1, "longer"), (-1, "shorter")])
def test_a_judge_that_goes_by_length_alone_is_named_for_it(sign, winner):
    length = np.array([0.3, -0.2, 0.1, -0.4, 0.0])
    first = np.array([0, 0, 1, 1, 0])
    votes = Votes("xy", first, 1 - first, (1 + sign * np.sign(length)) / 2, np.ones(5), np.arange(5))
    with pytest.raises(Unrankable, match=f"the {winner} text always won"):
        Fit(votes, {"length": length})
