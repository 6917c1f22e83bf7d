"""A seat with `max_tokens = 1` is cut off every time, even when its one token is the whole answer."""

import re
from typing import Any

from earmark.analysis.instruments.kind import Kind
from earmark.analysis.instruments.labels import labels_of
from earmark.ledger.design import Scale

_WHOLE_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,9})")


def is_whole_answer(kind: Kind[Any], token: str) -> bool:
    """Whether the token is an answer, and no other answer begins with it."""
    instrument, token = kind.instrument, token.strip()
    scales = list(instrument.scales_of(kind.name, kind.shown).values())
    if len(scales) != 1 or instrument.units is not None:
        return False
    if scales[0].categories:
        beginning = [label for label in instrument.answers if label.casefold().startswith(token.casefold())]
        return len(beginning) == 1 and labels_of(instrument.answers).named(token) is not None
    return _WHOLE_NUMBER.fullmatch(token) is not None and not _may_go_on(int(token), scales[0])


def _may_go_on(number: int, scale: Scale) -> bool:
    if scale.bounds is None:
        return True
    low, high = scale.bounds
    reach = -low if number < 0 else high
    return (abs(number) < reach and not scale.is_whole) or 0 < abs(number) * 10 <= reach
