"""A rating: a number on each scale."""

import json
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from earmark.analysis.instruments.kind import Joiner, Kind, object_schema
from earmark.analysis.instruments.parsing import Invalid, Score, compiled, integer_in
from earmark.analysis.instruments.verdicts import read_numbers
from earmark.ledger.design import Rating, Scale, Value
from earmark.ledger.design.values import as_value

_NUMBER = r"(?<![\w.-])(-?\d{1,9})(?:\.0+)?(?!\w|[.,]\d)"
_BEFORE_SCORE = r"scored?|rating|rated?|grade|give|say|answer|verdict"


class RatingKind(Kind[Rating]):
    def read(self, answer: str) -> tuple[Score, ...]:
        scales = self.instrument.scales_of(self.name, ())
        given = read_numbers(self, answer, tuple(scales))
        return tuple([Score(name, number_on(given.get(name), scale, name)) for name, scale in scales.items()])

    def write(self, scores: Sequence[Score]) -> str:
        return json.dumps({score.measure: score.value for score in scores})

    def schema(self) -> dict[str, Any]:
        scales = self.instrument.scales_of(self.name, ()).items()
        return object_schema({name: {"type": "integer" if scale.is_whole else "number"} for name, scale in scales})

    def captures(self, scores: Sequence[Score]) -> Sequence[Mapping[str, str] | str]:
        texts = {score.measure: str(score.value) for score in scores}
        if compiled(self.instrument.pattern).groupindex:
            return [texts]
        return [self.write(scores)] if len(texts) > 1 else [*texts.values(), self.write(scores)]

    def seems_answered(self, text: str) -> bool:
        scales = self.instrument.scales.items()
        return all(any(low <= n <= high for n in _scores_in(text, name)) for name, (low, high) in scales)

    def task(self, joined: Joiner) -> tuple[str, str]:
        rating = self.instrument
        task = "rate " + joined([f"{m} from {low} to {high}" for m, (low, high) in rating.scales.items()])
        step = f" in steps of {rating.step}" if rating.step else " with any decimal"
        derived = joined([f"{name} = {formula}" for name, formula in rating.derived.items()])
        weighted = ", also weighted by the probabilities of the score's tokens" * rating.weighted
        return task, step * (rating.step != 1) + weighted + f", from which we derived {derived}" * bool(derived)


def number_on(given: object, scale: Scale, name: str) -> Value:
    """Raises Invalid. Nothing is rounded to fit."""
    assert scale.bounds is not None
    low, high = scale.bounds
    if scale.is_whole:
        return integer_in(given, (int(low), int(high)), name)
    if given is None:
        raise Invalid(f"no score for {name}")
    if isinstance(given, bool) or not isinstance(given, int | Decimal) or not Decimal(given).is_finite():
        raise Invalid(f"{name} is not a number")
    if not Decimal(str(low)) <= given <= Decimal(str(high)):
        raise Invalid(f"{name} is outside {low} to {high}")
    if (value := as_value(Decimal(given))) is None:
        raise Invalid(f"{name} has more than 15 digits")
    if not scale.admits(value):
        raise Invalid(f"{name} is not {scale.describe()}")
    return value


def _scores_in(text: str, scale: str) -> list[int]:
    """Numbers that follow a word for a score, are marked off as one, or stand alone on a line."""
    forms = (
        rf"(?:{re.escape(scale)}|{_BEFORE_SCORE})(?:\W|\b(?:it|this|an?|is|of|as|at)\b){{0,12}}{_NUMBER}",
        rf"{_NUMBER} ?(?:/ ?\d|out of)",
        rf"(?:^|[\[*>])[ \t]*{_NUMBER}[ \t.]*(?:$|[\]*<]| - )",
    )
    return [int(number) for form in forms for number in re.findall(form, text, re.IGNORECASE | re.MULTILINE)]
