"""Text in any script: how wide it is, where it wraps, and which way it runs."""

import re
import unicodedata
from collections.abc import Sequence

from earmark.analysis.text import inert

_LETTER = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff\u200f]"
_RIGHT_TO_LEFT = re.compile(f"{_LETTER}(?:[ '\"_\u200c\u200d-]{{0,3}}{_LETTER})*")


def isolated(text: str) -> str:
    """Inert, and with Hebrew or Arabic names fenced off, so that the numbers beside them stay in their order."""
    if (text := inert(text)).isascii():
        return text
    if _RIGHT_TO_LEFT.match(text):  # no sentence of ours starts so, which makes all of it somebody's own
        return f"\u2068{text}\u2069"
    return _RIGHT_TO_LEFT.sub("\u2068\\g<0>\u2069", text)


def _letter_width(letter: str) -> float:
    if unicodedata.combining(letter):
        return 0
    if unicodedata.east_asian_width(letter) in "WF" or letter in "MWmw@%":
        return 1.7
    return 1.2 if letter.isupper() or not letter.isascii() else 1


def width(text: str) -> float:
    """In ordinary letters, and rather too much than too little."""
    return sum(map(_letter_width, text))


def wrapped(text: str, room: float) -> list[str]:
    """Broken after a space where there is one, and else anywhere."""
    lines, line = [], ""
    for letter in text:
        if line and width(line + letter) > room:
            head, _, tail = line.rpartition(" ")
            lines.append(head or line)
            line = tail if head else ""
        line += letter
    return [*lines, line]


def joined(words: Sequence[str], most: int = 8) -> str:
    """As in "a, b and c"."""
    words = [*words[:most], f"{len(words) - most:,} more"] if len(words) > most + 1 else list(words)
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def rows_named(keys: Sequence[Sequence[str]], most: int = 6) -> str:
    more = f"; and {len(keys) - most:,} more" * (len(keys) > most)
    return "; ".join(", ".join(key) for key in keys[:most]) + more
