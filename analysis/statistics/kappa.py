"""Agreement on categories: plain, and corrected for chance after Cohen, Fleiss and Gwet.

Where items have unequal numbers of scores, Fleiss' kappa and AC1 take Gwet's form: observed agreement is the mean
over items with two or more scores, and a category's share is its mean share over all scored items.
"""

import numpy as np

from earmark.analysis.statistics.estimation import (
    NO_VARIATION,
    Estimator,
    Formula,
    UsableItems,
    column_dot,
    divide,
    pairable,
)
from earmark.analysis.statistics.ratings import Floats, Ratings, scale_rows, value_totals
from earmark.ledger.errors import Refused

_NOISE = 1e-12


def unanimity(ratings: Ratings) -> Estimator:
    """The share of items on which every judge who gave a score gave the same one."""
    return _share(ratings, (ratings.agreeing_share == 1).astype(np.float64))


def agreeing_pairs(ratings: Ratings) -> Estimator:
    return _share(ratings, ratings.agreeing_share)


def cohen(pair: Ratings) -> Estimator:
    both = pair.size == 2
    first, second = (scale_rows(pair.tallies_of(judge), both) for judge in (0, 1))

    def chance(weights: Floats) -> Floats:
        matches = column_dot(value_totals(first, weights), value_totals(second, weights))
        return divide(matches, (both @ weights) ** 2)

    usable = UsableItems(both, "scored by only one of the two judges", "the two judges scored no item in common")
    return Estimator(usable, _beyond(pair, chance), NO_VARIATION)


def fleiss(ratings: Ratings) -> Estimator:
    return _pooled(ratings, _chance_match(ratings))


def gwet(ratings: Ratings, categories: int | None = None) -> Estimator:
    """`categories` is the size of the scale, on which AC1 depends. It defaults to the number of scores used."""
    if categories is not None and categories < ratings.values:
        raise Refused(f"The scale is said to have {categories} categories, but the scores use {ratings.values}.")
    others = (categories or ratings.values) - 1
    if others < 1:
        return Estimator(pairable(ratings), None, "only one category was used, and the scale's size was not given")
    match = _chance_match(ratings)
    return _pooled(ratings, lambda weights: (1 - match(weights)) / others)


def _share(ratings: Ratings, per_pattern: Floats) -> Estimator:
    return Estimator(pairable(ratings), _mean(ratings, per_pattern), "", per_pattern)


def _pooled(ratings: Ratings, chance: Formula) -> Estimator:
    usable = pairable(ratings)._replace(others="fewer than two scores; a lone score counts only towards chance")
    return Estimator(usable, _beyond(ratings, chance), NO_VARIATION)


def _chance_match(ratings: Ratings) -> Formula:
    shares = scale_rows(ratings.tallies, 1 / ratings.size)

    def match(weights: Floats) -> Floats:
        totals = value_totals(shares, weights)
        return divide(column_dot(totals, totals), weights.sum(axis=0) ** 2)

    return match


def _beyond(ratings: Ratings, chance: Formula) -> Formula:
    observed = _mean(ratings, ratings.agreeing_share)

    def formula(weights: Floats) -> Floats:
        expected = chance(weights)
        return divide(observed(weights) - expected, 1 - expected, _NOISE)

    return formula


def _mean(ratings: Ratings, per_pattern: Floats) -> Formula:
    used = pairable(ratings).used.astype(np.float64)
    return lambda weights: divide(per_pattern @ weights, used @ weights)
