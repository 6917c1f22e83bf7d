"""The one JSON object of a reply: amid prose, or with a slip of syntax. One that never closes is never completed."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from earmark.analysis.instruments.labels import CONFLICT
from earmark.analysis.instruments.parsing import Invalid, json_object, no_conflicts

NOT_AN_OBJECT = "not one whole JSON object"
MOST_OBJECTS = 50

_decoder = json.JSONDecoder(object_pairs_hook=no_conflicts, parse_float=Decimal, strict=False)
_START = re.compile(r"\{\s*(?:[\"'“]|\w{1,100} ?:)")
# A quote ends a string only before what can follow one, so that quotes inside it need no escape.
_AFTER_STRING = r"(?=\s*(?:[:}\]]|//|,\s*(?:[\"'“}\]{\[/]|[\w.-]{1,100}\s*[:,\]]))|[ \t\r]*\n\s*[\"'])"
_TOKEN = re.compile(
    rf"""(?P<gap>\s*)(?:(?P<sign>[{{}}\[\]:,])|(?P<comment>//[^\n\d]*\n)"""
    rf"""|(?P<string>"(?:\\.|[^\\])*?"{_AFTER_STRING}|'(?:\\.|[^\\])*?'{_AFTER_STRING}|“[^”]*”)"""
    r"""|(?P<word>(?:[^{}\[\]:,"'“\s/]|/(?!/))(?:[^{}\[\]:,"'“\n/]|/(?!/))*))""",
    re.DOTALL,
)
_LITERAL = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]+)?|true|false|null")
_PYTHON = {"True": "true", "False": "false", "None": "null"}
_EXAMPLE = re.compile(r"(?:example|e\.g\.|such as)\W*\Z", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"<[^<>]*>|\.\.\.|[NX]")


def find_object(text: str, keys: Sequence[str]) -> tuple[dict[str, Any], str]:
    """The object that has these keys, and the prose around it. Several must agree on them."""
    try:
        return _with_keys(json_object(text), keys), ""
    except Invalid as invalid:
        if str(invalid) != NOT_AN_OBJECT:
            raise
    found, prose, place = [], [], 0
    for _ in range(MOST_OBJECTS):
        if (start := _START.search(text, place)) is None:
            break
        members, end = _object_at(text, start.start(), keys)
        prose.append(text[place : start.start()])
        place = end
        given = [members[key] for key in keys if key in members]
        if not all(type(value) is str and _PLACEHOLDER.fullmatch(value) for value in given):
            found.append(members)
    else:
        raise Invalid(NOT_AN_OBJECT)
    if not found or (len(prose) == 1 and _EXAMPLE.search(prose[0][-30:])):
        raise Invalid(NOT_AN_OBJECT)
    if any(one.get(key) != found[0].get(key) for one in found for key in keys):
        raise Invalid(CONFLICT)
    return found[0], "\n".join([*prose, text[place:]])


def _with_keys(members: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    """A key that is missing may stand there in another case."""
    for key in keys:
        if key not in members:
            alike = (name for name in members if name.casefold() == key.casefold() and name not in keys)
            members |= no_conflicts([(key, members[name]) for name in alike])
    return members


def _object_at(text: str, start: int, keys: Sequence[str]) -> tuple[dict[str, Any], int]:
    with suppress(ValueError, RecursionError, ArithmeticError):
        members, end = _decoder.raw_decode(text, start)
        return _with_keys(members, keys), end
    with suppress(ValueError, RecursionError, ArithmeticError):
        mended, end = _mended(text, start)
        members = _with_keys(_decoder.decode(mended), keys)
        # Where strings end was guessed, so a key that is written twice may be either one.
        if all(type(members.get(key)) is list or _written(key, text[start:end]) <= 1 for key in keys):
            return members, end
        raise Invalid(CONFLICT)
    # Braces that close and hold no verdict, as in quoted code, are prose.
    end = text.find("}", start) + 1
    if not end or "{" in text[start + 1 : end] or any(_written(key, text[start:end]) for key in keys):
        raise Invalid(NOT_AN_OBJECT)
    return {}, end


def _written(key: str, text: str) -> int:
    return len(re.findall(rf"(?<!\w){re.escape(key)}\\?[\"'”]?\s*:", text, re.IGNORECASE))


def _mended(text: str, place: int) -> tuple[str, int]:
    """As JSON, with where it ends. Only quotes, commas and comments are changed."""
    parts: list[str] = []
    depth = 0
    while token := _TOKEN.match(text, place):
        place = token.end()
        if sign := token["sign"]:
            if sign in "}]" and parts[-1] == ",":
                parts.pop()
            parts.append(sign)
            depth += (sign in "{[") - (sign in "}]")
            if not depth:
                return " ".join(parts), place
        elif not token["comment"]:
            if "\n" in token["gap"] and parts[-1] not in ("{", "[", ",", ":"):
                parts.append(",")
            parts.append(_value(token))
    raise ValueError("it never closes")


def _value(token: re.Match[str]) -> str:
    if string := token["string"]:
        with suppress(ValueError):
            return json.dumps(_decoder.decode(string))
        return json.dumps(string[1:-1])
    word = token["word"].strip()
    word = _PYTHON.get(word, word)
    return word if _LITERAL.fullmatch(word) else json.dumps(word)
