"""Turning a function of weighted patterns into an estimate, with its interval.

The interval extends the one in bounded_mean.py. Items get random weights, and so does one extra item: for the lower
limit the extreme pattern that lowers the statistic most, and for the upper limit the one that raises it most.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from earmark.analysis.statistics.bootstrap import Bootstrap, Interval, random_weights, rounded, why_no_interval
from earmark.analysis.statistics.bounded_mean import interval_of_mean
from earmark.analysis.statistics.ratings import Floats, Mask, Ratings

NO_VARIATION = "all scores are the same, so agreement cannot be told from chance"
NOT_NUMBERS = "the scores are categories, not numbers"

# Past this many distinct items the resampled values are near enough to normal that a few of them give their spread.
_MANY_DISTINCT = 2_000
_DRAWS_FOR_SPREAD = 100

Formula = Callable[[Floats], Floats]
"""From weights (patterns by resamples) to a value for each resample, NaN where it is undefined."""


class Estimated(msgspec.Struct, frozen=True):
    """A value computed from `n` items, or None and the `reason`. Never NaN."""

    value: float | None
    n: int
    reason: str | None = None
    interval: tuple[float, float] | None = None
    interval_note: str | None = None  # why an interval that was asked for is absent
    left_out: tuple[str, ...] = ()
    left_out_reason: str | None = None


class UsableItems(NamedTuple):
    """The patterns that a statistic can use."""

    used: Mask
    others: str  # why the other items are left out
    empty: str  # why the statistic is undefined when none is left


class Estimator(NamedTuple):
    usable: UsableItems
    formula: Formula | None  # None if it is never defined
    undefined: str
    shares: Floats | None = None  # of each pattern, where the statistic is just their mean


def pairable(ratings: Ratings) -> UsableItems:
    return UsableItems(ratings.size >= 2, "fewer than two scores", "no item has two scores to compare")


def divide(numerator: Floats, denominator: Floats, noise: Floats | float = 0.0) -> Floats:
    """NaN unless the denominator is above what rounding alone could leave."""
    return np.where(denominator > noise, numerator / denominator, np.nan)


def column_dot(left: Floats, right: Floats) -> Floats:
    return np.asarray((left * right).sum(axis=0))


def estimate(ratings: Ratings, estimator: Estimator, bootstrap: Bootstrap | None) -> Estimated:
    return estimate_all(ratings, {"": estimator}, bootstrap)[""]


def estimate_all(
    ratings: Ratings, estimators: Mapping[str, Estimator], bootstrap: Bootstrap | None
) -> dict[str, Estimated]:
    """Several estimators share the resamples, and each gets the same interval as it would alone."""
    observed = ratings.frequency[:, None].astype(np.float64)
    values: dict[str, float] = {}
    with np.errstate(divide="ignore", invalid="ignore"):
        for name, one in estimators.items():
            if (
                one.formula
                and ratings.frequency[one.usable.used].any()
                and np.isfinite(value := one.formula(observed)[0])
            ):
                values[name] = rounded(value)
        intervals = _intervals(ratings, estimators, values, bootstrap) if bootstrap and values else {}

    results = {}
    for name, (usable, _, undefined, _) in estimators.items():
        n = int(ratings.frequency[usable.used].sum())
        left_out = ratings.items_outside(usable.used)
        reason = None if name in values else undefined if n else usable.empty
        interval, note = intervals.get(name, (None, None))
        results[name] = Estimated(
            values.get(name), n, reason, interval, note, left_out, usable.others if left_out else None
        )
    return results


def _intervals(
    ratings: Ratings, estimators: Mapping[str, Estimator], values: dict[str, float], bootstrap: Bootstrap
) -> dict[str, Interval]:
    holds, frequency = ratings.clusters
    found: dict[str, Interval] = {}
    formulas: dict[str, Formula] = {}
    for name in values:
        usable, formula, _, shares = estimators[name]
        sizes = np.asarray(holds.T @ usable.used.astype(np.float64))
        used = sizes > 0
        if reason := why_no_interval(int(frequency[used].sum()), bootstrap):
            found[name] = None, reason
        elif shares is not None:
            sums = np.asarray(holds.T @ (shares * usable.used))
            found[name] = interval_of_mean(sums[used], sizes[used], (0, 1), bootstrap, frequency[used])
        elif formula:
            formulas[name] = formula
    for name, (lower, upper) in _resampled(ratings, formulas, bootstrap).items() if formulas else ():
        low = -_upper_limit(-lower, bootstrap, len(frequency))
        # No coefficient passes 1, so that limit holds even where resamples are undefined.
        high = min(1.0, _upper_limit(upper, bootstrap, len(frequency)))
        if np.isfinite(low):
            found[name] = (rounded(min(low, values[name])), rounded(max(high, values[name]))), None
        else:
            found[name] = None, "it is undefined in too many resamples to have a lower limit"
    return found


def _resampled(ratings: Ratings, formulas: dict[str, Formula], bootstrap: Bootstrap) -> dict[str, Floats]:
    """Two rows of values for each formula: with the extreme that lowers it, and with the one that raises it."""
    holds, frequency = ratings.clusters
    items, largest, extremes = ratings.frequency.sum(), holds.sum(axis=0).max(), ratings.extremes
    trials = np.repeat(ratings.frequency[:, None].astype(np.float64), len(extremes), axis=1)
    trials[extremes, np.arange(len(extremes))] = largest
    chosen = {}
    for name, formula in formulas.items():
        tried = np.nan_to_num(formula(trials), nan=-np.inf)  # a coefficient becomes undefined by falling
        chosen[name] = extremes[[tried.argmin(), tried.argmax()]]

    random, draws = bootstrap.random(), _DRAWS_FOR_SPREAD if len(frequency) > _MANY_DISTINCT else bootstrap.draws
    batches: dict[str, list[Floats]] = {name: [] for name in formulas}
    for drawn in random_weights(np.append(frequency, 1), draws, random, max(ratings.columns, len(ratings.size))):
        weights, extra = np.asarray(holds @ drawn[:-1]), drawn[-1] * largest
        scale = (items + largest) / (weights.sum(axis=0) + extra)  # some formulas correct for the number of items
        weights *= scale
        for name, formula in formulas.items():
            sides = []
            for extreme in chosen[name]:
                weights[extreme] = extra * scale
                sides.append(formula(weights))
                weights[extreme] = 0
            batches[name].append(np.array(sides))
    return {name: np.hstack(own) for name, own in batches.items()}


def _upper_limit(resampled: Floats, bootstrap: Bootstrap, distinct: int) -> float:
    """An undefined resample could have been anything, so it counts as beyond the limit."""
    if distinct <= _MANY_DISTINCT:
        return float(np.quantile(np.where(np.isnan(resampled), np.inf, resampled), 1 - bootstrap.tail, method="higher"))
    from scipy.special import stdtrit  # slow to import

    limit = resampled.mean() + stdtrit(len(resampled) - 1, 1 - bootstrap.tail) * resampled.std(ddof=1)
    return float(limit) if np.isfinite(limit) else np.inf
