"""Intervals for figures that read other figures' rows with `of`.

Rows that each belong to one item or cluster are a sample like any other. Other rows, such as one for each seat, are
fixed, and what is uncertain is the value of each.
"""

from collections.abc import Callable, Hashable
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import structs

from earmark.analysis.figures import exact
from earmark.analysis.figures.compute import MAX_ROWS_WITH_INTERVALS, coded_row, rows_read
from earmark.analysis.figures.observations import SHARE, Observations, covering
from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.figures.statistic_table import STATISTICS, has_interval
from earmark.analysis.figures.table import FigureRow, FigureTable, Key, Number
from earmark.analysis.statistics.bootstrap import MAX_RESAMPLES, Bootstrap, rounded
from earmark.analysis.statistics.ratings import Bounds
from earmark.ledger.design import Figure

MAX_ROWS_COMBINED = 50
_HINT = "if each row is a group of items, name its field as `analysis.cluster`"


class Source(NamedTuple):
    """A figure that is read. The callables compute only what is needed."""

    table: FigureTable
    bounds: Callable[[], Bounds | None]  # of a row's value
    observations: Callable[[], dict[Key, Observations]]
    under: Callable[[Bootstrap], FigureTable]  # the same table, with other intervals


def coded_bounds(figure: Figure, bounds: Bounds | None) -> Bounds | None:
    """Of a row, once `absolute` and the bar have been applied."""
    if figure.bounds():
        return SHARE
    return (max(0, bounds[0], -bounds[1]), max(map(abs, bounds))) if bounds and figure.absolute else bounds


class OfIntervals:
    def __init__(self, score_set: ScoreSet, figure: Figure, sources: list[Source]) -> None:
        self._score_set, self._figure, self._sources = score_set, figure, sources
        self._function = STATISTICS[figure.statistic].of_rows
        self._groups = [rows_read(figure, source.table) for source in sources]
        self._cluster_of = [self._cluster_getter(source.table) for source in sources]

    def add_to(self, table: FigureTable, bootstrap: Bootstrap) -> None:
        if not has_interval(self._figure) or len(table.rows) > MAX_ROWS_WITH_INTERVALS:
            return
        for row in table.rows:
            if row.value is None:
                continue
            if self._function in (exact.mean, exact.total) and (found := self.observations(row.key)):
                found.give_interval(row, bootstrap)
                if row.interval and self._function is exact.total:
                    row.interval = rounded(row.interval[0] * row.n), rounded(row.interval[1] * row.n)
            elif not all(self._cluster_of):
                self._from_limits(row, bootstrap)
            elif row.n > len(self._sources):
                row.interval_note = "the least or greatest of some items says little about that of others"

    def observations(self, key: Key) -> Observations | None:
        """Those whose mean is the mean of the rows read, if there are such."""
        rows = self._rows(key)
        if all(self._cluster_of):
            clusters = [get(row) for source, row in rows if (get := self._cluster_of[source])]
            values = [coded_row(self._figure, row.number or 0) for _, row in rows]
            return Observations(clusters, np.array(values, float), self._bounds)
        if self._figure.absolute or self._figure.bounds():
            return None
        found = [one for source, row in rows if (one := self._observed[source].get(row.key))]
        return Observations.averaged(found) if len(found) == len(rows) else None

    @cached_property
    def _bounds(self) -> Bounds | None:
        return coded_bounds(self._figure, covering(source.bounds() for source in self._sources))

    @cached_property
    def _observed(self) -> list[dict[Key, Observations]]:
        return [source.observations() for source in self._sources]

    def _rows(self, key: Key) -> list[tuple[int, FigureRow]]:
        return [(at, row) for at, groups in enumerate(self._groups) for row in groups[key] if row.value is not None]

    def _cluster_getter(self, table: FigureTable) -> Callable[[FigureRow], Hashable] | None:
        if "item" in table.by:
            return lambda row: self._score_set.cluster_of(row.key[table.by.index("item")])
        field = self._score_set.design.analysis.cluster
        return (lambda row: row.key[table.by.index(field)]) if field in table.by else None

    def _from_limits(self, row: FigureRow, bootstrap: Bootstrap) -> None:
        """The statistic of the rows' lower limits and of their upper ones, which share the chance of error."""
        rows = self._rows(row.key)
        shared = structs.replace(
            bootstrap, confidence=1 - (1 - bootstrap.confidence) / min(len(rows), MAX_ROWS_COMBINED)
        )
        if len(rows) > MAX_ROWS_COMBINED or shared.draws > MAX_RESAMPLES:
            row.interval_note = f"it reads too many rows to combine their intervals; {_HINT}"
            return
        intervals = [{one.key: one.interval for one in source.under(shared).rows} for source in self._sources]
        limits = [self._coded_limits(found) for source, one in rows if (found := intervals[source][one.key])]
        if len(limits) < len(rows):
            row.interval_note = "a row that it reads has no interval"
            return
        assert self._function is not None
        low, high = (rounded(float(self._function(side))) for side in zip(*limits, strict=True))
        row.interval = low, high

    def _coded_limits(self, interval: Bounds) -> tuple[Number, Number]:
        low, high = (Fraction(repr(end)) for end in interval)
        if self._figure.absolute:
            low, high = max(Fraction(0), low, -high), max(-low, high)
        if not self._figure.bounds():
            return low, high
        meets = self._figure.meets(low, high)
        return int(meets is True), int(meets is not False)
