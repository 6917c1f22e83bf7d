"""Differences over matched pairs: between two values of a field, between passes, or from an earlier experiment."""

from collections.abc import Callable, Hashable, Iterator
from functools import cache
from itertools import combinations
from typing import Any

from earmark.analysis.figures.exact import mean, means_by
from earmark.analysis.figures.observations import Observations, joined, of_differences
from earmark.analysis.figures.score_set import SCORE_FIELDS
from earmark.analysis.figures.summaries import Group, panel_means, rated_in, valid, value_of, with_observations
from earmark.analysis.figures.table import FigureRow, MatchedPair, Number
from earmark.ledger.design import Design, Figure, as_label, exact

_NO_PAIRS = "no pair has both sides"
_ALWAYS_MATCHED = ("seat", "measure", "unit", "condition")
# Sides that differ in one of these fields cannot also share what follows from it.
_DEPENDENT = {"model": ("seat",), "provider": ("seat",), "instrument": ("measure", "condition")}


def contrast(group: Group) -> FigureRow:
    score_set, figure = group.score_set, group.figure
    ((field, values),) = figure.between.items()
    within_item = field in SCORE_FIELDS and field != "item"
    identity = ("item",) if within_item else figure.match
    matched = [
        one for one in (*identity, *figure.match, *_ALWAYS_MATCHED) if one not in (field, *_DEPENDENT.get(field, ()))
    ]
    matched = list(dict.fromkeys(matched))
    side_of, sides = score_set.getter(field), list(map(as_label, values))
    by_match = score_set.groups(group.scores, matched)
    varying = [position for position in range(len(matched)) if len({key[position] for key in by_match}) > 1]

    pairs, members, differences = [], [], []
    for key in score_set.in_order(by_match, matched):
        given = valid(by_match[key])
        means = means_by(map(side_of, given), map(value_of, given))
        first, second = map(means.get, sides)
        difference = None if first is None or second is None else first - second
        if difference is not None:
            members.append(key[:1] if within_item else {score.item for score in given})
            differences.append(difference)
        name = ", ".join(key[position] for position in varying)
        pairs.append(MatchedPair(name, *(None if one is None else float(one) for one in (first, second, difference))))
    clusters = [list(map(score_set.cluster_of, own)) for own in members]
    # The two sides of a pair of items may lie in two clusters, which then count as one.
    row = _mean_difference(
        group, [own[0] for own in clusters] if within_item else joined(clusters), differences, len(by_match)
    )
    row.pairs = tuple(pairs)
    return row


def check_contrast(design: Design, figure: Figure) -> Iterator[str]:
    field, (first, second) = next(iter(figure.between.items()))
    if len(figure.between) > 1 or str(first) == str(second) or field in (*figure.by, *figure.match):
        yield "`between` takes one field, with two different values, which is in neither `by` nor `match`"


def drift(group: Group) -> FigureRow:
    return _between_passes(group, lambda passes: passes[1] - passes[2] if 1 in passes and 2 in passes else None)


def retest(group: Group) -> FigureRow:
    def mean_gap(passes: dict[int, Number]) -> Number | None:
        gaps = [one - other if one > other else other - one for one, other in combinations(passes.values(), 2)]
        return mean(gaps) if gaps else None

    return _between_passes(group, mean_gap, absolute=True)


def _between_passes(
    group: Group, difference_of: Callable[[dict[int, Number]], Number | None], absolute: bool = False
) -> FigureRow:
    repeats: dict[tuple[Any, ...], tuple[Any, ...]] = {}  # each pass, and then its value
    for score in group.scores:
        of = score.context
        key = score.item, of.unit, of.measure, of.condition, of.seat, of.stage, of.order
        repeats[key] = repeats.get(key, ()) + (() if score.value is None else (of.pass_, score.value))

    @cache  # a short scale gives few combinations
    def difference_in(given: tuple[Any, ...]) -> Number | None:
        return difference_of(dict(zip(given[::2], map(exact, given[1::2]), strict=True)))

    clusters, differences, cluster_of = [], [], group.score_set.cluster_of
    for key, given in repeats.items():
        if (difference := difference_in(given)) is not None:
            clusters.append(cluster_of(key[0]))
            differences.append(difference)
    return _mean_difference(group, clusters, differences, len(repeats), absolute)


def change(group: Group) -> FigureRow:
    """The scores are of items that the earlier experiment has too."""
    now, before = panel_means(valid(group.scores)), panel_means(valid(group.earlier))
    shared = [key for key in now if key in before]
    differences = [now[key] - before[key] for key in shared]
    clusters = [group.score_set.cluster_of(key[0]) for key in shared]
    return _mean_difference(group, clusters, differences, len(set(map(rated_in, group.scores))))


def check_change(design: Design, figure: Figure) -> Iterator[str]:
    if not (design.reuse and design.reuse.scores):
        yield "change needs the earlier experiment's scores: write [reuse] with `scores = true`"
    if "stage" in figure.by:
        yield "change cannot be `by` stage, since the earlier experiment has stages of its own"


def _mean_difference(
    group: Group, clusters: list[Hashable], differences: list[Number], wanted: int, absolute: bool = False
) -> FigureRow:
    if not differences:
        return FigureRow.undefined(_NO_PAIRS, 0, wanted)
    if group.figure.absolute:
        differences = [max(difference, -difference) for difference in differences]
    row = FigureRow.of(mean(differences), len(differences), wanted - len(differences))
    bounds = of_differences(group.bounds, absolute or group.figure.absolute)
    return with_observations(row, group, Observations(clusters, differences, bounds))
