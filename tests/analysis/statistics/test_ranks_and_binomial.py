import random
from fractions import Fraction

import pytest
from scipy import stats

from earmark.analysis.statistics import Bootstrap, binomial_test, spearman
from earmark.ledger.errors import Refused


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


@pytest.mark.parametrize("trials", [1, 2, 9, 10, 57, 501, 100_000])
def test_the_binomial_test_matches_scipy(trials):
    draw = random.Random(trials)
    for chance in [Fraction(1, 2), Fraction(1, 3), Fraction(9, 10)]:
        near = min(trials, max(0, round(trials * chance + draw.gauss(0, trials**0.5))))
        for successes in {0, near, int(trials * chance), draw.randint(0, trials), trials}:
            for alternative in ["greater", "less", "two-sided"]:
                expected = stats.binomtest(successes, trials, float(chance), alternative)
                found = binomial_test(successes, trials, chance, alternative)
                assert found.value == pytest.approx(expected.pvalue, rel=1e-8, abs=1e-250)


def test_small_p_values_are_exact():
    assert binomial_test(5, 5, alternative="greater").value == 1 / 32
    assert binomial_test(1, 10).value == 22 / 1024


def test_no_trials_is_undefined_and_impossible_counts_are_refused():
    assert binomial_test(0, 0).value is None
    with pytest.raises(Refused, match="3 successes in 2"):
        binomial_test(3, 2)
