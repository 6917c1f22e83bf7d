"""A user's table of ratings, long or wide, as (item, judge, score) rows."""

import re
import reprlib
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from earmark.ledger.errors import Refused
from earmark.ledger.tables import Row, Table
from earmark.ledger.tables.columns import list_names
from earmark.ledger.tables.layout import ROLES, SPELLINGS, Layout
from earmark.ledger.tables.numbers import is_number
from earmark.ledger.tables.rating_tools import one_answer, read_rating_table

# How R, pandas, Stata, SQL and spreadsheets write a gap.
GAPS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "."})
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")
_UNSEEN = re.compile(r"\x1b\[[0-9;]*m|[\s\x00-\x1f\u200b-\u200f\ufeff]")


# Where a judge scored an item more than once, these tell the scores apart.
_PARTS = {"item": ("stage", "condition", "unit"), "judge": ("pass", "order")}


class RatingRows(NamedTuple):
    rows: list[tuple[str, str, Decimal | str | None]]
    clusters: dict[str, str]  # of each item: those that share one are not independent


def read_ratings(
    path: Path, layout: Layout, *, measure: str | None = None, nominal: bool = False, cluster: str | None = None
) -> RatingRows:
    """Of one `measure`, if the table has several. With `nominal`, any score but a blank is a category."""
    table, scores = _table(path, layout, measure, cluster)
    items, judges = _names(table, layout, layout.columns)
    if items[-1].casefold().rstrip(":") in _TOTALS and items.count(items[-1]) == 1:
        raise Refused(
            f"{table.place(table.rows[-1])}: {items[-1]!r} looks like a summary, not an item. Remove or rename it."
        )
    if len(set(zip(items, judges, strict=True))) < len(items):
        items, judges = _names(table, layout, {*layout.columns, *table.columns} - set(layout.fixed))
    clusters = _clusters(table, layout, cluster, items)
    if layout.judge_columns:
        judges = [f"{column} / {rest}" if rest else column for rest in judges for column in scores]
        items = [item for item in items for _ in scores]
    name = "score" if layout.judge_columns else scores[0]
    cells = [Row(row.line, {name: one_answer(row.values.get(column))}) for row in table.rows for column in scores]
    table = structs.replace(table, rows=cells)
    lines: dict[tuple[str, str], int] = {}
    for row, key in zip(table.rows, zip(items, judges, strict=True), strict=True):
        if key in lines:
            raise Refused(
                f"{table.place(row)}: judge {reprlib.repr(key[1])} already scored item {reprlib.repr(key[0])} on "
                f"{table.unit} {lines[key]}. Keep one, or add the column that tells them apart with another --item or "
                "--judge."
            )
        lines[key] = row.line
    refuse_two_spellings(table, "item", items, judges)
    refuse_two_spellings(table, "judge", judges, items)
    return RatingRows(list(zip(items, judges, _scores(table, name, nominal), strict=True)), clusters)


def _clusters(table: Table, layout: Layout, cluster: str | None, items: list[str]) -> dict[str, str]:
    """By default, an item's stages, conditions, units and pooled measures belong together."""
    parts = {column for role in (*_PARTS["item"], "measure") for column in layout.columns.get(role, [role])}
    whole = [column for column in layout.columns.get("item", ["item"]) if column not in parts]
    columns = [cluster] if cluster else whole * ("item" not in layout.fixed)
    found: dict[str, str] = {}
    for row, item, name in zip(table.rows, items, joined_names(table, columns) or items, strict=True):
        if found.setdefault(item, name) != name and cluster:
            raise Refused(
                f"{table.place(row)}: item {reprlib.repr(item)} has {cluster} {reprlib.repr(name)} here, and "
                f"{reprlib.repr(found[item])} before. An item belongs to one cluster."
            )
    return found


def _table(path: Path, layout: Layout, measure: str | None, cluster: str | None) -> tuple[Table, Sequence[str]]:
    """The rows of one measure, and the columns that hold its scores."""
    told = {*layout.columns, *layout.fixed, *(("judge", "score") if layout.judge_columns else ())}
    named = [column for role, columns in layout.columns.items() if role != "score" for column in columns]
    scores = layout.judge_columns or layout.columns.get("score", ())
    table = read_rating_table(
        path,
        [*(SPELLINGS[role] for role in ("item", "judge") if role not in told), *named, *filter(None, [cluster])],
        [
            *(SPELLINGS.get(role, role) for role in ROLES if role not in {*told, "item", "judge"}),
            *filter(None, [measure]),
        ],
        scores,
    )
    if not table.rows:
        raise Refused(f"{path.name}: no ratings. Give a row for each score, with its item and judge.")
    scores = scores or [name for name in (measure, "score") if name and name in table.columns][:1]
    if not scores:
        raise Refused(
            f"{path.name}: no column {measure or 'score'!r}. The table has {list_names(table.columns)}. Name it with "
            "--score NAME, or give a --judge-column for each judge."
        )
    (column,) = layout.columns.get("measure", ["measure"])
    measures = column_texts(table, column) if column in table.columns and column not in _joined(layout) else []
    if measure and measure not in scores:
        if measure not in measures:
            raise Refused(
                f"{path.name}: no measure {measure!r}. It has {list_names(dict.fromkeys(measures)) or 'none'}."
            )
        table = structs.replace(
            table, rows=[row for row, its in zip(table.rows, measures, strict=True) if its == measure]
        )
    elif len(set(measures)) > 1:
        raise Refused(
            f"{path.name}: it has the measures {list_names(dict.fromkeys(measures))}. Choose one with --measure NAME, "
            f"or pool them with --item for both the item's column and {column!r}."
        )
    return table, scores


def _joined(layout: Layout) -> list[str]:
    return [column for role in _PARTS for column in layout.columns.get(role, ())]


def _names(table: Table, layout: Layout, present: Collection[str]) -> tuple[list[str], list[str]]:
    """Each row's item and judge, with those of their parts that are `present`."""

    def of(role: str) -> list[str]:
        if role in layout.fixed or (role == "judge" and layout.judge_columns):
            names = [layout.fixed.get(role, "")] * len(table.rows)
        else:
            names = joined_names(table, layout.columns.get(role, [role]))
        for part in _PARTS[role]:
            (column,) = layout.columns.get(part, [part])
            if part in present and column not in _joined(layout) and len(set(texts := column_texts(table, column))) > 1:
                names = [" / ".join(filter(None, pair)) for pair in zip(names, texts, strict=True)]
        return names

    return of("item"), of("judge")


def joined_names(table: Table, columns: Sequence[str]) -> list[str]:
    parts = [column_texts(table, column) for column in columns]
    for column, texts in zip(columns, parts, strict=True):
        if "" in texts:
            row = table.rows[texts.index("")]
            raise Refused(f"{table.place(row)}: {column} is empty. Fill it in, or remove the row if it is no rating.")
    return list(map(" / ".join, zip(*parts, strict=True)))


def refuse_two_spellings(table: Table, kind: str, names: list[str], partners: list[str]) -> None:
    """`Ann` and `ann` are two judges if both scored one item. If they never meet, they may be one."""
    distinct = set(names)
    if len(set(map(_look, distinct))) == len(distinct):
        return
    met: dict[str, set[str]] = defaultdict(set)
    first_row: dict[str, Row] = {}
    for row, name, partner in zip(table.rows, names, partners, strict=True):
        met[name].add(partner)
        first_row.setdefault(name, row)
    first_spelling: dict[str, str] = {}
    for name, row in first_row.items():
        other = first_spelling.setdefault(_look(name), name)
        if other != name and met[name].isdisjoint(met[other]):
            raise Refused(
                f"{table.place(row)}: {kind} {reprlib.repr(name)} differs from {reprlib.repr(other)} on "
                f"{table.unit} {first_row[other].line} only in letter case, spacing, a last dot or unseen characters. "
                "Spell them alike, or rename one."
            )


def _look(name: str) -> str:
    return _UNSEEN.sub("", unicodedata.normalize("NFKC", name)).casefold().rstrip(".,;")


def _scores(table: Table, column: str, nominal: bool) -> Sequence[Decimal | str | None]:
    labels = [text.casefold() for text in column_texts(table, column)]
    gaps = {""} if nominal else GAPS
    given = set(labels) - gaps
    numbers = set() if nominal else set(filter(is_number, given))
    if not numbers:
        return [label if label in given else None for label in labels]
    if words := given - numbers:
        row = next(row for row, label in zip(table.rows, labels, strict=True) if label in words)
        raise Refused(
            f"{table.place(row)}: {column} {reprlib.repr(row.values[column])} is not a number, though other scores "
            "are. Correct it, leave it empty if it is missing, or pass --nominal to read every score as a category."
        )
    return table.decimals(column, blank=gaps)


def column_texts(table: Table, column: str) -> list[str]:
    cells = [one_answer(row.values.get(column)) for row in table.rows]
    for row, cell in zip(table.rows, cells, strict=True):
        if isinstance(cell, list | dict):
            raise Refused(f"{table.place(row)}: {column} must be one number or text, not a list or an object.")
    return ["" if cell is None else unicodedata.normalize("NFC", str(cell).strip()) for cell in cells]
