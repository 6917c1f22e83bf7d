"""Turning scores into the numbers that a statistic works on, often 1 or 0."""

from collections import Counter
from collections.abc import Callable
from functools import cache

from msgspec import structs

from analysis.figures.scope import Scope, measures_of
from analysis.marks import Mark
from analysis.reading import WITHHELD
from ledger.design import TIE, Choice, Figure, as_label

COUNTED_INVALID = "(invalid)"

Code = Callable[[Mark], bool | None]
"""Of a valid score: whether it is a hit, or None where the question does not apply to it."""


def is_invalid(row: Mark) -> bool:
    """A withheld answer may have been perfectly good, so it is only ever missing."""
    return row.setting.state == "invalid" and row.setting.reason != WITHHELD


def coded(scope: Scope, figure: Figure, rows: list[Mark], invalid_as: int | str = 0) -> list[Mark]:
    """Missing scores keep their None. Scores that the statistic does not apply to are left out."""
    if figure.statistic == "accuracy":
        rows = [row for row in rows if gold(scope, row) is not None]
    if (code := _code(scope, figure, rows)) is not None:
        hits = ((row, False if row.value is None else code(row)) for row in rows)
        rows = [
            row if row.value is None else structs.replace(row, value=int(hit)) for row, hit in hits if hit is not None
        ]
    if figure.invalid == "count":
        rows = [structs.replace(row, value=invalid_as) if is_invalid(row) else row for row in rows]
    return rows


def gold(scope: Scope, row: Mark) -> str | None:
    instrument, facts = scope.design.instruments.get(row.setting.instrument), scope.items.get(row.item)
    if not isinstance(instrument, Choice) or instrument.gold is None or facts is None:
        return None
    return as_label(facts.covariates.get(instrument.gold)) or None


def _code(scope: Scope, figure: Figure, rows: list[Mark]) -> Code | None:
    match figure.statistic:
        case "ceiling_share" | "floor_share":
            ranges = cache(lambda instrument: measures_of(scope.design, instrument))
            end = figure.statistic == "ceiling_share"
            return lambda row: (
                row.value == ends[end] if (ends := ranges(row.setting.instrument).get(row.setting.measure)) else None
            )
        case "accuracy":
            return lambda row: as_label(row.value) == gold(scope, row)
        case "longer_share":
            return lambda row: _chose_longer(scope, row)
        case "same_slot_share" | "same_slot_count":
            slots = Counter(row.setting.slot for row in rows)
            favourite = "A" if slots["A"] >= slots["B"] else "B"
            return lambda row: row.setting.slot == favourite if row.setting.order else None
    if figure.chooses is not None:
        return lambda row: row.value == figure.chooses
    if figure.bounds():
        holds = cache(figure.holds)
        return lambda row: holds(row.value) if isinstance(row.value, int) else None
    return None


def _chose_longer(scope: Scope, row: Mark) -> bool | None:
    design, facts = scope.design, scope.items.get(row.item)
    instrument = design.instruments.get(row.setting.instrument)
    if not isinstance(instrument, Choice) or facts is None or row.value == TIE:
        return None
    if row.setting.condition and row.setting.condition not in design.conditions:
        return None
    sizes = {
        arm: facts.lengths[arm][0] for arm in design.arms_of(instrument, row.setting.condition) if arm in facts.lengths
    }
    return None if len(set(sizes.values())) < 2 else row.value == max(sizes, key=sizes.__getitem__)
