"""The one reader of users' tabular files: items, bill exports and ratings."""

import re
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from earmark.ledger.errors import Refused
from earmark.ledger.tables.binary import read_parquet, read_workbook
from earmark.ledger.tables.columns import ColumnNames, Explain, Spellings
from earmark.ledger.tables.delimited import read_delimited
from earmark.ledger.tables.json_rows import Shorten, read_json_rows
from earmark.ledger.tables.table import MAX_CELL_CHARACTERS, MAX_FILE_BYTES, MAX_NESTING, MAX_ROWS, Row, Table, place

__all__ = ["MAX_CELL_CHARACTERS", "MAX_FILE_BYTES", "MAX_NESTING", "MAX_ROWS", "Row", "Table", "read_table"]

_JSON = (".jsonl", ".ndjson", ".json")
_SUFFIXES = (*_JSON, ".csv", ".tsv", ".txt", ".xlsx", ".parquet")
_PART_BYTES = 1_000_000
_BETWEEN_OBJECTS = re.compile(rb"\}\r?\n(?=\{)")  # in valid JSON this is never inside a value


def read_table(
    path: Path,
    required: Sequence[Spellings],
    wanted: Iterable[Spellings] = (),
    *,
    sometimes: Sequence[str] = (),
    explain: Explain = lambda _: "",
    shorten: Shorten | None = None,
) -> Table:
    """Read a table whole, or raise `Refused` naming the file and line.

    `required` names the columns that identify the header, and that every JSON object must have. A tuple stands for
    any one of its spellings, the earliest preferred. Required and `wanted` columns match whatever their letter case,
    spaces, hyphens and underscores, and are keyed by the caller's (first) spelling. Other columns keep their own.
    `sometimes` names columns that the table must have, though a JSON object may lack them.
    `shorten` is given each row's values in turn, and the table keeps only what it gives back.
    """
    if (suffix := path.suffix.lower()) not in _SUFFIXES:
        raise Refused(f"{path.name}: not a kind of table that earmark reads. Save it as one of {', '.join(_SUFFIXES)}.")
    names = ColumnNames(required, wanted, sometimes, explain)
    try:
        _require_plain_file(path)
        if suffix in (".xlsx", ".parquet"):
            return _shortened((read_workbook if suffix == ".xlsx" else read_parquet)(path, names), shorten)
        with closing(_read_parts(path)) as parts:
            if suffix in _JSON:
                return read_json_rows(path, parts, names, one_document=suffix == ".json", shorten=shorten)
            return _shortened(read_delimited(path, "".join(text for _, text in parts), names), shorten)
    except MemoryError:
        pass  # leaving the handler frees the rows read so far
    raise Refused(f"{path.name}: there is not enough memory to read it whole. Split it.")


def _shortened(table: Table, shorten: Shorten | None) -> Table:
    if shorten:
        for index, row in enumerate(table.rows):
            table.rows[index] = Row(row.line, shorten(row.values))
    return table


def _require_plain_file(path: Path) -> None:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Refused(f"{path.name}: larger than the limit of {MAX_FILE_BYTES:,} bytes. Split it.")
        if not path.is_file():  # a device or a pipe may never end
            raise Refused(f"{path.name}: not a plain file.")
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError:
        raise Refused(f"{str(path)!r} is not a file name.") from None


def _read_parts(path: Path) -> Generator[tuple[int, str]]:
    """Each with its first line. Cut between JSON objects, so that a large file is not in memory beside its rows."""
    line, part = 1, bytearray()
    try:
        with path.open("rb") as file:
            while block := file.read(_PART_BYTES):
                if cut := _BETWEEN_OBJECTS.search(block):
                    part += block[: cut.end()]
                    yield line, part.decode("utf-8-sig")
                    line, part, block = line + part.count(b"\n"), bytearray(), block[cut.end() :]
                part += block
        yield line, part.decode("utf-8-sig")
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        raise Refused(
            f'{place(path, line)}: not UTF-8 text. Save the file as UTF-8 (in a spreadsheet, "CSV UTF-8").'
        ) from None
