"""One table names the statistics, for the freeze, the schema, the report and the docs alike."""

import re
from fractions import Fraction
from math import comb
from pathlib import Path

import pytest

from earmark.analysis.figures.statistic_table import STATISTICS, Statistic
from earmark.analysis.figures.table import FigureRow
from tests.analysis.imported import Imported, figure, outcomes
from tests.support import Study

SPAN = Statistic(
    "Widest span", "interval", lambda group: FigureRow.of(group.scores[-1].value - group.scores[0].value, 2, 0)
)


@pytest.mark.parametrize(("typed", "hint"), [("spearmann", "did you mean 'spearman'?"), ("zzz", "earmark schema")])
def test_an_unknown_statistic_is_refused_at_the_freeze(tmp_path, typed, hint):
    study = Study(tmp_path, figures={"rho": {"statistic": typed}})
    said = study.cli("freeze", study.path, exit_code=2).stderr
    assert "figures.rho" in said and hint in said and "upgrade" not in said


def test_one_line_adds_a_statistic_and_a_release_without_it_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setitem(STATISTICS, "span", SPAN)
        study = Imported(tmp_path, items=2, figures={"wide": {"statistic": "span"}}).rate(a=[2, 7])
        assert figure(study, "wide")[()].value == 5
        assert "span" in study.json("schema")["$defs"]["Figure"]["properties"]["statistic"]["enum"]
        study.cli("export", study.id, "--out", tmp_path / "bundle")
        assert "Widest span" in (tmp_path / "bundle" / "report" / "report.html").read_text()

    for command in (
        ("verify", tmp_path / "bundle"),
        ("report", study.id, "--out", tmp_path / "report"),
        ("export", study.id, "--out", tmp_path / "again"),
    ):
        said = study.cli(*command, exit_code=2).stderr
        assert "'span'" in said and "upgrade earmark" in said


def test_the_manual_defines_every_statistic():
    manual = (Path(__file__).parents[3] / "docs" / "analysis.md").read_text()
    assert {name for name in STATISTICS if not name.startswith("ICC")} <= set(re.findall(r"`(\w+)`", manual))


def test_p_values_match_exact_sums_and_meet_a_bar_that_they_equal(tmp_path):
    test = {"statistic": "binomial", "at_least": 7, "by": ["seat"]}
    sides = {side: test | {"alternative": side} for side in ("greater", "less", "two-sided")}
    rule = {"figure": "greater", "where": {"seat": "s5"}, "equals": "0.03125"}
    study = Imported(tmp_path, items=5, figures=sides, predictions={"exact": rule})
    study.rate(**{f"s{hits}": [7] * hits + [1] * (5 - hits) for hits in range(6)})

    at_most = [Fraction(sum(comb(5, k) for k in range(hits + 1)), 32) for hits in range(6)]
    expected = {"less": at_most, "greater": at_most[::-1], "two-sided": [2 * p for p in at_most[:3] + at_most[2::-1]]}
    assert {side: [row.number for row in figure(study, side).values()] for side in sides} == expected
    assert outcomes(study) == {"exact": "held"}
