"""Laying out figures: the registered ones, and the exploratory tables."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from earmark.analysis.figures.exact import grouped
from earmark.analysis.figures.statistic_table import STATISTICS
from earmark.analysis.figures.table import Key, shown
from earmark.analysis.reporting import plots
from earmark.analysis.reporting.blocks import (
    MAX_ROWS,
    Block,
    Bullets,
    Folded,
    Heading,
    Plot,
    Plots,
    RowLink,
    TableBlock,
    TableCell,
    Text,
    grid,
)
from earmark.analysis.reporting.exploration import Exploration
from earmark.analysis.reporting.figure_plots import MAX_DOTS, MAX_PLOTS, plots_of
from earmark.analysis.reporting.leaderboard import leaderboards
from earmark.analysis.reporting.people import beside_people
from earmark.analysis.reporting.tables import Annotate, tabled
from earmark.analysis.reporting.text_layout import joined
from earmark.analysis.verdicts.claims import Without
from earmark.analysis.verdicts.evaluate import Verdict, listed
from earmark.analysis.verdicts.results import Result
from earmark.ledger.design import Bar, Design, Figure, Where


def _where(where: Where) -> str:
    def wanted(value: object) -> str:
        if isinstance(value, Bar):
            return value.describe()
        return ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)

    return "; ".join(f"{field} {wanted(value)}" for field, value in where.items())


def definition(design: Design, figure: Figure, result: Result) -> str:
    statistic = STATISTICS[figure.statistic]
    parts = [statistic.title + ", without sign" * figure.absolute]
    parts += [f"{field} {first} minus {second}" for field, (first, second) in figure.between.items()]
    optional = {
        "of": " and ".join(figure.sources),
        "matched on": ", ".join(figure.match),
        "against": figure.against,
        "corrected by stage": figure.corrected_by,
        "with an epsilon of": str(figure.epsilon) * ("epsilon" in statistic.keys),
        "controlled for": " and ".join(figure.control),
        "with one verdict for each": "item and seat" * (figure.per == "item"),
        "between each": figure.raters * (figure.raters != "seat"),
        "counting choices of": figure.chooses,
        "counting values": figure.describe(),
        "at a chance of": f"{figure.chance}, {figure.alternative}" * ("chance" in statistic.keys),
        "for": _where(figure.where),
        "in subset": figure.subset and f"{figure.subset} ({_where(design.subsets[figure.subset])})",
        "without": _where(figure.without),
        "with the floor": result.floor,
    }
    parts += [f"{words} {value}" for words, value in optional.items() if value]
    if figure.query is not None:
        return f"Query: {figure.query}"
    invalid = (
        "An invalid reply counts, as a miss or a category of its own."
        if figure.invalid == "count"
        else "Invalid replies are left out."
    )
    return f"{', '.join(parts)}. n counts {result.counts}. {invalid * (not figure.sources)}".strip()


def registered_figure(
    design: Design, name: str, result: Result, said: set[str], verdicts: Sequence[Verdict]
) -> Iterator[Block]:
    """`said` are the notes that stand above all the figures."""
    figure = design.figures[name]
    tags = [name] * bool(figure.title) + ["descriptive only"] * result.descriptive + ["void"] * result.void
    yield Heading(figure.title or name, 3, tags, f"figure-{name}")
    yield Text(definition(design, figure, result), "note")
    yield from (Text(note, "warning" if result.void else "remark") for note in result.notes if note not in said)
    if figure.note:
        yield Text(figure.note)
    if not result.rows:
        yield Text(f"Undefined: {result.reason}." if result.reason else "The query gave no rows.")
        return
    yield from _rows(design, name, result, verdicts, 0)
    for number, other in enumerate(result.recomputed, 1):
        rules = [one.name for one in verdicts if any((t.figure, t.without) == (name, other.without) for t in one.rows)]
        gone = "; ".join(f"{field} {listed(values)}" for field, values in other.without)
        yield Heading(f"As tested by {joined(rules)}: {f'without {gone}' if gone else 'before exclusions'}", 4)
        yield from _rows(design, name, other, verdicts, number)
    if count := sum(len(row.pairs) for row in result.rows):
        ((field, sides),) = figure.between.items()
        pairs = (
            (
                *row.key,
                pair.match,
                *("missing" if x is None else shown(x) for x in (pair.first, pair.second, pair.difference)),
            )
            for row in result.rows
            for pair in row.pairs
        )
        header = [*map(str.capitalize, result.by), "Pair", *(f"{field} {side}" for side in sides), "Difference"]
        yield Folded(f"Each pair ({count:,})", [grid(header, pairs, "<" * (len(result.by) + 1) + ">>>", count)])


def _rows(design: Design, name: str, result: Result, verdicts: Sequence[Verdict], table: int) -> Iterator[Block]:
    deciding = _deciding(name, result.without, verdicts)
    annotate = _annotator(name, result.without, table, deciding)
    if result.rankings:
        yield from leaderboards(result.by, result.rankings, design.figures[name].control, annotate)
        return
    rows = result.rows
    if deciding and len(rows) > MAX_ROWS:  # the table is cut
        yield Text("The rows that decide a verdict come first.", "note")
        rows = sorted(rows, key=lambda row: row.key not in deciding)
    yield from tabled(result.by, rows, floored=result.floor is not None, annotate=annotate)
    if len(rows) > 1 or any(row.interval or row.floor for row in rows):
        yield from filter(lambda drawn: drawn.plots, [plots_of(design, name, result)])
    yield from beside_people(result.by, result.rows)


def _deciding(name: str, without: Without, verdicts: Sequence[Verdict]) -> dict[Key, list[str]]:
    """By row, the rules that it decides."""
    found: dict[Key, list[str]] = {}
    for verdict in verdicts:
        for tested in verdict.rows:
            for key in tested.deciding if (tested.figure, tested.without) == (name, without) else ():
                found.setdefault(key, []).append(verdict.name)
    return found


def _annotator(name: str, without: Without, table: int, deciding: dict[Key, list[str]]) -> Annotate:
    def annotate(key: Key, cell: TableCell) -> TableCell:
        rules = deciding.get(key, [])
        notes = [*cell.notes, *[f"decides {joined(rules)}"] * bool(rules)]
        return structs.replace(cell, notes=notes, link=RowLink(name, key, without, table), decides=bool(rules))

    return annotate


def exploration(found: Exploration) -> Iterator[Block]:
    yield Heading(found.instrument + f", condition {found.condition}" * bool(found.condition), 3, ["exploratory"])
    if found.flags:
        yield Bullets([f"{flag.seat} is {flag.flag}: {flag.detail}." for flag in found.flags[:100]])
    is_choice = not any(found.ranges.values())
    counted = "Labels given" if "label" in found.items.by else "Choices of each arm"
    yield Heading(counted if is_choice else "Mean scores", 4)
    if not is_choice:
        yield from _score_plots(found)
    table = list(tabled(found.items.by, found.items.rows))
    if isinstance(first := table[0], TableBlock) and len(first.rows) > 12:
        yield Folded(f"Each item ({len(first.rows) + first.left_off:,})", table)
    else:
        yield from table

    yield Heading("Seats", 4)
    if len(found.ranges) == 1:
        rows = [structs.replace(row, key=row.key[::2]) for row in found.seats.rows]
        yield from tabled(("seat", "statistic"), rows)
    else:
        yield from tabled(found.seats.by, found.seats.rows)

    if found.confusion is not None and found.confusion.rows:
        yield Heading("Confusion matrix", 4)
        yield Text("Each line is a gold label. It counts the labels that the seat gave to those items.", "note")
        yield from tabled(found.confusion.by, found.confusion.rows)

    if found.agreement.rows:
        yield Heading("Agreement between seats, on the first pass", 4)
        exact = grouped((row for row in found.pairs.rows if row.key[3] == "exact_agreement"), lambda row: row.key[0])
        drawn = [
            Plot(measure, plots.agreement_grid(measure, {(row.key[1], row.key[2]): row.value for row in own}))
            for measure, own in list(exact.items())[:MAX_PLOTS]
        ]
        if drawn:
            yield Plots(
                drawn, "Exact agreement of each pair of seats, in percent. Columns are numbered as the rows are."
            )
        turned = [structs.replace(row, key=row.key[::-1]) for row in found.agreement.rows]
        tables: list[Block] = [*tabled(("statistic", "measure"), turned)]
        if found.pairs.rows:
            tables += tabled(found.pairs.by, found.pairs.rows)
        yield Folded("Kappas, alphas and intraclass correlations", tables)


def _score_plots(found: Exploration) -> Iterator[Block]:
    drawn, banded, by_item = [], False, True
    for measure, rows in list(grouped(found.items.rows, lambda row: row.key[1]).items())[:MAX_PLOTS]:
        ends, floor = found.ranges[measure] or (0, 1), found.retest.get(measure)
        title = measure + (f", passes differ by {shown(floor.value)}" if floor else "")
        if len(rows) <= MAX_DOTS:
            banded |= floor is not None
            svg = plots.dots(title, {row.key[0]: row for row in rows}, ends, floor.value if floor else None)
        else:
            by_item = False
            svg = plots.histogram(title, {float(value): n for value, n in found.distribution[measure].items()}, ends)
        drawn.append(Plot(title, svg))
    caption = "Each item's mean." if by_item else "How often each score was given."
    band = " A band is as wide as the mean difference between passes: where two overlap, their gap is no larger."
    yield Plots(drawn, caption + band * banded)
