"""Differences over matched pairs: between two values of a field, between passes, or from an earlier experiment."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations

from earmark.analysis.figures.exact import grouped, mean, means_by
from earmark.analysis.figures.score_set import SCORE_FIELDS, ScoreSet
from earmark.analysis.figures.summaries import Rated, panel_means, rated_in, valid, value_of, with_interval
from earmark.analysis.figures.table import FigureRow, MatchedPair, Number
from earmark.analysis.state.scores import CompactScore, fields
from earmark.ledger.design import Analysis, Figure, as_label

_NO_PAIRS = "no pair has both sides"
_ALWAYS_MATCHED = ("seat", "measure", "unit", "condition")
# Sides that differ in one of these fields cannot also share what follows from it.
_DEPENDENT = {"model": ("seat",), "provider": ("seat",), "instrument": ("measure", "condition")}
_across_passes = fields("item", "unit", "measure", "condition", "seat", "stage", "order")


def contrast(score_set: ScoreSet, figure: Figure, rows: list[CompactScore], inference: Analysis | None) -> FigureRow:
    ((field, values),) = figure.between.items()
    within_item = field in SCORE_FIELDS and field != "item"
    identity = ("item",) if within_item else figure.match
    matched = [
        one for one in (*identity, *figure.match, *_ALWAYS_MATCHED) if one not in (field, *_DEPENDENT.get(field, ()))
    ]
    matched = list(dict.fromkeys(matched))
    side_of, sides = score_set.getter(field), list(map(as_label, values))
    groups = score_set.groups(rows, matched)
    varying = [position for position in range(len(matched)) if len({key[position] for key in groups}) > 1]

    pairs, items, differences = [], [], []
    for key in score_set.in_order(groups, matched):
        given = valid(groups[key])
        means = means_by(map(side_of, given), map(value_of, given))
        first, second = map(means.get, sides)
        difference = None if first is None or second is None else first - second
        if difference is not None:
            items.append(key[: len(identity)])
            differences.append(difference)
        name = ", ".join(key[position] for position in varying)
        pairs.append(MatchedPair(name, *(None if one is None else float(one) for one in (first, second, difference))))
    row = _mean_difference(figure, items, differences, len(groups), inference)
    row.pairs = tuple(pairs)
    return row


def between_passes(figure: Figure, rows: list[CompactScore], inference: Analysis | None) -> FigureRow:
    groups = grouped(rows, _across_passes)
    items, differences = [], []
    for key, group in groups.items():
        passes = {row.context.pass_: value_of(row) for row in group if row.value is not None}
        if figure.statistic == "retest" and len(passes) == 2:
            one, other = passes.values()
            differences.append(one - other if one > other else other - one)
        elif figure.statistic == "retest" and len(passes) > 2:
            differences.append(mean([max(one - other, other - one) for one, other in combinations(passes.values(), 2)]))
        elif figure.statistic == "drift" and 1 in passes and 2 in passes:
            differences.append(passes[1] - passes[2])
        else:
            continue
        items.append(key[0])
    return _mean_difference(figure, items, differences, len(groups), inference)


def change(
    figure: Figure, rows: list[CompactScore], earlier: list[CompactScore], inference: Analysis | None
) -> FigureRow:
    """`rows` are of items that the earlier experiment has too."""
    now = panel_means(valid(rows))
    before: Mapping[Rated, Number] = panel_means(valid(earlier))
    shared = [key for key in now if key in before]
    differences = [now[key] - before[key] for key in shared]
    return _mean_difference(figure, [key[0] for key in shared], differences, len(set(map(rated_in, rows))), inference)


def _mean_difference(
    figure: Figure, items: Sequence[Hashable], differences: list[Number], wanted: int, inference: Analysis | None
) -> FigureRow:
    if not differences:
        return FigureRow.undefined(_NO_PAIRS, 0, wanted)
    if figure.absolute:
        differences = [max(difference, -difference) for difference in differences]
    row = FigureRow.of(mean(differences), len(differences), wanted - len(differences))
    return with_interval(row, items, differences, inference)
