"""What a `pattern` captures under parser 2, where a match that stops short cannot hide a conflict."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from earmark.analysis.instruments.labels import CONFLICT, Labels, plain
from earmark.analysis.instruments.numbers import NUMBER, check_end, check_start, exact_number
from earmark.analysis.instruments.parsing import PART_MATCHED, Invalid, inside_number, inside_word, matches_of

if TYPE_CHECKING:
    import regex

NO_MATCH = "the pattern does not match"

_NUMBER = re.compile(rf"\s*({NUMBER})\s*")
_ZERO_DECIMALS = re.compile(r"\.0+(?!\d)")
_MINUS = re.compile(r"(?<=[\s:=]-)")
_NEXT_TO = 8  # characters


def captured_number(pattern: str, answer: str, group: str | None, top: object) -> object:
    found = set()
    for text, match, start, end in _captures(pattern, answer, group):
        if (number := _NUMBER.fullmatch(text, start, end)) is None:
            found.add(exact_number(plain(text[start:end]).strip(), top))
            continue
        start, end = number.span(1)
        if zeros := _ZERO_DECIMALS.match(text, end):
            end = zeros.end()
        if (start == match.start() and inside_number(text, start)) or (end >= match.end() and inside_number(text, end)):
            raise Invalid(PART_MATCHED)
        if "-" not in pattern and _MINUS.match(text, start):
            raise Invalid(PART_MATCHED)
        # The number of another scale may stand as close as the pattern likes.
        others = [match.span(name) for name in match.re.groupindex if name != group]
        if not any(0 <= start - other_end < _NEXT_TO for _, other_end in others):
            check_start(text, start)
        if not any(0 <= other_start - end < _NEXT_TO for other_start, _ in others):
            check_end(text, end, top, match.end())
        found.add(exact_number(number[1]))
    return _agreed(found, set())


def captured_label(pattern: str, answer: str, labels: Labels) -> object:
    found, passing = set[object](), set[object]()
    for text, match, start, end in _captures(pattern, answer, None):
        label = labels.named(text[start:end])
        if (start == match.start() and inside_number(text, start)) or (end == match.end() and inside_number(text, end)):
            raise Invalid(PART_MATCHED)
        if start == match.start() and inside_word(text, start):
            continue
        if end == match.end() and (inside_word(text, end) or labels.is_a_word(text, start, end)):
            # "GRADE: Incorrect" gives no I, but it does put an earlier "GRADE: C" in doubt.
            if match.start() < start and not inside_word(text, match.start()):
                passing.add(label)
            continue
        labels.check_end(text, match.end(), label)
        found.add(label)
    return _agreed(found, passing)


def _agreed(found: set[object], passing: set[object]) -> object:
    if not found:
        raise Invalid(NO_MATCH)
    if len(found | passing) > 1:
        raise Invalid(CONFLICT)
    return found.pop()


def _captures(pattern: str, answer: str, group: str | None) -> Iterator[tuple[str, "regex.Match[str]", int, int]]:
    """In the reply as it is, and again without its emphasis."""
    for text in dict.fromkeys((answer, plain(answer))):
        for match, start, end in matches_of(pattern, text, group):
            yield text, match, start, end
