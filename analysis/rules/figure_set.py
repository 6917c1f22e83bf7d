"""A design's figures, each computed once for each set of exclusions."""

from typing import TYPE_CHECKING

from analysis import figures
from analysis.figures.scope import Exclusions, Scope
from analysis.figures.table import Table
from ledger.design import Claim, Criterion, Design

if TYPE_CHECKING:
    from analysis.figures.sql import Database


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
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.floors: dict[str, str] = {}  # those that a criterion has replaced
        self._excluding: list[tuple[Criterion, set[str], tuple[str, frozenset[str]]]] = []
        self._tables: dict[object, Table] = {}
        self._database: Database | None = None

    def close(self) -> None:
        if self._database is not None:
            self._database.close()

    def exclude(self, criterion: Criterion, values: list[str]) -> None:
        # The figures that tripped it are its evidence, so "all" leaves them whole.
        spared = with_sources(self.scope.design, figures_read(criterion)) if criterion.excludes_from == "all" else set()
        self._excluding.append((criterion, spared, (criterion.each or "", frozenset(values))))

    def exclusions(self, result: str) -> Exclusions:
        return frozenset(
            exclusion
            for criterion, spared, exclusion in self._excluding
            if names(criterion.excludes_from, result) and result not in spared
        )

    def floor_of(self, name: str) -> str | None:
        floor = self.scope.design.figures[name].floor
        return floor and self.floors.get(floor, floor)

    def table(self, name: str, inherited: Exclusions | None) -> Table:
        """`inherited` are the exclusions of the result that it serves. None ignores every exclusion."""
        exclusions = None if inherited is None else inherited | self.exclusions(name)
        key = name, exclusions, len(self._excluding) if self._is_derived(name) else 0, self.floor_of(name)
        if key not in self._tables:
            table = self._compute(name, exclusions)
            if (floor := self.floor_of(name)) is not None:
                table = figures.with_floor(table, self.table(floor, exclusions))
            self._tables[key] = table
        return self._tables[key]

    def query(self, sql: str, by: tuple[str, ...], exclusions: Exclusions | None) -> Table:
        if self._database is None:
            from analysis.figures.sql import Database  # loads a second SQLite

            self._database = Database(self.scope)
        key = sql, by, exclusions or frozenset()
        if key not in self._tables:
            self._tables[key] = self._database.table(*key)
        return self._tables[key]

    def _is_derived(self, name: str) -> bool:
        figure = self.scope.design.figures[name]
        return bool(figure.sources or figure.floor)

    def _compute(self, name: str, exclusions: Exclusions | None) -> Table:
        figure = self.scope.design.figures[name]
        if figure.query is not None:
            return self.query(figure.query, figure.by, exclusions)
        if figure.sources:
            return figures.from_figures(
                self.scope, figure, {one: self.table(one, exclusions) for one in figure.sources}
            )
        return figures.from_scores(self.scope, figure, exclusions or frozenset())
