"""A number, read exactly and with all that belongs to it: its sign, its decimals, a range or a denominator."""

import re
from decimal import Decimal

from earmark.analysis.instruments.parsing import Invalid

NUMBER = r"[-+]?(?:[0-9]{1,30}(?:\.[0-9]{1,30})?|\.[0-9]{1,30})"
NUMBER_WORDS = "zero|one|two|three|four|five|six|seven|eight|nine|ten"
OUT_OF = r" {0,3}(?:/|out of|of) {0,3}([0-9]{1,10}(?:\.[0-9]{1,10})?)"
PART_OF_A_NUMBER = "the score is part of a range or of a longer number"

_JOINS = r"(?:[-\u2010-\u2015~〜→±]{1,2}>?|=>|\+/-|\.\.\.?|to|or|through)"
_HEDGE = r"(?:maybe|perhaps|possibly|even|rather|actually|no|wait|an?)"
_WHOLE = re.compile(rf"({NUMBER})(?:{OUT_OF}| ?(%))?", re.IGNORECASE)
_DENOMINATOR = re.compile(
    r"(?: (?:points|stars))?,? {0,3}\(?(?:/|out of|of|on an? (?:scale (?:of|from) )?(?:\d ?(?:to|-) ?(?=\d))?) {0,3}"
    rf"([0-9]{{1,10}}(?:\.[0-9]{{1,10}})?|(?a:{NUMBER_WORDS})\b)| ?%",
    re.IGNORECASE,
)
_LIST_ITEM = re.compile(r"\n[ \t]*\d{1,2}[.)] +\w")
_RUNS_ON = re.compile(
    rf"[.,:\u066b]?\d|[a-z½¼¾⅓⅔²³?+^]|-(?!\S)| ?[½¼¾]| \d/\d| and a half| point \w| ?[*+x\u00d7] ?\d| ?/ ?\d"
    rf"|,? {{0,3}}\(?(?:{_JOINS}|and(?= \d+(?! ?\w))|{_HEDGE}(?=[ ,]))[ ,]{{0,3}}(?:{_HEDGE}[ ,]{{1,2}}){{0,3}}"
    rf"(?:-?\.?\d|(?:{NUMBER_WORDS})\b(?! \w))| or (?:so|more|less|higher|lower|above|below)\b"
    r"| (?:would|means|requires|of the|[a-z]{1,20}s (?:are|were|have))\b"
    r"|,? (?:but (?:[a-z]{1,12} ){1,4})?\d{1,3}(?! ?\w)",
    re.IGNORECASE,
)
_LED_UP_TO = re.compile(
    rf"(?:\d[.,]?|(?<![\w.])\.|\d {{0,3}}(?:{_JOINS}|/|out of) {{0,3}}|between \d+ and |[≤≥] ?)\Z", re.IGNORECASE
)


def exact_number(value: object, top: object = None) -> object:
    """4.0, "4" and, on a scale whose top is 5, "4/5" are all 4. What is no number comes back as it is."""
    if type(value) is str and (match := _WHOLE.fullmatch(value.strip())):
        if (match[2] or match[3]) and not _is_top(match[2] or "100", top):
            return value
        value = Decimal(match[1])
    if type(value) is Decimal and abs(value.adjusted()) < 40 and value == value.to_integral_value():
        return int(value)
    return value


def _is_top(denominator: str, top: object) -> bool:
    if denominator.isalpha():
        return NUMBER_WORDS.split("|").index(denominator.casefold()) == top
    return top is not None and Decimal(denominator) == Decimal(str(top))


def check_end(text: str, end: int, top: object, matched_to: int = 0) -> None:
    """Of the number that ends here. A denominator or a unit before `matched_to` is one that the design expects."""
    line = text.rfind("\n", max(0, end - 10), end)
    if line >= 0 and (item := _LIST_ITEM.match(text, line)) and item.end() > end:
        raise Invalid("the number begins a list")
    if denominator := _DENOMINATOR.match(text, end):
        if denominator.end() > matched_to and not _is_top(denominator[1] or "100", top):
            raise Invalid("the score is given on another scale")
        end = denominator.end()
    if (more := _RUNS_ON.match(text, end)) and (more.end() > matched_to or more[0][-1].isdigit()):
        raise Invalid(PART_OF_A_NUMBER)


def check_start(text: str, start: int) -> None:
    if _LED_UP_TO.search(text, max(0, start - 24), start):
        raise Invalid(PART_OF_A_NUMBER)
