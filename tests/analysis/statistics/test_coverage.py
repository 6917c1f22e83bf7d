"""Simulated scores. `bin/bench intervals` is the long version."""

import numpy as np
import pytest
from scipy import stats

from benchmarks import coverage
from benchmarks.coverage import DEFAULT, ORDINARY, PANELS, SHARES, SKEWED
from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.bounded_mean import interval_of_mean
from earmark.analysis.statistics.ranks import spearman


@pytest.mark.parametrize("n", [5, 7, 20, 50, 100, 500])
def test_a_share_is_covered_at_every_size(n):
    assert min(coverage.of_share(share, n).coverage for share in SHARES) >= 0.95


@pytest.mark.parametrize("name", ["1 to 7, at the ceiling", "1 to 10, bell, 2% at the floor"])
@pytest.mark.parametrize("n", [5, 20, 100, 500])
def test_a_skewed_mean_is_covered(name, n):
    assert coverage.of_mean(SKEWED[name], n, 300).coverage >= 0.93


def test_a_mean_of_unequal_clusters_is_covered():
    assert coverage.of_mean(SKEWED["1 to 7, at the ceiling"], 20, 200, largest_cluster=10).coverage >= 0.93


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_mean_of_100_items_is_covered_and_little_wider_than_students(name):
    found = coverage.of_mean(ORDINARY[name], 100, 400)
    assert found.coverage >= 0.93
    assert found.width <= 1.1


@pytest.mark.parametrize(("name", "n", "each"), [("yes or no, 10%", 20, 1), ("1 to 7, at the ceiling", 10, 3)])
def test_agreement_and_correlation_are_covered(name, n, each):
    found = coverage.of_agreement(PANELS[name], n, 60, each=each)
    assert len(found) == 17
    assert min(one.coverage for one in found.values()) >= 0.93


def test_many_distinct_values_give_the_usual_large_sample_intervals():
    x, noise = np.random.default_rng(0).random((2, 5000))
    (low, high), _ = interval_of_mean(x, np.ones(len(x)), (0, 1), DEFAULT)
    assert (low, high) == pytest.approx(tuple(stats.ttest_1samp(x, 0).confidence_interval()), abs=0.001)
    found = spearman(zip(map(str, range(len(x))), x.tolist(), noise.tolist(), strict=True), DEFAULT)
    assert found.interval == pytest.approx((found.value - 1.96 / 5000**0.5, found.value + 1.96 / 5000**0.5), abs=0.006)


def test_a_confidence_that_the_resamples_cannot_reach_gets_no_interval():
    interval, reason = interval_of_mean(np.arange(9.0), np.ones(9), (0, 9), Bootstrap(confidence=0.999999))
    assert interval is None
    assert "so high a confidence" in reason


def test_a_sample_that_misses_the_floor_of_an_undeclared_scale_is_still_covered():
    found = coverage.of_agreement(PANELS["1 to 7, at the ceiling"], 20, 200, declared=False)
    assert min(one.coverage for one in found.values()) >= 0.95
    assert found["Pearson"].given > 0.9
