"""Turning a statistic of weighted patterns into a figure, with its bootstrap interval."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from earmark.analysis.statistics.estimated import Bootstrap, Estimated
from earmark.analysis.statistics.ratings import Floats, Mask, Ratings

NO_VARIATION = "all scores are the same, so agreement cannot be told from chance"
NOT_NUMBERS = "the scores are categories, not numbers"

# Enough to drop floating-point noise, so that a kappa of exactly 0.6 meets a bar of 0.6.
_DECIMALS = 12
_MIN_DEFINED_SHARE = 0.9
_BATCH_CELLS = 500_000
# Drawing a count for a pattern costs about as much as drawing this many single items.
_ITEMS_PER_PATTERN_DRAW = 10

Estimate = Callable[[Floats], Floats]


class UsableItems(NamedTuple):
    """The patterns that a statistic can use."""

    used: Mask
    others: str  # why the other items are left out
    empty: str  # why the statistic is undefined when none is left


class Statistic(NamedTuple):
    basis: UsableItems
    # Weights (patterns by resamples) to a value for each resample, NaN where undefined. None if never defined.
    estimate: Estimate | None
    undefined: str


def pairable(ratings: Ratings) -> UsableItems:
    return UsableItems(ratings.size >= 2, "fewer than two scores", "no item has two scores to compare")


def divide(numerator: Floats, denominator: Floats, noise: Floats | float = 0.0) -> Floats:
    """NaN unless the denominator is above what rounding alone could leave."""
    return np.where(denominator > noise, numerator / denominator, np.nan)


def column_dot(left: Floats, right: Floats) -> Floats:
    return np.asarray((left * right).sum(axis=0))


def figure(ratings: Ratings, statistic: Statistic, bootstrap: Bootstrap | None) -> Estimated:
    return figures(ratings, {"": statistic}, bootstrap)[""]


def figures(ratings: Ratings, statistics: Mapping[str, Statistic], bootstrap: Bootstrap | None) -> dict[str, Estimated]:
    """Several statistics share the resamples, and each gets the same interval as it would alone."""
    observed = ratings.frequency[:, None].astype(np.float64)
    values: dict[str, float] = {}
    estimates: dict[str, Estimate] = {}
    with np.errstate(divide="ignore", invalid="ignore"):
        for name, (basis, estimate, _) in statistics.items():
            if estimate and basis.used.any() and np.isfinite(value := estimate(observed)[0]):
                values[name], estimates[name] = _tidy(value), estimate
        resampled: dict[str, list[Floats]] = {name: [] for name in estimates}
        if bootstrap and estimates:
            for weights in _resamples(ratings, bootstrap):
                for name, estimate in estimates.items():
                    resampled[name].append(estimate(weights))

    results = {}
    for name, (basis, _, undefined) in statistics.items():
        n = int(ratings.frequency[basis.used].sum())
        left_out = ratings.items_outside(basis.used)
        interval, note = None, None
        if bootstrap and name in values:
            interval, note = _interval(np.concatenate(resampled[name]), n, bootstrap)
        reason = None if name in values else undefined if n else basis.empty
        results[name] = Estimated(
            values.get(name), n, reason, interval, note, left_out, basis.others if left_out else None
        )
    return results


def _resamples(ratings: Ratings, bootstrap: Bootstrap) -> Iterator[Floats]:
    # NumPy keeps the streams of RandomState fixed across releases, which it does not promise for Generator.
    random = np.random.RandomState(np.random.PCG64(bootstrap.seed))
    frequency = ratings.frequency
    items, patterns = int(frequency.sum()), len(frequency)
    pattern_of = np.repeat(np.arange(patterns), frequency)
    batch = max(1, _BATCH_CELLS // max(patterns, ratings.values))
    for done in range(0, bootstrap.resamples, batch):
        count = min(batch, bootstrap.resamples - done)
        if patterns * _ITEMS_PER_PATTERN_DRAW < items:
            weights = random.multinomial(items, frequency / items, size=count)
        else:
            draws = (random.randint(items, size=items, dtype=np.int64) for _ in range(count))
            weights = np.array([np.bincount(pattern_of[draw], minlength=patterns) for draw in draws])
        yield np.ascontiguousarray(weights.T, dtype=np.float64)


def _interval(resampled: Floats, n: int, bootstrap: Bootstrap) -> tuple[tuple[float, float] | None, str | None]:
    if n < 2:
        return None, "one item cannot be resampled"
    defined = resampled[np.isfinite(resampled)]
    lost = len(resampled) - len(defined)
    note = f"undefined in {lost} of {len(resampled)} resamples" if lost else None
    if len(defined) < _MIN_DEFINED_SHARE * len(resampled):
        return None, note
    if _tidy(defined.min()) == _tidy(defined.max()):
        return None, "every resample gave the same value, which would claim a certainty that the items cannot give"
    tail = (1 - bootstrap.confidence) / 2
    low, high = np.quantile(defined, [tail, 1 - tail])
    return (_tidy(low), _tidy(high)), note


def _tidy(value: float) -> float:
    return round(float(value), _DECIMALS) + 0.0  # Adding zero turns -0.0 into 0.0.
