"""People's mean over a finite set of items, from a judge's scores of all and people's of a random few (PPI++)."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from earmark.analysis.statistics.bootstrap import Bootstrap, rounded
from earmark.analysis.statistics.bounded_mean import interval_of_mean
from earmark.analysis.statistics.ratings import Bounds, Floats

MIN_LABELS = 50  # with fewer, Student's interval holds the truth too seldom


class Estimate(NamedTuple):
    value: float
    weight: float  # of the judge: the slope of people's scores on its own, kept between 0 and 1
    squares: float  # the sum of squares that the judge leaves unexplained
    freedom: int


class Sample(NamedTuple):
    people: Floats
    judge: Floats  # of the same items
    judge_mean: float  # over all the items
    items: int  # how many those are

    def corrected(self) -> Estimate:
        centred = self.judge - self.judge.mean()
        slope = float(centred @ self.people / (centred @ centred)) if np.ptp(self.judge) else 0.0
        return self._weighted(min(1.0, max(0.0, slope)), len(self.people) - 2)

    def alone(self) -> Estimate:
        return self._weighted(0.0, len(self.people) - 1)

    def _weighted(self, weight: float, freedom: int) -> Estimate:
        residuals = self.people - weight * self.judge
        mean = float(residuals.mean())
        return Estimate(mean + weight * self.judge_mean, weight, float(((residuals - mean) ** 2).sum()), freedom)

    def variance(self, estimate: Estimate, bounds: Bounds) -> float:
        """Half a squared span is added, or a sample with no disagreement would claim to be exact."""
        n = len(self.people)
        return (1 - n / self.items) * (estimate.squares + (bounds[1] - bounds[0]) ** 2 / 2) / (estimate.freedom * n)

    def interval(self, estimate: Estimate, bounds: Bounds, bootstrap: Bootstrap) -> Bounds:
        from scipy.special import stdtrit  # slow to import

        n = len(self.people)
        half = float(stdtrit(estimate.freedom, 1 - bootstrap.tail)) * sqrt(self.variance(estimate, bounds))
        low, high = estimate.value - half, estimate.value + half
        if n < min(MIN_LABELS, self.items):
            safe = interval_of_mean(self.people, np.ones(n), bounds, bootstrap)[0] or bounds
            low, high = min(low, safe[0]), max(high, safe[1])
        return within(low, bounds), within(high, bounds)

    def labels_worth(self, bounds: Bounds) -> float:
        """How many labels would be as precise without the judge."""
        if (n := len(self.people)) < MIN_LABELS or not (alone := self.variance(self.alone(), bounds)):
            return n
        return labels_for_gain(alone / self.variance(self.corrected(), bounds), n, self.items)


def labels_for_gain(gain: float, labels: int, items: int) -> float:
    """The sample whose squared error is `gain` times smaller. It is never more than all the items."""
    return 1 / ((1 / labels - 1 / items) / gain + 1 / items)


def within(value: float, bounds: Bounds | None) -> float:
    return rounded(min(bounds[1], max(bounds[0], value)) if bounds else value)
