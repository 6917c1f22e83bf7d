"""People's mean over a finite set of items, from a judge's scores of all and people's of a random few (PPI++)."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from earmark.analysis.statistics.bootstrap import Bootstrap, rounded
from earmark.analysis.statistics.bounded_mean import interval_of_mean
from earmark.analysis.statistics.ratings import Bounds, Floats

# Student's interval holds the truth too seldom with fewer labels, or where fewer items make up the judge's error.
MIN_LABELS = 50
_MIN_ITEMS_IN_ERROR = 13
_DEFAULT = Bootstrap()


class Estimate(NamedTuple):
    value: float
    weight: float  # of the judge: the slope of people's scores on its own, kept between 0 and 1
    residuals: Floats  # people's scores less the judge's weighted ones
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
        return Estimate(float(residuals.mean()) + weight * self.judge_mean, weight, residuals, freedom)

    def interval(self, estimate: Estimate, bounds: Bounds, bootstrap: Bootstrap) -> Bounds:
        from scipy.special import stdtrit  # slow to import

        n, (bottom, top), (value, weight, residuals, freedom) = len(self.people), bounds, estimate
        squares, shrink = (residuals - residuals.mean()) ** 2, sqrt(1 - n / self.items)
        # Half a squared span is added, or a sample with no disagreement would claim to be exact.
        error = shrink * sqrt((squares.sum() + (top - bottom) ** 2 / 2) / (freedom * n))
        half = float(stdtrit(freedom, 1 - bootstrap.tail)) * error
        ends = [value - half, value + half]
        if n < min(MIN_LABELS, self.items):
            ends += interval_of_mean(self.people, np.ones(n), bounds, bootstrap)[0] or bounds
        elif _items_in(squares) * min(1, self.items / n - 1) < _MIN_ITEMS_IN_ERROR:
            # The judge's errors are rare in the sample or in the rest, so their number is far from normal.
            possible = bottom - weight * top, top - weight * bottom
            limits = interval_of_mean(residuals, np.ones(n), possible, bootstrap, narrow=False)[0] or possible
            ends += [value + shrink * (limit - float(residuals.mean())) for limit in limits]
        return within(min(ends), bounds), within(max(ends), bounds)

    def labels_worth(self, bounds: Bounds, bootstrap: Bootstrap = _DEFAULT) -> float:
        """How many labels would give as narrow an interval without the judge."""
        if (n := len(self.people)) < MIN_LABELS:
            return n
        corrected, alone = (self.interval(one, bounds, bootstrap) for one in (self.corrected(), self.alone()))
        if corrected[0] == corrected[1] or alone[0] == alone[1]:
            return n
        return labels_for_gain(((alone[1] - alone[0]) / (corrected[1] - corrected[0])) ** 2, n, self.items)


def _items_in(squares: Floats) -> float:
    """How many items of equal error would make up this sum of squares."""
    return float(squares.sum() ** 2 / (squares @ squares)) if squares.sum() > 1e-12 else 0.0


def labels_for_gain(gain: float, labels: int, items: int) -> float:
    """The sample whose squared error is `gain` times smaller. It is never more than all the items."""
    return 1 / ((1 / labels - 1 / items) / gain + 1 / items)


def within(value: float, bounds: Bounds | None) -> float:
    return rounded(min(bounds[1], max(bounds[0], value)) if bounds else value)
