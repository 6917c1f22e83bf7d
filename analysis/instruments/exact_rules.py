"""Parser 1, which repairs nothing. Published scores depend on it, so it never changes."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache

from earmark.analysis.instruments.parsing import Invalid, captured, compiled, json_object

_NUMBER = re.compile(r"\s*-?[0-9]{1,10}(\.[0-9]{1,30})?\s*")
# A line end, or punctuation that does not run on into a word as in "A's", "A-list" or "A.I.".
_VERDICT_ENDS = r"(?=[ \t]*(?:$|[\r\n;:,]|[^\w\s](?!\w))|[ \t]+[^\w\s])"
_CLAUSE_BREAK = re.compile(r"[\r\n.,;:!?/|&]+(?:[ \t]*(?:or|and)\b)?|[(-][ \t]*(?:or|and)\b")


def numbers(pattern: str | None, answer: str, names: Sequence[str]) -> dict[str, object]:
    if pattern is None:
        return json_object(answer)
    if compiled(pattern).groupindex:
        return {name: _number(captured(pattern, answer, name)) for name in names}
    verdict = captured(pattern, answer)
    if len(names) == 1 and not verdict.lstrip().startswith(("{", "`")):
        return dict.fromkeys(names, _number(verdict))
    return json_object(verdict)


def _number(text: str) -> int | Decimal | str:
    if (match := _NUMBER.fullmatch(text)) is None:
        return text
    return Decimal(text) if match[1] else int(text)


def label(pattern: str | None, answer: str, labels: tuple[str, ...], key: str | None) -> object:
    """`key` is given where the reply is one JSON object."""
    if pattern is not None:
        return captured(pattern, answer)
    return _leading_verdict(labels, answer.strip()) if key is None else json_object(answer).get(key)


@lru_cache(maxsize=64)
def _leading(verdicts: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(f"(?:{'|'.join(map(re.escape, sorted(verdicts, key=len, reverse=True)))}){_VERDICT_ENDS}")


def _leading_verdict(verdicts: tuple[str, ...], answer: str) -> str | None:
    if (match := _leading(verdicts).match(answer)) is None:
        return None
    # The other label may be mentioned in a reason, but not stand as a clause of its own.
    clauses = {clause.strip(" \t*()-") for clause in _CLAUSE_BREAK.split(answer[match.end() :])}
    if clauses.intersection(verdicts) - {match[0]}:
        raise Invalid("conflicting verdicts")
    return match[0]
