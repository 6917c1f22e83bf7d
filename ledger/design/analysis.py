"""The analysis that is frozen with a design: figures to compute, and the rules that test them."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta, field

from earmark.ledger.design.base import Bar, Label, Name, Part

Where = dict[str, Label | tuple[Label, ...] | Bar]
"""Each field must have the value, one of the values, or a number within the bar."""

Query = Annotated[str, Meta(min_length=1, max_length=10_000)]
Results = Literal["all"] | tuple[Name, ...]
"""Figures and predictions, by name."""


class Analysis(Part, frozen=True, kw_only=True):
    inference: bool = True  # false forbids intervals and p-values
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    resamples: Annotated[int, Meta(ge=100, le=10_000)] = 1000
    confidence: Annotated[float, Meta(gt=0, lt=1)] = 0.95
    cluster: str | None = None  # an item field; items that share its value count as one observation


class Figure(Bar, frozen=True, kw_only=True):
    """A statistic for each group of scores. A bar, or `chooses`, first turns every score into 1 or 0."""

    statistic: str = "mean"  # the analysis knows the names, and checks them at the freeze
    title: str = ""
    note: str = ""
    descriptive: bool | None = None

    of: Name | tuple[Name, ...] = ()  # other figures, read in place of scores
    subset: Name | None = None
    where: Where = {}
    without: Where = {}
    by: tuple[str, ...] = ()
    chooses: str | None = None
    invalid: Literal["omit", "count"] = "omit"
    per: Literal["score", "item"] = "score"  # "item": a seat's orders and passes are votes for one verdict

    between: dict[str, tuple[Label, Label]] = {}
    match: tuple[str, ...] = ()
    absolute: bool = False
    floor: Name | None = None
    against: str | None = None
    raters: Literal["seat", "pass", "order"] = "seat"
    chance: Decimal = Decimal("0.5")
    alternative: Literal["two-sided", "greater", "less"] = "two-sided"
    query: Query | None = None
    control: tuple[Literal["length", "position"], ...] = ()
    corrected_by: Name | None = None  # an imported stage, whose ratings correct the judges'
    people: Name | None = None  # the imported stage of an alt-test, where the design has several
    epsilon: Decimal = Decimal("0.2")  # the lead over the judge that an alt-test allows a rater

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.of,) if isinstance(self.of, str) else self.of


class Minus(Part, frozen=True, kw_only=True):
    figure: Name | None = None  # by default, the figure that it is taken from
    where: Where = {}
    times: Decimal = Decimal(1)

    def __post_init__(self) -> None:
        Bar(equals=self.times)  # refuses what is not an ordinary number


class Claim(Bar, frozen=True, kw_only=True):
    """Something that is true, false or undecided."""

    figure: Name | None = None
    where: Where = {}
    minus: Minus | None = None
    rows: Literal["all", "any"] | Bar = "all"
    on: Literal["value", "interval"] = "value"  # what must meet the bar
    sql: Query | None = None

    failed_gate: Name | None = None
    failed_check: Name | None = None
    rule: Name | None = None
    verdict: Literal["held", "failed", "indeterminate", "void", "fired", "clear"] | None = None

    all: "tuple[Claim, ...]" = ()
    any: "tuple[Claim, ...]" = ()
    not_: "Claim | None" = field(default=None, name="not")

    @property
    def parts(self) -> "tuple[Claim, ...]":
        return (*self.all, *self.any, *filter(None, [self.not_]))

    def walk(self) -> "Iterator[Claim]":
        waiting = [self]
        while waiting:
            yield (claim := waiting.pop())
            waiting += reversed(claim.parts)


class Prediction(Claim, frozen=True, kw_only=True):
    text: str = ""
    given: Claim | None = None
    fails_if: Claim | None = None
    beside: tuple[Name, ...] = ()

    @property
    def parts(self) -> tuple[Claim, ...]:
        return (*super().parts, *filter(None, [self.given, self.fails_if]))


class Criterion(Claim, frozen=True, kw_only=True):
    text: str = ""
    each: str | None = None
    beside: tuple[Name, ...] = ()
    qualifies: Results = ()
    voids: Results = ()
    fails: tuple[Name, ...] = ()
    excludes_from: Results = ()
    replaces: dict[Name, Name] = {}
