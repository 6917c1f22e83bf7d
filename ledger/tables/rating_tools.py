"""What survey and labelling tools add to a table of ratings: it is taken away, or the file is refused."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from earmark.ledger.errors import Refused
from earmark.ledger.tables import Row, Table, read_table
from earmark.ledger.tables.columns import Spellings, fold_name, list_names

# By column and value, rows that the tool itself says are not to count.
_NOT_RATINGS = {
    ("status", "survey preview"): "a Qualtrics preview",
    ("status", "survey test"): "a Qualtrics test response",
    ("distributionchannel", "preview"): "a Qualtrics preview",
    ("assignmentstatus", "rejected"): "a rejected Mechanical Turk assignment",
}
_STARS = re.compile(r'\[\{"rating": ?([0-9]{1,9})\}\]')  # Label Studio's CSV


def read_rating_table(
    path: Path, required: Sequence[Spellings], wanted: Iterable[Spellings] = (), scores: Sequence[str] = ()
) -> Table:
    """`scores` are required too, but a JSON object that lacks one has a gap there."""
    table = read_table(path, required, wanted, sometimes=scores, explain=_explain)
    rows = table.rows[_extra_headers(table) :]
    for column in table.columns:
        if marks := {value: what for (name, value), what in _NOT_RATINGS.items() if name == fold_name(column)}:
            for row in rows:
                if what := marks.get(str(row.values.get(column)).casefold()):
                    raise Refused(
                        f"{table.place(row)}: {what}, as its {column} says. Remove such rows, or that column if they "
                        "are to count."
                    )
    return msgspec.structs.replace(table, rows=rows)


def one_answer(cell: object) -> object:
    """Label Studio, Prodigy and doccano put even a single answer in a list."""
    if isinstance(cell, str):
        return stars[1] if cell.startswith("[{") and (stars := _STARS.fullmatch(cell)) else cell
    if isinstance(cell, list) and len(cell) < 2:
        return one_answer(cell[0]) if cell else None
    if isinstance(cell, dict) and len(cell) == 1 and cell.keys() <= {"rating", "choices", "number"}:
        return one_answer(*cell.values())
    return cell


def _extra_headers(table: Table) -> int:
    """Qualtrics writes the questions and their ImportIds under the header, and SurveyMonkey the kinds of answer."""
    for count, row in enumerate(table.rows[:2], 1):
        if any(str(cell).startswith('{"ImportId"') for cell in row.values.values()):
            return count
    return int(bool(table.rows) and _is_header(table.rows[0]))


def _is_header(row: Row) -> bool:
    cells = {fold_name(name): fold_name(str(cell)) for name, cell in row.values.items()}
    is_surveymonkey = cells.get("respondentid") == "" and cells.get("collectorid", "") == ""
    return is_surveymonkey or "responseid" in (cells.get("responseid"), cells.get("v1"))


def _explain(columns: Sequence[str]) -> str:
    """Advice for an export that keeps its ratings nested, and so lacks the columns asked for."""
    if {"annotations", "data"} <= set(columns):
        return "This is Label Studio's full JSON, with its ratings nested. Export JSON-MIN or CSV."
    if nested := [name for name in columns if name == "responses" or name.endswith(".responses")]:
        return f"Its ratings are nested in {list_names(nested)}, as Argilla writes them. Give each a row of its own."
    return ""
