"""Turning a function of weighted patterns into an estimate, with its bootstrap interval."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from earmark.analysis.statistics.bootstrap import Bootstrap, percentiles, resamples, rounded
from earmark.analysis.statistics.ratings import Floats, Mask, Ratings

NO_VARIATION = "all scores are the same, so agreement cannot be told from chance"
NOT_NUMBERS = "the scores are categories, not numbers"

Formula = Callable[[Floats], Floats]
"""From weights (patterns by resamples) to a value for each resample, NaN where it is undefined."""


class Estimated(msgspec.Struct, frozen=True):
    """A value computed from `n` items, or None and the `reason`. Never NaN."""

    value: float | None
    n: int
    reason: str | None = None
    interval: tuple[float, float] | None = None
    interval_note: str | None = None  # why an interval that was asked for is absent, or rests on fewer resamples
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
    formulas: dict[str, Formula] = {}
    with np.errstate(divide="ignore", invalid="ignore"):
        for name, (usable, formula, _) in estimators.items():
            if formula and usable.used.any() and np.isfinite(value := formula(observed)[0]):
                values[name], formulas[name] = rounded(value), formula
        resampled: dict[str, list[Floats]] = {name: [] for name in formulas}
        if bootstrap and formulas:
            for weights in resamples(ratings.frequency, bootstrap, ratings.values):
                for name, formula in formulas.items():
                    resampled[name].append(formula(weights))

    results = {}
    for name, (usable, _, undefined) in estimators.items():
        n = int(ratings.frequency[usable.used].sum())
        left_out = ratings.items_outside(usable.used)
        interval, note = None, None
        if bootstrap and name in values:
            interval, note = percentiles(np.concatenate(resampled[name]), n, bootstrap)
        reason = None if name in values else undefined if n else usable.empty
        results[name] = Estimated(
            values.get(name), n, reason, interval, note, left_out, usable.others if left_out else None
        )
    return results
