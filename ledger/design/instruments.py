"""What a judge is asked, and the grammar of a valid answer."""

import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal

from msgspec import Meta, structs

from earmark.ledger.design.base import Count, Label, Name, Part, Positive, as_label
from earmark.ledger.design.forms import check_pattern
from earmark.ledger.design.formulas import Formula, parse_formulas
from earmark.ledger.design.prompted import Prompted
from earmark.ledger.design.values import Scale, exact, rounded

MAX_SPANS = 100_000

TIE = "tie"
"""The score of a choice that names neither arm."""

Measured = Annotated[str, Meta(min_length=1, max_length=100)]
Range = tuple[Annotated[int, Meta(ge=-(10**9), le=10**9)], Annotated[int, Meta(ge=-(10**9), le=10**9)]]
Number = Annotated[int, Meta(ge=-(10**9), le=10**9)] | Annotated[float, Meta(ge=-(10**9), le=10**9)]
Strength = Annotated[int, Meta(ge=-100, le=100)]

MAX_STEP_PLACES = 6
MAX_WEIGHTED = 100
_YES_OR_NO = {"true": "yes", "false": "no", "yes": "true", "no": "false"}


def _plain(number: float) -> float:
    """1.0 is written 1."""
    return rounded(exact(number))


def _check_range(name: str, bounds: tuple[float, float]) -> None:
    if bounds[0] >= bounds[1]:
        raise ValueError(f"the range of {name} must run from low to high, like [1, 7]")


class Rating(Prompted, frozen=True, kw_only=True, tag="rating"):
    scales: Annotated[dict[Measured, tuple[Number, Number]], Meta(min_length=1)]
    step: Decimal = Decimal(1)
    derived: Annotated[dict[Measured, Annotated[str, Meta(max_length=4000)]], Meta(max_length=50)] = {}
    weighted: bool = False
    pattern: str | None = None
    structured: bool = False

    def __post_init__(self) -> None:
        check_pattern(self.pattern)
        step = self.step
        if not (step.is_finite() and 0 <= step <= 10**9 and int(step.as_tuple().exponent) >= -MAX_STEP_PLACES):
            raise ValueError(f"`step` must be 0 or a positive number of at most {MAX_STEP_PLACES} decimals, like 0.5")
        scales = {name: (_plain(low), _plain(high)) for name, (low, high) in self.scales.items()}
        structs.force_setattr(self, "scales", scales)
        for name, (low, high) in scales.items():
            _check_range(f"`{name}`", (low, high))
            if step and (exact(high) - exact(low)) % Fraction(step):
                raise ValueError(f"steps of {step} do not lead from {low} to {high} on `{name}`; give another `step`")
            if name in self.derived:
                raise ValueError(f"`{name}` is both a scale and derived; rename one")
            if self.weighted and not (step == 1 and type(low) is int and low >= 0 and high <= MAX_WEIGHTED):
                raise ValueError(f"`weighted` needs whole numbers from 0 to {MAX_WEIGHTED}, and `{name}` has others")
        for name in self.weighted_measures():
            if name in scales or name in self.derived:
                raise ValueError(f"`weighted` adds the measure `{name}`; rename the other of that name")
        for name, formula in self.formulas().items():
            if {*scales, *self.weighted_measures()}.isdisjoint(formula.names):
                raise ValueError(f"the formula of `{name}` uses none of the scales: {', '.join(scales)}")

    def formulas(self) -> dict[str, Formula]:
        return parse_formulas(tuple(self.derived.items())) if self.derived else {}

    def scales_of(self, name: str, arms: tuple[str, ...]) -> dict[str, Scale]:
        step = 1 if self.step == 1 else Fraction(self.step)
        return {measure: Scale("interval", bounds, step=step) for measure, bounds in self.scales.items()}

    def form_slots(self) -> tuple[str, ...]:
        return tuple(self.scales)

    def problems(self, groups: set[str]) -> Iterator[str]:
        if groups and groups != set(self.scales):
            yield f"the named groups of `pattern` must be the scales: {', '.join(self.scales)}"


class Choice(Prompted, frozen=True, kw_only=True, tag="choice"):
    arms: Annotated[tuple[str, ...], Meta(min_length=2)] | None = None
    baseline: str | None = None
    order: Literal["both", "hashed"] = "both"
    labels: tuple[str, str] = ("A", "B")
    tie: str | None = None
    verdicts: dict[str, Strength] | None = None
    gold: str | None = None
    pattern: str | None = None
    structured: bool = False

    def __post_init__(self) -> None:
        check_pattern(self.pattern)
        answers = [label.casefold() for label in self.answers]
        if len(set(answers)) < len(answers) or not all(answers):
            keys = "`labels` and `tie`" if self.verdicts is None else "`verdicts`"
            raise ValueError(f"{keys} must differ from each other and not be empty")
        if self.verdicts is not None:
            if self.tie is not None or self.labels != ("A", "B"):
                raise ValueError("`verdicts` takes the place of `labels` and `tie`; give a tie the strength 0")
            if not min(self.verdicts.values(), default=0) < 0 < max(self.verdicts.values(), default=0):
                raise ValueError("`verdicts` needs a strength above 0, for slot A, and one below 0, for slot B")

    @property
    def answers(self) -> tuple[str, ...]:
        if self.verdicts is not None:
            return tuple(self.verdicts)
        return self.labels if self.tie is None else (*self.labels, self.tie)

    @property
    def grades(self) -> dict[str, int]:
        """By answer: above 0 for slot A, below 0 for slot B, and 0 for a tie."""
        return self.verdicts or dict(zip(self.answers, (1, -1, 0), strict=False))

    def form_slots(self) -> tuple[str, ...]:
        return ("verdict",)

    def scales_of(self, name: str, arms: tuple[str, ...]) -> dict[str, Scale]:
        return {name: Scale("nominal", categories=(*arms, TIE) if 0 in self.grades.values() else arms)}


class Classification(Prompted, frozen=True, kw_only=True, tag="label"):
    labels: Annotated[tuple[Label, ...], Meta(max_length=1000)] | Annotated[dict[str, Number], Meta(max_length=1000)]
    gold: str | None = None
    pattern: str | None = None
    structured: bool = False

    def __post_init__(self) -> None:
        check_pattern(self.pattern)
        answers = list(map(as_label, self.answers))
        if len(set(answers)) < max(2, len(answers)):
            raise ValueError("`labels` must be two or more, and differ from each other")
        if not all(label == label.strip() and label.isprintable() and 0 < len(label) <= 200 for label in answers):
            raise ValueError("each of `labels` must be one line of 1 to 200 characters, with no space at either end")

    @property
    def answers(self) -> tuple[str, ...]:
        return tuple([label if isinstance(label, str) else as_label(label) for label in self.labels])

    def form_slots(self) -> tuple[str, ...]:
        return ("label",)

    def scales_of(self, name: str, arms: tuple[str, ...]) -> dict[str, Scale]:
        numbers = tuple(map(_plain, self.labels.values())) if isinstance(self.labels, dict) else ()
        return {name: Scale("interval" if numbers else "nominal", categories=self.answers, numbers=numbers)}

    def category_of(self, given: object) -> str:
        """A label in any letter case, true or false for yes or no, or the value of just one label."""
        text, answers = as_label(given).strip(), self.answers
        if text in answers or not text:
            return text
        folded = re.sub(r"(?<=\d)\.0+$", "", text.casefold())
        values = self.scales_of("", ())[""].numbers
        bits = {"1": ("yes", "true"), "0": ("no", "false")}.get(folded, ()) if not values else ()
        for found in (
            [label for label in answers if label.casefold() == folded],
            [label for label in answers if label.casefold() in (_YES_OR_NO.get(folded), *bits)],
            [label for label, value in zip(answers, values, strict=False) if str(value) == folded],
        ):
            if len(found) == 1:
                return found[0]
        return text


class Measure(Part, frozen=True, kw_only=True):
    range: Range
    units: tuple[Label, ...] | None = None
    evidence_key: str | None = None

    def __post_init__(self) -> None:
        _check_range("a measure", self.range)


class Evidence(Part, frozen=True, kw_only=True):
    """How many span ids a score above zero must cite, and from where."""

    min: Count = 1
    max: Positive = 2
    source: Literal["same_unit", "any_unit"] = "same_unit"
    on_zero: Literal["forbid", "allow"] = "forbid"
    missing_list: Literal["invalid", "empty"] = "invalid"

    def __post_init__(self) -> None:
        if self.min > self.max:
            raise ValueError("`min` is above `max`")


class Annotation(Prompted, frozen=True, kw_only=True, tag="annotation"):
    units: str
    measures: Annotated[dict[Measured, Measure], Meta(min_length=1)]
    unit_key: str = "unit"
    span_length: Positive = 240
    span_prefix: str = "u"
    evidence: Evidence | None = None
    pattern: str | None = None
    structured: bool = False

    def __post_init__(self) -> None:
        check_pattern(self.pattern)

    def named_units(self) -> dict[str, set[str]]:
        return {name: set(map(str, measure.units or ())) for name, measure in self.measures.items()}

    def scales_of(self, name: str, arms: tuple[str, ...]) -> dict[str, Scale]:
        return {key: Scale("interval", measure.range) for key, measure in self.measures.items()}

    def problems(self, groups: set[str]) -> Iterator[str]:
        keys = Counter([self.unit_key, *self.measures, *map(self.evidence_key, self.measures)])
        yield from (f"a reply's row would use the key {key!r} for two things" for key in keys if keys[key] > 1)

    def evidence_key(self, measure: str) -> str:
        return self.measures[measure].evidence_key or f"{measure}_refs"

    def measures_of(self, unit: str) -> list[str]:
        return [
            name for name, measure in self.measures.items() if measure.units is None or unit in map(str, measure.units)
        ]

    def spans(self, unit: str, length: int) -> dict[str, tuple[int, int]]:
        """Each span's id, with the character offsets where it starts and ends in the unit's text."""
        if length > MAX_SPANS * self.span_length:  # a stranger's bundle can claim any length
            raise ValueError(f"unit {unit} passes the limit of {MAX_SPANS:,} spans; raise `span_length`")
        return {
            f"{self.span_prefix}{unit}s{number}": (start, min(start + self.span_length, length))
            for number, start in enumerate(range(0, length, self.span_length), 1)
        }


class Generation(Prompted, frozen=True, kw_only=True, tag="generation"):
    max_bytes: Positive | None = None

    generates = True
    pattern = None
    structured = False

    def scales_of(self, name: str, arms: tuple[str, ...]) -> dict[str, Scale]:
        return {}

    def problems(self, groups: set[str]) -> Iterator[str]:
        if self.form is not None or self.strict:
            yield "a generation keeps the whole reply as it is, so it takes no `form` or `strict`"


Instrument = Rating | Choice | Classification | Annotation | Generation


class Condition(Part, frozen=True, kw_only=True):
    """A variation within a stage: another instrument, other arms, or values for the template."""

    instrument: Name | None = None
    arms: tuple[str, str] | None = None
    values: dict[str, str] = {}
