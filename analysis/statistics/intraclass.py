"""The six intraclass correlations of Shrout and Fleiss (1979), from the mean squares of the complete items."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from earmark.analysis.statistics.estimation import NOT_NUMBERS, Estimator, UsableItems, column_dot, divide
from earmark.analysis.statistics.ratings import Floats, Mask, Ratings

_NOISE = 1e-12
_NO_SPREAD = "the items do not differ enough to give a positive variance"


class _MeanSquares(NamedTuple):
    n: Floats  # items
    k: int  # judges
    items: Floats
    within: Floats
    judges: Floats
    error: Floats
    noise: Floats


# The numerator and denominator of each form. 1: each item has judges of its own. 2: the judges are a sample, and
# their offsets count against agreement. 3: the judges are fixed, and offsets do not. Then one judge, or k averaged.
_FORMS: dict[str, Callable[[_MeanSquares], tuple[Floats, Floats]]] = {
    "ICC(1,1)": lambda m: (m.items - m.within, m.items + (m.k - 1) * m.within),
    "ICC(2,1)": lambda m: (m.items - m.error, m.items + (m.k - 1) * m.error + m.k * (m.judges - m.error) / m.n),
    "ICC(3,1)": lambda m: (m.items - m.error, m.items + (m.k - 1) * m.error),
    "ICC(1,k)": lambda m: (m.items - m.within, m.items),
    "ICC(2,k)": lambda m: (m.items - m.error, m.items + (m.judges - m.error) / m.n),
    "ICC(3,k)": lambda m: (m.items - m.error, m.items),
}
FORMS = tuple(_FORMS)


def intraclass(ratings: Ratings) -> dict[str, Estimator]:
    complete = ratings.size == max(len(ratings.judges), 2)
    usable = UsableItems(complete, "not scored by every judge", "no item was scored by every one of two or more judges")
    if ratings.numbers is None:
        return dict.fromkeys(FORMS, Estimator(usable, None, NOT_NUMBERS))
    if ratings.frequency[complete].sum() < 2:
        return dict.fromkeys(FORMS, Estimator(usable, None, "fewer than two items were scored by every judge"))
    mean_squares = _mean_squares(ratings, ratings.numbers, complete)

    def estimator(form: str) -> Estimator:
        def formula(weights: Floats) -> Floats:
            squares = mean_squares(weights)
            return divide(*_FORMS[form](squares), squares.noise)

        return Estimator(usable, formula, _NO_SPREAD)

    return {form: estimator(form) for form in FORMS}


def _mean_squares(ratings: Ratings, numbers: Floats, complete: Mask) -> Callable[[Floats], _MeanSquares]:
    k = len(ratings.judges)
    scores = numbers[ratings.value[complete[ratings.pattern]]].reshape(-1, k)
    scores = scores - np.median(scores[ratings.frequency[complete] > 0])
    moments = np.array([np.ones(len(scores)), scores.sum(axis=1) ** 2, (scores**2).sum(axis=1), *scores.T])
    rows = slice(None) if complete.all() else complete

    def mean_squares(weights: Floats) -> _MeanSquares:
        sums = moments @ weights[rows]
        n, squared_item_totals, squares, judge_totals = np.where(sums[0] >= 2, sums[0], np.nan), *sums[1:3], sums[3:]
        correction = judge_totals.sum(axis=0) ** 2 / (n * k)
        items = squared_item_totals / k - correction
        judges = column_dot(judge_totals, judge_totals) / n - correction
        within = squares - squared_item_totals / k
        return _MeanSquares(
            n=n,
            k=k,
            items=items / (n - 1),
            within=within / (n * (k - 1)),
            judges=judges / (k - 1),
            error=(within - judges) / ((n - 1) * (k - 1)),
            noise=_NOISE * squares / n,
        )

    return mean_squares
