"""The values that a mean is made of, and which of them are independent of each other."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Self

import numpy as np
from msgspec import Struct

from earmark.analysis.figures.numbers import bounds_of
from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.figures.table import FigureRow, Number
from earmark.analysis.state.scores import CompactScore, contexts_of
from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.bounded_mean import interval_of_mean
from earmark.analysis.statistics.ratings import Bounds

SHARE: Bounds = (0, 1)
_UNBOUNDED = "the values have no declared bounds, so one that was not seen could move the mean by any amount"


class Observations(Struct, frozen=True):
    """A row's value is the weighted mean of `values`. Those of one cluster are not independent."""

    clusters: list[Hashable]  # of each value: its item's id, unless the design declares a cluster
    values: list[Number]
    bounds: Bounds | None  # what one value could have been, by the design; None if it does not say
    weights: list[float] | None = None  # None where all weigh the same

    @classmethod
    def averaged(cls, rows: Sequence[Self]) -> Self:
        """For the mean of these rows' values."""
        weights: list[float] = []
        for row in rows:
            own = np.array(row.weights or [1.0] * len(row.values))
            weights += (own / own.sum()).tolist()
        clusters, values = [one for row in rows for one in row.clusters], [one for row in rows for one in row.values]
        return cls(clusters, values, covering(row.bounds for row in rows), weights)

    def by_cluster(self) -> dict[Hashable, tuple[float, float]]:
        """Each cluster's weighted sum of values, and its weight."""
        place: dict[Hashable, int] = {}
        places = [place.setdefault(cluster, len(place)) for cluster in self.clusters]
        values = np.array([value.numerator / value.denominator for value in self.values])
        weights = np.array(self.weights) if self.weights else np.ones(len(values))
        sums, totals = np.bincount(places, values * weights), np.bincount(places, weights)
        return dict(zip(place, zip(sums.tolist(), totals.tolist(), strict=True), strict=True))

    def give_interval(self, row: FigureRow, bootstrap: Bootstrap) -> None:
        clusters = self.by_cluster()
        if len(clusters) < 2:  # a table with a row for each item needs no note
            return
        if self.bounds is None:
            row.interval_note = _UNBOUNDED
            return
        sums, weights = np.array(list(clusters.values())).T
        row.interval, row.interval_note = interval_of_mean(sums, weights, self.bounds, bootstrap)


def covering(bounds: Iterable[Bounds | None]) -> Bounds | None:
    """The least bounds that hold all of these."""
    distinct = set(bounds)
    known = [one for one in distinct if one is not None]
    if not known or None in distinct:
        return None
    return min(low for low, _ in known), max(high for _, high in known)


def declared_bounds(score_set: ScoreSet, scores: Iterable[CompactScore]) -> Bounds | None:
    measured = {(of.instrument, of.measure) for of in contexts_of(scores)}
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


Observer = Callable[[Observations], object]
