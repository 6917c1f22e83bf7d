"""Texts that a `pattern` may match, with given values in its groups. The caller's parser decides which one does."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice, product
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

_MOST_SPELLINGS = 64
_MOST_REPEATS = 1000
_CHARACTERS = " " + "".join(map(chr, (*range(97, 123), *range(33, 97), *range(123, 127)))) + "\n\t"


def spellings(pattern: str, values: Mapping[str, str] | str) -> Iterator[str]:
    """`values` are by group name. A single one is tried in each group in turn."""
    if (tree := _parsed(pattern)) is None:
        return
    if isinstance(values, str):
        if tree.state.groups == 1:  # the whole match is the value, so only what it looks around at is left to write
            around = [(detail[0], _spell(detail[1], {})[0]) for kind, detail in tree if kind.name == "ASSERT"]
            yield "".join(text for _, text in sorted([*around, (0, values)], key=lambda part: part[0]))
        tries = [{number: values} for number in range(1, tree.state.groups)]
    else:
        tries = [{number: values[name] for name, number in tree.state.groupdict.items()}]
    for filled in tries:
        found = _spell(tree, filled)
        yield from found
        yield "\n".join(found)  # for a pattern with one alternative a scale


@lru_cache(maxsize=64)
def _parsed(pattern: str) -> Any:
    """None for syntax that only the `regex` package knows."""
    try:
        return _parser.parse(re.sub(r"\(\?<(?=\w)", "(?P<", pattern))
    except re.error:
        return None


def _spell(nodes: Any, filled: dict[int, str]) -> list[str]:
    parts = [_spell_node(nodes.state, kind, detail, filled) for kind, detail in nodes]
    return list(map("".join, islice(product(*parts), _MOST_SPELLINGS)))


def _spell_node(state: Any, kind: Any, detail: Any, filled: dict[int, str]) -> list[str]:
    match kind.name:
        case "LITERAL":
            return [chr(detail)]
        case "SUBPATTERN":
            return [filled[detail[0]]] if detail[0] in filled else _spell(detail[-1], filled)
        case "ATOMIC_GROUP":
            return _spell(detail, filled)
        case "BRANCH":
            return [text for branch in detail[1] for text in _spell(branch, filled)]
        case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
            fewest, most, repeated = detail
            times = min(max(fewest, 1), most, _MOST_REPEATS)
            return [text * times for text in _spell(repeated, filled)]
        case "ASSERT":
            return [*_spell(detail[1], filled), ""]
        case "IN" | "ANY" | "NOT_LITERAL":
            admits = _compiler.compile(_parser.SubPattern(state, [(kind, detail)])).match
            listed = (chr(value) for part, value in (detail if kind.name == "IN" else ()) if part.name == "LITERAL")
            return [next(filter(admits, (*_CHARACTERS, *listed)), "")]
    return [""]
