"""The evidence for a stage's predictions, from the unbroken run of answered items at the start of its order.

The run, the audit and the report all read it, so they cannot disagree.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from itertools import takewhile

from earmark.analysis.figures.table import Key
from earmark.analysis.state.replay import Replay
from earmark.analysis.statistics.betting import Draw, SideOfBar, interval
from earmark.analysis.verdicts.claims import Truth, every, how_many, negated
from earmark.analysis.verdicts.stopping.draws import FigureDraws, SomeScores
from earmark.analysis.verdicts.stopping.order import salted
from earmark.ledger.design import Design, Prediction, Stage
from earmark.ledger.rules.stopping import stopping_stages
from earmark.ledger.rules.tables import CellRow

CELLS_A_STEP = 1024  # the ledger's writer does nothing else during a step


class ClaimTest:
    """One test for each row and bar of a prediction. They share its alpha."""

    def __init__(self, claim: Prediction, figure: FigureDraws, alpha: float) -> None:
        self.claim, self.figure = claim, figure
        keys = figure.keys(claim.where)
        self.in_general = claim.on == "interval"
        self.alpha = alpha / max(1, len(keys) * len(claim.bounds())) / (2 if self.in_general else 1)
        self.tests = {
            key: {
                side: SideOfBar(
                    figure.scaled(float(bar)), None if self.in_general else figure.sizes.get(key), self.alpha
                )
                for side, bar in claim.bounds().items()
            }
            for key in keys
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
        claims = {name: self._design.predictions[name] for name in stage.stop_when_settled}
        self._claims = {name: (claim, claim.figure or "") for name, claim in claims.items()}
        self._figures = {name: self._figure(name) for _, name in self._claims.values()}
        self._intervals: dict[str, dict[Key, tuple[float, float]]] = {}
        # An amendment may give up another stage's stop, which must not loosen this one's.
        frozen = stopping_stages(experiment.registrations[0].design)
        self._alpha = (1 - self._design.analysis.confidence) / sum(len(one.stop_when_settled) for one in frozen)
        self.clusters: list[tuple[Hashable, list[str]]] = []
        self._items: list[int] = []
        self.is_read = False
        self._reading = self._read()

    def _read(self) -> Iterator[bool]:
        """Finds the stage's order and weights, and pauses after each step's share of the cells."""
        experiment, own = self._replay.experiment, []
        for number, row in enumerate(experiment.cells.rows(), 1):
            if row.cell.stage == self.stage.name:
                own.append(row.cell)
            if number % CELLS_A_STEP == 0:
                yield True
        for cluster, cells in salted(own, self._scores.cluster_of, experiment.registration.order_salt).items():
            self.clusters.append((cluster, [cell.id for cell in cells]))
            self._items.append(len({cell.item for cell in cells}))
        yield from self._weigh(self._figures.values())
        self.restart()
        self.is_read = True

    def _weigh(self, figures: Collection[FigureDraws]) -> Iterator[bool]:
        cells, rows = self._replay.experiment.cells.all, list[CellRow]()
        for number, (_, ids) in enumerate(self.clusters, 1):
            rows += (cells[cell] for cell in ids)
            if len(rows) >= CELLS_A_STEP or number == len(self.clusters):
                self._scores.take(rows)
                for figure in figures:
                    figure.weigh()
                if number < len(self.clusters):
                    rows = []
                    yield True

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

    def advance(self, until: int | None) -> None:
        """Count clusters while they have ended, or `until` that many are counted."""
        while self.step(self.has_ended, sys.maxsize if until is None else until):
            pass

    def step(self, has_ended: Callable[[CellRow], bool], until: int | None = None) -> bool:
        """A short part of that work. True if there may be more. Without `until`, it counts until it is settled."""
        if next(self._reading, False):
            return True
        cells, room = self._replay.experiment.cells.all, CELLS_A_STEP
        ready: list[tuple[Hashable, list[CellRow]]] = []
        for place in range(self.counted, len(self.clusters) if until is None else min(until, len(self.clusters))):
            cluster, ids = self.clusters[place]
            self._ended += takewhile(has_ended, (cells[ids[at]] for at in range(len(self._ended), len(ids))))
            if len(self._ended) < len(ids):
                break
            ready.append((cluster, self._ended))
            self._ended = []
            if (room := room - len(ids)) <= 0:
                break
        if not ready:
            return False
        self._scores.take(row for _, rows in ready for row in rows)
        draws = {name: figure.draws() for name, figure in self._figures.items()}
        for cluster, rows in ready:
            if until is None and self.is_settled:
                self._ended = []
                return False
            for name, (_, figure) in self._claims.items():
                self.tests[name].add(draws[figure].get(cluster, {}))
            self.counted, self.cells_counted = self.counted + 1, self.cells_counted + len(rows)
            self.missing += sum(row.outcome != "valid" for row in rows)
        return room <= 0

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
            for _ in self._weigh([figure := self._figure(name)]):
                pass
        counted, cells = self.clusters[: self.counted], self._replay.experiment.cells.all
        self._scores.take(cells[cell] for _, ids in counted for cell in ids)
        draws, by_row = figure.draws(), defaultdict(list)
        for cluster, _ in counted:
            for key, draw in draws.get(cluster, {}).items():
                by_row[key].append(draw)
        alpha, general = 1 - self._design.analysis.confidence, self.is_general(name)
        ends = {key: interval(own, None if general else figure.sizes[key], alpha) for key, own in by_row.items()}
        return {key: (figure.unscaled(low), figure.unscaled(high)) for key, (low, high) in ends.items()}
