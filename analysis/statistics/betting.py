"""Waudby-Smith and Ramdas's betting test of a bounded mean, which stays valid however often it is looked at.

Values lie in [0, 1] and come in random order. A bettor stakes a share of its wealth on each value passing what the bar
would lead one to expect. If the mean is at most the bar the bets are at best fair, so the chance that the wealth ever
reaches 1/alpha is at most alpha. Only +, -, * and / decide, so every machine gets the same verdict.
"""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

STAKES = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9)
_ROUNDING = 1e-9  # allowed for in each value of a sum, so that a mean on the bar is never taken to pass it
_HALVINGS = 13


class Draw(NamedTuple):
    """One item or cluster. Its sum lies from `low` to `high`, which differ where a reply is missing."""

    low: float
    high: float
    weight: float = 1.0  # how many values the sum holds, as a share of the most that any draw holds

    def mirrored(self) -> "Draw":
        return Draw(self.weight - self.high, self.weight - self.low, self.weight)


class Bettor:
    """Bets that the mean is above the bar. `size` is the number of draws in all, or None for items in general."""

    def __init__(self, bar: float, size: int | None, alpha: float) -> None:
        self._bar, self._size, self._goal = bar, size, len(STAKES) / alpha
        self._wealth = [1.0] * len(STAKES)
        self._seen, self._excess = 0, 0.0
        self.won = False
        self.certain = False  # whatever the other draws hold

    def add(self, draw: Draw) -> None:
        bar, excess = self._bar, draw.low - self._bar * draw.weight
        if not self.won:
            expected = bar if self._size is None else bar - self._excess / (self._size - self._seen)
            gain = (bar + excess) / min(1.0, max(_ROUNDING, expected)) - 1
            self._wealth = [wealth * (1 + stake * gain) for wealth, stake in zip(self._wealth, STAKES, strict=True)]
        self._seen, self._excess = self._seen + 1, self._excess + excess
        if self._size is not None:
            self.certain = self._excess > bar * (self._size - self._seen) + _ROUNDING * self._size
        self.won = self.won or self.certain or self._total() >= self._goal

    def _total(self) -> float:
        total = 0.0
        for wealth in self._wealth:  # `sum` rounds differently from one Python to the next
            total += wealth
        return total

    @property
    def progress(self) -> float:
        """From 0 to 1: how much of the evidence that it needs it has."""
        return 1.0 if self.won else log(max(1.0, self._total() / len(STAKES))) / log(self._goal / len(STAKES))


class SideOfBar:
    """Which side of a bar the mean lies on. A missing reply counts against each bettor in turn."""

    def __init__(self, bar: float, size: int | None, alpha: float) -> None:
        self._up, self._down = Bettor(bar, size, alpha), Bettor(1 - bar, size, alpha)
        self.above: bool | None = None

    def add(self, draw: Draw) -> None:
        self._up.add(draw)
        self._down.add(draw.mirrored())
        if self._up.certain or self._down.certain:
            self.above = self._up.certain
        elif self.above is None and self._up.won != self._down.won:
            self.above = self._up.won

    @property
    def progress(self) -> float:
        return max(self._up.progress, self._down.progress)


def interval(draws: Sequence[Draw], size: int | None, alpha: float) -> tuple[float, float]:
    """The bars that neither side has rejected, each at alpha / 2. The ends are rounded outwards."""
    low, high = _lower_end(draws, size, alpha / 2), 1 - _lower_end([one.mirrored() for one in draws], size, alpha / 2)
    return min(low, high), max(low, high)  # they cross only in the rare case that one of them is wrong


def _lower_end(draws: Sequence[Draw], size: int | None, alpha: float) -> float:
    """Wealth falls as the bar rises, so the rejected bars are all those below some point."""
    rejected, kept = 0.0, 1.0
    for _ in range(_HALVINGS):
        bettor = Bettor(bar := (rejected + kept) / 2, size, alpha)
        for draw in draws:
            bettor.add(draw)
            if bettor.won:
                break
        rejected, kept = (bar, kept) if bettor.won else (rejected, bar)
    return rejected
