"""What each item or cluster adds to a figure, at least and at most: a missing score may be anything on its scale."""

from collections.abc import Hashable, Iterable
from functools import partial
from operator import itemgetter

import numpy as np

from earmark.analysis.figures.columns import Scores
from earmark.analysis.figures.compute import from_scores
from earmark.analysis.figures.observations import Observations
from earmark.analysis.figures.score_set import Exclusions, ScoreSet, narrowed, read_from
from earmark.analysis.figures.statistic_table import row_fields
from earmark.analysis.figures.table import FigureTable, Key
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.scores import CompactScore, answer_scores
from earmark.analysis.statistics.betting import Draw
from earmark.analysis.verdicts.stopping.checks import score_bounds, value_bounds
from earmark.ledger.design import Design, Figure, Where, as_label
from earmark.ledger.rules.tables import CellRow

_BALLOT = ("condition", "item", "unit", "measure", "seat")


class SomeScores(ScoreSet):
    """The scores of a few cells at a time, so that the work for each does not grow with the experiment."""

    def __init__(self, replay: Replay, design: Design) -> None:
        super().__init__(replay)
        self.design = design
        self.take(())

    def take(self, rows: Iterable[CellRow]) -> None:
        self.rows = self.judging = Scores.of_answers(answer_scores(self.replay, rows=rows))

    def select(self, figure: Figure, exclusions: Exclusions) -> Scores:
        """A verdict for an item that lacks one of its votes is missing as a whole."""
        scores = super().select(figure, exclusions)
        if figure.per != "item":
            return scores
        counted = "invalid" if figure.invalid == "count" else None
        own = scores.combined(*_BALLOT)[0]
        lacking = scores.each(lambda one: one.value is None and one.context.state != counted, "value", "state")
        return scores.where((lacking > 0) | (np.bincount(own, lacking)[own] == 0))


class FigureDraws:
    """Weigh each cluster of the stage once, first. The weights follow from the design, whatever was answered."""

    def __init__(self, scores: SomeScores, figure: Figure) -> None:
        self._scores, self._figure = scores, figure
        self._ends = score_bounds(scores, figure) or (0.0, 1.0)
        self.bounds = value_bounds(scores, figure)
        self.sizes: dict[Key, int] = {}  # of each row, in clusters
        self._heaviest: dict[Key, float] = {}
        self._keys: set[Key] = set()

    def weigh(self) -> None:
        """The clusters that `scores` holds now."""
        table, sums = self._sums(highest=False)
        self._keys.update(row.key for row in table.rows)
        for key, own in sums.items():
            self.sizes[key] = self.sizes.get(key, 0) + len(own)
            self._heaviest[key] = max(self._heaviest.get(key, 0), *(weight for _, weight in own.values()))

    def keys(self, where: Where) -> list[Key]:
        """Of the figure's rows, in their order."""
        by = row_fields(self._figure)
        return narrowed(self._scores.in_order(self._keys, by), lambda field: itemgetter(by.index(field)), where)

    def scaled(self, value: float) -> float:
        return (value - self.bounds[0]) / (self.bounds[1] - self.bounds[0])

    def unscaled(self, share: float) -> float:
        return self.bounds[0] + share * (self.bounds[1] - self.bounds[0])

    def draws(self) -> dict[Hashable, dict[Key, Draw]]:
        """Of the cells that `scores` holds now, by cluster and row."""
        _, lows = self._sums(highest=False)
        highs = self._sums(highest=True)[1] if self._lacked else lows
        found: dict[Hashable, dict[Key, Draw]] = {}
        for key, own in lows.items():
            for cluster, (total, weight) in own.items():
                share = weight / self._heaviest[key]
                low, high = (self.scaled(one / weight) * share for one in (total, highs[key][cluster][0]))
                found.setdefault(cluster, {})[key] = Draw(low, high, share)
        return found

    def _sums(self, highest: bool) -> tuple[FigureTable, dict[Key, dict[Hashable, tuple[float, float]]]]:
        observed: dict[Key, Observations] = {}
        self._lacked = False
        fill = partial(self._filled, highest)
        table = from_scores(self._scores, self._figure, frozenset(), None, observed, fill=fill)
        return table, {key: one.by_cluster() for key, one in observed.items()}

    def _filled(self, highest: bool, scores: Scores) -> Scores:
        def filled(score: CompactScore) -> object:
            if score.value is not None:
                return score.value
            self._lacked = True
            subtracted = any(
                self._scores.getter(field)(score) == as_label(second)
                for field, (_, second) in self._figure.between.items()
            )
            end = self._ends[highest != subtracted]
            return int(end) if end.is_integer() else end

        return scores.revalued(filled, "value", *map(read_from, self._figure.between))
