"""How many independent observations tell a mean from a bar, by the normal approximation (Miller, 2024)."""

from math import ceil, sqrt

from msgspec import Struct
from scipy.special import chdtri, ndtri, stdtrit

POWER = 0.8
FEWEST = 10  # below this the approximation says nothing


class Spread(Struct, frozen=True):
    """Of `n` observations, each an item's mean or paired difference."""

    mean: float
    sd: float
    n: int
    confidence: float

    @property
    def _tail(self) -> float:
        return (1 - self.confidence) / 2

    @property
    def _multiple(self) -> float:
        return float(ndtri(1 - self._tail) + ndtri(POWER))

    @property
    def margin(self) -> float:
        """How far the true mean may be from this one."""
        return float(stdtrit(self.n - 1, 1 - self._tail)) * self.sd / sqrt(self.n)

    @property
    def sd_range(self) -> tuple[float, float]:
        low, high = (self.sd * sqrt((self.n - 1) / chdtri(self.n - 1, p)) for p in (self._tail, 1 - self._tail))
        return low, high

    def needed(self, gap: float, sd: float | None = None) -> int | None:
        """None for no gap, which no number detects."""
        ratio = self._multiple * (sd or self.sd) / gap if gap > 0 else float("inf")
        return max(FEWEST, ceil(ratio**2)) if ratio < 1e9 else None

    def detectable(self, n: float) -> float | None:
        return self._multiple * self.sd / sqrt(n) if n >= FEWEST else None
