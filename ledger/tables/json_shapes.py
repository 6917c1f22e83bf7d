"""The rows of a .json file that is one object, in the shapes that benchmarks and data frames are saved in."""

from pathlib import Path
from typing import Any

from earmark.ledger.errors import Refused
from earmark.ledger.tables.columns import ColumnNames, list_names


def rows_within(path: Path, whole: dict[str, Any], names: ColumnNames) -> list[Any] | None:
    """None where the object is itself the only row."""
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
