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
    return value if isinstance(value, (int, Fraction)) else Fraction(str(value))


def as_value(number: Decimal) -> int | float | None:
    """None if it has more digits than a value holds."""
    if number == number.to_integral_value():
        return int(number)
    return float(number) if Decimal(repr(float(number))) == number else None


def rounded(number: int | Fraction) -> int | float:
    """The nearest value, for showing a number that may have no end, such as a third."""
    return int(number) if number.denominator == 1 else float(number)


class Scale(Struct, frozen=True):
    """The values that one measure can take: numbers within `bounds`, or else `categories`."""

    level: Literal["nominal", "ordinal", "interval"]
    bounds: tuple[float, float] | None = None
    categories: tuple[str, ...] = ()
    step: int | Fraction = 1  # from the lower bound; 0 allows any decimal
    numbers: tuple[float, ...] = ()  # what each category counts as in a mean, where the design says

    def admits(self, value: Value) -> bool:
        if self.bounds is None:
            return value in self.categories
        low, high = self.bounds
        if type(value) is int or (type(value) is float and not value.is_integer()):
            return low <= value <= high and (not self.step or (exact(value) - exact(low)) % self.step == 0)
        return False

    def describe(self) -> str:
        if self.bounds is None:
            return f"one of {', '.join(self.categories)}"
        low, high = self.bounds
        span = f"number from {low} to {high}"
        if self.is_whole:
            return f"a whole {span}"
        return f"a {span}" + f", in steps of {rounded(self.step)}" * bool(self.step)

    @property
    def is_whole(self) -> bool:
        return self.step == 1 and self.bounds is not None and type(self.bounds[0]) is int

    @property
    def size(self) -> int | None:
        """How many values it has. None if it takes any decimal."""
        if self.bounds is None:
            return len(self.categories)
        return (exact(self.bounds[1]) - exact(self.bounds[0])) // self.step + 1 if self.step else None
