"""A user's long table of ratings, as (item, judge, score) rows."""

import re
import reprlib
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from earmark.ledger.errors import Refused
from earmark.ledger.tables import Row, Table, read_table
from earmark.ledger.tables.numbers import is_number

# How R, pandas, Stata, SQL and spreadsheets write a gap.
GAPS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "."})
_UNSEEN = re.compile(r"\x1b\[[0-9;]*m|[\s\x00-\x1f\u200b-\u200f\ufeff]")


def read_ratings(
    path: Path, item: Sequence[str], judge: Sequence[str], score: str, nominal: bool = False
) -> list[tuple[str, str, Decimal | str | None]]:
    """Several columns together may name an item or a judge. With `nominal`, any score but a blank is a category."""
    table = read_table(path, [*item, *judge, score])
    if not table.rows:
        raise Refused(f"{path.name}: no ratings. Give a row for each score, with its item and judge.")
    items, judges = joined_names(table, item), joined_names(table, judge)
    lines: dict[tuple[str, str], int] = {}
    for row, key in zip(table.rows, zip(items, judges, strict=True), strict=True):
        if key in lines:
            raise Refused(
                f"{table.place(row)}: judge {reprlib.repr(key[1])} already scored item {reprlib.repr(key[0])} on line "
                f"{lines[key]}. Keep one, or add the column that tells them apart with another --item or --judge."
            )
        lines[key] = row.line
    refuse_two_spellings(table, "item", items, judges)
    refuse_two_spellings(table, "judge", judges, items)
    return list(zip(items, judges, _scores(table, score, nominal), strict=True))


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
                f"{table.place(row)}: {kind} {reprlib.repr(name)} differs from {reprlib.repr(other)} on line "
                f"{first_row[other].line} only in letter case, spacing, a last dot or unseen characters. "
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
    cells = [row.values[column] for row in table.rows]
    for row, cell in zip(table.rows, cells, strict=True):
        if isinstance(cell, list | dict):
            raise Refused(f"{table.place(row)}: {column} must be one number or text, not a list or an object.")
    return ["" if cell is None else unicodedata.normalize("NFC", str(cell).strip()) for cell in cells]
