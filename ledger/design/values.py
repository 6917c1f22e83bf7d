"""What a score can be, and the scale that it is on."""

from decimal import Decimal
from fractions import Fraction
from typing import Literal

from msgspec import Struct

Value = int | float | str
"""A number, or a category's name. Only the measure's `Scale` says what a name means.

A float stands for exactly the decimal that it prints as, which holds up to 15 digits and passes unchanged through
JSON, SQLite and CSV. Never compute with it: take `exact` first. A whole number is always an int.
"""


def exact(value: Value | Fraction) -> int | Fraction:
    """Of a number. 0.1 gives one tenth."""
    return value if isinstance(value, int | Fraction) else Fraction(str(value))


def as_value(number: Decimal) -> int | float | None:
    """None if it has more digits than a value holds."""
    if number == number.to_integral_value():
        return int(number)
    return float(number) if Decimal(repr(float(number))) == number else None


class Scale(Struct, frozen=True):
    """The values that one measure can take: numbers within `bounds`, or else `categories`."""

    level: Literal["nominal", "ordinal", "interval"]
    bounds: tuple[int, int] | None = None
    categories: tuple[str, ...] = ()
    step: int | Fraction = 1  # from the lower bound

    def admits(self, value: Value) -> bool:
        if self.bounds is None:
            return value in self.categories
        low, high = self.bounds
        if type(value) is int or (type(value) is float and not value.is_integer()):
            return low <= value <= high and (exact(value) - low) % self.step == 0
        return False

    def describe(self) -> str:
        if self.bounds is None:
            return f"one of {', '.join(self.categories)}"
        low, high = self.bounds
        span = f"number from {low} to {high}"
        return f"a whole {span}" if self.step == 1 else f"a {span}, in steps of {float(self.step)}"
