"""Which scores a question applies to, and turning them into 1 or 0 by its answer."""

from collections import Counter
from collections.abc import Callable
from functools import cache, partial

from msgspec import structs

from earmark.analysis.figures.numbers import bounds_of, counts_as_numbers
from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.figures.summaries import value_of
from earmark.analysis.figures.votes import ALL_PASSES
from earmark.analysis.state.scores import CompactScore
from earmark.ledger.design import TIE, Figure, as_label, exact


def ones_and_zeros(scores: list[CompactScore], is_hit: Callable[[CompactScore], bool | None]) -> list[CompactScore]:
    """Missing scores keep their None. A valid score for which `is_hit` gives None is left out."""
    hits = ((score, False if score.value is None else is_hit(score)) for score in scores)
    return [one if one.value is None else structs.replace(one, value=int(hit)) for one, hit in hits if hit is not None]


def by_bar_or_arm(figure: Figure, scores: list[CompactScore], tie: float = 0) -> list[CompactScore]:
    if figure.chooses is not None and tie:
        worth: dict[object, float | None] = {None: None, TIE: tie, figure.chooses: 1}
        return [structs.replace(score, value=worth.get(score.value, 0)) for score in scores]
    if figure.chooses is not None:
        return ones_and_zeros(scores, lambda score: score.value == figure.chooses)
    if figure.bounds():
        holds = cache(lambda value: figure.holds(exact(value)))
        return ones_and_zeros(scores, lambda score: None if isinstance(score.value, str) else holds(score.value))
    return scores


def could_choose(score_set: ScoreSet, score: CompactScore, arm: str | None) -> bool:
    arms = score_set.choosable(score.context.instrument, score.context.condition)
    if arms and arm == TIE and score.context.pass_ == ALL_PASSES:  # votes can draw
        return True
    return arm is not None and (arms is None or as_label(arm) in arms)


def is_on_scale(score_set: ScoreSet, score: CompactScore) -> bool:
    of = score.context
    categories = score_set.choosable(of.instrument, of.condition)
    return not categories or counts_as_numbers(score_set.design.instruments.get(of.instrument))


def at_end(end: int, score_set: ScoreSet, scores: list[CompactScore]) -> list[CompactScore]:
    """`end` is 0 for the bottom of the scale and 1 for the top."""
    ranges = cache(partial(bounds_of, score_set))

    def is_hit(score: CompactScore) -> bool | None:
        ends = ranges(score.context.instrument, score.context.measure)
        return value_of(score) == ends[end] if ends else None

    return ones_and_zeros(scores, is_hit)


def has_order(score_set: ScoreSet, score: CompactScore) -> bool:
    return bool(score.context.order)


def chose_same_slot(score_set: ScoreSet, scores: list[CompactScore]) -> list[CompactScore]:
    slots = Counter(score.context.slot for score in scores)
    commoner = "A" if slots["A"] >= slots["B"] else "B"
    return ones_and_zeros(scores, lambda score: score.context.slot == commoner if score.context.order else None)


def has_gold(score_set: ScoreSet, score: CompactScore) -> bool:
    return could_choose(score_set, score, gold_of(score_set, score))


def chose_gold(score_set: ScoreSet, scores: list[CompactScore]) -> list[CompactScore]:
    scores = [score for score in scores if gold_of(score_set, score) is not None]
    return ones_and_zeros(scores, lambda score: as_label(score.value) == gold_of(score_set, score))


def gold_of(score_set: ScoreSet, score: CompactScore) -> str | None:
    instrument, facts = score_set.design.instruments.get(score.context.instrument), score_set.items.get(score.item)
    if instrument is None or instrument.gold is None or facts is None:
        return None
    return as_label(instrument.category_of(facts.covariates.get(instrument.gold))) or None


def has_longer(score_set: ScoreSet, score: CompactScore) -> bool:
    return _longer_arm(score_set, score) is not None


def chose_longer(score_set: ScoreSet, scores: list[CompactScore]) -> list[CompactScore]:
    def is_hit(score: CompactScore) -> bool | None:
        longer = _longer_arm(score_set, score)
        return None if longer is None or score.value == TIE else score.value == longer

    return ones_and_zeros(scores, is_hit)


def _longer_arm(score_set: ScoreSet, score: CompactScore) -> str | None:
    lengths = score_set.lengths(score)
    sizes = {arm: lengths[arm][0] for arm in score_set.arms(score) if arm in lengths}
    return None if len(set(sizes.values())) < 2 else max(sizes, key=sizes.__getitem__)
