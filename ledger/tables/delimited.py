"""CSV and its relatives: find the header and the separator together, then read the rows strictly."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from earmark.ledger.errors import Refused
from earmark.ledger.tables.columns import ColumnNames, list_names
from earmark.ledger.tables.table import MAX_CELL_CHARACTERS, MAX_ROWS, Row, Table, place, too_many_rows

MAX_LINES_ABOVE_HEADER = 100
MAX_HEADER_CHARACTERS = 100_000

_SEPARATORS = ",;\t|"
_LINE_ENDING = re.compile(r"\r{0,2}\n|\r")
_SEPARATOR_LINE = re.compile(r'"?sep=([^\n"])"?[,;\t ]*\n', re.IGNORECASE)


class _Header(NamedTuple):
    line: int
    offset: int
    separator: str
    cells: list[str]


def read_delimited(path: Path, text: str, names: ColumnNames) -> Table:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    if ending := _LINE_ENDING.search(text):
        # Whatever changed the file's line endings changed those inside its cells too.
        text = text.replace(ending[0], "\n")
    header = (_find_header if names.requires_any else _likeliest_header)(path, text, names)
    if len(next(_lines(text, header.offset))) > MAX_HEADER_CHARACTERS:  # only so much of it was looked at
        raise Refused(
            f"{place(path, header.line)}: the header passes the limit of {MAX_HEADER_CHARACTERS:,} characters."
        )
    named = [position for position, cell in enumerate(header.cells) if cell.strip()]
    keys = names.keys_for([header.cells[position].strip() for position in named], place(path, header.line))
    width = named[-1] + 1

    rows: list[Row] = []
    records = _records(path, text, header)
    _, header_cells = next(records)
    for line, cells in records:
        # Joined exports repeat their header.
        if not any(map(str.strip, cells)) or (cells == header_cells and width > 1):
            continue
        if len(cells) != width and (len(cells) < width or any(map(str.strip, cells[width:]))):
            raise Refused(
                f"{place(path, line)}: {len(cells)} cells, but the header on line {header.line} has {width}. Give "
                f"the row a cell for each column, and put double quotes around any that holds {header.separator!r}."
            )
        if len(rows) == MAX_ROWS:
            raise too_many_rows(path, line)
        if len(named) < width:  # An unnamed column is a margin or a data frame's index.
            cells = [cells[position] for position in named]
        rows.append(Row(line, dict(zip(keys, cells, strict=False))))
    return Table(path, tuple(keys), rows, header.separator)


def _find_header(path: Path, text: str, names: ColumnNames) -> _Header:
    """The first line that has every required column, split by the separator that gives it the most cells."""
    nearest: tuple[tuple[int, int], _Header] | None = None
    above: list[_Header] = []
    for readings in _header_readings(path, text):
        for header in sorted(readings, key=lambda reading: -len(reading.cells)):
            missing = names.missing_from(header.cells)
            if not missing:
                _refuse_data_row(path, header, above, names)
                return header
            distance = (len(missing), len(header.cells) == 1)
            if nearest is None or distance < nearest[0]:
                nearest = (distance, header)
        above += readings
    if nearest is None:
        raise _no_header(path)
    advice = f"Name the columns in a header row within the first {MAX_LINES_ABOVE_HEADER} lines, and save it as UTF-8."
    raise _lacks_columns(path, nearest[1], names, names.explain(nearest[1].cells) or advice)


def _likeliest_header(path: Path, text: str, names: ColumnNames) -> _Header:
    """Where no column is required: the first line with the most of those that are wanted."""
    headers = (one for line in _header_readings(path, text) for one in sorted(line, key=lambda one: -len(one.cells)))
    if (header := max(headers, key=lambda one: names.fit(one.cells), default=None)) is None:
        raise _no_header(path)
    return header


def _no_header(path: Path) -> Refused:
    return Refused(f"{path.name}: no header row in the first {MAX_LINES_ABOVE_HEADER} lines. Is the file empty?")


def _refuse_data_row(path: Path, header: _Header, above: list[_Header], names: ColumnNames) -> None:
    """One name is weak evidence of a header: `id` is also the code of a language."""
    if names.count_in(header.cells) > 1:
        return
    width = len(header.cells)
    for earlier in above:
        if earlier.separator == header.separator and len(earlier.cells) == width:
            filled = sum(1 for cell in earlier.cells if cell.strip())
            # A title fills one cell, so over a single column only an empty line sets it apart.
            if filled > 1 or names.count_in(earlier.cells) or (width == 1 and above[-1].line == header.line - 1):
                advice = f"Name the column there; or, if the header is line {header.line}, remove the lines above it."
                raise _lacks_columns(path, earlier, names, advice)


def _lacks_columns(path: Path, header: _Header, names: ColumnNames, advice: str) -> Refused:
    return Refused(
        f"{place(path, header.line)}: no column {' and no column '.join(names.missing_from(header.cells))}. "
        f"The row has {list_names(header.cells)}. {advice}"
    )


def _header_readings(path: Path, text: str) -> Iterator[list[_Header]]:
    """Each early line under each separator. Lines are tried apart, so a stray quote in a title hides nothing."""
    declared = _SEPARATOR_LINE.match(text)
    separators = declared[1] if declared else "\t,;|" if path.suffix.lower() == ".tsv" else _SEPARATORS
    offset = declared.end() if declared else 0
    for line, content in enumerate(islice(_lines(text, offset), MAX_LINES_ABOVE_HEADER), 2 if declared else 1):
        if content.strip(_SEPARATORS + '" \r\n'):
            window = text[offset : offset + MAX_HEADER_CHARACTERS]
            readings = [_Header(line, offset, separator, _first_record(window, separator)) for separator in separators]
            yield [reading for reading in readings if any(map(str.strip, reading.cells))]
        offset += len(content)


def _first_record(text: str, separator: str) -> list[str]:
    try:
        return next(csv.reader(_lines(text, 0), delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _records(path: Path, text: str, header: _Header) -> Iterator[tuple[int, list[str]]]:
    """The header and every record after it, each with the line it starts on."""
    reader = csv.reader(
        _lines(text, header.offset), delimiter=header.separator, skipinitialspace=_is_spaced(text, header), strict=True
    )
    line = header.line
    try:
        for cells in reader:
            yield line, cells
            line = header.line + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            problem = f"a cell is longer than the limit of {MAX_CELL_CHARACTERS:,} characters, or its quote is open."
        elif "new-line" in str(error):
            problem = "a line ending of another kind stands in a cell. Put double quotes around the cell."
        else:
            problem = 'a quote is not closed where its cell ends. Quote the whole cell, and write "" for a quote in it.'
        raise Refused(f"{place(path, line)}: {problem}") from None


def _is_spaced(text: str, header: _Header) -> bool:
    """Whether the file was typed as `a, b, c` throughout, so that the space belongs to the separator."""
    gaps = sum(1 for cell in header.cells if cell.strip()) - 1
    opening = islice(filter(str.strip, _lines(text, header.offset)), 2)
    return gaps > 0 and all(line.count(header.separator + " ") >= gaps for line in opening)


def _lines(text: str, start: int) -> Iterator[str]:
    # str.splitlines also breaks at form feeds and U+2028, and io.StringIO takes four bytes a character.
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        yield text[start:end]
        start = end
