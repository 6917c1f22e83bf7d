"""Figures: a named statistic for each group of scores, or of other figures' rows."""

from collections.abc import Callable, Sequence
from operator import itemgetter

from msgspec import structs

from earmark.analysis.figures.contrasts import between_passes, change, contrast
from earmark.analysis.figures.exact import grouped
from earmark.analysis.figures.indicators import COUNTED_INVALID, applicable, coded
from earmark.analysis.figures.score_set import Exclusions, ScoreSet, narrowed
from earmark.analysis.figures.summaries import aggregate, bootstrap_of, summarise
from earmark.analysis.figures.table import FigureRow, FigureTable, Key, Number
from earmark.analysis.state.scores import CompactScore
from earmark.ledger.design import Analysis, Figure

MAX_ROWS_WITH_INTERVALS = 300
PAIRED = ("contrast", "drift", "retest", "change")
ABOUT_CHOICES = ("accuracy", "longer_share", "same_slot_share", "same_slot_count")


def is_agreement(statistic: str) -> bool:
    return statistic.startswith(("alpha_", "ICC")) or statistic.endswith(("_agreement", "_kappa", "_ac1"))


def needs_numbers(figure: Figure) -> bool:
    """Whether it makes no sense of an arm's name."""
    if figure.chooses is not None or figure.statistic in ABOUT_CHOICES:
        return False
    counts_categories = is_agreement(figure.statistic) and not figure.statistic.startswith(("alpha_", "ICC"))
    return bool(figure.bounds()) or not (counts_categories or figure.statistic in ("count", "alpha_nominal"))


def from_scores(score_set: ScoreSet, figure: Figure, exclusions: Exclusions) -> FigureTable:
    rows = applicable(score_set, figure, score_set.select(figure, exclusions))
    earlier: dict[Key, list[CompactScore]] = {}
    if figure.statistic == "change":
        shared = {row.item for row in score_set.earlier}
        rows = [row for row in rows if row.item in shared]
        # The earlier experiment names its stages as it likes.
        where = {field: wanted for field, wanted in figure.where.items() if field != "stage"}
        without = {field: wanted for field, wanted in figure.without.items() if field != "stage"}
        subset = {
            f: wanted for f, wanted in score_set.design.subsets.get(figure.subset or "", {}).items() if f != "stage"
        }
        before = narrowed(narrowed(score_set.earlier, score_set.getter, where), score_set.getter, subset)
        before = score_set.without(narrowed(before, score_set.getter, without, keep=False), exclusions)
        earlier = score_set.groups(coded(score_set, figure, before), figure.by)

    groups, settings = score_set.groups(rows, figure.by), score_set.design.analysis
    inference = settings if settings.inference and len(groups) <= MAX_ROWS_WITH_INTERVALS else None
    computed = []
    for key in score_set.in_order(groups, figure.by):
        row = estimate(score_set, figure, groups[key], inference, earlier.get(key, []))
        row.key = key
        computed.append(row)
    reason = None if computed else "there are no such scores"
    return FigureTable(figure.statistic, figure.by, computed, _counted(figure.statistic), reason)


def estimate(
    score_set: ScoreSet,
    figure: Figure,
    rows: list[CompactScore],
    inference: Analysis | None = None,
    earlier: Sequence[CompactScore] = (),
) -> FigureRow:
    """The statistic of one group."""
    statistic = figure.statistic
    if needs_numbers(figure) and any(type(row.value) is str for group in (rows, earlier) for row in group):
        return FigureRow.undefined("the scores are arms, not numbers")
    own_category = is_agreement(statistic) and figure.chooses is None and not figure.bounds()
    rows = coded(score_set, figure, rows, COUNTED_INVALID if own_category else 0)
    if is_agreement(statistic) or statistic == "spearman":
        from earmark.analysis.figures.agreement import agreement, correlation

        return (correlation if statistic == "spearman" else agreement)(score_set, figure, rows, bootstrap_of(inference))
    match statistic:
        case "contrast":
            return contrast(score_set, figure, rows, inference)
        case "drift" | "retest":
            return between_passes(figure, rows, inference)
        case "change":
            return change(figure, rows, list(earlier), inference)
        case _:
            # The favourite slot is chosen after seeing the data, so an interval around its share would mislead.
            return summarise(figure, rows, None if statistic == "same_slot_share" else inference)


def _counted(statistic: str) -> str:
    if statistic in PAIRED:
        return "pairs"
    return "things rated" if is_agreement(statistic) else "items" if statistic == "spearman" else "scores"


def key_getter(table: FigureTable) -> Callable[[str], Callable[[FigureRow], str]]:
    def getter(field: str) -> Callable[[FigureRow], str]:
        part = itemgetter(table.by.index(field))
        return lambda row: str(part(row.key))

    return getter


def key_within(table: FigureTable, fields: Sequence[str]) -> Callable[[FigureRow], Key]:
    positions = [table.by.index(field) for field in fields]
    return lambda row: tuple([row.key[position] for position in positions])


def from_figures(score_set: ScoreSet, figure: Figure, sources: dict[str, FigureTable]) -> FigureTable:
    """A group is undefined where any one source has no value: the larger of two floors needs both."""
    by_source = {}
    for name, table in sources.items():
        rows = narrowed(table.rows, key_getter(table), figure.where)
        rows = narrowed(rows, key_getter(table), figure.without, keep=False)
        by_source[name] = grouped(rows, key_within(table, figure.by))
    computed = []
    for key in score_set.in_order({key for groups in by_source.values() for key in groups}, figure.by):
        numbers = {name: [row.number for row in groups.get(key, ())] for name, groups in by_source.items()}
        values: list[Number] = [one for own in numbers.values() for one in own if one is not None]
        missing = sum(map(len, numbers.values())) - len(values)
        if figure.absolute:
            values = [max(value, -value) for value in values]
        if figure.bounds() or figure.statistic == "count":
            values = [int(figure.holds(value)) for value in values]
        empty = [name for name, own in numbers.items() if all(one is None for one in own)]
        row = aggregate(figure.statistic, values, missing)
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
