"""Means, counts and spreads of one group of scores."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import Struct, structs

from earmark.analysis.figures.columns import Scores
from earmark.analysis.figures.exact import Numbers, deviation, total
from earmark.analysis.figures.observations import SHARE, Observations, Observer, declared_bounds
from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.figures.table import FigureRow, Number
from earmark.analysis.state.scores import fields
from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.codes import Codes, positions
from earmark.analysis.statistics.ratings import Bounds
from earmark.ledger.design import Analysis, Design, Figure

NO_SCORES = "no valid score"

Aggregate = Callable[[Sequence[Number]], Number | float | str]
"""From one or more values to a result, or to the reason that there is none."""

Rated = tuple[Any, ...]
"""What was rated: item, unit, measure and condition."""

RATED = ("item", "unit", "measure", "condition")
rated_in = fields(*RATED)


class Group(Struct, frozen=True):
    """What a statistic computes one row from, or several."""

    score_set: ScoreSet
    figure: Figure
    scores: Scores  # already 1 or 0, where the figure or its statistic says which scores count
    bootstrap: Bootstrap | None  # None where no interval is wanted
    rows: int = 1  # each score says which of them it is in
    earlier: Scores | None = None  # the same rows in the earlier experiment
    observer: Observer | None = None

    def each_row(self) -> Iterator["Group"]:
        """Their scores keep the numbers of their rows."""
        own = self.scores.split(self.scores.column("row"), self.rows)
        return (structs.replace(self, scores=scores, rows=1) for scores in own)

    def count_by_row(self, scores: Scores) -> Codes:
        return np.bincount(scores.column("row"), minlength=self.rows)

    @property
    def bounds(self) -> Bounds | None:
        """Of one score, by the design."""
        return SHARE if has_bar_or_arm(self.figure) else declared_bounds(self.score_set, self.scores)


def has_bar_or_arm(figure: Figure) -> bool:
    return figure.chooses is not None or bool(figure.bounds())


def exact_values(scores: Scores) -> list[Number]:
    """Of the valid scores, which are numbers."""
    return scores.valid().exactly().values()


def panel_means(valid: Scores) -> tuple[Scores, Numbers]:
    """Over passes and orders, and then over seats. With the first score of each thing rated in each row."""
    own, of_seats = valid.combined("row", *RATED, "seat")
    rated, firsts = of_seats.combined("row", *RATED)
    return firsts, valid.numbers().means(own, len(of_seats)).means(rated, len(firsts))


def aggregate(function: Aggregate, values: Sequence[Number], missing: int) -> FigureRow:
    result = function(values) if values else NO_SCORES
    if isinstance(result, str):
        return FigureRow.undefined(result, len(values), missing)
    return FigureRow.of(result, len(values), missing)


def sd(values: Sequence[Number]) -> Number | float:
    return deviation(values, sample=False)


def sample_sd(values: Sequence[Number]) -> Number | float | str:
    return deviation(values, sample=True) if len(values) > 1 else "one value has no sample deviation"


def of_scores(function: Aggregate, group: Group) -> FigureRow:
    values = exact_values(group.scores)
    return aggregate(function, values, len(group.scores) - len(values))


def nested_mean(group: Group) -> list[FigureRow]:
    valid = group.scores.valid()
    return mean_rows(group, *panel_means(valid), group.count_by_row(valid), group.count_by_row(group.scores))


def count(group: Group) -> FigureRow:
    if has_bar_or_arm(group.figure):
        return of_scores(total, group)
    given = len(group.scores.valid())
    return FigureRow.of(given, given, len(group.scores) - given)


def share(group: Group) -> list[FigureRow]:
    valid = group.scores.valid()
    counts = group.count_by_row(valid), group.count_by_row(group.scores)
    return mean_rows(group, valid, valid.numbers(), *counts, bounds_of=lambda row: SHARE)


def binomial(group: Group) -> FigureRow:
    from scipy.stats import binomtest  # slow to import

    def p_value(hits: Sequence[Number]) -> float:
        test = binomtest(int(total(hits)), len(hits), float(group.figure.chance), group.figure.alternative)
        return float(f"{test.pvalue:.12g}")  # rounded, so that 1/32 meets a bar of 0.03125

    return of_scores(p_value, group)


def check_win_rate(design: Design, figure: Figure) -> Iterator[str]:
    if figure.bounds():
        yield "win_rate takes no bar; a bar on its value belongs in a prediction or criterion"


def check_binomial(design: Design, figure: Figure) -> Iterator[str]:
    if not design.analysis.inference:
        yield "binomial gives a p-value, and `analysis.inference` is false"
    if not figure.chance.is_finite() or not 0 < figure.chance < 1 or int(figure.chance.as_tuple().exponent) < -12:
        yield "`chance` must lie between 0 and 1, with at most 12 decimals"


def bootstrap_of(analysis: Analysis) -> Bootstrap | None:
    return Bootstrap(analysis.seed, analysis.resamples, analysis.confidence) if analysis.inference else None


def mean_rows(
    group: Group,
    parts: Scores,
    values: Numbers,
    given: Codes,
    wanted: Codes,
    *,
    why_none: str = NO_SCORES,
    bounds_of: Callable[[Group], Bounds | None] = attrgetter("bounds"),
    clusters_at: Callable[[Codes], list[Hashable]] | None = None,
) -> list[FigureRow]:
    """Each row is the mean of its `values`, for which `parts` give the row and the item.

    `given` and `wanted` are by row: its `n`, and that with its `missing`. `clusters_at` is given positions in `parts`.
    """
    own, row_of = parts.column("row"), cache(FigureRow.of)  # equal rows then share their value and its text
    rows = [
        structs.replace(row_of(value, n, all_ - n)) if n else FigureRow.undefined(why_none, 0, all_)
        for value, n, all_ in zip(values.means(own, group.rows).exactly(), given.tolist(), wanted.tolist(), strict=True)
    ]
    if group.bootstrap is None and group.observer is None:
        return rows
    floats, cluster_of = values.floats(), group.score_set.cluster_of
    for number, (row, at, of_row) in enumerate(zip(rows, positions(own, group.rows), group.each_row(), strict=True)):
        if row.n:
            clusters = clusters_at(at) if clusters_at else list(map(cluster_of, parts.take(at).items()))
            observations = Observations(clusters, floats[at], bounds_of(of_row))
            if group.observer is not None:
                group.observer(number, observations)
            if group.bootstrap is not None:
                observations.give_interval(row, group.bootstrap)
    return rows
