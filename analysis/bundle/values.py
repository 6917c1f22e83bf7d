"""A bundle's results, compared by value: money, counts, fractions and verdicts exactly, other numbers closely.

The format fixes the columns and fields named here. A release may add others, and no English is among them.
"""

import csv
import math
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from earmark.analysis.bundle.files import MAX_LINE_BYTES, SCORES, SPEND, VERDICTS

TOLERANCE = 1e-9

SCORE_VALUES = ("stage", "condition", "item", "unit", "seat", "pass", "order", "measure", "value", "state", "attempt")
FIXED_COLUMNS = {
    SCORES: SCORE_VALUES,
    SPEND: ("attempt", "at", "cell", "seat", "reserved", "added", "released", "committed", "basis"),
    VERDICTS: ("name", "verdict", "verdict_as_frozen"),
}


class _Pair(Struct):
    match: str
    first: float | None
    second: float | None
    difference: float | None


class _Row(Struct, omit_defaults=True):
    key: list[str]
    value: float | None
    n: int
    missing: int
    exact: str | None = None
    interval: list[float] | None = None
    floor: float | None = None
    beyond_floor: bool | None = None
    pairs: list[_Pair] = []


class _Figure(Struct):
    statistic: str
    by: list[str]
    rows: list[_Row]
    void: bool


class _Verdict(Struct):
    name: str
    kind: str
    verdict: str
    missing: int
    tripped_by: list[str]
    before_exclusions: str | None


class _Analysis(Struct):
    verdicts: list[_Verdict]
    figures: dict[str, _Figure]


class _Spend(Struct):
    cap: str
    billed: str
    estimated: str
    held: str
    committed: str


class _Cells(Struct):
    total: int
    valid: int


class _Status(Struct):
    spend: _Spend
    cells: _Cells


class Values(Struct):
    """All of results.json, and the part of report.json that every release reproduces."""

    status: _Status
    registered: _Analysis
    as_frozen: _Analysis | None


class DesignValues(Struct):
    event: int
    at: str
    digest: str
    design: Any
    wording: Any
    protocol: str | None
    reason: str = ""


def first_wrong_field(published: Path, fresh: Path, fields: type[Struct], skipped: tuple[str, ...] = ()) -> str | None:
    """The place of the first value that differs."""
    try:
        theirs = msgspec.json.decode(published.read_bytes(), type=fields)
    except (ValueError, RecursionError) as error:
        return f"which is not well formed ({error})"
    ours = msgspec.json.decode(fresh.read_bytes(), type=fields)
    return next((f"at {place.lstrip('.')}" for place in _differences(theirs, ours, "", skipped)), None)


def _differences(theirs: Any, ours: Any, place: str, skipped: tuple[str, ...]) -> Iterator[str]:
    if type(theirs) is not type(ours):
        yield place
    elif isinstance(ours, Struct):
        for name in ours.__struct_fields__:
            if name not in skipped:
                yield from _differences(getattr(theirs, name), getattr(ours, name), f"{place}.{name}", skipped)
    elif isinstance(ours, dict) and theirs.keys() == ours.keys():
        for name in ours:
            yield from _differences(theirs[name], ours[name], f"{place}.{name}", skipped)
    elif isinstance(ours, list) and len(theirs) == len(ours):
        for index, pair in enumerate(zip(theirs, ours, strict=True)):
            yield from _differences(pair[0], pair[1], f"{place}[{index}]", skipped)
    elif not same_value(theirs, ours):
        yield place


def same_value(theirs: object, ours: object) -> bool:
    if type(theirs) is float and type(ours) is float:
        return math.isclose(theirs, ours, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return theirs == ours


def first_unequal(published: Iterable[object], fresh: Iterable[object]) -> int | None:
    """Counted from 1. A row that cannot be read is unequal."""
    number = 0
    try:
        for number, (theirs, ours) in enumerate(zip_longest(published, fresh), 1):
            if theirs != ours:
                return number
    except (csv.Error, ValueError, IndexError):
        return number + 1
    return None


def first_wrong_row(name: str, published: Path, fresh: Path) -> str | None:
    """The header is row 1."""
    usual = csv.field_size_limit(MAX_LINE_BYTES)  # an item's id or a pause's reason may be long
    try:
        row = first_unequal(_fixed_columns(name, published), _fixed_columns(name, fresh))
    finally:
        csv.field_size_limit(usual)
    return None if row is None else f"row {row:,}"


def _fixed_columns(name: str, path: Path) -> Iterator[object]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.reader(file)
        header = next(rows, [])
        if len(set(header)) < len(header):
            raise ValueError("a column is given twice")
        pick = itemgetter(*map(header.index, FIXED_COLUMNS[name]))
        yield pick(header)
        yield from map(pick, rows)
