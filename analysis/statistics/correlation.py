"""Pearson's correlation and Kendall's tau-b."""

from collections.abc import Callable, Iterable

import numpy as np

from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.estimation import Estimated, Formula, column_dot, divide
from earmark.analysis.statistics.ranks import correlate
from earmark.analysis.statistics.ratings import (
    UNDECLARED,
    Floats,
    Indices,
    Mask,
    Ratings,
    Sampling,
    Score,
    scale_rows,
    value_totals,
)

_NOISE = 1e-12


def pearson(
    rows: Iterable[tuple[str, Score, Score]], bootstrap: Bootstrap | None = None, sampling: Sampling = UNDECLARED
) -> Estimated:
    """Of (item, x, y) rows. An item lacking x or y is left out."""
    return correlate(rows, _pearson, bootstrap, sampling)


def kendall(
    rows: Iterable[tuple[str, Score, Score]], bootstrap: Bootstrap | None = None, sampling: Sampling = UNDECLARED
) -> Estimated:
    """Tau-b, which allows for ties on either side."""
    return correlate(rows, _kendall, bootstrap, sampling)


def _codes(ratings: Ratings, both: Mask) -> list[Indices]:
    """For each side, the index of its value in each pattern that has both."""
    return [ratings.value[both[ratings.pattern] & (ratings.judge == side)] for side in (0, 1)]


def _pearson(ratings: Ratings, both: Mask) -> Formula:
    assert ratings.numbers is not None
    sides = [ratings.numbers[codes][:, None] for codes in _codes(ratings, both)]
    sides = [(side - side.min()) / (np.ptp(side) or 1) for side in sides]  # so that noise has one size

    def formula(weights: Floats) -> Floats:
        shares = weights[both] / weights[both].sum(axis=0)
        x, y = (side - column_dot(side, shares) for side in sides)
        return divide(column_dot(x * y, shares), np.sqrt(column_dot(x * x, shares) * column_dot(y * y, shares)), _NOISE)

    return formula


def _kendall(ratings: Ratings, both: Mask) -> Formula:
    x, y = sorted((np.unique(codes, return_inverse=True)[1] for codes in _codes(ratings, both)), key=np.max)
    # Two different values of x first differ in one bit, so each pair is counted once, in n log n steps.
    counters = [_concordance(x >> bit, y) for bit in range(int(x.max()).bit_length())]
    sides = [scale_rows(ratings.tallies_of(side), both) for side in (0, 1)]

    def formula(weights: Floats) -> Floats:
        used = weights[both]
        untied = [(used.sum(axis=0) ** 2 - (value_totals(side, weights) ** 2).sum(axis=0)) / 2 for side in sides]
        return divide(sum((count(used) for count in counters), np.zeros(used.shape[1])), np.sqrt(untied[0] * untied[1]))

    return formula


def _concordance(x: Indices, y: Indices) -> Callable[[Floats], Floats]:
    """Concordant less discordant pairs, of those whose x differs in the last bit alone."""
    size, upper = int(y.max()) + 1, x % 2 == 1
    start = x // 2 * size
    lower = np.flatnonzero(~upper)
    lower = lower[np.argsort((start + y)[lower])]
    edges = [np.searchsorted((start + y)[lower], (start + offset)[upper]) for offset in (0, y, y + 1, size)]

    def count(weights: Floats) -> Floats:
        running = np.vstack([np.zeros(weights.shape[1]), weights[lower].cumsum(axis=0)])
        first, below, above, last = (running[edge] for edge in edges)
        return column_dot((below - first) - (last - above), weights[upper])

    return count
