"""Turning scores into the numbers that a statistic works on, often 1 or 0."""

from collections import Counter
from collections.abc import Callable
from functools import cache

from msgspec import structs

from earmark.analysis.figures.score_set import ScoreSet, measures_of
from earmark.analysis.instruments.reader import WITHHELD
from earmark.analysis.state.scores import CompactScore
from earmark.ledger.design import TIE, Figure, Value, as_label, exact

COUNTED_INVALID = "(invalid)"

Code = Callable[[CompactScore], bool | None]
"""Of a valid score: whether it is a hit, or None where the question does not apply to it."""


def is_invalid(row: CompactScore) -> bool:
    """A withheld answer may have been perfectly good, so it is only ever missing."""
    return row.context.state == "invalid" and row.context.reason != WITHHELD


def applicable(score_set: ScoreSet, figure: Figure, rows: list[CompactScore]) -> list[CompactScore]:
    """The scores that could bear on the figure, whatever their value. The rest are neither counted nor missing."""
    if score_set.statistics < 2:
        return rows
    design, statistic = score_set.design, figure.statistic

    @cache
    def choosable(name: str, condition: str) -> set[str] | None:
        """None for a question that only an earlier experiment asked."""
        if name not in design.instruments or (condition and condition not in design.conditions):
            return None
        return set(map(as_label, design.choosable(design.instruments[name], condition)))

    def could_choose(row: CompactScore, arm: str | None) -> bool:
        arms = choosable(row.context.instrument, row.context.condition)
        return arm is not None and (arms is None or as_label(arm) in arms)

    if figure.chooses is not None:
        rows = [row for row in rows if could_choose(row, figure.chooses)]
    if statistic in ("retest", "drift") or figure.raters == "pass":
        repeated = {stage.name for stage in design.stages if stage.passes > 1}
        rows = [row for row in rows if row.context.stage in repeated]
    if figure.raters == "order":
        both = {name for name, one in design.instruments.items() if one.order == "both"}
        rows = [row for row in rows if row.context.instrument in both or row.context.imported is not None]
    match statistic:
        case "accuracy":
            return [row for row in rows if could_choose(row, gold(score_set, row))]
        case "longer_share":
            return [row for row in rows if _longer_arm(score_set, row) is not None]
        case "same_slot_share" | "same_slot_count":
            return [row for row in rows if row.context.order]
        case "ceiling_share" | "floor_share":
            return [row for row in rows if not choosable(row.context.instrument, row.context.condition)]
    return rows


def coded(score_set: ScoreSet, figure: Figure, rows: list[CompactScore], invalid_as: Value = 0) -> list[CompactScore]:
    """Missing scores keep their None. Scores that the statistic does not apply to are left out."""
    rows = applicable(score_set, figure, rows)
    if figure.statistic == "accuracy":
        rows = [row for row in rows if gold(score_set, row) is not None]
    if (code := _code(score_set, figure, rows)) is not None:
        hits = ((row, False if row.value is None else code(row)) for row in rows)
        rows = [
            row if row.value is None else structs.replace(row, value=int(hit)) for row, hit in hits if hit is not None
        ]
    if figure.invalid == "count":
        rows = [structs.replace(row, value=invalid_as) if is_invalid(row) else row for row in rows]
    return rows


def gold(score_set: ScoreSet, row: CompactScore) -> str | None:
    instrument, facts = score_set.design.instruments.get(row.context.instrument), score_set.items.get(row.item)
    if instrument is None or instrument.gold is None or facts is None:
        return None
    return as_label(facts.covariates.get(instrument.gold)) or None


def _code(score_set: ScoreSet, figure: Figure, rows: list[CompactScore]) -> Code | None:
    match figure.statistic:
        case "ceiling_share" | "floor_share":
            ranges = cache(lambda instrument: measures_of(score_set.design, instrument))
            end = figure.statistic == "ceiling_share"
            return lambda row: (
                row.value == ends[end] if (ends := ranges(row.context.instrument).get(row.context.measure)) else None
            )
        case "accuracy":
            return lambda row: as_label(row.value) == gold(score_set, row)
        case "longer_share":
            return lambda row: _chose_longer(score_set, row)
        case "same_slot_share" | "same_slot_count":
            slots = Counter(row.context.slot for row in rows)
            favourite = "A" if slots["A"] >= slots["B"] else "B"
            return lambda row: row.context.slot == favourite if row.context.order else None
    if figure.chooses is not None:
        return lambda row: row.value == figure.chooses
    if figure.bounds():
        holds = cache(lambda value: figure.holds(exact(value)))
        return lambda row: None if isinstance(row.value, str) else holds(row.value)
    return None


def _chose_longer(score_set: ScoreSet, row: CompactScore) -> bool | None:
    longer = _longer_arm(score_set, row)
    return None if longer is None or row.value == TIE else row.value == longer


def _longer_arm(score_set: ScoreSet, row: CompactScore) -> str | None:
    design, facts = score_set.design, score_set.items.get(row.item)
    instrument = design.instruments.get(row.context.instrument)
    if instrument is None or not instrument.order or facts is None:
        return None
    if row.context.condition and row.context.condition not in design.conditions:
        return None
    sizes = {
        arm: facts.lengths[arm][0] for arm in design.arms_of(instrument, row.context.condition) if arm in facts.lengths
    }
    return None if len(set(sizes.values())) < 2 else max(sizes, key=sizes.__getitem__)
