"""Arithmetic on fractions, so that a value at a threshold is never a rounding error away from it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from math import isqrt, lcm, sqrt
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from earmark.analysis.figures.table import Number
from earmark.analysis.statistics.codes import Codes
from earmark.analysis.statistics.ratings import Floats
from earmark.ledger.design import exact

Member = TypeVar("Member")
Label = TypeVar("Label", bound=Hashable)

_ONLY_WHOLE = frozenset([int])
_EXACT_IN_A_FLOAT = 2**53
_MAX_SHARED_DENOMINATOR = 2**256


@lru_cache(maxsize=4096)
def ratio(numerator: Number, denominator: int) -> Number:
    """Short scales give few distinct means, and making a Fraction is slow."""
    return Fraction(numerator, denominator) if numerator % denominator else numerator // denominator


def total(values: Sequence[Number]) -> Number:
    if _ONLY_WHOLE.issuperset(map(type, values)):
        return sum(values)
    numerator, denominator = 0, 1
    for value in map(exact, values):
        if denominator % (own := value.denominator):
            numerator, denominator = numerator * own, denominator * own
        numerator += value.numerator * (denominator // own)
    return ratio(numerator, denominator)


def mean(values: Sequence[Number]) -> Number:
    if len(values) == 1:
        return exact(values[0])
    whole = total(values)
    return ratio(whole.numerator, whole.denominator * len(values))


def deviation(values: Sequence[Number], *, sample: bool) -> Number | float:
    """Exact where the root is rational, which is the only case in which it can equal a threshold."""
    squares = total([value * value for value in values]) - Fraction(total(values) ** 2, len(values))
    variance = squares / (len(values) - sample)
    root = Fraction(isqrt(variance.numerator), isqrt(variance.denominator))
    return root if root**2 == variance else sqrt(variance)


def grouped(members: Iterable[Member], key: Callable[[Member], Label]) -> dict[Label, list[Member]]:
    groups: defaultdict[Label, list[Member]] = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    groups.default_factory = None  # a plain dict from here on, without the memory of a copy
    return groups


class Numbers(Struct, frozen=True):
    """An array of exact numbers over one denominator. NumPy adds 64-bit integers, or Python's own past that size."""

    numerators: NDArray[Any]
    denominator: int

    @classmethod
    def of(cls, values: Iterable[Number | float]) -> "Numbers":
        numbers, denominator = list(map(exact, values)), 1
        for own in {number.denominator for number in numbers}:
            if (denominator := lcm(denominator, own)) > _MAX_SHARED_DENOMINATOR:  # as a formula's quotients may be
                return cls(np.array(numbers, object), 1)
        whole = [number.numerator * (denominator // number.denominator) for number in numbers]
        fits = max(map(abs, whole), default=0) < _EXACT_IN_A_FLOAT
        return cls(np.array(whole, np.int64 if fits else object), denominator)

    def _with_room(self, factor: int) -> NDArray[Any]:
        """The numerators, in a type that holds `factor` times the largest."""
        own = self.numerators
        fits = own.dtype == object or int(np.abs(own).max(initial=1)) * factor < _EXACT_IN_A_FLOAT
        return own if fits else own.astype(object)

    def take(self, at: NDArray[Any]) -> "Numbers":
        return Numbers(self.numerators[at], self.denominator)

    def __abs__(self) -> "Numbers":
        return Numbers(np.abs(self.numerators), self.denominator)

    def __sub__(self, other: "Numbers") -> "Numbers":
        shared = lcm(self.denominator, other.denominator)
        first, second = (one._with_room(2 * (by := shared // one.denominator)) * by for one in (self, other))
        return Numbers(first - second, shared)

    def means(self, own: Codes, groups: int) -> "Numbers":
        """`own` is the group of each number. An empty group has 0."""
        sizes = np.maximum(np.bincount(own, minlength=groups), 1)
        shared = lcm(*np.flatnonzero(np.bincount(sizes)).tolist())
        numerators = self._with_room(shared)
        sums = np.zeros(groups, numerators.dtype)
        np.add.at(sums, own, numerators)
        return Numbers(sums * (shared // sizes.astype(sums.dtype)), self.denominator * shared)

    def exactly(self) -> list[Number]:
        return [ratio(numerator, self.denominator) for numerator in self.numerators.tolist()]

    def floats(self) -> Floats:
        """Each is the nearest to its number."""
        own = self.numerators if self.denominator < _EXACT_IN_A_FLOAT else self.numerators.astype(object)
        return np.asarray(own / self.denominator, np.float64)
