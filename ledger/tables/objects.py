"""Python values as rows: a list of dicts, a data frame, or what a library read from a Parquet file."""

import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sized
from datetime import date, time
from decimal import Decimal
from enum import Enum
from numbers import Rational, Real
from pathlib import Path
from typing import Any
from uuid import UUID

from earmark.ledger.errors import Refused
from earmark.ledger.tables.columns import ColumnNames
from earmark.ledger.tables.json_rows import TOO_DEEP, BadValue, check_value, table_of
from earmark.ledger.tables.table import MAX_NESTING, MAX_ROWS, Table, place, too_many_rows


def read_objects(path: Path, given: object, names: ColumnNames) -> Table:
    """The table that a JSON file of the same values would give. `given` is not changed."""
    if isinstance(given, Sized) and len(given) > MAX_ROWS:
        raise too_many_rows(path, MAX_ROWS + 1, "row")
    return table_of(path, _rows(path, _records(path, given)), names, "row")


def _records(path: Path, given: Any) -> Iterable[object]:
    """No library is imported: each is known by its methods."""
    if hasattr(type(given), "iter_rows"):  # polars
        return _with_short_floats(given.iter_rows(named=True), given)
    if hasattr(type(given), "itertuples"):  # pandas, whose index is data only if it has a name
        named = [name for name in given.index.names if name is not None and name not in given.columns]
        frame = given.reset_index(level=named) if named else given
        if not frame.columns.is_unique:
            raise Refused(f"{path.name}: two columns are called {frame.columns[frame.columns.duplicated()][0]!r}.")
        return _with_short_floats(frame.to_dict("records"), frame)
    if hasattr(type(given), "to_pylist"):  # Arrow
        return given.to_pylist()  # type: ignore[no-any-return]
    if hasattr(type(given), "to_list"):  # a Hugging Face dataset, whatever its format, or a series of texts
        return given.to_list()  # type: ignore[no-any-return]
    if isinstance(given, Mapping):
        columns = list(given.values())
        if all(isinstance(one, list | tuple) and len(one) == len(columns[0]) for one in columns):
            return (dict(zip(given, row, strict=True)) for row in zip(*columns, strict=True))
        raise Refused(
            f"{path.name}: a dict must hold columns, as lists of one length. If it holds the splits of a dataset, give "
            f"one, such as dataset[{reprlib.repr(next(iter(given)))}]."
        )
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | set | frozenset):
        return given
    raise Refused(f"{path.name}: give a list of dicts, a data frame or a dataset, not a {type(given).__name__}.")


def _with_short_floats(rows: Iterable[dict[str, Any]], frame: Any) -> Iterator[dict[str, Any]]:
    narrow = [name for name, kind in zip(frame.columns, frame.dtypes, strict=True) if str(kind).lower() == "float32"]
    for row in rows:
        yield row | {name: shortest_float32(row[name]) for name in narrow if isinstance(row[name], float)}


def shortest_float32(value: float) -> float:
    """The shortest decimal that is the same 32-bit float."""
    from numpy import float32  # slow to import

    return float(str(float32(value)))


def _rows(path: Path, records: Iterable[object]) -> Iterator[tuple[int, dict[str, object]]]:
    for number, record in enumerate(records, 1):
        if isinstance(record, str):
            record = {"text": record}
        if not isinstance(record, Mapping):
            raise Refused(f"{place(path, number, 'row')}: expected a dict of fields, but found {reprlib.repr(record)}.")
        row = {}
        for key, value in record.items():
            try:
                row[str(key)] = plain(value, depth=2)
                check_value(str(key), depth=2)
            except BadValue as error:
                raise Refused(f"{place(path, number, 'row')}: field {reprlib.repr(key)}: {error}") from None
        yield number, row


def plain(value: Any, depth: int = 1) -> object:
    """As JSON would give it: a float is the decimal that it prints as, and NaN is null. Raises BadValue."""
    if isinstance(value, Enum):
        return plain(value.value, depth)
    if isinstance(value, str):
        check_value(value, depth)
        return str(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, Decimal | Real) and not isinstance(value, Rational):
        if (number := Decimal(str(value))).is_infinite():
            raise BadValue(f"{value} is not an ordinary number. Use None for a missing value.")
        return None if number.is_nan() else number
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' own gaps
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, UUID | os.PathLike):
        return str(value)
    if depth > MAX_NESTING:
        raise BadValue(TOO_DEEP)
    if isinstance(value, Mapping):
        return {str(plain(key, depth)): plain(member, depth + 1) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [plain(member, depth + 1) for member in value]
    if hasattr(value, "tolist"):  # numpy
        return plain(value.tolist(), depth + 1)
    raise BadValue(f"a {type(value).__name__} is not text, a number, a list or a dict. Convert it, or leave it out.")
