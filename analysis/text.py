"""Text for terminals, reports and spreadsheets, in which other people's words stay words."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import TextIO

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Escapes whatever could steer a terminal."""
    return text if text.isprintable() else _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def on_one_line(cell: object) -> str:
    text = "" if cell is None else str(cell)
    return text if text.isprintable() else inert(text).replace("\n", "\\n")


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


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
