"""Mid-ranks and Spearman's correlation."""

from collections.abc import Callable, Iterable

import numpy as np

from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.estimation import (
    NOT_NUMBERS,
    Estimated,
    Estimator,
    Formula,
    UsableItems,
    column_dot,
    divide,
    estimate,
)
from earmark.analysis.statistics.ratings import (
    UNDECLARED,
    Floats,
    Mask,
    Ratings,
    Sampling,
    Score,
    scale_rows,
    value_totals,
)


def spearman(
    rows: Iterable[tuple[str, Score, Score]], bootstrap: Bootstrap | None = None, sampling: Sampling = UNDECLARED
) -> Estimated:
    """The rank correlation of (item, x, y) rows. Ties share their mean rank; an item lacking x or y is left out."""
    return correlate(rows, _spearman, bootstrap, sampling)


def correlate(
    rows: Iterable[tuple[str, Score, Score]],
    method: Callable[[Ratings, Mask], Formula],
    bootstrap: Bootstrap | None,
    sampling: Sampling,
) -> Estimated:
    """`method` is given the ratings of x and y, and which patterns have both."""
    ratings = Ratings.from_rows(
        (score for item, x, y in rows for score in ((item, "x", x), (item, "y", y))), sampling._replace(one_scale=False)
    )
    both = ratings.size == 2
    usable = UsableItems(both, "one of the two values is missing", "no item has both values")
    if ratings.numbers is None:
        return estimate(ratings, Estimator(usable, None, NOT_NUMBERS), bootstrap)
    if ratings.frequency[both].sum() < 3:
        return estimate(ratings, Estimator(usable, None, "fewer than three items have both values"), bootstrap)
    constant = "one of the two values is the same on every item"
    return estimate(ratings, Estimator(usable, method(ratings, both), constant), bootstrap)


def _spearman(ratings: Ratings, both: Mask) -> Formula:
    sides = [scale_rows(ratings.tallies_of(side), both) for side in (0, 1)]

    def formula(weights: Floats) -> Floats:
        x, y = (np.asarray(side @ centred_ranks(value_totals(side, weights))) for side in sides)
        return divide(column_dot(x * y, weights), np.sqrt(column_dot(x * x, weights) * column_dot(y * y, weights)))

    return formula


def centred_ranks(counts: Floats) -> Floats:
    """From counts of ascending values (values by resamples), twice each value's mid-rank less twice the mean rank."""
    ranks = counts.cumsum(axis=0)
    total = ranks[-1].copy()
    ranks *= 2
    ranks -= counts
    ranks -= total
    return ranks
