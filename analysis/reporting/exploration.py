"""The standard tables of each question that was asked. Nobody registered them, so they are exploratory."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from earmark.analysis.figures.agreement import mixes_orders, ratings_of, row_of, scale_size
from earmark.analysis.figures.columns import Scores
from earmark.analysis.figures.compute import compute_rows
from earmark.analysis.figures.exact import grouped
from earmark.analysis.figures.indicators import gold_of
from earmark.analysis.figures.numbers import bounds_of, counts_as_numbers
from earmark.analysis.figures.observations import declared_bounds
from earmark.analysis.figures.score_set import ScoreSet, measures_of
from earmark.analysis.figures.statistic_table import STATISTICS
from earmark.analysis.figures.summaries import (
    NO_SCORES,
    Group,
    aggregate,
    bootstrap_of,
    exact_values,
    nested_mean,
    sd,
)
from earmark.analysis.figures.table import FigureRow, FigureTable, Number
from earmark.analysis.figures.votes import per_item
from earmark.analysis.state.scores import fields, shown_value
from earmark.analysis.statistics.codes import positions_in
from earmark.analysis.statistics.judges import agreement_of
from earmark.ledger.design import Design, Figure, Instrument, as_label, exact
from earmark.ledger.design.values import rounded

LOCKED_SHARE = Fraction(9, 10)
MIN_SCORES_TO_FLAG = 10
MAX_PAIRS_EXPLORED = 28
MAX_THRESHOLDS = 6
MAX_SCORES_RESAMPLED = 10_000

_NOT_RESAMPLED = (
    f"exploratory agreement is not resampled above {MAX_SCORES_RESAMPLED:,} scores; register it as a figure"
)
_value_of = fields("value")


class Flag(Struct, frozen=True):
    seat: str
    flag: str
    detail: str


class Exploration(Struct, frozen=True):
    instrument: str
    condition: str
    kind: str
    stages: list[str]
    ranges: dict[str, tuple[float, float] | None]
    items: FigureTable  # nested means by item and measure, or counts by item and arm
    distribution: dict[str, dict[str, int]]  # by measure: how often each score was given
    retest: dict[str, FigureRow]  # by measure, pooled over seats
    seats: FigureTable  # by seat, measure and statistic
    flags: list[Flag]
    agreement: FigureTable  # by measure and statistic, on the first pass
    pairs: FigureTable  # by measure, two seats and statistic
    confusion: FigureTable | None = None  # counts by seat, gold label and the label given


def has_too_many_pairs(design: Design) -> bool:
    """To give each pair of arms an exploratory section of its own."""
    return len(design.every_condition) - len(design.conditions) > MAX_PAIRS_EXPLORED


def explore(score_set: ScoreSet) -> list[Exploration]:
    questions = score_set.judging.by("condition", "instrument")
    if has_too_many_pairs(design := score_set.design):
        questions = {key: own for key, own in questions.items() if not key[0] or key[0] in design.conditions}
    found = (
        _explore(score_set, condition, name, questions[condition, name])
        for condition, name in score_set.in_order(questions, ("condition", "instrument"))
        if name in score_set.design.instruments and (not condition or condition in score_set.design.every_condition)
    )
    return [one for one in found if one.items.rows]  # after an amendment, none of its imported scores may fit


def _explore(score_set: ScoreSet, condition: str, name: str, scores: Scores) -> Exploration:
    instrument, ranges = score_set.design.instruments[name], measures_of(score_set.design, name)
    categories = score_set.design.choosable(instrument, condition)
    # An amendment can change an instrument under scores that were imported for the old one.
    scores = scores.only(lambda score: score.context.measure in ranges, "measure")
    scores = scores.where(~scores.is_valid() | (scores.is_text() == bool(categories)))
    by_measure, by_seat = scores.by("measure"), scores.by("seat", "measure")
    ranges |= {m: _derived_range(score_set, name, m, by_measure.get(m) or Scores.of(())) for m in instrument.formulas()}
    repeated = any(pass_ > 1 for pass_ in scores.distinct("pass_"))
    seats: list[FigureRow] = []
    for seat, measure in score_set.in_order(by_seat, ("seat", "measure")):
        if categories:
            found = _of_chooser(score_set, instrument, categories, by_seat[seat, measure])
        else:
            found = _of_rater(
                score_set, by_seat[seat, measure], ranges[measure] or (0, 1), instrument.units is not None, repeated
            )
        seats += [_keyed(row, seat, measure, statistic) for statistic, row in found.items()]

    agreement: list[FigureRow] = []
    pairs: list[FigureRow] = []
    for measure in ranges:
        if len({seat for seat, own in by_seat if own == measure}) > 1:
            _add_agreement(score_set, measure, by_measure[measure], agreement, pairs)
    counts: dict[str, Counter[Any]] = {
        measure: own.valid().counts(shown_value, "value") for measure, own in by_measure.items()
    }
    return Exploration(
        instrument=name,
        condition=condition,
        kind=str(instrument.__struct_config__.tag),
        stages=sorted(scores.distinct("stage")),
        ranges=ranges,
        items=_item_counts(score_set, scores, categories, "arm" if instrument.order else "label")
        if categories
        else _item_means(score_set, scores, list(ranges)),
        distribution={m: {str(value): counts[m][value] for value in sorted(counts[m])} for m in ranges if m in counts},
        retest=_pooled_retest(seats),
        seats=FigureTable("several", ("seat", "measure", "statistic"), seats, "scores"),
        flags=list(_flags(seats)),
        agreement=FigureTable("several", ("measure", "statistic"), agreement, "things rated"),
        pairs=FigureTable("several", ("measure", "seat", "other seat", "statistic"), pairs, "things rated"),
        confusion=_confusion(score_set, by_seat, categories) if instrument.gold and not instrument.order else None,
    )


def _derived_range(score_set: ScoreSet, name: str, measure: str, scores: Scores) -> tuple[float, float]:
    """Where its formula has no bounds, that of the scores."""
    values = bounds_of(score_set, name, measure) or [0, *exact_values(scores)]
    return rounded(min(values)), rounded(max(values) if max(values) > min(values) else min(values) + 1)


def _confusion(score_set: ScoreSet, by_seat: dict[tuple[str, str], Scores], labels: list[str]) -> FigureTable:
    rows = []
    for seat, measure in score_set.in_order(by_seat, ("seat", "measure")):
        scores = by_seat[seat, measure]
        own, golds = scores.encoded(partial(gold_of, score_set), "item")
        by_gold = {
            gold: one.counts(_value_of, "value") for gold, one in zip(golds, scores.split(own, len(golds)), strict=True)
        }
        for gold in labels:
            if given := by_gold.get(as_label(gold)):
                n = given.total() - given[None]
                rows += [_keyed(_row(given[label], n, given[None]), seat, gold, label) for label in labels]
    return FigureTable("count", ("seat", "gold", "label"), rows, "scores")


def _pooled_retest(seats: list[FigureRow]) -> dict[str, FigureRow]:
    pooled = {}
    for measure, rows in grouped((row for row in seats if row.key[2] == "retest"), lambda row: row.key[1]).items():
        n, missing = sum(row.n for row in rows), sum(row.missing for row in rows)
        whole = Fraction(sum(row.n * (row.number or 0) for row in rows))
        pooled[measure] = FigureRow.of(whole / n, n, missing) if n else rows[0]
    return pooled


def _keyed(row: FigureRow, *key: str) -> FigureRow:
    row.key = key
    return row


def _item_means(score_set: ScoreSet, scores: Scores, measures: list[str]) -> FigureTable:
    own, firsts = scores.combined("item", "measure")
    places = positions_in(score_set.item_ids, scores.item_names)[firsts.column("item")]
    order = np.lexsort((firsts.each(lambda score: measures.index(score.context.measure), "measure"), places))
    order = order[places[order] >= 0]
    rows = nested_mean(Group(score_set, Figure(), scores.in_rows(own), None, len(firsts)))
    keys = map(fields("item", "measure"), firsts.take(order))
    found = [_keyed(rows[at], *key) for at, key in zip(order.data, keys, strict=True)]
    return FigureTable("mean", ("item", "measure"), found, "scores")


def _item_counts(score_set: ScoreSet, scores: Scores, arms: list[str], called: str) -> FigureTable:
    asked, chosen = Counter(scores.items()), scores.counts(fields("item", "value"), "item", "value")
    found = [
        _keyed(_row(chosen[item, arm], n, missing), item, arm)
        for item in score_set.item_ids
        if item in asked
        for missing in [chosen[item, None]]
        for n in [asked[item] - missing]
        for arm in arms
    ]
    return FigureTable("count", ("item", called), found, "scores")


def _row(value: Number, n: int, missing: int) -> FigureRow:
    return FigureRow.of(value, n, missing) if n else FigureRow.undefined(NO_SCORES, 0, missing)


def _computed(score_set: ScoreSet, figure: Figure, scores: Scores) -> FigureRow:
    return compute_rows(Group(score_set, figure, scores, None))[0]


def _of_rater(
    score_set: ScoreSet, scores: Scores, ends: tuple[float, float], thresholds: bool, repeated: bool
) -> dict[str, FigureRow]:
    values = exact_values(scores)
    counts, n, (low, high) = scores.exactly().counts(_value_of, "value"), len(values), map(exact, ends)

    def share(hits: int) -> FigureRow:
        return _row(Fraction(hits, n or 1), n, len(scores) - n)

    found = {
        "mean": _computed(score_set, Figure(), scores),
        "sd": aggregate(sd, values, len(scores) - len(values)),
        "floor_share": share(counts[low]),
        "ceiling_share": share(counts[high]),
    }
    if thresholds and high - low <= MAX_THRESHOLDS:
        low, high = int(low), int(high)
        found |= {f"at least {k}": share(sum(counts[v] for v in range(k, high + 1))) for k in range(low + 1, high)}
    if repeated:
        found |= {name: _computed(score_set, Figure(statistic=name), scores) for name in ("retest", "drift")}
    return found


def _of_chooser(score_set: ScoreSet, instrument: Instrument, arms: list[str], scores: Scores) -> dict[str, FigureRow]:
    chosen = scores.counts(_value_of, "value")
    n = len(scores) - chosen[None]
    found = {f"chose {arm}": _row(chosen[arm], n, chosen[None]) for arm in arms}
    wanted = ["same_slot_share", "longer_share"] if instrument.order else []
    if counts_as_numbers(instrument):
        wanted.append("mean")
    if instrument.gold is not None:
        wanted.append("accuracy")
    found |= {name: _computed(score_set, Figure(statistic=name), scores) for name in wanted}
    if instrument.order == "both":
        found["order_agreement"] = _computed(score_set, Figure(statistic="exact_agreement", raters="order"), scores)
    return found


def _flags(seats: list[FigureRow]) -> Iterator[Flag]:
    for row in seats:
        (seat, measure, statistic), value = row.key, row.number
        if value is None or row.n < MIN_SCORES_TO_FLAG:
            continue
        if statistic == "same_slot_share" and value >= LOCKED_SHARE:
            yield Flag(seat, "position-locked", f"{int(value * row.n):,} of {row.n:,} choices name one slot")
        if statistic == "sd" and value == 0:
            yield Flag(seat, "flat", f"all {row.n:,} scores for {measure} are the same")


def _is_continuous(instrument: Instrument, measure: str, scores: Scores) -> bool:
    """Two judges hardly ever give the very same value, so counting equal scores says nothing."""
    if measure in instrument.formulas():
        return any(value % 1 for value in exact_values(scores))
    return measure in instrument.weighted_measures() or getattr(instrument, "step", 1) == 0


def _add_agreement(
    score_set: ScoreSet, measure: str, scores: Scores, overall: list[FigureRow], pairs: list[FigureRow]
) -> None:
    instrument = score_set.design.instruments[scores[0].context.instrument]
    both_orders = instrument.order == "both"
    scores = scores.only(lambda score: score.context.pass_ == 1, "pass_")
    if both_orders and mixes_orders(scores):
        scores = per_item(score_set, scores)
    scores = scores.firsts("seat", "item", "unit", *["order"] * both_orders)  # a later stage may ask the same again
    ratings = ratings_of(score_set, scores, "seat", declared_bounds(score_set, scores))
    if len(ratings.judges) < 2:
        return
    # An ordinary interval is not valid where the answers decided how many were bought.
    cut_short = score_set.replay.unfinished_stopping_stages().intersection(scores.distinct("stage"))
    bootstrap = None if cut_short else bootstrap_of(score_set.design.analysis)
    note = _NOT_RESAMPLED if len(scores) > MAX_SCORES_RESAMPLED else None
    found = agreement_of(ratings, None if note else bootstrap, scale_size(score_set, scores, ratings))
    estimates = {name: getattr(found, name) for name in ("exact_agreement", "fleiss_kappa", "gwet_ac1")}
    estimates |= {f"alpha_{level}": one for level, one in found.krippendorff_alpha.items()} | found.icc
    continuous = _is_continuous(instrument, measure, scores)
    for name, one in estimates.items():
        if not continuous if STATISTICS[name].level == "nominal" else ratings.numbers is not None:
            overall.append(row := _keyed(row_of(one), measure, name))
            row.interval_note = row.interval_note or (note if bootstrap else None)
    for pair in () if continuous else found.pairs or ():
        pairs += [
            _keyed(row_of(getattr(pair, n)), measure, *pair.judges, n) for n in ("exact_agreement", "cohen_kappa")
        ]
