"""A choice with more than two arms is asked in pairs, and each pair is a condition that nobody has to write."""

from collections.abc import Iterator
from itertools import combinations

from msgspec import structs

from earmark.ledger.design.instruments import Condition, Instrument

MAX_PAIRS = 5000


def pair_count(instrument: Instrument) -> int:
    arms = len(instrument.arms or ())
    return arms - 1 if instrument.baseline is not None else arms * (arms - 1) // 2


def split_into_pairs(name: str, condition: Condition, instrument: Instrument | None) -> list[tuple[str, Condition]]:
    """The conditions that stand for this one, by name. Empty unless it leaves more than two arms to choose from."""
    if instrument is None or condition.arms or len(instrument.arms or ()) <= 2 or pair_count(instrument) > MAX_PAIRS:
        return []
    prefix = f"{name}." if name else ""
    return [(prefix + "-vs-".join(pair), structs.replace(condition, arms=pair)) for pair in _pairs(instrument)]


def _pairs(instrument: Instrument) -> Iterator[tuple[str, str]]:
    """Each in the order of `arms`, so that naming a baseline later changes no cell that stays."""
    arms, baseline = instrument.arms or (), instrument.baseline
    if baseline not in arms:
        return combinations(arms, 2)
    at = arms.index(baseline)
    return ((arm, baseline) if place < at else (baseline, arm) for place, arm in enumerate(arms) if place != at)


def pair_problems(instrument: Instrument) -> Iterator[str]:
    arms = instrument.arms or ()
    if len(arms) > 2 and len(set(arms)) < len(arms):
        yield "`arms` names one twice"
    if instrument.baseline is not None and instrument.baseline not in arms:
        yield f"the `baseline`, {instrument.baseline!r}, is not one of its `arms`"
    if (count := pair_count(instrument)) > MAX_PAIRS:
        yield (
            f"its {len(arms):,} arms make {count:,} pairs, and the limit is {MAX_PAIRS:,}; list fewer"
            + ", or name a `baseline` to ask only its pairs" * (instrument.baseline is None)
        )
