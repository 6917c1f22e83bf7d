"""The one CSV writer. Text that a spreadsheet would run as a formula stays text."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import TextIO

# Spreadsheets skip leading blanks, and some read the full-width signs as their ASCII twins.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"-[0-9]+(?:\.[0-9]+)?")
_ROWS_AT_ONCE = 1000


def write_csv(header: Sequence[str], rows: Iterable[Sequence[object]], text_stream: TextIO) -> None:
    """None is an empty cell. Lines end in CR LF, so open a file with `newline=""`."""
    writer = csv.writer(text_stream)
    remaining = chain([header], rows)
    while batch := list(islice(remaining, _ROWS_AT_ONCE)):
        # Most values repeat, so each is looked at once.
        texts = [cell for cell in set(chain.from_iterable(batch)) if isinstance(cell, str)]
        quoted: dict[object, str] = {
            text: f"'{text}" for text in filter(_FORMULA.match, texts) if not _NUMBER.fullmatch(text)
        }
        writer.writerows((map(quoted.get, row, row) for row in batch) if quoted else batch)
