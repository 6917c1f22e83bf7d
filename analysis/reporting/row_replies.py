"""Which scores lie behind a row of a registered figure, so that its number can lead to their replies."""

from collections.abc import Iterable, Iterator
from functools import cache, partial

from earmark.analysis.figures.columns import Scores
from earmark.analysis.figures.compute import applicable, rows_read
from earmark.analysis.figures.score_set import SCORE_FIELDS, ScoreSet
from earmark.analysis.figures.table import FigureTable, Key
from earmark.analysis.reporting.blocks import Block, Folded, RowLink, TableBlock
from earmark.analysis.verdicts.claims import Without
from earmark.analysis.verdicts.results import Results


def row_links(blocks: Iterable[Block]) -> Iterator[RowLink]:
    for block in blocks:
        if isinstance(block, Folded):
            yield from row_links(block.blocks)
        elif isinstance(block, TableBlock):
            yield from (cell.link for row in block.rows for cell in row if isinstance(cell.link, RowLink))


class RowScores:
    def __init__(self, score_set: ScoreSet, results: Results) -> None:
        self._score_set, self._results = score_set, results
        self._groups = cache(self._groups_of)
        self._sources = cache(self._sources_of)

    def of(self, name: str, without: Without, key: Key) -> Iterator[Scores]:
        score_set, by = self._score_set, self._results.figures[name].by
        if sources := score_set.design.figures[name].sources:
            for source in dict.fromkeys(sources):
                gone = tuple(sorted({*without, *self._results.figures[source].without}))
                for part in self._sources(name, source).get(key, ()):
                    yield from self.of(source, gone, part)
            return
        known, groups = self._groups(name, without)
        if (scores := groups.get(tuple(key[by.index(field)] for field in known))) is None:
            return
        if "arm" in by and "arm" not in known:
            scores = scores.only(lambda score: key[by.index("arm")] in score_set.arms(score), "instrument", "condition")
        yield scores

    def _sources_of(self, name: str, source: str) -> dict[Key, list[Key]]:
        result = self._results.figures[source]
        table = FigureTable(result.statistic, result.by, result.rows, result.counts)
        read = rows_read(self._score_set.design.figures[name], table)
        return {key: [row.key for row in rows] for key, rows in read.items()}

    def _groups_of(self, name: str, without: Without) -> tuple[list[str], dict[Key, Scores]]:
        """The fields of its rows that a score has too, and the scores by those."""
        score_set, figure = self._score_set, self._score_set.design.figures[name]
        exclusions = frozenset((field, frozenset(values)) for field, values in without)
        if figure.query is None:
            known = [field for field in figure.by if field != "arm" or field in score_set.design.fact_fields()]
            scores = applicable(score_set, figure, score_set.select(figure, exclusions))
        else:  # it may read anything, so only the names of its columns say which scores a row is about
            known = list(filter(partial(_is_field, score_set), self._results.figures[name].by))
            scores = score_set.without(score_set.rows, exclusions)
        return known, score_set.groups(scores, known)


def _is_field(score_set: ScoreSet, name: str) -> bool:
    return name in SCORE_FIELDS or name in score_set.design.fact_fields()
