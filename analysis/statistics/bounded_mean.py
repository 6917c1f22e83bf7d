"""An interval for the mean of values with known bounds, after Gaffke.

The items get random Dirichlet weights, and so does one extra item that stands for what the sample may have missed.
It lies at the bottom of the scale for the lower limit and at the top for the upper. For scores of 0 and 1 this is
Clopper and Pearson's interval.
"""

from math import sqrt

import numpy as np

from earmark.analysis.statistics.bootstrap import Bootstrap, Interval, random_weights, rounded, why_no_interval
from earmark.analysis.statistics.ratings import Bounds, Floats

_MAX_DRAWN = 400  # distinct items; those nearer to the mean than these are drawn as one normal sum

# Where the extra item cannot matter much, the interval is narrowed towards Student's t. `bin/bench intervals` tries
# these limits on scales that hide a rare score at the far end.
_MIN_ITEMS_TO_NARROW = 50
_MAX_CONFIDENCE_TO_NARROW = 0.95
_MAX_PULL = 0.75  # how far one item at the farther end would move the mean, in standard errors
_WIDTH_OVER_STUDENT = 1.09


def interval_of_mean(
    sums: Floats,
    weights: Floats,
    bounds: Bounds,
    bootstrap: Bootstrap,
    frequency: Floats | None = None,
    *,
    narrow: bool = True,
) -> Interval:
    """Each independent item has a sum of values and their weight, and stands `frequency` times."""
    distinct, inverse = np.unique(sums + 1j * weights, return_inverse=True)  # far quicker than unique rows
    sums, weights, frequency = distinct.real, distinct.imag, np.bincount(inverse, frequency).astype(np.float64)
    n, total = int(frequency.sum()), float(frequency @ weights)
    if reason := why_no_interval(n, bootstrap):
        return None, reason
    mean, means = float(frequency @ sums) / total, sums / weights
    # Scores from before an amendment, or from an earlier experiment, may lie outside today's scale.
    low, high = min(bounds[0], float(means.min())), max(bounds[1], float(means.max()))
    if low == high:
        return (rounded(low), rounded(high)), None
    if weights.min() == weights.max() and np.isin(means, (low, high)).all():
        lower, upper = _clopper_pearson(float(frequency[means == high].sum()), n, bootstrap.tail)
        return (rounded(low + lower * (high - low)), rounded(low + upper * (high - low))), None

    residuals = sums - mean * weights
    below, above = _gaffke(residuals, weights, frequency, (low - mean, high - mean), bootstrap)
    if narrow and n >= _MIN_ITEMS_TO_NARROW and bootstrap.confidence <= _MAX_CONFIDENCE_TO_NARROW:
        error = sqrt(frequency @ residuals**2 * n / (n - 1)) / total
        if max(mean - low, high - mean) * weights.max() / total <= _MAX_PULL * error:
            from scipy.special import stdtrit  # slow to import

            student = 2 * float(stdtrit(n - 1, 1 - bootstrap.tail)) * error
            # Only the luck of the draws could make it narrower than Student's.
            factor = min(max(above - below, student), _WIDTH_OVER_STUDENT * student) / (above - below)
            below, above = below * factor, above * factor
    return (rounded(max(low, mean + below)), rounded(min(high, mean + above))), None


def _clopper_pearson(hits: float, n: int, tail: float) -> Bounds:
    from scipy.special import betaincinv  # slow to import

    lower = float(betaincinv(hits, n - hits + 1, tail)) if hits else 0.0
    return lower, float(betaincinv(hits + 1, n - hits, 1 - tail)) if hits < n else 1.0


def _gaffke(residuals: Floats, weights: Floats, frequency: Floats, ends: Bounds, bootstrap: Bootstrap) -> Bounds:
    """`ends` and the result are measured from the mean. The extra item weighs as much as the heaviest."""
    order = np.argsort(-np.abs(residuals), kind="stable")
    drawn, rest = order[:_MAX_DRAWN], order[_MAX_DRAWN:]
    random, draws = bootstrap.random(), bootstrap.draws
    moments = np.array([residuals[drawn], weights[drawn]])
    shift, total = np.hstack([moments @ batch for batch in random_weights(frequency[drawn], draws, random)])
    shift += random.normal(frequency[rest] @ residuals[rest], sqrt(frequency[rest] @ residuals[rest] ** 2), draws)
    extra = weights.max() * random.standard_exponential(draws)
    total += frequency[rest] @ weights[rest] + extra
    below = np.quantile((shift + extra * ends[0]) / total, bootstrap.tail)
    above = np.quantile((shift + extra * ends[1]) / total, 1 - bootstrap.tail)
    return min(float(below), 0.0), max(float(above), 0.0)
