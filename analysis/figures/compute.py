"""Figures: a named statistic for each group of scores, or of other figures' rows."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter

import numpy as np
from msgspec import structs

from earmark.analysis.figures.columns import Scores
from earmark.analysis.figures.exact import grouped
from earmark.analysis.figures.indicators import by_bar_or_arm, offering
from earmark.analysis.figures.numbers import as_numbers
from earmark.analysis.figures.observations import Observations
from earmark.analysis.figures.people_checks import stages_kept_apart
from earmark.analysis.figures.score_set import Exclusions, ScoreSet, narrowed, wheres
from earmark.analysis.figures.statistic_table import STATISTICS, compares_passes, needs_numbers, row_fields
from earmark.analysis.figures.summaries import Group, aggregate, has_bar_or_arm
from earmark.analysis.figures.table import FigureRow, FigureTable, Key, Number
from earmark.analysis.figures.votes import per_item
from earmark.analysis.instruments.reader import WITHHELD
from earmark.analysis.state.scores import CompactScore
from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.ledger.design import Figure

MAX_ROWS_WITH_INTERVALS = 300
_INVALID_CATEGORY = "(invalid)"

RowMaker = Callable[[Figure, Scores, Bootstrap | None], FigureRow]
Fill = Callable[[Scores], Scores]
"""May give values to a group's missing scores, just before the statistic sees them."""


def from_scores(
    score_set: ScoreSet,
    figure: Figure,
    exclusions: Exclusions,
    bootstrap: Bootstrap | None,
    observed: dict[Key, Observations] | None = None,
    *,
    fill: Fill | None = None,
) -> FigureTable:
    """Fills `observed` with the values behind each row that is a mean."""
    statistic = STATISTICS[figure.statistic]
    scores = applicable(score_set, figure, _merged(score_set, figure, score_set.select(figure, exclusions)))
    if statistic.rank is not None:
        return _ranked(score_set, figure, scores, bootstrap)
    earlier = None
    if statistic.reads_earlier:
        shared = set(score_set.earlier.item_names)
        scores = scores.only(lambda score: score.item in shared, "item")
        # The earlier experiment names its stages as it likes.
        where, subset, without = (
            {field: wanted for field, wanted in one.items() if field != "stage"}
            for one in (*wheres(score_set.design, figure), figure.without)
        )
        earlier = score_set.without(score_set.narrowed(score_set.earlier, where, subset), exclusions, without)
        earlier = coded_scores(score_set, figure, _merged(score_set, figure, earlier))

    rows: dict[Key, FigureRow] = {}
    for keys, group in _groups(score_set, figure, scores, bootstrap):
        if earlier is not None:
            group = structs.replace(group, earlier=_in_rows(score_set, earlier, figure.by, keys))
        if observed is not None:
            group = structs.replace(group, observer=partial(_observe, observed, keys))
        rows.update(zip(keys, compute_rows(group, fill), strict=True))
    return _table(score_set, figure, rows, statistic.counts)


def from_groups(
    score_set: ScoreSet, figure: Figure, scores: Scores, row_of: RowMaker, bootstrap: Bootstrap | None
) -> FigureTable:
    """For a figure whose rows need more than its own scores. `row_of` is given each group's, not yet coded."""
    scores = applicable(score_set, figure, _merged(score_set, figure, scores))
    rows = {
        key: row_of(one.figure, one.scores, one.bootstrap)
        for keys, group in _groups(score_set, figure, scores, bootstrap)
        for key, one in zip(keys, group.each_row(), strict=True)
    }
    counts = "items rated by people" if figure.corrected_by else STATISTICS[figure.statistic].counts
    return _table(score_set, figure, rows, counts)


def _groups(
    score_set: ScoreSet, figure: Figure, scores: Scores, bootstrap: Bootstrap | None
) -> list[tuple[list[Key], Group]]:
    """The figure's rows with their keys: all together, or those of each arm. A choice is in those of both its arms."""
    by = row_fields(figure)
    if STATISTICS[figure.statistic].by_arm and "arm" in by:
        place, parts = by.index("arm"), []
        offered, arms = scores.encoded(score_set.arms, "instrument", "condition")
        for arm in {arm for pair in arms for arm in pair if figure.chooses in (None, arm)}:
            choices = scores.where(np.array([arm in pair for pair in arms])[offered])
            own, keys = score_set.keyed(choices, by[:place] + by[place + 1 :])
            keys = [(*key[:place], arm, *key[place:]) for key in keys]
            parts.append((keys, structs.replace(figure, chooses=arm), choices.in_rows(own)))
    else:
        own, keys = score_set.keyed(scores, by)
        parts = [(keys, figure, scores.in_rows(own))] if keys else []
    bootstrap = bootstrap if sum(len(part[0]) for part in parts) <= MAX_ROWS_WITH_INTERVALS else None
    return [(keys, Group(score_set, of_arm, own, bootstrap, len(keys))) for keys, of_arm, own in parts]


def _in_rows(score_set: ScoreSet, scores: Scores, by: Sequence[str], keys: list[Key]) -> Scores:
    """Those that have one of these keys."""
    (own, own_keys), places = score_set.keyed(scores, by), {key: place for place, key in enumerate(keys)}
    rows = np.array([places.get(key, -1) for key in own_keys], np.int64)[own]
    return scores.in_rows(rows).where(rows >= 0)


def _observe(observed: dict[Key, Observations], keys: list[Key], row: int, observations: Observations) -> None:
    observed[keys[row]] = observations


def _table(score_set: ScoreSet, figure: Figure, rows: dict[Key, FigureRow], counts: str) -> FigureTable:
    by = row_fields(figure)
    for key, row in rows.items():
        row.key = key
    ordered = [rows[key] for key in score_set.in_order(rows, by)]
    return FigureTable(figure.statistic, by, ordered, counts, None if rows else "there are no such scores")


def coded_scores(score_set: ScoreSet, figure: Figure, scores: Scores) -> Scores:
    return _coded(score_set, figure, as_numbers(score_set, scores) if needs_numbers(figure) else scores)


def _ranked(score_set: ScoreSet, figure: Figure, scores: Scores, bootstrap: Bootstrap | None) -> FigureTable:
    statistic, by = STATISTICS[figure.statistic], row_fields(figure)
    assert statistic.rank is not None
    place = by.index("arm")
    others = by[:place] + by[place + 1 :]
    groups = score_set.groups(scores, others)
    bootstrap = bootstrap if len(groups) <= MAX_ROWS_WITH_INTERVALS else None
    rows, rankings = [], []
    for key in score_set.in_order(groups, others):
        rankings.append(ranking := statistic.rank(Group(score_set, figure, groups[key], bootstrap)))
        ranking.key = key
        rows += [structs.replace(row, key=(*key[:place], *row.key, *key[place:])) for row in ranking.board.rows]
    reason = None if rows else "there are no such scores"
    return FigureTable(figure.statistic, by, rows, statistic.counts, reason, rankings)


def compute_rows(group: Group, fill: Fill | None = None) -> list[FigureRow]:
    """The statistic of each row of a group whose scores are not yet coded."""
    score_set, figure, scores = group.score_set, group.figure, group.scores
    statistic, of_arms = STATISTICS[figure.statistic], np.zeros(group.rows, bool)
    if needs_numbers(figure):
        scores = as_numbers(score_set, scores)
        for own in filter(None, (scores, group.earlier)):
            of_arms[own.column("row")[own.is_text()]] = True
        scores = scores.where(~of_arms[scores.column("row")])
    scores = _coded(score_set, figure, scores)
    group = structs.replace(group, scores=fill(scores) if fill else scores)
    if statistic.compute is not None:
        rows = list(map(statistic.compute, group.each_row()))
    else:
        assert statistic.all_rows is not None
        rows = statistic.all_rows(group)
    for row in np.flatnonzero(of_arms).tolist():
        rows[row] = FigureRow.undefined("the scores are arms, not numbers")
    return rows


def _merged(score_set: ScoreSet, figure: Figure, scores: Scores) -> Scores:
    return per_item(score_set, scores, numeric=needs_numbers(figure)) if figure.per == "item" else scores


def applicable(score_set: ScoreSet, figure: Figure, scores: Scores) -> Scores:
    """The scores that could bear on the figure, whatever their value. The rest are neither counted nor missing."""
    if score_set.statistics < 2:
        return scores
    design, applies = score_set.design, STATISTICS[figure.statistic].applies
    if apart := stages_kept_apart(design, figure, is_agreement=STATISTICS[figure.statistic].is_agreement):
        scores = scores.only(lambda score: score.context.stage not in apart, "stage")
    if figure.chooses is not None:
        scores = offering(score_set, scores, figure.chooses)
    if compares_passes(figure):
        repeated = {stage.name for stage in design.stages if stage.passes > 1}
        scores = scores.only(lambda score: score.context.stage in repeated, "stage")
    if figure.raters == "order":
        both = {name for name, one in design.instruments.items() if one.order == "both"}
        scores = scores.only(lambda one: one.context.instrument in both or one.context.imported is not None, "context")
    return applies(score_set, scores) if applies else scores


def _coded(score_set: ScoreSet, figure: Figure, scores: Scores) -> Scores:
    """The scores that apply, with the values that the statistic works on."""
    statistic, scores = STATISTICS[figure.statistic], applicable(score_set, figure, scores)
    scores = (
        statistic.indicator(score_set, scores) if statistic.indicator else by_bar_or_arm(figure, scores, statistic.tie)
    )
    if figure.invalid == "omit":
        return scores
    value = _INVALID_CATEGORY if statistic.is_agreement and not has_bar_or_arm(figure) else 0
    return scores.revalued(lambda score: value if _is_invalid(score) else score.value, "value", "state", "reason")


def _is_invalid(score: CompactScore) -> bool:
    """A withheld answer may have been perfectly good, so it is only ever missing."""
    return score.context.state == "invalid" and score.context.reason != WITHHELD


def key_getter(table: FigureTable) -> Callable[[str], Callable[[FigureRow], str]]:
    def getter(field: str) -> Callable[[FigureRow], str]:
        part = itemgetter(table.by.index(field))
        return lambda row: str(part(row.key))

    return getter


def key_within(table: FigureTable, names: Sequence[str]) -> Callable[[FigureRow], Key]:
    positions = [table.by.index(field) for field in names]
    return lambda row: tuple([row.key[position] for position in positions])


def rows_read(figure: Figure, source: FigureTable) -> dict[Key, list[FigureRow]]:
    """For each row of a figure with `of`."""
    rows = narrowed(source.rows, key_getter(source), figure.where)
    return grouped(narrowed(rows, key_getter(source), figure.without, keep=False), key_within(source, figure.by))


def coded_row(figure: Figure, value: Number) -> Number:
    value = max(value, -value) if figure.absolute else value
    return int(figure.holds(value)) if STATISTICS[figure.statistic].is_count or figure.bounds() else value


def from_figures(score_set: ScoreSet, figure: Figure, sources: dict[str, FigureTable]) -> FigureTable:
    """A group is undefined where any one source has no value: the larger of two floors needs both."""
    statistic = STATISTICS[figure.statistic]
    assert statistic.of_rows is not None
    by_source = {name: rows_read(figure, table) for name, table in sources.items()}
    computed = []
    for key in score_set.in_order({key for groups in by_source.values() for key in groups}, figure.by):
        numbers = {name: [row.number for row in groups.get(key, ())] for name, groups in by_source.items()}
        values: list[Number] = [coded_row(figure, one) for own in numbers.values() for one in own if one is not None]
        missing = sum(map(len, numbers.values())) - len(values)
        empty = [name for name, own in numbers.items() if all(one is None for one in own)]
        row = aggregate(statistic.of_rows, values, missing)
        if empty:
            row = FigureRow.undefined(f"{empty[0]} is undefined", len(values), missing)
        row.key = key
        computed.append(row)
    reason = None if computed else f"{' and '.join(sources)} gave no rows"
    return FigureTable(figure.statistic, figure.by, computed, "rows", reason)


def with_floor(table: FigureTable, floor: FigureTable) -> FigureTable:
    floors, key_of = {row.key: row.number for row in floor.rows}, key_within(table, floor.by)
    rows = []
    for row in table.rows:
        own, value = floors.get(key_of(row)), row.number
        beyond = None if own is None or value is None else abs(value) > own
        rows.append(structs.replace(row, floor=None if own is None else float(own), beyond_floor=beyond))
    return structs.replace(table, rows=rows)
