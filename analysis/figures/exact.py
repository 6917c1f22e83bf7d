"""Arithmetic on fractions, so that a value at a threshold is never a rounding error away from it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from math import isqrt, sqrt
from typing import TypeVar

from earmark.analysis.figures.table import Number
from earmark.ledger.design import exact

Member = TypeVar("Member")
Label = TypeVar("Label", bound=Hashable)

_ONLY_WHOLE = frozenset([int])


@lru_cache(maxsize=4096)
def ratio(numerator: int, denominator: int) -> Number:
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
    centre = mean(values)
    squares = sum(count * (value - centre) ** 2 for value, count in Counter(values).items())
    variance = Fraction(squares) / (len(values) - sample)
    root = Fraction(isqrt(variance.numerator), isqrt(variance.denominator))
    return root if root**2 == variance else sqrt(variance)


def only(members: list[Member], wanted: Callable[[Member], bool]) -> list[Member]:
    """The same list where all are wanted, as they usually are: a copy of a long one is dear."""
    return members if all(map(wanted, members)) else list(filter(wanted, members))


def grouped(members: Iterable[Member], key: Callable[[Member], Label]) -> dict[Label, list[Member]]:
    groups: defaultdict[Label, list[Member]] = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    groups.default_factory = None  # a plain dict from here on, without the memory of a copy
    return groups


def means_by(keys: Iterable[Label], values: Iterable[Number]) -> dict[Label, Number]:
    groups: defaultdict[Label, list[Number]] = defaultdict(list)
    for key, value in zip(keys, values, strict=True):
        groups[key].append(value)
    return {key: mean(group) for key, group in groups.items()}
