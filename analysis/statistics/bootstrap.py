"""What all intervals share: their settings, and seeded random weights for whole items."""

from collections.abc import Iterator
from math import ceil

import msgspec
import numpy as np

from earmark.analysis.statistics.ratings import Floats
from earmark.ledger.errors import Refused

MIN_RESAMPLES = 100
MAX_RESAMPLES = 100_000
MIN_ITEMS = 5

# Enough to drop floating-point noise, so that a kappa of exactly 0.6 meets a bar of 0.6.
_DECIMALS = 12
_MIN_DRAWS_IN_TAIL = 10
_BATCH_CELLS = 500_000

Interval = tuple[tuple[float, float] | None, str | None]
"""Its ends, or why it is absent."""


class Bootstrap(msgspec.Struct, frozen=True):
    """The settings of an interval. The same seed and scores give the same interval."""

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

    @property
    def tail(self) -> float:
        """How often each limit may be wrong."""
        return (1 - self.confidence) / 2

    @property
    def draws(self) -> int:
        """More than `resamples` where too few of those would fall beyond a limit to place it."""
        return max(self.resamples, ceil(_MIN_DRAWS_IN_TAIL / self.tail))

    def random(self) -> np.random.RandomState:
        # NumPy keeps the streams of RandomState fixed across releases, which it does not promise for Generator.
        return np.random.RandomState(np.random.PCG64(self.seed))


def why_no_interval(items: int, bootstrap: Bootstrap) -> str | None:
    if items < MIN_ITEMS:
        return f"fewer than {MIN_ITEMS} independent items"
    if bootstrap.draws > MAX_RESAMPLES:
        return f"so high a confidence would take more than {MAX_RESAMPLES:,} resamples"
    return None


def random_weights(frequency: Floats, draws: int, random: np.random.RandomState, width: int = 0) -> Iterator[Floats]:
    """Batches of weights, distinct items by draws. They are smaller where the caller makes `width` rows of each.

    Each item weighs an exponential amount, so `frequency` equal items together weigh one gamma amount.
    """
    batch = max(1, _BATCH_CELLS // max(len(frequency), width))
    for done in range(0, draws, batch):
        yield np.ascontiguousarray(random.standard_gamma(frequency, (min(batch, draws - done), len(frequency))).T)


def rounded(value: float) -> float:
    return round(float(value), _DECIMALS) + 0.0  # Adding zero turns -0.0 into 0.0.
