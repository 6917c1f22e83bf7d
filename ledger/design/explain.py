"""msgspec's complaint about a design, in the design's own terms."""

import re
from difflib import get_close_matches
from typing import Any

import msgspec
from msgspec import inspect

from earmark.ledger.design import Design

FILE_KEYS = ("protocol", "prompt", "system")  # each may be given as KEY_file
_STEP = re.compile(r"\.(\w+)|\[([0-9]+|\.\.\.)\]")


def explain(message: str, table: dict[str, Any]) -> str:
    problem, _, location = message.rpartition(" - at ") if " - at " in message else (message, "", "")
    path = location.rpartition("`$")[2].strip("`")
    place = _name_tables(path.strip("."), message, table) if "[...]" in path else path.strip(".")
    if "matching regex" in problem:
        problem = "a name may hold only letters, digits, dots, dashes and underscores"
    elif unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
        steps = [name or index for name, index in _STEP.findall(path)]
        problem = f"unknown key `{unknown[1]}`" + _advice(unknown[1], steps, table)
    elif missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        problem = f"`{missing[1]}` is required"
        if missing[1] in ("budget", "cap"):
            problem = 'there is no cap, and none is assumed: write [budget] and under it cap = "1.00"'
    return f"{place}: {problem}" if place else problem


def _advice(key: str, steps: list[str], table: dict[str, Any]) -> str:
    design = inspect.type_info(Design)
    allowed = _allowed(design, table, steps, key)
    if steps and isinstance(design, inspect.StructType) and key in (field.encode_name for field in design.fields):
        return "; it belongs at the top of the design, above the first table"
    guess = get_close_matches(key, allowed | {f"{name}_file" for name in FILE_KEYS if name in allowed}, n=1)
    return f"; did you mean `{guess[0]}`?" if guess and guess != [key] else ""


def _allowed(kind: inspect.Type, value: Any, steps: list[str], key: str) -> set[str]:
    """The keys of the first table that lies at these steps and wrongly has this key."""
    inner: list[tuple[inspect.Type, Any, list[str]]] = []
    if isinstance(kind, inspect.UnionType):
        inner = [(one, value, steps) for one in kind.types]
    elif isinstance(kind, inspect.StructType) and isinstance(value, dict):
        if kind.tag_field and value.get(kind.tag_field) != kind.tag:
            return set()
        fields = {field.encode_name: field.type for field in kind.fields}
        if not steps:
            return set(fields) if key in value and key not in fields else set()
        if steps[0] in fields:
            inner = [(fields[steps[0]], value.get(steps[0]), steps[1:])]
    elif isinstance(kind, inspect.DictType) and isinstance(value, dict):
        inner = [(kind.value_type, member, steps[1:]) for member in value.values()]
    elif isinstance(kind, inspect.CollectionType) and isinstance(value, list):
        inner = [(kind.item_type, member, steps[1:]) for member in value]
    return next(filter(None, (_allowed(*one, key) for one in inner)), set())


def _name_tables(place: str, message: str, table: dict[str, Any]) -> str:
    """msgspec writes `[...]` for a table's name, so that is looked up."""
    section = place.partition("[...]")[0]
    for name, member in table.get(section, {}).items():
        try:
            msgspec.convert(table | {section: {name: member}}, Design)
        except msgspec.ValidationError as error:
            if str(error) == message:
                return place.replace("[...]", f".{name}", 1)
    return place
