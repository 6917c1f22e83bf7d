"""Excel workbooks and Parquet files. Their libraries are imported only when one is read."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, time
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from earmark.ledger.errors import Refused
from earmark.ledger.tables.columns import ColumnNames, list_names
from earmark.ledger.tables.delimited import MAX_LINES_ABOVE_HEADER
from earmark.ledger.tables.json_rows import table_of
from earmark.ledger.tables.objects import plain, read_objects, shortest_float32
from earmark.ledger.tables.table import MAX_FILE_BYTES, MAX_ROWS, Table, place, too_many_rows

_PARQUET_END = b"PAR1"


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (Refused, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a damaged file can fail anywhere in the library, and Rust's panic is no Exception
        raise Refused(f"{path.name}: cannot be read as {kind} ({error!s:.200}). Save it again, or as CSV.") from None


def read_parquet(path: Path, names: ColumnNames) -> Table:
    from arro3.io import read_parquet

    with _reading(path, "Parquet"), path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(_PARQUET_END)))
        if file.read() != _PARQUET_END:  # the library would say so on stderr, in its own terms
            raise ValueError("it is cut short, or is another kind of file")
        return read_objects(path, (row for batch in read_parquet(path) for row in _records(batch, names)), names)


def _records(batch: Any, names: ColumnNames) -> list[dict[str, object]]:
    """Without the columns of bytes, such as images, that nobody asked for."""
    from arro3.core import DataType

    binary = DataType.is_binary, DataType.is_large_binary, DataType.is_binary_view, DataType.is_fixed_size_binary
    fields = list(batch.schema)
    kept = [at for at, one in enumerate(fields) if names.count_in([one.name]) or not _holds(one.type, binary)]
    if not kept:
        raise ValueError("every column holds bytes")
    rows: list[dict[str, object]] = batch.select(kept).to_struct_array().to_pylist()
    for field in (fields[at] for at in kept if _holds(fields[at].type, [DataType.is_float32])):
        for row in rows:
            row[field.name] = _as_printed(row[field.name], field.type)
    return rows


def _holds(kind: Any, tests: Sequence[Callable[[Any], bool]]) -> bool:
    """Whether this Arrow type, or one inside it, passes any of the tests."""
    inside = [field.type for field in kind.fields] if kind.is_struct(kind) else [kind.value_type]
    return any(test(kind) for test in tests) or any(_holds(one, tests) for one in inside if one is not None)


def _as_printed(value: Any, kind: Any) -> object:
    """Python widens a 32-bit 0.1 to 0.10000000149011612."""
    if isinstance(value, float) and kind.is_float32(kind):
        return shortest_float32(value)
    if isinstance(value, dict) and kind.is_struct(kind):
        return {field.name: _as_printed(value[field.name], field.type) for field in kind.fields}
    if isinstance(value, list) and (inner := kind.value_type) is not None:
        return [_as_printed(member, inner) for member in value]
    return value


def read_workbook(path: Path, names: ColumnNames) -> Table:
    """The one visible sheet whose header has the most of the names."""
    from zipfile import ZipFile

    from openpyxl import load_workbook

    with _reading(path, "an Excel workbook"), warnings.catch_warnings(action="ignore"):  # they are about styles
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise Refused(f"{path.name}: unpacked, it passes the limit of {MAX_FILE_BYTES:,} bytes. Split it.")
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            headers = {sheet: found for sheet in sheets if (found := _header(sheet, names))}
            if not headers:
                raise Refused(f"{path.name}: no header row in the first {MAX_LINES_ABOVE_HEADER} rows. Is it empty?")
            best = max(names.fit(header) for _, header in headers.values())
            sheet, *others = (sheet for sheet, (_, header) in headers.items() if names.fit(header) == best)
            if others:
                titles = list_names(one.title for one in (sheet, *others))
                raise Refused(f"{path.name}: the sheets {titles} could each be meant. Hide or remove all but one.")
            number, header = headers[sheet]
            if missing := names.missing_from(header):
                raise Refused(
                    f"{place(path, number, 'row')}: no column {' and no column '.join(missing)}. "
                    f"The row has {list_names(filter(None, header))}."
                )
            names.keys_for(list(filter(None, header)), place(path, number, "row"))  # refuses a name used twice
            return table_of(path, _rows(path, sheet, number, header), names, "row")


def _header(sheet: Any, names: ColumnNames) -> tuple[int, list[str]] | None:
    sheet.reset_dimensions()  # some programs state too few rows
    top = enumerate(islice(sheet.iter_rows(values_only=True), MAX_LINES_ABOVE_HEADER), 1)
    rows = [(number, [str(_cell(cell)).strip() for cell in row]) for number, row in top]
    return max((row for row in rows if any(row[1])), key=lambda row: names.fit(row[1]), default=None)


def _rows(path: Path, sheet: Any, above: int, header: list[str]) -> Iterator[tuple[int, dict[str, object]]]:
    for number, cells in enumerate(
        sheet.iter_rows(min_row=above + 1, max_col=len(header), values_only=True), above + 1
    ):
        if number > MAX_ROWS:
            raise too_many_rows(path, number, "row")
        row = {name: _cell(cell) for name, cell in zip(header, cells, strict=True) if name}
        if any(str(cell).strip() for cell in row.values()):
            yield number, row


def _cell(cell: Any) -> object:
    from openpyxl.utils.escape import unescape

    if isinstance(cell, float):  # a spreadsheet shows 15 digits, and has no other kind of number
        return int(cell) if cell.is_integer() else Decimal(f"{cell:.15g}")
    if isinstance(cell, datetime):
        return plain(cell.date() if cell.time() == time() else cell)
    return "" if cell is None else cell if isinstance(cell, int) else plain(unescape(str(cell)))
