"""What every version of the parser shares. Nothing here repairs a reply."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from earmark.ledger.design import Value

if TYPE_CHECKING:
    import regex

PATTERN_SECONDS = 1.0
PART_MATCHED = "the pattern matches only part of a number"

_FENCE = re.compile(r"```[A-Za-z]*+(.*)```", re.DOTALL)
inside_number = re.compile(r"(?<=\d)[.,]?\d|(?<=\d[.,])\d|(?<=-)\d").match
inside_word = re.compile(r"(?<=[A-Za-z])[A-Za-z]").match


class Invalid(Exception):
    """The reason is published even when answers are withheld, so it never quotes the reply."""


class PatternTimeout(Exception):
    """It says how fast this machine is, and nothing about the reply."""


class Score(Struct, frozen=True, gc=False):
    measure: str
    value: Value
    unit: str | None = None
    evidence: tuple[str, ...] = ()  # span ids
    slot: str | None = None  # of a choice: "A" for the arm shown first
    strength: int | None = None  # of a graded preference: how strongly the arm was preferred


def no_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs) and any(members[key] != value for key, value in pairs):
        raise Invalid("a key appears twice with different values")
    return members


_decode = json.JSONDecoder(object_pairs_hook=no_conflicts, parse_float=Decimal, strict=True).decode


def json_object(text: str) -> dict[str, Any]:
    """One whole object, bare or alone in a code fence."""
    text = text.strip()
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1]
    try:
        value = _decode(text)
    except (ValueError, RecursionError, ArithmeticError):
        value = None
    if not isinstance(value, dict):
        raise Invalid("not one whole JSON object")
    return value


def integer_in(value: object, bounds: tuple[int, int], name: str) -> int:
    if value is None:
        raise Invalid(f"no score for {name}")
    if type(value) is not int:
        raise Invalid(f"{name} is not an integer")
    if not bounds[0] <= value <= bounds[1]:
        raise Invalid(f"{name} is outside {bounds[0]} to {bounds[1]}")
    return value


@lru_cache(maxsize=64)
def compiled(pattern: str) -> "regex.Pattern[str]":
    import regex  # unlike `re` it can give up, and a pattern may come from a stranger's bundle

    return regex.compile(pattern)


def matches_of(pattern: str, text: str, group: str | None = None) -> Iterator[tuple["regex.Match[str]", int, int]]:
    """Each match, with the span of the named group, else of the first group that took part, else of the whole."""
    try:
        matches = list(compiled(pattern).finditer(text, timeout=PATTERN_SECONDS))
    except TimeoutError:
        raise PatternTimeout from None
    for match in matches:
        taken = (number for number, part in enumerate(match.groups(), 1) if part is not None)
        start, end = match.span(next(taken, 0) if group is None else group)
        if start >= 0:
            yield match, start, end


def captured(pattern: str, text: str, group: str | None = None) -> str:
    """What every match agrees on."""
    matches = matches_of(pattern, text, group)
    found = {text[start:end] for match, start, end in matches if _stands_whole(text, start, end, match.span())}
    if len(found) != 1:
        raise Invalid("conflicting verdicts" if found else "the pattern does not match")
    return found.pop()


def _stands_whole(text: str, start: int, end: int, matched: tuple[int, int]) -> bool:
    """A pattern that stops short must not find 1 in "10", 4 in "4.5" or C in "CI"."""
    edges = [edge for edge, limit in zip((start, end), matched, strict=True) if edge == limit]
    if any(inside_number(text, edge) for edge in edges):
        raise Invalid(PART_MATCHED)
    return not any(inside_word(text, edge) for edge in edges)
