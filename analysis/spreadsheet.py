"""The one CSV writer. Text that a spreadsheet would run as a formula stays text."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

# Spreadsheets skip leading blanks, and some read the full-width signs as their ASCII twins.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"-[0-9]+(?:\.[0-9]+)?")


def write_csv(header: Sequence[str], rows: Iterable[Sequence[object]], text_stream: TextIO) -> None:
    """None is an empty cell. Lines end in CR LF, so open a file with `newline=""`."""
    writer = csv.writer(text_stream)
    writer.writerow(map(_inert, header))
    writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
