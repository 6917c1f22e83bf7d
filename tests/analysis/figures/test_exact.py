"""Means stay exact whatever the size of their numbers."""

import random
from fractions import Fraction
from statistics import pvariance

import numpy as np
import pytest

from earmark.analysis.figures.exact import Numbers, deviation
from earmark.analysis.statistics.codes import combined
from tests.analysis.imported import Imported, figure, outcomes

DRAWS = {
    "whole": lambda draw: draw.randint(1, 7),
    "near 64 bits": lambda draw: draw.choice([-1, 1]) * draw.randint(2**50, 2**53 - 1),
    "past 64 bits": lambda draw: draw.randint(0, 2**70),
    "decimals": lambda draw: Fraction(draw.randint(0, 10**15), 10 ** draw.randint(0, 20)),
    "quotients": lambda draw: Fraction(draw.randint(0, 10**6), draw.randint(1, 10**6)),
}


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("groups", [1, 3, 60])
def test_means_and_differences_of_columns_equal_those_of_fractions(kind, groups):
    draw = random.Random(groups)
    values = [DRAWS[kind](draw) for _ in range(600)]
    sides, expected = [], []
    for _ in range(2):
        own = [int(groups * draw.random() ** 2) for _ in values]
        members = [[value for value, at in zip(values, own, strict=True) if at == group] for group in range(groups)]
        expected.append([Fraction(sum(one), len(one) or 1) for one in members])
        sides.append(Numbers.of(values).means(np.array(own), groups))
    gaps = [abs(first - second) for first, second in zip(*expected, strict=True)]
    assert [side.exactly() for side in sides] == expected
    assert abs(sides[0] - sides[1]).exactly() == gaps
    assert sides[0].floats().tolist() == list(map(float, expected[0]))
    assert deviation(values[:40], sample=False) == pytest.approx(float(pvariance(values[:40])) ** 0.5, rel=1e-12)


@pytest.mark.parametrize("largest", [1, 5, 2**31 - 1])
def test_combinations_are_numbered_as_the_keys_of_a_dict(largest):
    draw = random.Random(largest)
    rows = [tuple(draw.choice([0, largest // 2, largest]) for _ in range(4)) for _ in range(200)]
    own, firsts = combined(*np.array(rows, np.int32).T)
    distinct = list(dict.fromkeys(rows))
    assert (own.tolist(), firsts.tolist()) == (list(map(distinct.index, rows)), list(map(rows.index, distinct)))


def test_a_mean_too_long_to_write_as_a_fraction_is_still_reported(tmp_path):
    draw = random.Random(0)
    pairs = [(draw.randint(1, 10**9), draw.randint(1, 10**9)) for _ in range(900)]
    scales = {"a": [1, 10**9], "b": [1, 10**9]}
    study = Imported(
        tmp_path,
        {"kind": "rating", "scales": scales, "derived": {"share": "a / (a + b)"}},
        items=len(pairs),
        analysis={"inference": False},
        figures={"share": {"where": {"measure": "share"}}},
        predictions={"some": {"figure": "share", "above": "0.4"}},
    )
    rows = [(f"i{n}", "one", *score) for n, pair in enumerate(pairs) for score in zip("ab", pair, strict=True)]
    study.add("item,judge,measure,score", rows)
    row = figure(study, "share")[()]
    assert (row.value, row.exact) == (float(sum(Fraction(a, a + b) for a, b in pairs) / len(pairs)), None)
    assert outcomes(study) == {"some": "held"}
    study.cli("report", study.id, "--out", tmp_path / "report")
