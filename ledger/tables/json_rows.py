"""JSON objects as rows: a list of them, or one after another."""

import json
import re
import reprlib
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any, NoReturn

from earmark.ledger.errors import Refused
from earmark.ledger.tables.columns import ColumnNames, list_names
from earmark.ledger.tables.table import MAX_CELL_CHARACTERS, MAX_NESTING, MAX_ROWS, Row, Table, place, too_many_rows

_NOT_SPACE = re.compile(r"[^ \t\r\n\ufeff]")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING} levels."

Shorten = Callable[[dict[str, object]], dict[str, object]]


class BadValue(Exception):
    """Well-formed enough to parse, but not acceptable in a row."""


def read_json_rows(
    path: Path,
    parts: Iterable[tuple[int, str]],
    names: ColumnNames,
    *,
    one_document: bool,
    shorten: Shorten | None = None,
) -> Table:
    parts = iter(parts)
    opening = next(parts)
    one_document = one_document and opening[1].startswith("{", _skip_space(opening[1], 0))
    objects = (
        found for part in chain([opening], parts) for found in _objects(path, *part, names.count_in(["text"]) > 0)
    )
    first = list(islice(objects, 2))
    if one_document and len(first) == 1 and (inner := _rows_within(path, first[0][1], names)) is not None:
        return table_of(path, enumerate(inner, 1), names, "row", shorten)
    return table_of(path, chain(first, objects), names, "line", shorten)


def table_of(
    path: Path,
    objects: Iterable[tuple[int, dict[str, object]]],
    names: ColumnNames,
    unit: str,
    shorten: Shorten | None = None,
) -> Table:
    rows: list[Row] = []
    columns: dict[str, None] = {}
    renamed: dict[tuple[str, ...], list[str] | None] = {}
    for line, values in objects:
        own_keys = tuple(values)
        if own_keys not in renamed:
            _require(names.missing_from(own_keys, one_row=True), own_keys, names, place(path, line, unit))
            new_keys = names.keys_for(own_keys, place(path, line, unit))
            columns.update(dict.fromkeys(new_keys))
            renamed[own_keys] = None if tuple(new_keys) == own_keys else new_keys
        if len(rows) == MAX_ROWS:
            raise too_many_rows(path, line, unit)
        if keys := renamed[own_keys]:
            values = dict(zip(keys, values.values(), strict=True))
        rows.append(Row(line, shorten(values) if shorten else values))
    if rows:
        first_keys, new_names = next(iter(renamed.items()))
        _require(names.missing_from(columns), tuple(new_names or first_keys), names, place(path, rows[0].line, unit))
    return Table(path, tuple(columns), rows, unit=unit)


def _require(missing: list[str], keys: tuple[str, ...], names: ColumnNames, where: str) -> None:
    if missing:
        has = f"The object has {list_names(keys) or 'no keys'}. {names.explain(keys)}"
        raise Refused(f"{where}: no key {' and no key '.join(missing)}. {has.rstrip()}")


def _objects(path: Path, first_line: int, text: str, text_rows: bool) -> Iterator[tuple[int, dict[str, object]]]:
    # The standard decoder, unlike msgspec's, shows duplicate keys and says where a value ends.
    decoder = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_float=Decimal, parse_constant=_refuse_constant)
    may_hold_surrogates = _SURROGATE_ESCAPE.search(text) is not None
    start = _skip_space(text, 0)
    in_list = text.startswith("[", start)
    if in_list:
        start = _skip_space(text, start + 1)
    line, counted = first_line, 0
    try:
        while not text.startswith("]", start) if in_list else start < len(text):
            line += text.count("\n", counted, start)
            counted = start
            values, end = decoder.raw_decode(text, start)
            if in_list and isinstance(values, str) and text_rows:
                values = {"text": values}
            if not isinstance(values, dict):
                raise BadValue(f'expected an object like {{"name": "value"}}, but found {reprlib.repr(values)}.')
            # Most rows are too short to break a limit, and need no second look.
            if (
                may_hold_surrogates
                or end - start > MAX_CELL_CHARACTERS
                or text.count("{", start, end) + text.count("[", start, end) > MAX_NESTING
            ):
                check_value(values, depth=1)
            yield line, values
            start = _skip_space(text, end)
            if in_list and text.startswith(",", start):
                start = _skip_space(text, start + 1)
            elif in_list and not text.startswith("]", start):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, start)
        if in_list and (rest := _skip_space(text, start + 1)) < len(text):
            raise json.JSONDecodeError("Text after the end of the list", text, rest)
    except json.JSONDecodeError as error:
        cause, at = error.msg.removesuffix(" at"), first_line + error.lineno - 1
        raise Refused(f"{place(path, line)}: not valid JSON. {cause} at line {at}, column {error.colno}.") from None
    except BadValue as error:
        raise Refused(f"{place(path, line)}: {error}") from None
    except RecursionError:
        raise Refused(f"{place(path, line)}: {TOO_DEEP}") from None
    except (ValueError, ArithmeticError):
        raise Refused(f"{place(path, line)}: a number is too large to read. Put it in quotes.") from None


def _skip_space(text: str, start: int) -> int:
    found = _NOT_SPACE.search(text, start)
    return found.start() if found else len(text)


def _unique_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    values = {sys.intern(key): value for key, value in pairs}  # or every row keeps its own copy of each key
    if len(values) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise BadValue(f"the key {reprlib.repr(key)} appears twice in one object. Remove one.")
    return values


def _refuse_constant(name: str) -> NoReturn:
    raise BadValue(f"{name} is not a JSON number. Write null for a missing value.")


def check_value(value: object, depth: int) -> None:
    if isinstance(value, str):
        if len(value) > MAX_CELL_CHARACTERS:
            raise BadValue(f"a text is longer than the limit of {MAX_CELL_CHARACTERS:,} characters.")
        if not value.isascii() and (half := _SURROGATE.search(value)):
            raise BadValue(f"{half[0]!r} is half of a character (a lone surrogate). Complete or remove it.")
    elif isinstance(value, dict | list):
        if depth > MAX_NESTING:
            raise BadValue(TOO_DEEP)
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            check_value(part, depth + 1)


def _rows_within(path: Path, whole: dict[str, Any], names: ColumnNames) -> list[Any] | None:
    """Of a file that is one object, as benchmarks and data frames are saved. None where it is itself the only row."""
    members = list(whole.values())
    if not whole or names.count_in(key for key, value in whole.items() if not isinstance(value, list | dict)):
        return None
    columns, data = whole.get("columns"), whole.get("data")
    if _all(list, data) and _all(str, columns) and all(len(row) == len(whole["columns"]) for row in whole["data"]):
        return [dict(zip(whole["columns"], row, strict=True)) for row in whole["data"]]  # pandas' "split"
    if names.count_in(whole):  # by column
        if len(whole) > 1 and _all(list, members) and len(set(map(len, members))) == 1:
            return [dict(zip(whole, row, strict=True)) for row in zip(*members, strict=True)]
        if _all(dict, members) and all(key.isdecimal() for key in members[0]):
            return [{name: column.get(key) for name, column in whole.items()} for key in members[0]]
        return None
    lists = [key for key, value in whole.items() if _all(dict, value)]
    fitting = [key for key in lists if names.count_in(whole[key][0])] or lists
    if len(fitting) > 1:
        raise Refused(f"{path.name}: the lists {list_names(fitting)} could each be meant. Save one in a file alone.")
    if fitting:  # as in {"examples": [...]}
        return list(whole[fitting[0]])
    if _all(dict, members):  # by id
        return [{"id": key} | row for key, row in whole.items()]
    return None


def _all(kind: type, members: object) -> bool:
    return isinstance(members, list) and bool(members) and all(isinstance(member, kind) for member in members)
