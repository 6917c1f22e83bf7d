"""Percentile intervals from resampling whole items."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from earmark.analysis.statistics.ratings import Floats, Indices
from earmark.ledger.errors import Refused

MIN_RESAMPLES = 100
MAX_RESAMPLES = 100_000

# Enough to drop floating-point noise, so that a kappa of exactly 0.6 meets a bar of 0.6.
_DECIMALS = 12
_MIN_DEFINED_SHARE = 0.9
_BATCH_CELLS = 500_000
# Drawing a count for a pattern costs about as much as drawing this many single items.
_ITEMS_PER_PATTERN_DRAW = 10

Interval = tuple[tuple[float, float] | None, str | None]
"""Its ends, and why it is absent or rests on fewer resamples."""


class Bootstrap(msgspec.Struct, frozen=True):
    """A percentile interval from resampling whole items. The same seed and scores give the same interval."""

    seed: int = 0
    resamples: int = 1000
    confidence: float = 0.95

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise Refused(f"The bootstrap seed must be 0 or more, not {self.seed}.")
        if not MIN_RESAMPLES <= self.resamples <= MAX_RESAMPLES:
            raise Refused(f"A bootstrap takes {MIN_RESAMPLES} to {MAX_RESAMPLES:,} resamples, not {self.resamples}.")
        if not 0 < self.confidence < 1:
            raise Refused(f"Confidence must lie between 0 and 1, like 0.95, not {self.confidence}.")


def interval_of_mean(items: Sequence[tuple[float, int]], bootstrap: Bootstrap) -> Interval:
    """Each item is the sum of its values and their number."""
    distinct, frequency = np.unique(items, axis=0, return_counts=True)
    sums, counts = distinct.T
    means = [(sums @ weights) / (counts @ weights) for weights in resamples(frequency, bootstrap)]
    return percentiles(np.concatenate(means), len(items), bootstrap)


def resamples(frequency: Indices, bootstrap: Bootstrap, values: int = 0) -> Iterator[Floats]:
    """Batches of weights, patterns by resamples. They are smaller where the caller tallies many distinct `values`."""
    # NumPy keeps the streams of RandomState fixed across releases, which it does not promise for Generator.
    random = np.random.RandomState(np.random.PCG64(bootstrap.seed))
    items, patterns = int(frequency.sum()), len(frequency)
    pattern_of = np.repeat(np.arange(patterns), frequency)
    batch = max(1, _BATCH_CELLS // max(patterns, values))
    for done in range(0, bootstrap.resamples, batch):
        count = min(batch, bootstrap.resamples - done)
        if patterns * _ITEMS_PER_PATTERN_DRAW < items:
            weights = random.multinomial(items, frequency / items, size=count)
        else:
            draws = (random.randint(items, size=items, dtype=np.int64) for _ in range(count))
            weights = np.array([np.bincount(pattern_of[draw], minlength=patterns) for draw in draws])
        yield np.ascontiguousarray(weights.T, dtype=np.float64)


def percentiles(resampled: Floats, n: int, bootstrap: Bootstrap) -> Interval:
    if n < 2:
        return None, "one item cannot be resampled"
    defined = resampled[np.isfinite(resampled)]
    lost = len(resampled) - len(defined)
    note = f"undefined in {lost} of {len(resampled)} resamples" if lost else None
    if len(defined) < _MIN_DEFINED_SHARE * len(resampled):
        return None, note
    if rounded(defined.min()) == rounded(defined.max()):
        return None, "every resample gave the same value, which would claim a certainty that the items cannot give"
    tail = (1 - bootstrap.confidence) / 2
    low, high = np.quantile(defined, [tail, 1 - tail])
    return (rounded(low), rounded(high)), note


def rounded(value: float) -> float:
    return round(float(value), _DECIMALS) + 0.0  # Adding zero turns -0.0 into 0.0.
