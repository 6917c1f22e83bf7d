"""A column of times as providers and spreadsheets write them. A time with no zone is taken as UTC."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal

MAX_TIME_CHARACTERS = 64

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_SPELLED = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
    r"(?P<first>\d{1,4}|[a-z]{3,9})(?P<gap>[-/.\s])\s?(?P<second>\d{1,2}|[a-z]{3,9})[-/.,\s]\s?(?P<third>\d{1,4})"
    r"(?:(?:t|,?\s+(?:at\s)?)(?P<hour>\d{1,2})(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)\s?(?P<half>[ap]m)?)?"
    r"\s?(?:z|utc|gmt)?(?P<offset>[-+]\d\d:?\d\d)?"
)
_UNIX_TIME = re.compile(r"(1[0-9]{9})(?:\.?([0-9]{3})|\.([0-9]+))?")


def read_times(cells: Sequence[object]) -> list[datetime | None]:
    readings = [
        _readings(str(cell).strip()) if isinstance(cell, str | int | Decimal) else (None, None) for cell in cells
    ]
    # 13/01 shows that the column puts the day first, 01/13 the month. Both, or neither, settle nothing.
    day_first = any(by_day and not by_month for by_day, by_month in readings)
    month_first = any(by_month and not by_day for by_day, by_month in readings)
    if day_first != month_first:
        return [by_day if day_first else by_month for by_day, by_month in readings]
    return [None if by_day and by_month and by_day != by_month else by_day or by_month for by_day, by_month in readings]


def _readings(text: str) -> tuple[datetime | None, datetime | None]:
    """The time if the day comes before the month, and if it comes after: the same where the spelling tells."""
    if len(text) > MAX_TIME_CHARACTERS:
        return None, None
    if unix := _UNIX_TIME.fullmatch(text):
        time = datetime.fromtimestamp(float(f"{unix[1]}.{unix[2] or unix[3] or 0}"), UTC)
        return time, time
    if iso := _from_iso(text):
        return iso, iso
    parts = _SPELLED.fullmatch(text.lower())
    if parts is None:
        return None, None
    first, second, third = parts["first"], parts["second"], parts["third"]
    if first.isdigit() and len(first) == 4:
        known = _assemble(first, second, third, parts)
    elif first.isalpha():
        known = _assemble(third, first, second, parts)
    elif second.isalpha() or parts["gap"] == ".":
        known = _assemble(third, second, first, parts)
    else:
        return _assemble(third, second, first, parts), _assemble(third, first, second, parts)
    return known, known


def _assemble(year: str, month: str, day: str, parts: re.Match[str]) -> datetime | None:
    if month[:3] in _MONTHS:
        month = str(_MONTHS.index(month[:3]) + 1)
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    date = f"{'20' + year if len(year) == 2 else year}-{month:0>2}-{day:0>2}"
    return _from_iso(f"{date}T{hour:02}{parts['rest'] or ':00'}{parts['offset'] or ''}")


def _from_iso(text: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
