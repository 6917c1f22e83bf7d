"""Means, counts and spreads of one group of scores."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

from msgspec import Struct

from earmark.analysis.figures.exact import deviation, mean, means_by, total
from earmark.analysis.figures.observations import SHARE, Observations, Observer, declared_bounds
from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.figures.table import FigureRow, Number
from earmark.analysis.state.scores import CompactScore, fields
from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.ratings import Bounds
from earmark.ledger.design import Analysis, Design, Figure, exact

NO_SCORES = "no valid score"

Aggregate = Callable[[Sequence[Number]], Number | float | str]
"""From one or more values to a result, or to the reason that there is none."""

Rated = tuple[Any, ...]
"""What was rated: item, unit, measure and condition."""

rated_in = fields("item", "unit", "measure", "condition")


class Group(Struct, frozen=True):
    """What a statistic computes one row from."""

    score_set: ScoreSet
    figure: Figure
    scores: list[CompactScore]  # already 1 or 0, where the figure or its statistic says which scores count
    bootstrap: Bootstrap | None  # None where no interval is wanted
    earlier: list[CompactScore]  # the same group in the earlier experiment
    observer: Observer | None = None  # is given the values behind the row, if the row is their mean

    @property
    def bounds(self) -> Bounds | None:
        """Of one score, by the design."""
        return SHARE if has_bar_or_arm(self.figure) else declared_bounds(self.score_set, self.scores)

    @property
    def is_observed(self) -> bool:
        return self.bootstrap is not None or self.observer is not None


def has_bar_or_arm(figure: Figure) -> bool:
    return figure.chooses is not None or bool(figure.bounds())


def value_of(score: CompactScore) -> Number:
    """Of a valid score that is a number."""
    if type(value := score.value) is int:  # as nearly all are
        return value
    assert value is not None
    return exact(value)


def valid(scores: list[CompactScore]) -> list[CompactScore]:
    return [score for score in scores if score.value is not None]


def panel_means(scores: list[CompactScore]) -> dict[Rated, Number]:
    """Over passes and orders, and then over seats."""
    given: defaultdict[Rated, list[Any]] = defaultdict(list)
    for score in scores:
        of = score.context
        given[score.item, of.unit, of.measure, of.condition].append((of.seat, score.value))
    return dict(zip(given, map(panel_mean, map(tuple, given.values())), strict=True))


@lru_cache(maxsize=4096)
def panel_mean(scores: tuple[tuple[str, Number], ...]) -> Number:
    """Few seats on a short scale give few combinations of scores."""
    seats, values = zip(*scores, strict=True)
    if len(set(Counter(seats).values())) == 1:  # all weigh the same, and no fractions need adding
        return mean(values)
    return mean(list(means_by(seats, values).values()))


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
    values = list(map(value_of, valid(group.scores)))
    return aggregate(function, values, len(group.scores) - len(values))


def nested_mean(group: Group) -> FigureRow:
    if not (given := valid(group.scores)):
        return FigureRow.undefined(NO_SCORES, 0, len(group.scores))
    means = panel_means(given)
    row = FigureRow.of(mean(list(means.values())), len(given), len(group.scores) - len(given))
    return with_interval(row, group, map(itemgetter(0), means), means.values(), group.bounds)


def count(group: Group) -> FigureRow:
    if has_bar_or_arm(group.figure):
        return of_scores(total, group)
    given = len(valid(group.scores))
    return FigureRow.of(given, given, len(group.scores) - given)


def share(group: Group) -> FigureRow:
    given = valid(group.scores)
    return with_interval(of_scores(mean, group), group, (one.item for one in given), map(value_of, given), SHARE)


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


def with_interval(
    row: FigureRow, group: Group, items: Iterable[str], values: Iterable[Number], bounds: Bounds | None
) -> FigureRow:
    """For a row that is the mean of `values`, each of which belongs to an item and lies within `bounds`."""
    if row.value is None or not group.is_observed:
        return row
    return with_observations(
        row, group, Observations(list(map(group.score_set.cluster_of, items)), list(values), bounds)
    )


def with_observations(row: FigureRow, group: Group, observations: Observations) -> FigureRow:
    if group.observer is not None:
        group.observer(observations)
    if group.bootstrap is not None:
        observations.give_interval(row, group.bootstrap)
    return row
