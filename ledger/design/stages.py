"""Which cells are wanted, in what order, and what must hold before money is spent on them."""

from decimal import Decimal
from fractions import Fraction
from math import ceil, floor
from typing import Annotated, Literal

from msgspec import Meta

from earmark.ledger.design.base import Bar, Label, Name, Part, check_amounts

HashPart = Literal["id", "stage", "condition", "item", "seat", "pass"]

CRITIC_STAGE = "critic"


class Reference(Part, frozen=True, kw_only=True):
    item: Label | None = None
    unit: Label | None = None


class FixtureCheck(Bar, frozen=True, kw_only=True):
    """An anchor puts a bar on one score. A direction puts it on that score `minus` another. `chooses` names an arm."""

    item: Label
    unit: Label | None = None
    measure: str | None = None
    minus: Reference | None = None
    chooses: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.bounds()) == (self.chooses is not None):
            raise ValueError("a check needs a bar (at_least, at_most, above, below, equals) or `chooses`, not both")

    def integers(self, start: int | Fraction = 0, step: int | Fraction = 1) -> tuple[int | None, int | None]:
        """The least and the greatest whole number of steps from `start` that meet the bar, where it has a bound."""

        def steps(bound: Decimal) -> Fraction:
            return (Fraction(bound) - start) / step

        lows = [ceil(steps(bound)) for bound in (self.at_least, self.equals) if bound is not None]
        highs = [floor(steps(bound)) for bound in (self.at_most, self.equals) if bound is not None]
        lows += [] if self.above is None else [floor(steps(self.above)) + 1]
        highs += [] if self.below is None else [ceil(steps(self.below)) - 1]
        return max(lows, default=None), min(highs, default=None)


class Stage(Part, frozen=True, kw_only=True):
    name: Name
    kind: Literal["judging", "gate", "control"] = "judging"
    instrument: Name | None = None
    conditions: tuple[Name, ...] = ()
    seats: tuple[Name, ...] | None = None
    passes: Annotated[int, Meta(ge=1, le=1000)] = 1
    imported: bool = False
    sample: Annotated[int, Meta(ge=1, le=100_000)] | None = None  # items that earmark draws for `earmark sheet`

    items: str | None = None
    where: dict[str, Label | tuple[Label, ...]] = {}
    once_per: tuple[str, ...] = ()
    scored: tuple[Label, ...] | None = None
    shown: tuple[Label, ...] | None = None

    order_by: tuple[HashPart, ...] = ("id", "stage", "pass", "condition", "item")
    slot_by: Annotated[tuple[HashPart, ...], Meta(min_length=1)] = ("id", "condition", "item", "seat", "pass")
    separator: str = "|"
    seat_by_seat: bool = False

    barrier: bool = False
    at_cap: Literal["keep", "drop_unfinished_pass"] = "keep"
    checks: tuple[FixtureCheck, ...] = ()
    stop_when_settled: tuple[Name, ...] = ()  # predictions


class Blinding(Part, frozen=True, kw_only=True):
    banned: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    barred_families: tuple[str, ...] = ()
    author_field: str | None = None
    bar_own_family: bool = False  # no judge is shown a text that a writer of its family generated


class Critic(Part, frozen=True, kw_only=True):
    seat: Name | None = None
    prompt: str = ""
    required_above: Decimal | None = None

    def __post_init__(self) -> None:
        check_amounts(required_above=self.required_above)


class MaterialCheck(Part, frozen=True, kw_only=True):
    name: Name
    command: str | tuple[str, ...]
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 300.0


class Reuse(Part, frozen=True, kw_only=True):
    experiment: Name
    items: tuple[Label, ...] | None = None
    prompts: bool = True
    requests: bool = True
    scores: bool = False
