"""The one reader of users' tabular files: items, bill exports and ratings."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from earmark.ledger.errors import Refused
from earmark.ledger.tables.columns import ColumnNames, Spellings
from earmark.ledger.tables.delimited import read_delimited
from earmark.ledger.tables.json_rows import read_json_rows
from earmark.ledger.tables.table import MAX_CELL_CHARACTERS, MAX_FILE_BYTES, MAX_NESTING, MAX_ROWS, Row, Table, place

__all__ = ["MAX_CELL_CHARACTERS", "MAX_FILE_BYTES", "MAX_NESTING", "MAX_ROWS", "Row", "Table", "read_table"]

_READERS = {
    ".jsonl": read_json_rows,
    ".ndjson": read_json_rows,
    ".json": read_json_rows,
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
}


def read_table(path: Path, required: Sequence[Spellings], wanted: Iterable[Spellings] = ()) -> Table:
    """Read a table whole, or raise `Refused` naming the file and line.

    `required` names the columns that identify the header, and that every JSON object must have. A tuple stands for
    any one of its spellings, the earliest preferred. Required and `wanted` columns match whatever their letter case,
    spaces, hyphens and underscores, and are keyed by the caller's (first) spelling. Other columns keep their own.
    """
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise Refused(f"{path.name}: not a kind of table that earmark reads. Save it as one of {', '.join(_READERS)}.")
    try:
        return reader(path, _read_text(path), ColumnNames(required, wanted))
    except MemoryError:
        pass  # leaving the handler frees the rows read so far
    raise Refused(f"{path.name}: there is not enough memory to read it whole. Split it.")


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Refused(f"{path.name}: larger than the limit of {MAX_FILE_BYTES:,} bytes. Split it.")
        if not path.is_file():  # a device or a pipe may never end
            raise Refused(f"{path.name}: not a plain file.")
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Refused(
            f'{place(path, line)}: not UTF-8 text. Save the file as UTF-8 (in a spreadsheet, "CSV UTF-8").'
        ) from None
    except ValueError:
        raise Refused(f"{str(path)!r} is not a file name.") from None
