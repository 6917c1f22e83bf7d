"""Reading a provider's JSON, in which any value may be missing or of any type. Nothing here raises."""

import json
import re
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec

from earmark.ledger.money import is_amount, to_dollars, to_nanos

Json = dict[str, Any]

MAX_TOKEN_COUNT = 10**9

_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_NUMBER = re.compile(r"[0-9]{1,30}(?:\.[0-9]{1,60})?(?:[eE][-+]?[0-9]{1,2})?")


def parse(data: bytes) -> Json:
    """The object in `data`, or an empty one. Fractions are Decimals."""
    try:
        value = _decode(data)
    except RecursionError:
        return {}
    except (ValueError, ArithmeticError):
        value = _parse_loosely(data)
    if type(value) is list and len(value) == 1:  # Google wraps its errors so
        value = value[0]
    return as_object(value)


def _parse_loosely(data: bytes) -> object:
    """A reply cut inside a character, or with a NaN somewhere, was still paid for."""
    text = data.decode("utf-8-sig", errors="replace")
    try:
        return json.loads(text, parse_float=_fraction, parse_int=_whole, parse_constant=Decimal, strict=False)
    except (ValueError, RecursionError):
        return None


def _fraction(text: str) -> Decimal:
    try:
        return Decimal(text)
    except InvalidOperation:
        return Decimal("NaN")


def _whole(text: str) -> int | Decimal:
    return int(text) if len(text) < 100 else Decimal("NaN")


def as_object(value: object) -> Json:
    return value if type(value) is dict else {}


def as_objects(value: object) -> list[Json]:
    return [each for each in value if type(each) is dict] if type(value) is list else []


def as_text(value: object) -> str:
    return value if type(value) is str else ""


def as_count(value: object) -> int | None:
    """A token count. A negative one is kept, for the tariff to distrust."""
    return value if type(value) is int and abs(value) <= MAX_TOKEN_COUNT else None


def as_counts(*values: object) -> list[int] | None:
    """Counts that may be absent, and are then 0. None if any is there but is no count."""
    counts = []
    for value in values:
        count = 0 if value is None else as_count(value)
        if count is None:
            return None
        counts.append(count)
    return counts


def as_dollars(value: object, exponent: int = 0) -> Decimal | None:
    """An amount given as a number or as text, in units of 10**exponent dollars."""
    if type(value) is int or (type(value) is str and _NUMBER.fullmatch(value)):
        value = Decimal(value)
    if type(value) is not Decimal or not value.is_finite() or abs(value.adjusted()) > 100:
        return None
    if exponent:
        sign, digits, places = value.as_tuple()
        value = Decimal((sign, digits, int(places) + exponent))  # scaleb would round
    return value if is_amount(value) else None


def as_nanos(value: object, exponent: int = 0) -> int | None:
    dollars = as_dollars(value, exponent)
    return None if dollars is None else to_nanos(dollars)


def as_price(value: object, exponent: int = 0) -> Decimal | None:
    """Rounded up to nine places and without trailing zeros, as a design would give it."""
    nanos = as_nanos(value, exponent)
    return None if nanos is None else Decimal(to_dollars(nanos))
