"""Which scores a question applies to, and turning them into 1 or 0 by its answer."""

from collections.abc import Callable

import numpy as np

from earmark.analysis.figures.columns import Scores
from earmark.analysis.figures.numbers import bounds_of, counts_as_numbers
from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.figures.votes import ALL_PASSES
from earmark.analysis.state.scores import CompactScore
from earmark.analysis.statistics.codes import Codes
from earmark.ledger.design import TIE, Figure, as_label, exact

_ARMS = ("item", "instrument", "condition")
_LEFT_OUT = -1


def ones_and_zeros(scores: Scores, is_hit: Callable[[CompactScore], bool | None], *names: str) -> Scores:
    """`is_hit` reads the value and the fields named. A valid score for which it gives None is left out."""

    def hit(score: CompactScore) -> int:
        return _LEFT_OUT if score.value is None or (found := is_hit(score)) is None else found

    return _with_hits(scores, scores.each(hit, "value", *names))


def _with_hits(scores: Scores, hits: Codes) -> Scores:
    """Missing scores keep their None."""
    own = np.where(scores.is_valid(), hits, 2)
    return scores.with_values(own, (0, 1, None)).where(own != _LEFT_OUT)


def by_bar_or_arm(figure: Figure, scores: Scores, tie: float = 0) -> Scores:
    if figure.chooses is not None:
        worth: dict[object, float | None] = {None: None, TIE: tie, figure.chooses: 1}
        return scores.revalued(lambda score: worth.get(score.value, 0), "value")
    if figure.bounds():
        return ones_and_zeros(
            scores, lambda one: None if isinstance(one.value, str | None) else figure.holds(exact(one.value))
        )
    return scores


def offering(score_set: ScoreSet, scores: Scores, arm: str) -> Scores:
    return scores.only(lambda score: _could_choose(score_set, score, arm), "instrument", "condition", "pass_")


def _could_choose(score_set: ScoreSet, score: CompactScore, arm: str | None) -> bool:
    arms = score_set.choosable(score.context.instrument, score.context.condition)
    if arms and arm == TIE and score.context.pass_ == ALL_PASSES:  # votes can draw
        return True
    return arm is not None and (arms is None or as_label(arm) in arms)


def on_scale(score_set: ScoreSet, scores: Scores) -> Scores:
    def is_on_scale(score: CompactScore) -> bool:
        of = score.context
        categories = score_set.choosable(of.instrument, of.condition)
        return not categories or counts_as_numbers(score_set.design.instruments.get(of.instrument))

    return scores.only(is_on_scale, "instrument", "condition")


def at_end(end: int, score_set: ScoreSet, scores: Scores) -> Scores:
    """`end` is 0 for the bottom of the scale and 1 for the top."""

    def is_hit(score: CompactScore) -> bool | None:
        ends = bounds_of(score_set, score.context.instrument, score.context.measure)
        return exact(score.value or 0) == ends[end] if ends else None

    return ones_and_zeros(scores, is_hit, "instrument", "measure")


def with_order(score_set: ScoreSet, scores: Scores) -> Scores:
    return scores.only(lambda score: bool(score.context.order), "order")


def chose_same_slot(score_set: ScoreSet, scores: Scores) -> Scores:
    """The commoner one in each row."""
    row, slot = (
        scores.column("row"),
        scores.each(lambda score: {"A": 1, "B": -1}.get(score.context.slot or "", 0), "slot"),
    )
    commoner = np.where(np.bincount(row, slot) >= 0, 1, -1)
    has_order = scores.each(lambda score: bool(score.context.order), "order")
    return _with_hits(scores, np.where(has_order, slot == commoner[row], _LEFT_OUT))


def with_gold(score_set: ScoreSet, scores: Scores) -> Scores:
    return scores.only(lambda score: _could_choose(score_set, score, gold_of(score_set, score)), *_ARMS, "pass_")


def chose_gold(score_set: ScoreSet, scores: Scores) -> Scores:
    scores = scores.only(lambda score: gold_of(score_set, score) is not None, *_ARMS)
    return ones_and_zeros(scores, lambda score: as_label(score.value) == gold_of(score_set, score), *_ARMS)


def gold_of(score_set: ScoreSet, score: CompactScore) -> str | None:
    instrument, facts = score_set.design.instruments.get(score.context.instrument), score_set.items.get(score.item)
    if instrument is None or instrument.gold is None or facts is None:
        return None
    return as_label(instrument.category_of(facts.covariates.get(instrument.gold))) or None


def with_longer(score_set: ScoreSet, scores: Scores) -> Scores:
    return scores.only(lambda score: _longer_arm(score_set, score) is not None, *_ARMS)


def chose_longer(score_set: ScoreSet, scores: Scores) -> Scores:
    def is_hit(score: CompactScore) -> bool | None:
        longer = _longer_arm(score_set, score)
        return None if longer is None or score.value == TIE else score.value == longer

    return ones_and_zeros(scores, is_hit, *_ARMS)


def _longer_arm(score_set: ScoreSet, score: CompactScore) -> str | None:
    lengths = score_set.lengths(score)
    sizes = {arm: lengths[arm][0] for arm in score_set.arms(score) if arm in lengths}
    return None if len(set(sizes.values())) < 2 else max(sizes, key=sizes.__getitem__)
