"""A table as read from a user's file, and the limits on one."""

from collections.abc import Collection
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import msgspec

from earmark.ledger.errors import Refused
from earmark.ledger.tables.numbers import UnreadableNumber, read_numbers
from earmark.ledger.tables.times import read_times

MAX_FILE_BYTES = 2**30
MAX_ROWS = 5_000_000
MAX_CELL_CHARACTERS = 16_000_000
MAX_NESTING = 64


class Row(msgspec.Struct, frozen=True, gc=False):
    """One record and the line it starts on. Delimited files give text; JSON gives its own types, with no floats."""

    line: int
    values: dict[str, object]


class Table(msgspec.Struct, frozen=True):
    path: Path
    columns: tuple[str, ...]
    rows: list[Row]
    separator: str | None = None  # None where cells have types
    unit: str = "line"  # what a row's `line` counts

    def place(self, row: Row) -> str:
        return place(self.path, row.line, self.unit)

    def decimals(self, column: str, blank: Collection[str] = ()) -> list[Decimal | None]:
        """A number for each row, under one decimal mark decided for the whole column.

        None where the cell is empty, absent, or one of the lower-case words in `blank`.
        """
        cells = [row.values.get(column) for row in self.rows]
        if blank:
            cells = [None if isinstance(cell, str) and cell.strip().casefold() in blank else cell for cell in cells]
        try:
            return read_numbers(cells, self.separator)
        except UnreadableNumber as error:
            raise Refused(f"{self.place(self.rows[error.index])}: {column} {error.problem}") from None

    def times(self, column: str) -> list[datetime | None]:
        """A UTC time for each row, None where blank, unreadable, or day and month cannot be told apart."""
        if column not in self.columns:
            return [None] * len(self.rows)
        return read_times([row.values.get(column) for row in self.rows])


def place(path: Path, line: int, unit: str = "line") -> str:
    return f"{path.name}, {unit} {line}"


def too_many_rows(path: Path, line: int, unit: str = "line") -> Refused:
    return Refused(f"{place(path, line, unit)}: more than the limit of {MAX_ROWS:,} rows. Split the file.")
