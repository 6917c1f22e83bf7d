"""The evidence for a stage's predictions, from the unbroken run of answered items at the start of its order.

The run, the audit and the report all read it, so they cannot disagree.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from itertools import takewhile

from earmark.analysis.figures.compute import key_getter
from earmark.analysis.figures.score_set import narrowed
from earmark.analysis.figures.table import Key
from earmark.analysis.state.replay import Replay
from earmark.analysis.statistics.betting import Draw, SideOfBar, interval
from earmark.analysis.verdicts.claims import Truth, every, how_many, negated
from earmark.analysis.verdicts.stopping.draws import FigureDraws, SomeScores
from earmark.analysis.verdicts.stopping.order import salted
from earmark.ledger.design import Design, Prediction, Stage
from earmark.ledger.rules.stopping import stopping_stages
from earmark.ledger.rules.tables import CellRow


class ClaimTest:
    """One test for each row and bar of a prediction. They share its alpha."""

    def __init__(self, claim: Prediction, figure: FigureDraws, alpha: float) -> None:
        self.claim, self.figure = claim, figure
        rows = narrowed(figure.table.rows, key_getter(figure.table), claim.where)
        self.in_general = claim.on == "interval"
        self.alpha = alpha / max(1, len(rows) * len(claim.bounds())) / (2 if self.in_general else 1)
        self.tests = {
            row.key: {
                side: SideOfBar(
                    figure.scaled(float(bar)), None if self.in_general else figure.sizes.get(row.key), self.alpha
                )
                for side, bar in claim.bounds().items()
            }
            for row in rows
        }
        self.truth: Truth = None

    def add(self, draws: dict[Key, Draw]) -> None:
        changed = False
        for key, draw in draws.items():
            for test in self.tests.get(key, {}).values():
                before = test.above
                test.add(draw)
                changed |= test.above != before
        if changed:
            self.truth = how_many([self.truth_of(key) for key in self.tests], self.claim.rows)

    def truth_of(self, key: Key) -> Truth:
        tests = self.tests[key].items()
        return every(test.above if side in ("above", "at_least") else negated(test.above) for side, test in tests)


class Tally:
    def __init__(self, replay: Replay, stage: Stage, design: Design | None = None) -> None:
        """`design` is the frozen one, where the results as frozen are read from the amended experiment's replay."""
        experiment = replay.experiment
        self._replay, self.stage, self._design = replay, stage, design or experiment.design
        self._scores = SomeScores(replay, self._design)
        rows = self._rows()
        order = salted((row.cell for row in rows), self._scores.cluster_of, experiment.registration.order_salt)
        self.clusters = [(cluster, [cell.id for cell in cells]) for cluster, cells in order.items()]
        self._items = [len({cell.item for cell in cells}) for cells in order.values()]
        self._scores.take(rows)
        claims = {name: self._design.predictions[name] for name in stage.stop_when_settled}
        self._claims = {name: (claim, claim.figure or "") for name, claim in claims.items()}
        self._figures = {name: self._figure(name) for name in {figure for _, figure in self._claims.values()}}
        self._scores.take(())
        self._intervals: dict[str, dict[Key, tuple[float, float]]] = {}
        # An amendment may give up another stage's stop, which must not loosen this one's.
        frozen = stopping_stages(experiment.registrations[0].design)
        self._alpha = (1 - self._design.analysis.confidence) / sum(len(one.stop_when_settled) for one in frozen)
        self.restart()

    def _rows(self) -> list[CellRow]:
        return [row for row in self._replay.experiment.cells.rows() if row.cell.stage == self.stage.name]

    def _figure(self, name: str) -> FigureDraws:
        return FigureDraws(self._scores, self._design.figures[name])

    def restart(self) -> None:
        """After a decision that may have changed an answer that was counted."""
        self.counted = 0  # clusters
        self.cells_counted = 0
        self.missing = 0  # of those cells
        self._ended: list[CellRow] = []  # the first cells of the next cluster
        self.tests = {
            name: ClaimTest(claim, self._figures[figure], self._alpha) for name, (claim, figure) in self._claims.items()
        }

    @property
    def is_settled(self) -> bool:
        return all(test.truth is not None for test in self.tests.values())

    @property
    def items(self) -> tuple[int, int]:
        """Those counted, and all."""
        return sum(self._items[: self.counted]), sum(self._items)

    @property
    def progress(self) -> float:
        """From 0 to 1, for the test that is furthest from a verdict. It does not say which way any leans."""
        undecided = (claim for claim in self.tests.values() if claim.truth is None)
        return min(
            (one.progress for claim in undecided for row in claim.tests.values() for one in row.values()), default=1
        )

    def has_ended(self, row: CellRow) -> bool:
        return self._replay.state_of(row) not in ("pending", "in_flight")

    def advance(self, has_ended: Callable[[CellRow], bool] | None = None, *, until: int | None = None) -> None:
        """Count clusters while they have ended: `until` that many are counted or, without it, until it is settled."""
        cells, has_ended = self._replay.experiment.cells.all, has_ended or self.has_ended
        ready: list[tuple[Hashable, list[CellRow]]] = []
        for place in range(self.counted, len(self.clusters) if until is None else min(until, len(self.clusters))):
            cluster, ids = self.clusters[place]
            self._ended += takewhile(has_ended, (cells[ids[at]] for at in range(len(self._ended), len(ids))))
            if len(self._ended) < len(ids):
                break
            ready.append((cluster, self._ended))
            self._ended = []
        if not ready:
            return
        self._scores.take(row for _, rows in ready for row in rows)
        draws = {name: figure.draws() for name, figure in self._figures.items()}
        for cluster, rows in ready:
            if until is None and self.is_settled:
                self._ended = []
                break
            for name, (_, figure) in self._claims.items():
                self.tests[name].add(draws[figure].get(cluster, {}))
            self.counted, self.cells_counted = self.counted + 1, self.cells_counted + len(rows)
            self.missing += sum(row.outcome != "valid" for row in rows)

    def intervals(self, name: str) -> dict[Key, tuple[float, float]]:
        """For each row of a figure that could stop the stage. They are valid wherever it stopped, and why."""
        if name not in self._intervals:
            self._intervals[name] = self._find_intervals(name)
        return self._intervals[name]

    def is_general(self, name: str) -> bool:
        """Whether the figure's intervals are about items in general, as a rule with `on = "interval"` needs."""
        rules = (*self._design.predictions.values(), *self._design.criteria.values())
        parts = (part for rule in rules for part in rule.walk() if part.on == "interval")
        return any(name in (part.figure, part.minus and part.minus.figure) for part in parts)

    def _find_intervals(self, name: str) -> dict[Key, tuple[float, float]]:
        if (figure := self._figures.get(name)) is None:
            self._scores.take(self._rows())
            figure = self._figure(name)
        counted, cells = self.clusters[: self.counted], self._replay.experiment.cells.all
        self._scores.take(cells[cell] for _, ids in counted for cell in ids)
        draws, by_row = figure.draws(), defaultdict(list)
        for cluster, _ in counted:
            for key, draw in draws.get(cluster, {}).items():
                by_row[key].append(draw)
        alpha, general = 1 - self._design.analysis.confidence, self.is_general(name)
        ends = {key: interval(own, None if general else figure.sizes[key], alpha) for key, own in by_row.items()}
        return {key: (figure.unscaled(low), figure.unscaled(high)) for key, (low, high) in ends.items()}
