"""Means, counts and spreads of one group of scores."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

from earmark.analysis.figures.exact import deviation, grouped, mean, means_by, total
from earmark.analysis.figures.table import FigureRow, Number
from earmark.analysis.state.scores import CompactScore, fields
from earmark.analysis.statistics.bootstrap import Bootstrap, interval_of_mean
from earmark.ledger.design import Analysis, Figure

NO_SCORES = "no valid score"
MIN_ITEMS_FOR_INTERVAL = 5

SHARES = ("share", "ceiling_share", "floor_share", "accuracy", "longer_share", "same_slot_share")
COUNTS = ("count", "same_slot_count")
AGGREGATES: dict[str, Callable[[Sequence[Number]], Number | float]] = {
    "mean": mean,
    "sum": total,
    "min": min,
    "max": max,
    "sd": lambda values: deviation(values, sample=False),
    "sample_sd": lambda values: deviation(values, sample=True),
    "count": total,
    "share": mean,
}

Rated = tuple[Any, ...]
"""What was rated: item, unit, measure and condition."""

value_of: Callable[[CompactScore], Number] = fields("value")
rated_in = fields("item", "unit", "measure", "condition")
_vote_of = fields("seat", "value")


def valid(rows: list[CompactScore]) -> list[CompactScore]:
    return [row for row in rows if row.value is not None]


def panel_means(rows: list[CompactScore]) -> dict[Rated, Number]:
    """Over passes and orders, and then over seats."""
    return {rated: panel_mean(tuple(map(_vote_of, own))) for rated, own in grouped(rows, rated_in).items()}


@lru_cache(maxsize=4096)
def panel_mean(votes: tuple[tuple[str, Number], ...]) -> Number:
    """Few seats on a short scale vote in few ways."""
    seats, values = zip(*votes, strict=True)
    if len(set(Counter(seats).values())) == 1:  # all weigh the same, and no fractions need adding
        return mean(values)
    return mean(list(means_by(seats, values).values()))


def aggregate(statistic: str, values: Sequence[Number], missing: int) -> FigureRow:
    if not values:
        return FigureRow.undefined(NO_SCORES, 0, missing)
    if statistic == "sample_sd" and len(values) < 2:
        return FigureRow.undefined("one value has no sample deviation", 1, missing)
    return FigureRow.of(AGGREGATES[statistic](values), len(values), missing)


def summarise(figure: Figure, rows: list[CompactScore], inference: Analysis | None) -> FigureRow:
    given, statistic = valid(rows), figure.statistic
    missing = len(rows) - len(given)
    if statistic == "mean" and given:
        means = panel_means(given)
        row = FigureRow.of(mean(list(means.values())), len(given), missing)
        return with_interval(row, map(itemgetter(0), means), means.values(), inference)
    values = list(map(value_of, given))
    if statistic == "count" and figure.chooses is None and not figure.bounds():
        return FigureRow.of(len(given), len(given), missing)
    if statistic == "binomial" and given:
        return _binomial(figure, int(total(values)), len(values), missing)
    row = aggregate("share" if statistic in SHARES else "count" if statistic in COUNTS else statistic, values, missing)
    return with_interval(row, (one.item for one in given), values, inference) if statistic in SHARES else row


def _binomial(figure: Figure, hits: int, trials: int, missing: int) -> FigureRow:
    from scipy.stats import binomtest  # slow to import

    p_value = binomtest(hits, trials, float(figure.chance), figure.alternative).pvalue
    return FigureRow.of(float(f"{p_value:.12g}"), trials, missing)  # rounded, so that 1/32 meets a bar of 0.03125


def bootstrap_of(settings: Analysis | None) -> Bootstrap | None:
    if settings is None or not settings.inference:
        return None
    return Bootstrap(settings.seed, settings.resamples, settings.confidence)


def with_interval(
    row: FigureRow, items: Iterable[Hashable], values: Iterable[Number], inference: Analysis | None
) -> FigureRow:
    """For the mean of `values`. Whole items are resampled, since the values of one item are not independent."""
    if (bootstrap := bootstrap_of(inference)) is None or row.value is None:
        return row
    sums: dict[Hashable, tuple[float, int]] = {}
    for item, value in zip(items, values, strict=True):
        so_far, count = sums.get(item, (0.0, 0))
        sums[item] = so_far + value.numerator / value.denominator, count + 1
    if len(sums) < MIN_ITEMS_FOR_INTERVAL:
        row.interval_note = f"fewer than {MIN_ITEMS_FOR_INTERVAL} items" if len(sums) > 1 else None
        return row
    row.interval, row.interval_note = interval_of_mean(list(sums.values()), bootstrap)
    return row
