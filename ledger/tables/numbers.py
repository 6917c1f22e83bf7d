"""A column of numbers as people and spreadsheets write them.

`1.234` and `1,234` can each be about one or about a thousand. A cell that can be read only one way shows the
column's decimal mark; failing that the file's separator may; failing that the column is refused.
"""

import re
import reprlib
from collections.abc import Sequence
from decimal import Decimal

MAX_NUMBER_CHARACTERS = 100
MAX_EXPONENT = 100

_PLAIN = re.compile(r"-?(?:0\.[0-9]{1,40}|[0-9]{1,40})")
_DOLLARS = re.compile(r"US\$|USD|\$", re.IGNORECASE)
_OTHER_CURRENCY = re.compile(r"[€£¥₹₩₽]|[A-Z](?<!US)\$|\b(?:EUR|GBP|JPY|CNY|CHF|CAD|AUD|INR)\b")
_FORMS = {
    mark: re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?P<group>[{other}'\u2019\s])(?:[0-9]{{2,3}}(?P=group))*[0-9]{{3}})"
        rf"(?:[{mark}](?P<fraction>[0-9]*))?(?P<exponent>[eE][-+]?[0-9]{{1,3}})?"
    )
    for mark, other in (".,", ",.")
}
# Spreadsheets write semicolons where the comma is the decimal mark. Tabs show nothing.
_MARK_BY_SEPARATOR = {None: ".", ",": ".", "|": ".", ";": ","}
_MARK_NAMES = {".": "point", ",": "comma"}


class UnreadableNumber(Exception):
    def __init__(self, index: int, cell: object, problem: str) -> None:
        self.index = index
        self.problem = f"{reprlib.repr(cell)} {problem}"


def is_number(cell: object) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return bool(_readings(cell)) if isinstance(cell, str) else type(cell) in (int, Decimal)


def read_numbers(cells: Sequence[object], separator: str | None) -> list[Decimal | None]:
    first_seen: dict[str, int] = {}
    for index, cell in enumerate(cells):
        if isinstance(cell, str):
            first_seen.setdefault(cell, index)
    written = _read_texts(first_seen, separator)
    return [written.get(cell) if isinstance(cell, str) else _from_json(cell, i) for i, cell in enumerate(cells)]


def _from_json(cell: object, index: int) -> Decimal | None:
    if cell is None:
        return None
    if isinstance(cell, bool) or not isinstance(cell, int | Decimal):
        raise UnreadableNumber(index, cell, "is not a number.")
    number = Decimal(cell)
    if abs(number.adjusted()) > MAX_EXPONENT:
        raise UnreadableNumber(index, f"{number:.3e}", f"is past the limit of {MAX_EXPONENT} digits.")
    return number


def _read_texts(first_seen: dict[str, int], separator: str | None) -> dict[str, Decimal]:
    numbers: dict[str, Decimal] = {}
    ambiguous: dict[str, dict[str, Decimal]] = {}
    shown_by: dict[str, str] = {}  # decimal mark -> the first cell that can be read with no other
    groups_thousands = False
    for text, index in first_seen.items():
        if _PLAIN.fullmatch(text):
            numbers[text] = Decimal(text)
            if "." in text:
                shown_by.setdefault(".", text)
        elif text.strip():
            readings = _readings(text)
            if not readings and _OTHER_CURRENCY.search(text):
                raise UnreadableNumber(index, text, "is in another currency. Give the amount in US dollars.")
            if not readings:
                raise UnreadableNumber(index, text, "is not a number. Write one like 1234.5, or leave the cell empty.")
            if len(set(readings.values())) > 1:
                ambiguous[text] = readings
                continue
            mark, numbers[text] = next(iter(readings.items()))
            if len(readings) == 1:
                shown_by.setdefault(mark, text)
                groups_thousands |= ("," if mark == "." else ".") in text
        if len(shown_by) > 1:
            earlier_mark, earlier = next(iter(shown_by.items()))
            raise UnreadableNumber(
                index,
                text,
                f"conflicts with {earlier!r} above it, whose decimal mark is a {_MARK_NAMES[earlier_mark]}. "
                "Use one decimal mark in the whole column.",
            )

    column_mark = next(iter(shown_by), _MARK_BY_SEPARATOR.get(separator))
    for text, readings in ambiguous.items():
        # A thousandfold reading needs a cell that plainly groups its thousands, such as 1.234,5.
        if column_mark is None or not (column_mark in text or groups_thousands):
            small, large = sorted(readings.values(), key=abs)
            raise UnreadableNumber(
                first_seen[text],
                text,
                f"is ambiguous: it could mean {small} or {large}. Write the column with one decimal mark and no "
                "thousands separator, adding a last 0 to a number with three decimals.",
            )
        numbers[text] = readings[column_mark]
    return numbers


def _readings(text: str) -> dict[str, Decimal]:
    """The value of a cell under each decimal mark that can read it."""
    bare = _DOLLARS.sub("", text, count=1).strip().replace("\u2212", "-")
    if len(bare) > MAX_NUMBER_CHARACTERS:
        return {}
    sign = ""
    if bare.startswith("(") and bare.endswith(")"):
        sign, bare = "-", bare[1:-1].strip()
    elif bare.startswith(("-", "+")):
        sign, bare = bare[0], bare[1:].lstrip()
    readings = {}
    for mark, form in _FORMS.items():
        parts = form.fullmatch(bare)
        if parts and (parts["whole"] or parts["fraction"]) and not (parts["group"] and parts["exponent"]):
            whole = parts["whole"].replace(parts["group"] or " ", "")
            number = Decimal(f"{sign}{whole}.{parts['fraction'] or ''}{parts['exponent'] or ''}")
            if abs(number.adjusted()) <= MAX_EXPONENT:
                readings[mark] = number
    return readings
