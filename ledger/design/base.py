"""What every part of a design shares."""

from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import Annotated

from msgspec import Meta, Struct

from earmark.ledger.money import MAX_DOLLARS, is_amount

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$(?!\n)"
Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
Count = Annotated[int, Meta(ge=0, le=10**9)]
Positive = Annotated[int, Meta(ge=1, le=10**9)]
Label = str | int | bool
"""A value that is compared with an item's field. Both sides are compared as text, so CSV and JSON items agree."""

MAX_DECIMAL_PLACES = 30


class Part(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Defaults are written out in the log, so a later change of default cannot alter a frozen design."""


def as_label(value: object) -> str:
    """Spreadsheets save booleans in capitals, and Python prints them its own way. A missing value is a blank cell."""
    text = "" if value is None else str(value)
    return text.lower() if text.lower() in ("true", "false") else text


def check_amounts(**amounts: Decimal | None) -> None:
    for name, amount in amounts.items():
        if amount is not None and not (is_amount(amount) and int(amount.as_tuple().exponent) >= -MAX_DECIMAL_PLACES):
            raise ValueError(f"`{name}` must be a number from 0 to {MAX_DOLLARS:,}, not {amount}")


class Bar(Part, frozen=True, kw_only=True):
    """What a number must satisfy. Every bound that is given must hold, and the comparison is exact."""

    at_least: Decimal | None = None
    at_most: Decimal | None = None
    above: Decimal | None = None
    below: Decimal | None = None
    equals: Decimal | None = None

    def __post_init__(self) -> None:
        for name, bound in self.bounds().items():
            if not bound.is_finite() or abs(bound.adjusted()) > MAX_DECIMAL_PLACES:
                raise ValueError(f"`{name}` must be an ordinary number, not {bound}")

    def bounds(self) -> dict[str, Decimal]:
        return {name: bound for name in Bar.__struct_fields__ if (bound := getattr(self, name)) is not None}

    def holds(self, value: Fraction | int) -> bool:
        return (
            (self.at_least is None or value >= Fraction(self.at_least))
            and (self.at_most is None or value <= Fraction(self.at_most))
            and (self.above is None or value > Fraction(self.above))
            and (self.below is None or value < Fraction(self.below))
            and (self.equals is None or value == Fraction(self.equals))
        )

    def meets(self, low: Fraction | int, high: Fraction | int) -> bool | None:
        """For a value known only to lie from `low` to `high`. None if that does not decide it."""
        if low == high:
            return self.holds(low)
        inner = (edge for bound in self.bounds().values() if low < (edge := Fraction(bound)) < high)
        edges = sorted({low, high, *inner})
        found = {self.holds(point) for point in (*edges, *(Fraction(a + b, 2) for a, b in pairwise(edges)))}
        return found.pop() if len(found) == 1 else None

    def describe(self) -> str:
        return " and ".join(f"{name.replace('_', ' ')} {bound}" for name, bound in self.bounds().items())


def listed_values(wanted: object) -> list[str]:
    """The values that a `where` lists for one field. A bar lists none."""
    return [] if isinstance(wanted, Bar) else list(map(as_label, wanted if isinstance(wanted, tuple) else (wanted,)))
