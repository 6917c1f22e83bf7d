"""Money is a whole number of nano-dollars. Decimals appear only where people read or write an amount."""

from collections.abc import Iterable
from decimal import ROUND_CEILING, Context, Decimal, InvalidOperation

from earmark.ledger.errors import Refused

NANOS_PER_DOLLAR = 10**9
MAX_DOLLARS = 10**9

_ROUND_UP = Context(prec=60, rounding=ROUND_CEILING)
_ONE_NANO = Decimal("1e-9")


def is_amount(dollars: Decimal) -> bool:
    return dollars.is_finite() and 0 <= dollars <= MAX_DOLLARS


def to_nanos(dollars: Decimal) -> int:
    """Round up, so that a cost is never understated."""
    return int(dollars.quantize(_ONE_NANO, context=_ROUND_UP).scaleb(9, context=_ROUND_UP))


def to_dollars(nanos: int) -> str:
    """Write nano-dollars as exact dollars, without trailing zeros: 530_000_000 is "0.53"."""
    whole, fraction = divmod(abs(nanos), NANOS_PER_DOLLAR)
    return f"{'-' if nanos < 0 else ''}{whole}.{fraction:09d}".rstrip("0").rstrip(".")


def money(amount: str, places: int = 2) -> str:
    """An amount from `to_dollars` with its dollar sign, padded with zeros so that a column of them lines up."""
    whole, _, fraction = amount.removeprefix("-").partition(".")
    return f"{'-' * amount.startswith('-')}${whole}.{fraction:0<{places}}"


def places_needed(amounts: Iterable[str]) -> int:
    return max([2, *(len(amount.partition(".")[2]) for amount in amounts)])


def usd(nanos: int) -> str:
    """The exact amount as it stands in a sentence: "$0.50"."""
    return money(to_dollars(nanos))


def parse_dollars(text: str) -> int:
    """Read an amount that a person typed."""
    try:
        dollars = Decimal(text.strip().removeprefix("$"))
    except InvalidOperation:
        dollars = Decimal("NaN")
    if not is_amount(dollars):
        raise Refused(f"{text!r} is not an amount of US dollars; write it like 5.00")
    return to_nanos(dollars)
