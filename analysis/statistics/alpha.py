"""Krippendorff's alpha: 1 - (n - 1) x observed / expected, over the n scores on items that have at least two.

Observed is the distance summed over ordered pairs of scores within an item, each item divided by its scores less
one. Expected is the distance summed over all ordered pairs of scores. Neither needs a table of values by values.
"""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
from scipy.sparse import csr_array

from earmark.analysis.statistics.estimation import NO_VARIATION, NOT_NUMBERS, Statistic, column_dot, divide, pairable
from earmark.analysis.statistics.ranks import centred_ranks
from earmark.analysis.statistics.ratings import Floats, Ratings, Sparse, scale_rows, value_totals
from earmark.analysis.statistics.ratio_distance import ratio_distance
from earmark.ledger.errors import Refused

Level = Literal["nominal", "ordinal", "interval", "ratio"]
LEVELS: tuple[Level, ...] = get_args(Level)

_NOISE = 1e-12
_CHUNK_CELLS = 2_000_000

# Weights to the observed and expected disagreement of each resample. Expected is NaN or 0 where nothing varies.
Disagreement = Callable[[Floats], tuple[Floats, Floats]]


class _Pairable:
    """The ratings with lone scores zeroed."""

    def __init__(self, ratings: Ratings) -> None:
        used = pairable(ratings).used
        self.size = (ratings.size * used).astype(np.float64)
        self.per_pair = used / np.maximum(self.size - 1, 1)
        self.tallies = scale_rows(ratings.tallies, used)
        self.totals = self.tallies.T @ ratings.frequency
        self.agreeing_share = ratings.agreeing_share


def alpha(ratings: Ratings, level: Level) -> Statistic:
    if level not in LEVELS:
        raise Refused(f"Krippendorff's alpha has no level {level!r}. Choose from {', '.join(LEVELS)}.")
    basis, scores, numbers = pairable(ratings), _Pairable(ratings), ratings.numbers
    if level != "nominal" and numbers is None:
        return Statistic(basis, None, NOT_NUMBERS)
    if np.count_nonzero(scores.totals) < 2:
        return Statistic(basis, None, NO_VARIATION)
    if level == "nominal" or numbers is None:
        disagreement = _nominal(scores)
    elif level == "ordinal":
        disagreement = _ordinal(scores)
    elif level == "interval":
        disagreement = _interval(scores, numbers)
    elif numbers[scores.totals > 0][0] < 0:
        return Statistic(basis, None, "a ratio scale has no negative scores")
    else:
        disagreement = _ratio(scores, numbers)

    def estimate(weights: Floats) -> Floats:
        observed, expected = disagreement(weights)
        return 1 - divide((scores.size @ weights - 1) * observed, expected)

    return Statistic(basis, estimate, NO_VARIATION)


def _nominal(scores: _Pairable) -> Disagreement:
    within = scores.size * (1 - scores.agreeing_share)

    def disagreement(weights: Floats) -> tuple[Floats, Floats]:
        totals = value_totals(scores.tallies, weights)
        return within @ weights, (scores.size @ weights) ** 2 - column_dot(totals, totals)

    return disagreement


def _ordinal(scores: _Pairable) -> Disagreement:
    """The ordinal distance is the interval distance between mid-ranks, which change with each resample."""

    def disagreement(weights: Floats) -> tuple[Floats, Floats]:
        totals = value_totals(scores.tallies, weights)
        ranks = centred_ranks(totals)
        sums = scores.tallies @ ranks
        ranks *= ranks
        within = scores.size[:, None] * (scores.tallies @ ranks) - sums * sums
        return scores.per_pair @ (within * weights), (scores.size @ weights) * column_dot(totals, ranks)

    return disagreement


def _interval(scores: _Pairable, numbers: Floats) -> Disagreement:
    centred = numbers - np.average(numbers, weights=scores.totals)
    sums, squares = scores.tallies @ centred, scores.tallies @ centred**2
    moments = np.array([scores.size, sums, squares, scores.per_pair * (scores.size * squares - sums**2)])

    def disagreement(weights: Floats) -> tuple[Floats, Floats]:
        n, total, total_of_squares, within = (moment @ weights for moment in moments)
        expected = n * total_of_squares - total**2
        return within, np.where(expected > _NOISE * n * total_of_squares, expected, np.nan)

    return disagreement


def _ratio(scores: _Pairable, numbers: Floats) -> Disagreement:
    present = np.flatnonzero(scores.totals)
    spread, distance = ratio_distance(numbers[present])
    on_grid: Sparse = scores.tallies[:, present] @ spread
    step = max(1, _CHUNK_CELLS // len(distance))
    chunks = (on_grid[start : start + step] for start in range(0, len(scores.size), step))
    pairs = np.concatenate([column_dot(np.asarray(chunk @ distance).T, chunk.toarray().T) for chunk in chunks])
    within = scores.per_pair * pairs * (scores.agreeing_share < 1)
    noise, in_fixed_order = _NOISE * distance.max(), csr_array(distance)  # a sparse product does not use BLAS

    def disagreement(weights: Floats) -> tuple[Floats, Floats]:
        totals = value_totals(on_grid, weights)
        expected = column_dot(totals, np.asarray(in_fixed_order @ totals))
        varies = expected > noise * (scores.size @ weights) ** 2
        return within @ weights, np.where(varies, expected, np.nan)

    return disagreement
