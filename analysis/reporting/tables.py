"""The rows of a figure as a table in which every value has its n."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from operator import attrgetter, itemgetter

from earmark.analysis.figures.exact import grouped
from earmark.analysis.figures.statistic_table import STATISTICS
from earmark.analysis.figures.table import FigureRow, Key, shown
from earmark.analysis.reporting.blocks import MAX_ROWS, Block, TableBlock, TableCell, Text, grid
from earmark.analysis.reporting.text_layout import rows_named

Annotate = Callable[[Key, TableCell], TableCell]
"""Adds to the cell that shows a row's value."""

_MAX_COLUMNS = 12
_MAX_NOTES = 6


def title_of(name: str) -> str:
    """Of a statistic, or of a column that only the exploratory tables have."""
    if name in STATISTICS:
        return STATISTICS[name].title
    return "Orders agree" if name == "order_agreement" else name[0].upper() + name[1:]


def unchanged(key: Key, cell: TableCell) -> TableCell:
    return cell


def tabled(
    by: Sequence[str], rows: list[FigureRow], *, floored: bool = False, annotate: Annotate = unchanged
) -> Iterator[Block]:
    """The last of several fields runs across the page, if it has few values."""
    if not rows:
        return
    columns = list(dict.fromkeys(row.key[-1] for row in rows)) if len(by) > 1 else []
    notes = []
    if not 0 < len(columns) <= _MAX_COLUMNS:
        yield long_table(by, rows, floored=floored, annotate=annotate)
    else:
        sizes = {_size(row) for row in rows}
        yield _across(by, rows, columns, floored, annotate, with_sizes=len(sizes) > 1)
        notes += [f"Each value has {_size(rows[0])}."] * (len(sizes) == 1)
    if notes := notes + row_notes(rows):
        yield Text(" ".join(notes), "note")


def row_notes(rows: list[FigureRow]) -> list[str]:
    """Why values or intervals are lacking, each with the rows that it is about."""
    notes = []
    for lead, field in (("Undefined", "reason"), ("Intervals", "interval_note")):
        for note, own in grouped(filter(attrgetter(field), rows), attrgetter(field)).items():
            keys = [row.key for row in own]
            which = (
                ""
                if len(rows) == 1
                else " (every row)"
                if len(own) == len(rows)
                else f" ({rows_named(keys, _MAX_NOTES)})"
            )
            notes.append(f"{lead}{which}: {note}.")
    return notes[:_MAX_NOTES] + ["Further notes are in report.json."] * (len(notes) > _MAX_NOTES)


def _size(row: FigureRow) -> str:
    return f"n = {row.n:,}" + f", {row.missing:,} missing" * bool(row.missing)


def _interval(row: FigureRow) -> str:
    return " to ".join(map(shown, row.interval or ()))


def _names(by: Sequence[str], key: Key) -> list[TableCell]:
    return [
        TableCell(title_of(part) if f == "statistic" else part, item=f == "item")
        for f, part in zip(by, key, strict=True)
    ]


def _places(rows: Sequence[FigureRow]) -> int:
    return max((len(text.partition(".")[2]) for row in rows if "e" not in (text := shown(row.value))), default=0)


def _value(row: FigureRow, places: int, notes: Sequence[str] = ()) -> TableCell:
    """Padded with zeros, so that a column lines up."""
    text = shown(row.value)
    if row.value is not None and "e" not in text:
        text = f"{row.value:,.{places}f}"
    return TableCell(text, notes, faint=row.value is None or row.beyond_floor is False)


def long_table(
    by: Sequence[str], rows: list[FigureRow], *, floored: bool, annotate: Annotate = unchanged
) -> TableBlock:
    first, places = rows[:MAX_ROWS], _places(rows[:MAX_ROWS])
    columns: dict[str, Sequence[object]] = {
        "Value": [
            annotate(row.key, _value(row, places, ["within the floor"] * (row.beyond_floor is False))) for row in first
        ],
        "Floor": [shown(row.floor) if floored else "" for row in first],
        "Interval": list(map(_interval, first)),
        "n": [f"{row.n:,}" for row in first],
        "Missing": [row.missing for row in first],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells) or name == "Value"}
    lines = ([*_names(by, row.key), *cells] for row, *cells in zip(first, *columns.values(), strict=True))
    return grid([*map(str.capitalize, by), *columns], lines, "<" * len(by) + ">" * len(columns), len(rows))


def _across(
    by: Sequence[str], rows: list[FigureRow], columns: list[str], floored: bool, annotate: Annotate, *, with_sizes: bool
) -> TableBlock:
    *down, field = by
    line_of = itemgetter(*range(len(down)))
    lines = dict.fromkeys(line_of(row.key) for row in rows)
    kept = set(islice(lines, MAX_ROWS))
    by_line = grouped((row for row in rows if line_of(row.key) in kept), lambda row: row.key[:-1])
    first = [(key, {row.key[-1]: row for row in own}) for key, own in by_line.items()]
    places = {one: _places([found[one] for _, found in first if one in found]) for one in columns}
    if field != "statistic":
        places = dict.fromkeys(columns, max(places.values()))

    def cell(row: FigureRow) -> TableCell:
        floor = f"{'within ' * (row.beyond_floor is False)}floor {shown(row.floor)}"
        notes = (floor * (floored and row.value is not None), _interval(row), _size(row) * with_sizes)
        return annotate(row.key, _value(row, places[row.key[-1]], list(filter(None, notes))))

    heads = [title_of(one) if field == "statistic" else f"{field} {one}" if one.isdigit() else one for one in columns]
    body = (
        [*_names(down, key), *(cell(found[one]) if one in found else "" for one in columns)] for key, found in first
    )
    return grid([*map(str.capitalize, down), *heads], body, "<" * len(down) + ">" * len(heads), len(lines))
