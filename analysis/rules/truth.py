"""Logic with three values. None is undecided, and stays so only where it could change the answer."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import pairwise

from analysis.figures.table import Number
from ledger.design import Bar

Truth = bool | None


def every(truths: Iterable[Truth]) -> Truth:
    found = set(truths)
    return False if False in found else None if None in found else True


def some(truths: Iterable[Truth]) -> Truth:
    return negated(every(map(negated, truths)))


def negated(truth: Truth) -> Truth:
    return None if truth is None else not truth


def meets(bar: Bar, low: Number, high: Number) -> Truth:
    """For a value known only to lie from `low` to `high`."""
    if low == high:
        return bar.holds(low)
    edges = sorted({low, high, *(edge for bound in bar.bounds().values() if low < (edge := Fraction(bound)) < high)})
    found = {bar.holds(point) for point in (*edges, *(Fraction(a + b, 2) for a, b in pairwise(edges)))}
    return found.pop() if len(found) == 1 else None


def how_many(truths: list[Truth], wanted: str | Bar) -> Truth:
    if isinstance(wanted, Bar):
        return meets(wanted, truths.count(True), len(truths) - truths.count(False))
    return every(truths) if wanted == "all" else some(truths)
