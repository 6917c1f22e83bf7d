"""A column of times as providers and spreadsheets write them. A time with no zone is taken as UTC."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

MAX_TIME_CHARACTERS = 64

_NO_DATE = datetime(1, 1, 1, tzinfo=UTC)
_UNIX_TIME = re.compile(r"(1[0-9]{9})(?:\.?([0-9]{3})|\.([0-9]+))?")
# dateutil fills in whatever is missing, so it is given only a text that starts with all three parts of a date.
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
    r"(\d{1,4}|[a-z]{3,9})([-/.\s])\s?(\w{1,9})[-/.,\s]\s?\d{1,4}(?![\d:])",
    re.IGNORECASE,
)
_ZONE_BEFORE_OFFSET = re.compile(r"(UTC|GMT)(?=[-+])", re.I)  # dateutil reads UTC+2 as two hours behind


def read_times(cells: Sequence[object]) -> list[datetime | None]:
    """None where a cell is no time, or where the column does not show whether its day or its month comes first."""
    texts = [text if len(text := str(cell).strip()) <= MAX_TIME_CHARACTERS else "" for cell in cells]
    shown = {pair[0] > 12 for pair in map(_day_and_month, texts) if pair and min(pair) <= 12 < max(pair) <= 31}
    day_first = shown.pop() if len(shown) == 1 else None
    return [_read(text, day_first) for text in texts]


def _day_and_month(text: str) -> tuple[int, int] | None:
    """In the order written, where the spelling leaves open which is which. With dots, the day always comes first."""
    date = _DATE.match(text)
    is_open = date and date[2] != "." and len(date[1]) <= 2 and (date[1] + date[3]).isdecimal()
    return (int(date[1]), int(date[3])) if date and is_open else None


def _read(text: str, day_first: bool | None) -> datetime | None:
    if unix := _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(float(f"{unix[1]}.{unix[2] or unix[3] or 0}"), UTC)
    try:
        try:
            time = datetime.fromisoformat(text)
        except ValueError:
            from dateutil import parser  # slow to import

            date, pair = _DATE.match(text), _day_and_month(text)
            if not date or (pair and day_first is None and pair[0] != pair[1] and max(pair) <= 12):
                return None
            day_first = bool(day_first) if pair else len(date[1]) <= 2
            text = _ZONE_BEFORE_OFFSET.sub("", text)
            time = parser.parse(text, default=_NO_DATE, dayfirst=day_first, tzinfos=_offset)
            if time.year == _NO_DATE.year:
                return None
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, ArithmeticError):
        return None


def _offset(name: str | None, seconds: int | None) -> int:
    if name and seconds is None:
        raise ValueError(f"{name} may mean more than one zone")
    return seconds or 0
