"""Figures: a named statistic for each group of scores, or of other figures' rows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter

from msgspec import structs

from earmark.analysis.figures.exact import grouped
from earmark.analysis.figures.indicators import by_bar_or_arm, could_choose
from earmark.analysis.figures.numbers import as_numbers
from earmark.analysis.figures.observations import Observations, Observer
from earmark.analysis.figures.people_checks import stages_kept_apart
from earmark.analysis.figures.score_set import Exclusions, ScoreSet, narrowed, wheres
from earmark.analysis.figures.statistic_table import STATISTICS, compares_passes, needs_numbers, row_fields
from earmark.analysis.figures.summaries import Group, aggregate, has_bar_or_arm
from earmark.analysis.figures.table import FigureRow, FigureTable, Key, Number
from earmark.analysis.figures.votes import per_item
from earmark.analysis.instruments.reader import WITHHELD
from earmark.analysis.state.scores import CompactScore, fields
from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.ledger.design import Figure

MAX_ROWS_WITH_INTERVALS = 300
_INVALID_CATEGORY = "(invalid)"

RowMaker = Callable[[Figure, list[CompactScore], Bootstrap | None], FigureRow]
Fill = Callable[[list[CompactScore]], list[CompactScore]]
"""May give values to a group's missing scores, just before the statistic sees them."""


def from_scores(
    score_set: ScoreSet,
    figure: Figure,
    exclusions: Exclusions,
    bootstrap: Bootstrap | None,
    observed: dict[Key, Observations] | None = None,
    *,
    fill: Fill = list,
) -> FigureTable:
    """Fills `observed` with the values behind each row that is a mean."""
    statistic = STATISTICS[figure.statistic]
    scores = applicable(score_set, figure, _merged(score_set, figure, score_set.select(figure, exclusions)))
    if statistic.rank is not None:
        return _ranked(score_set, figure, scores, bootstrap)
    earlier: dict[Key, list[CompactScore]] = {}
    if statistic.reads_earlier:
        shared = {score.item for score in score_set.earlier}
        scores = [score for score in scores if score.item in shared]
        # The earlier experiment names its stages as it likes.
        where, subset, without = (
            {field: wanted for field, wanted in one.items() if field != "stage"}
            for one in (*wheres(score_set.design, figure), figure.without)
        )
        before = narrowed(narrowed(score_set.earlier, score_set.getter, where), score_set.getter, subset)
        before = score_set.without(narrowed(before, score_set.getter, without, keep=False), exclusions)
        before = _merged(score_set, figure, before)
        before = as_numbers(score_set, before) if needs_numbers(figure) else before
        earlier = score_set.groups(_coded(score_set, figure, before), figure.by)

    by = row_fields(figure)
    by_arm = statistic.by_arm and "arm" in by
    groups = _by_arm(score_set, figure, scores) if by_arm else score_set.groups(scores, by)
    bootstrap = bootstrap if len(groups) <= MAX_ROWS_WITH_INTERVALS else None
    rows = []
    for key in score_set.in_order(groups, by):
        own = structs.replace(figure, chooses=str(key[by.index("arm")])) if by_arm else figure
        observer = None if observed is None else partial(observed.__setitem__, key)
        rows.append(row := compute_row(score_set, own, groups[key], bootstrap, earlier.get(key, []), observer, fill))
        row.key = key
    return FigureTable(figure.statistic, by, rows, statistic.counts, None if rows else "there are no such scores")


def from_groups(
    score_set: ScoreSet, figure: Figure, scores: list[CompactScore], row_of: RowMaker, bootstrap: Bootstrap | None
) -> FigureTable:
    """For a figure whose rows need more than its own scores. `row_of` is given each group's, not yet coded."""
    statistic, by = STATISTICS[figure.statistic], row_fields(figure)
    scores = applicable(score_set, figure, _merged(score_set, figure, scores))
    by_arm = statistic.by_arm and "arm" in by
    groups = _by_arm(score_set, figure, scores) if by_arm else score_set.groups(scores, by)
    rows = []
    for key in score_set.in_order(groups, by):
        own = structs.replace(figure, chooses=str(key[by.index("arm")])) if by_arm else figure
        rows.append(row := row_of(own, groups[key], bootstrap if len(groups) <= MAX_ROWS_WITH_INTERVALS else None))
        row.key = key
    counts = "items rated by people" if figure.corrected_by else statistic.counts
    return FigureTable(figure.statistic, by, rows, counts, None if rows else "there are no such scores")


def coded_scores(score_set: ScoreSet, figure: Figure, scores: list[CompactScore]) -> list[CompactScore]:
    return _coded(score_set, figure, as_numbers(score_set, scores) if needs_numbers(figure) else scores)


def _ranked(
    score_set: ScoreSet, figure: Figure, scores: list[CompactScore], bootstrap: Bootstrap | None
) -> FigureTable:
    statistic, by = STATISTICS[figure.statistic], row_fields(figure)
    assert statistic.rank is not None
    place = by.index("arm")
    others = by[:place] + by[place + 1 :]
    groups = score_set.groups(scores, others)
    bootstrap = bootstrap if len(groups) <= MAX_ROWS_WITH_INTERVALS else None
    rows, rankings = [], []
    for key in score_set.in_order(groups, others):
        rankings.append(ranking := statistic.rank(Group(score_set, figure, groups[key], bootstrap, [])))
        ranking.key = key
        rows += [structs.replace(row, key=(*key[:place], *row.key, *key[place:])) for row in ranking.board.rows]
    reason = None if rows else "there are no such scores"
    return FigureTable(figure.statistic, by, rows, statistic.counts, reason, rankings)


def _by_arm(score_set: ScoreSet, figure: Figure, scores: list[CompactScore]) -> dict[Key, list[CompactScore]]:
    """Each choice is in the groups of both its arms."""
    by = row_fields(figure)
    groups: dict[Key, list[CompactScore]] = defaultdict(list)
    place = by.index("arm")
    for key, own in score_set.groups(scores, by[:place] + by[place + 1 :]).items():
        for pair in grouped(own, fields("instrument", "condition")).values():
            for arm in (arm for arm in score_set.arms(pair[0]) if figure.chooses in (None, arm)):
                groups[(*key[:place], arm, *key[place:])] += pair
    return groups


def compute_row(
    score_set: ScoreSet,
    figure: Figure,
    scores: list[CompactScore],
    bootstrap: Bootstrap | None = None,
    earlier: Sequence[CompactScore] = (),
    observer: Observer | None = None,
    fill: Fill = list,
) -> FigureRow:
    """The statistic of one group."""
    scores = as_numbers(score_set, scores) if needs_numbers(figure) else scores
    if needs_numbers(figure) and any(type(score.value) is str for own in (scores, earlier) for score in own):
        return FigureRow.undefined("the scores are arms, not numbers")
    compute = STATISTICS[figure.statistic].compute
    assert compute is not None
    return compute(
        Group(score_set, figure, fill(_coded(score_set, figure, scores)), bootstrap, list(earlier), observer)
    )


def _merged(score_set: ScoreSet, figure: Figure, scores: list[CompactScore]) -> list[CompactScore]:
    return per_item(score_set, scores, numeric=needs_numbers(figure)) if figure.per == "item" else scores


def applicable(score_set: ScoreSet, figure: Figure, scores: list[CompactScore]) -> list[CompactScore]:
    """The scores that could bear on the figure, whatever their value. The rest are neither counted nor missing."""
    if score_set.statistics < 2:
        return scores
    design, applies = score_set.design, STATISTICS[figure.statistic].applies
    if apart := stages_kept_apart(design, figure, is_agreement=STATISTICS[figure.statistic].is_agreement):
        scores = [score for score in scores if score.context.stage not in apart]
    if figure.chooses is not None:
        scores = [score for score in scores if could_choose(score_set, score, figure.chooses)]
    if compares_passes(figure):
        repeated = {stage.name for stage in design.stages if stage.passes > 1}
        scores = [score for score in scores if score.context.stage in repeated]
    if figure.raters == "order":
        both = {name for name, one in design.instruments.items() if one.order == "both"}
        scores = [score for score in scores if score.context.instrument in both or score.context.imported is not None]
    return [score for score in scores if applies(score_set, score)] if applies else scores


def _coded(score_set: ScoreSet, figure: Figure, scores: list[CompactScore]) -> list[CompactScore]:
    """The scores that apply, with the values that the statistic works on."""
    statistic, scores = STATISTICS[figure.statistic], applicable(score_set, figure, scores)
    scores = (
        statistic.indicator(score_set, scores) if statistic.indicator else by_bar_or_arm(figure, scores, statistic.tie)
    )
    if figure.invalid == "omit":
        return scores
    value = _INVALID_CATEGORY if statistic.is_agreement and not has_bar_or_arm(figure) else 0
    return [structs.replace(score, value=value) if _is_invalid(score) else score for score in scores]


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
