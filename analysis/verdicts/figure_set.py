"""A design's figures, each computed once for each set of exclusions."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

from earmark.analysis.figures import compute, exact
from earmark.analysis.figures.alt_test import alt_test_row
from earmark.analysis.figures.corrected import corrected_row
from earmark.analysis.figures.observations import SHARE, Observations, covering, declared_bounds
from earmark.analysis.figures.of_intervals import OfIntervals, Source, coded_bounds
from earmark.analysis.figures.people import People
from earmark.analysis.figures.people_checks import compares_with_people, people_stage
from earmark.analysis.figures.score_set import Exclusions, ScoreSet
from earmark.analysis.figures.statistic_table import STATISTICS, row_fields
from earmark.analysis.figures.summaries import bootstrap_of, has_bar_or_arm
from earmark.analysis.figures.table import FigureTable, Key
from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.ratings import Bounds
from earmark.ledger.design import Claim, Criterion, Design, Figure

if TYPE_CHECKING:
    from earmark.analysis.figures.sql import Database


def names(results: str | tuple[str, ...], name: str) -> bool:
    return results == "all" or name in results


def figures_read(claim: Claim) -> set[str]:
    return {name for part in claim.walk() for name in (part.figure, part.minus and part.minus.figure) if name}


def with_sources(design: Design, read: set[str]) -> set[str]:
    """These figures and all that they are made from."""
    found, waiting = set(), list(read)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            figure = design.figures[name]
            waiting += [*figure.sources, *filter(None, [figure.floor])]
    return found


class FigureSet:
    def __init__(
        self, score_set: ScoreSet, revise: Callable[[str, FigureTable, bool], FigureTable] | None = None
    ) -> None:
        """`revise` is given each figure's name and table, and whether it excludes nothing."""
        self.score_set, self._revise = score_set, revise
        self.floors: dict[str, str] = {}  # those that a criterion has replaced
        self._excluding: list[tuple[Criterion, set[str], tuple[str, frozenset[str]]]] = []
        self._tables: dict[object, FigureTable] = {}
        self._database: Database | None = None
        self._bounds = cache(self._bounds_of)

    def close(self) -> None:
        self._tables.clear()  # now, since the cache of bounds refers back to this object
        if self._database is not None:
            self._database.close()

    def exclude(self, criterion: Criterion, values: list[str]) -> None:
        # The figures that tripped it are its evidence, so "all" leaves them whole.
        spared = (
            with_sources(self.score_set.design, figures_read(criterion)) if criterion.excludes_from == "all" else set()
        )
        self._excluding.append((criterion, spared, (criterion.each or "", frozenset(values))))

    def exclusions(self, result: str) -> Exclusions:
        return frozenset(
            exclusion
            for criterion, spared, exclusion in self._excluding
            if names(criterion.excludes_from, result) and result not in spared
        )

    def floor_of(self, name: str) -> str | None:
        floor = self.score_set.design.figures[name].floor
        return floor and self.floors.get(floor, floor)

    def table(self, name: str, inherited: Exclusions | None, bootstrap: Bootstrap | None = None) -> FigureTable:
        """`inherited` are the exclusions of the result that it serves. None ignores every exclusion.

        `bootstrap` stands in for the design's own.
        """
        exclusions = self._with_own(name, inherited)
        bootstrap = bootstrap or bootstrap_of(self.score_set.design.analysis)
        figure, floor = self.score_set.design.figures[name], self.floor_of(name)
        key = name, exclusions, len(self._excluding) if figure.sources or figure.floor else 0, floor, bootstrap
        if key not in self._tables:
            table = self._compute(figure, exclusions, bootstrap)
            table = self._revise(name, table, not exclusions) if self._revise else table
            self._tables[key] = table if floor is None else compute.with_floor(table, self.table(floor, exclusions))
        return self._tables[key]

    def observations(self, name: str, inherited: Exclusions | None) -> dict[Key, Observations]:
        """The values behind each row that is a mean, with their clusters and declared bounds."""
        figure, exclusions = self.score_set.design.figures[name], self._with_own(name, inherited)
        found: dict[Key, Observations] = {}
        if not figure.sources:
            if figure.query is None and not compares_with_people(figure):
                compute.from_scores(self.score_set, figure, exclusions or frozenset(), None, found)
        elif STATISTICS[figure.statistic].of_rows is exact.mean:
            of = self._of_intervals(figure, exclusions)
            keys = [row.key for row in self.table(name, inherited).rows if row.value is not None]
            found = {key: one for key in keys if (one := of.observations(key))}
        return found

    def query(self, sql: str, by: tuple[str, ...], exclusions: Exclusions | None) -> FigureTable:
        if self._database is None:
            from earmark.analysis.figures.sql import Database

            self._database = Database(self.score_set)
        key = sql, by, exclusions or frozenset()
        if key not in self._tables:
            self._tables[key] = self._database.table(*key)
        return self._tables[key]

    def _with_own(self, name: str, inherited: Exclusions | None) -> Exclusions | None:
        return None if inherited is None else inherited | self.exclusions(name)

    def _compute(self, figure: Figure, exclusions: Exclusions | None, bootstrap: Bootstrap | None) -> FigureTable:
        if figure.query is not None:
            return self.query(figure.query, figure.by, exclusions)
        if compares_with_people(figure):
            if people_stage(self.score_set.design, figure) is None:  # as when a plan reads a pilot's scores
                return FigureTable(figure.statistic, row_fields(figure), [], "items", "people have rated nothing")
            people = People(self.score_set, figure, exclusions or frozenset())
            row_of = partial(corrected_row if figure.corrected_by else alt_test_row, self.score_set, people)
            return compute.from_groups(self.score_set, figure, people.judges_scores(), row_of, bootstrap)
        if not figure.sources:
            return compute.from_scores(self.score_set, figure, exclusions or frozenset(), bootstrap)
        sources = {one: self.table(one, exclusions) for one in figure.sources}
        table = compute.from_figures(self.score_set, figure, sources)
        if bootstrap is not None:
            self._of_intervals(figure, exclusions).add_to(table, bootstrap)
        return table

    def _of_intervals(self, figure: Figure, exclusions: Exclusions | None) -> OfIntervals:
        sources = [
            Source(
                self.table(name, exclusions),
                partial(self._bounds, name),
                partial(self.observations, name, exclusions),
                partial(self.table, name, exclusions),
            )
            for name in dict.fromkeys(figure.sources)
        ]
        return OfIntervals(self.score_set, figure, sources)

    def _bounds_of(self, name: str) -> Bounds | None:
        """What a row's value could have been, by the design."""
        figure = self.score_set.design.figures[name]
        if (of_value := STATISTICS[figure.statistic].bounds) is None:
            return None
        if figure.sources:
            return of_value(coded_bounds(figure, covering(map(self._bounds, figure.sources))))
        scores = self.score_set.select(figure, frozenset())
        bounds = of_value(SHARE if has_bar_or_arm(figure) else declared_bounds(self.score_set, scores))
        return (0, bounds[1]) if bounds and figure.absolute else bounds
