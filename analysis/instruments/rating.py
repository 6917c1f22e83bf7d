"""A rating: an integer on each scale."""

import re

from earmark.analysis.instruments.parsing import Score, captured, compiled, integer_in, json_object
from earmark.ledger.design import Rating

_INTEGER = re.compile(r"\s*-?[0-9]{1,10}\s*")


def read_rating(instrument: Rating, answer: str) -> tuple[Score, ...]:
    given = _given(instrument, answer)
    return tuple([Score(name, integer_in(given.get(name), bounds, name)) for name, bounds in instrument.scales.items()])


def _given(instrument: Rating, answer: str) -> dict[str, object]:
    if (pattern := instrument.pattern) is None:
        return json_object(answer)
    if compiled(pattern).groupindex:
        return {name: _number(captured(pattern, answer, name)) for name in instrument.scales}
    verdict = captured(pattern, answer)
    if len(instrument.scales) == 1 and not verdict.lstrip().startswith(("{", "`")):
        return dict.fromkeys(instrument.scales, _number(verdict))
    return json_object(verdict)


def _number(text: str) -> int | str:
    return int(text) if _INTEGER.fullmatch(text) else text
