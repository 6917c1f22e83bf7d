"""The values that a mean is made of, and which of them are independent of each other."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Self

import numpy as np
from msgspec import Struct

from earmark.analysis.figures.columns import Scores
from earmark.analysis.figures.numbers import bounds_of
from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.figures.table import FigureRow
from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.bounded_mean import interval_of_mean
from earmark.analysis.statistics.codes import encoded
from earmark.analysis.statistics.ratings import Bounds, Floats

SHARE: Bounds = (0, 1)
_UNBOUNDED = "the values have no declared bounds, so one that was not seen could move the mean by any amount"


class Observations(Struct, frozen=True):
    """A row's value is the weighted mean of `values`. Those of one cluster are not independent."""

    clusters: list[Hashable]  # of each value: its item's id, unless the design declares a cluster
    values: Floats
    bounds: Bounds | None  # what one value could have been, by the design; None if it does not say
    weights: list[float] | None = None  # None where all weigh the same

    @classmethod
    def averaged(cls, rows: Sequence[Self]) -> Self:
        """For the mean of these rows' values."""
        weights: list[float] = []
        for row in rows:
            own = np.array(row.weights or [1.0] * len(row.values))
            weights += (own / own.sum()).tolist()
        clusters, values = [one for row in rows for one in row.clusters], np.hstack([row.values for row in rows])
        return cls(clusters, values, covering(row.bounds for row in rows), weights)

    def by_cluster(self) -> dict[Hashable, tuple[float, float]]:
        """Each cluster's weighted sum of values, and its weight."""
        clusters, sums, weights = self._sums()
        return dict(zip(clusters, zip(sums.tolist(), weights.tolist(), strict=True), strict=True))

    def _sums(self) -> tuple[list[Hashable], Floats, Floats]:
        own, clusters = encoded(self.clusters)
        weights = np.array(self.weights) if self.weights else np.ones(len(own))
        return clusters, np.bincount(own, self.values * weights), np.bincount(own, weights)  # type: ignore[return-value]

    def give_interval(self, row: FigureRow, bootstrap: Bootstrap) -> None:
        clusters, sums, weights = self._sums()
        if len(clusters) < 2:  # a table with a row for each item needs no note
            return
        if self.bounds is None:
            row.interval_note = _UNBOUNDED
            return
        row.interval, row.interval_note = interval_of_mean(sums, weights, self.bounds, bootstrap)


def covering(bounds: Iterable[Bounds | None]) -> Bounds | None:
    """The least bounds that hold all of these."""
    distinct = set(bounds)
    known = [one for one in distinct if one is not None]
    if not known or None in distinct:
        return None
    return min(low for low, _ in known), max(high for _, high in known)


def declared_bounds(score_set: ScoreSet, scores: Scores) -> Bounds | None:
    measured = scores.distinct("instrument", "measure")
    ends = (bounds_of(score_set, instrument, measure) for instrument, measure in measured)
    return covering(one and (float(one[0]), float(one[1])) for one in ends)


def of_differences(bounds: Bounds | None, absolute: bool) -> Bounds | None:
    return bounds and (0 if absolute else bounds[0] - bounds[1], bounds[1] - bounds[0])


def joined(members: Sequence[Iterable[Hashable]]) -> list[Hashable]:
    """One label for each entry, shared by entries that are linked through common members."""
    entries_of: defaultdict[Hashable, list[int]] = defaultdict(list)
    for entry, own in enumerate(members):
        for member in own:
            entries_of[member].append(entry)
    labels: dict[int, int] = {}
    for first in range(len(members)):
        waiting = [first]
        while waiting:
            if (entry := waiting.pop()) not in labels:
                labels[entry] = first
                waiting += [other for member in members[entry] for other in entries_of.pop(member, ())]
    return [labels[entry] for entry in range(len(members))]


Observer = Callable[[int, Observations], object]
"""Is given the number of each row that is a mean, and the values behind it."""
