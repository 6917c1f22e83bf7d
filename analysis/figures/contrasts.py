"""Differences over matched pairs: between two values of a field, between passes, or from an earlier experiment."""

from collections.abc import Callable, Hashable, Iterator
from itertools import combinations

import numpy as np

from earmark.analysis.figures.columns import Scores
from earmark.analysis.figures.exact import Numbers, mean
from earmark.analysis.figures.observations import joined, of_differences
from earmark.analysis.figures.score_set import SCORE_FIELDS, read_from
from earmark.analysis.figures.summaries import (
    RATED,
    Group,
    mean_rows,
    panel_means,
    rated_in,
)
from earmark.analysis.figures.table import FigureRow, MatchedPair, Number
from earmark.analysis.statistics.codes import Codes, combined, positions
from earmark.ledger.design import Design, Figure, as_label, exact

_NO_PAIRS = "no pair has both sides"
_ALWAYS_MATCHED = ("seat", "measure", "unit", "condition")
# Sides that differ in one of these fields cannot also share what follows from it.
_DEPENDENT = {"model": ("seat",), "provider": ("seat",), "instrument": ("measure", "condition")}


def contrast(group: Group) -> list[FigureRow]:
    score_set, figure = group.score_set, group.figure
    ((field, values),) = figure.between.items()
    within_item = field in SCORE_FIELDS and field != "item"
    identity = ("item",) if within_item else figure.match
    matched = [
        one for one in (*identity, *figure.match, *_ALWAYS_MATCHED) if one not in (field, *_DEPENDENT.get(field, ()))
    ]
    matched = list(dict.fromkeys(matched))
    scores = group.scores
    own, keys = score_set.keyed(scores, matched)
    rank = {key: place for place, key in enumerate(score_set.in_order(keys, matched))}
    place = np.array([rank[key] for key in keys], np.int64)[own]
    order = np.argsort(place, kind="stable")
    scores, place, keys = scores.take(order), place[order], list(rank)
    pair, at = combined(scores.column("row"), place)
    pairs, keys, valid = scores.take(at), [keys[one] for one in place[at].tolist()], scores.is_valid()

    numbers, means, has = scores.numbers(), [], []
    side, labels = scores.encoded(score_set.getter(field), read_from(field))
    for label in map(as_label, values):
        given = valid & (side == (labels.index(label) if label in labels else -1))
        means.append(numbers.take(given).means(pair[given], len(pairs)))
        has.append(np.bincount(pair[given], minlength=len(pairs)) > 0)
    means.append(means[0] - means[1])
    has.append(has[0] & has[1])
    whole = np.flatnonzero(has[2])
    members = [] if within_item else list(scores.where(valid).split(pair[valid], len(pairs)))

    def joined_clusters(at: Codes) -> list[Hashable]:
        """The two sides of a pair of items may lie in two clusters, which then count as one."""
        return joined([list(map(score_set.cluster_of, members[one].items())) for one in whole[at].tolist()])

    rows = _mean_differences(
        group, pairs.take(whole), means[2].take(whole), pairs, clusters_at=None if within_item else joined_clusters
    )
    shown = [
        np.where(given, one.floats().astype(object), np.array(None)) for one, given in zip(means, has, strict=True)
    ]
    for row, at in zip(rows, positions(pairs.column("row"), group.rows), strict=True):
        varying = [parts for parts in zip(*(keys[one] for one in at.tolist()), strict=True) if len(set(parts)) > 1]
        names = map(", ".join, zip(*varying, strict=True)) if varying else [""] * len(at)
        row.pairs = tuple(map(MatchedPair, names, *(side[at].tolist() for side in shown)))
    return rows


def check_contrast(design: Design, figure: Figure) -> Iterator[str]:
    field, (first, second) = next(iter(figure.between.items()))
    if len(figure.between) > 1 or str(first) == str(second) or field in (*figure.by, *figure.match):
        yield "`between` takes one field, with two different values, which is in neither `by` nor `match`"


def drift(group: Group) -> list[FigureRow]:
    return _between_passes(group, lambda passes: passes[1] - passes[2] if 1 in passes and 2 in passes else None)


def retest(group: Group) -> list[FigureRow]:
    def mean_gap(passes: dict[int, Number]) -> Number | None:
        gaps = [one - other if one > other else other - one for one, other in combinations(passes.values(), 2)]
        return mean(gaps) if gaps else None

    return _between_passes(group, mean_gap, absolute=True)


def _between_passes(
    group: Group, difference_of: Callable[[dict[int, Number]], Number | None], absolute: bool = False
) -> list[FigureRow]:
    own, repeats = group.scores.combined("row", *RATED, "seat", "stage", "order")
    pattern, examples = group.scores.exactly().patterns(own, "pass_", "value")
    found = [
        difference_of({one.context.pass_: exact(one.value) for one in scores if one.value is not None})
        for scores in examples
    ]
    whole = np.array([one is not None for one in found], bool)[pattern]
    differences = Numbers.of(one or 0 for one in found).take(pattern[whole])
    return _mean_differences(group, repeats.where(whole), differences, repeats, absolute)


def change(group: Group) -> list[FigureRow]:
    """The scores are of items that the earlier experiment has too."""
    assert group.earlier is not None
    (now, means), (before, earlier) = panel_means(group.scores.valid()), panel_means(group.earlier.valid())
    keys, earlier_keys = (zip(one.column("row").tolist(), map(rated_in, one), strict=True) for one in (now, before))
    places = {key: place for place, key in enumerate(earlier_keys)}
    at = np.array([places.get(key, -1) for key in keys], np.int64)
    differences = means.take(at >= 0) - earlier.take(at[at >= 0])
    return _mean_differences(group, now.where(at >= 0), differences, group.scores.firsts("row", *RATED))


def check_change(design: Design, figure: Figure) -> Iterator[str]:
    if not (design.reuse and design.reuse.scores):
        yield "change needs the earlier experiment's scores: write [reuse] with `scores = true`"
    if "stage" in figure.by:
        yield "change cannot be `by` stage, since the earlier experiment has stages of its own"


def _mean_differences(
    group: Group,
    pairs: Scores,
    differences: Numbers,
    wanted: Scores,
    absolute: bool = False,
    clusters_at: Callable[[Codes], list[Hashable]] | None = None,
) -> list[FigureRow]:
    """`pairs` has one score of each pair that has a difference, and `wanted` one of every pair."""
    return mean_rows(
        group,
        pairs,
        abs(differences) if group.figure.absolute else differences,
        group.count_by_row(pairs),
        group.count_by_row(wanted),
        why_none=_NO_PAIRS,
        bounds_of=lambda row: of_differences(row.bounds, absolute or group.figure.absolute),
        clusters_at=clusters_at,
    )
