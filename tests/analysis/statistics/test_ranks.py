import random

import pytest
from scipy import stats

from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.ranks import spearman


@pytest.mark.parametrize("seed", range(20))
def test_spearman_matches_scipy_with_ties_and_gaps(seed):
    draw = random.Random(seed)
    rows = [(str(n), draw.choice([None, 1, 2, 3, 9]), draw.choice([None, 2, 2.5, draw.random()])) for n in range(40)]
    complete = [(x, y) for _, x, y in rows if None not in (x, y)]
    found = spearman(rows, Bootstrap(resamples=200))
    assert found.value == pytest.approx(stats.spearmanr(complete).statistic, abs=1e-10)
    assert found.left_out == tuple(item for item, x, y in rows if None in (x, y))
    assert found.interval[0] < found.value < found.interval[1]


def test_spearman_says_why_it_is_undefined():
    assert "same on every item" in spearman([("a", 1, 5), ("b", 2, 5), ("c", 3, 5)]).reason
    assert "fewer than three" in spearman([("a", 1, 5), ("b", 2, 6)]).reason
    assert "no item" in spearman([]).reason
