"""A design's figures, each computed once for each set of exclusions."""

from typing import TYPE_CHECKING

from earmark.analysis.figures import compute
from earmark.analysis.figures.score_set import Exclusions, ScoreSet
from earmark.analysis.figures.summaries import bootstrap_of
from earmark.analysis.figures.table import FigureTable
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
    def __init__(self, score_set: ScoreSet) -> None:
        self.score_set = score_set
        self.floors: dict[str, str] = {}  # those that a criterion has replaced
        self._excluding: list[tuple[Criterion, set[str], tuple[str, frozenset[str]]]] = []
        self._tables: dict[object, FigureTable] = {}
        self._database: Database | None = None

    def close(self) -> None:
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

    def table(self, name: str, inherited: Exclusions | None) -> FigureTable:
        """`inherited` are the exclusions of the result that it serves. None ignores every exclusion."""
        exclusions = None if inherited is None else inherited | self.exclusions(name)
        figure, floor = self.score_set.design.figures[name], self.floor_of(name)
        key = name, exclusions, len(self._excluding) if figure.sources or figure.floor else 0, floor
        if key not in self._tables:
            table = self._compute(figure, exclusions)
            self._tables[key] = table if floor is None else compute.with_floor(table, self.table(floor, exclusions))
        return self._tables[key]

    def query(self, sql: str, by: tuple[str, ...], exclusions: Exclusions | None) -> FigureTable:
        if self._database is None:
            from earmark.analysis.figures.sql import Database

            self._database = Database(self.score_set)
        key = sql, by, exclusions or frozenset()
        if key not in self._tables:
            self._tables[key] = self._database.table(*key)
        return self._tables[key]

    def _compute(self, figure: Figure, exclusions: Exclusions | None) -> FigureTable:
        if figure.query is not None:
            return self.query(figure.query, figure.by, exclusions)
        if figure.sources:
            sources = {one: self.table(one, exclusions) for one in figure.sources}
            return compute.from_figures(self.score_set, figure, sources)
        return compute.from_scores(
            self.score_set, figure, exclusions or frozenset(), bootstrap_of(self.score_set.design.analysis)
        )
