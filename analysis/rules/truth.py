"""Logic with three values. None is undecided, and stays so only where it could change the answer."""

from collections.abc import Iterable

from ledger.design import Bar

Truth = bool | None


def every(truths: Iterable[Truth]) -> Truth:
    found = set(truths)
    return False if False in found else None if None in found else True


def some(truths: Iterable[Truth]) -> Truth:
    return negated(every(map(negated, truths)))


def negated(truth: Truth) -> Truth:
    return None if truth is None else not truth


def how_many(truths: list[Truth], wanted: str | Bar) -> Truth:
    if isinstance(wanted, Bar):
        return wanted.meets(truths.count(True), len(truths) - truths.count(False))
    return every(truths) if wanted == "all" else some(truths)
