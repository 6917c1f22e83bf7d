"""Krippendorff's alpha: 1 - (n - 1) x observed / expected, over the n scores on items that have at least two.

Observed is the distance summed over ordered pairs of scores within an item, each item divided by its scores less
one. Expected is the distance summed over all ordered pairs of scores. Only the ratio level needs a table of
values by values.
"""

from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Literal, get_args

import numpy as np

from earmark.analysis.statistics.estimation import NO_VARIATION, NOT_NUMBERS, Estimator, column_dot, divide, pairable
from earmark.analysis.statistics.ranks import centred_ranks
from earmark.analysis.statistics.ratings import Floats, Ratings, scale_rows, value_totals
from earmark.ledger.errors import Refused

Level = Literal["nominal", "ordinal", "interval", "ratio"]
LEVELS: tuple[Level, ...] = get_args(Level)
MAX_RATIO_SCORES = 2_000

_NOISE = 1e-12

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


def alpha(ratings: Ratings, level: Level, *, limited: bool = True) -> Estimator:
    """Unless `limited`, the ratio level takes any number of distinct scores, in time that grows with their square."""
    if level not in LEVELS:
        raise Refused(f"Krippendorff's alpha has no level {level!r}. Choose from {', '.join(LEVELS)}.")
    usable, scores, numbers = pairable(ratings), _Pairable(ratings), ratings.numbers
    if level != "nominal" and numbers is None:
        return Estimator(usable, None, NOT_NUMBERS)
    if np.count_nonzero(scores.totals) < 2:
        return Estimator(usable, None, NO_VARIATION)
    if level == "nominal" or numbers is None:
        disagreement = _nominal(scores)
    elif level == "ordinal":
        disagreement = _ordinal(scores)
    elif level == "interval":
        disagreement = _interval(scores, numbers)
    elif numbers[scores.totals > 0][0] < 0:
        return Estimator(usable, None, "a ratio scale has no negative scores")
    elif limited and (distinct := np.count_nonzero(scores.totals)) > MAX_RATIO_SCORES:
        too_many = f"{distinct:,} distinct scores pass the limit of {MAX_RATIO_SCORES:,} for a ratio scale; round them"
        return Estimator(usable, None, too_many)
    else:
        disagreement = _ratio(scores, numbers)

    def formula(weights: Floats) -> Floats:
        observed, expected = disagreement(weights)
        return 1 - divide((scores.size @ weights - 1) * observed, expected)

    return Estimator(usable, formula, NO_VARIATION)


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
    present = np.flatnonzero(scores.tallies.sum(axis=0) * (numbers >= 0))  # with the scores of the extreme patterns
    numbers, tallies = numbers[present], scores.tallies[:, present]
    pattern, value, count = (
        np.repeat(np.arange(len(scores.size)), np.diff(tallies.indptr)),
        tallies.indices,
        tallies.data,
    )
    within = np.zeros(len(scores.size))
    for gap in range(1, np.diff(tallies.indptr).max()):  # each two distinct scores of one pattern
        one = np.flatnonzero(pattern[gap:] == pattern[:-gap])
        distances = _ratio_distance(numbers[value[one]], numbers[value[one + gap]])
        np.add.at(within, pattern[one], 2 * count[one] * count[one + gap] * distances)
    within *= scores.per_pair
    step = max(1, MAX_RATIO_SCORES**2 // len(numbers))  # within the limit, one block is the whole table
    table = lru_cache(maxsize=1)(lambda start: _ratio_distance(numbers[start : start + step, None], numbers))

    def disagreement(weights: Floats) -> tuple[Floats, Floats]:
        totals = value_totals(tallies, weights)
        blocks = (column_dot(totals[at : at + step], table(at) @ totals) for at in range(0, len(numbers), step))
        return within @ weights, reduce(np.add, blocks)

    return disagreement


def _ratio_distance(one: Floats, other: Floats) -> Floats:
    sums = one + other
    return np.asarray(((one - other) / np.where(sums > 0, sums, 1)) ** 2)
