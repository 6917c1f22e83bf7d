"""A rating: an integer on each scale."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from earmark.analysis.instruments.kind import Kind, object_schema
from earmark.analysis.instruments.parsing import Score, compiled, integer_in
from earmark.analysis.instruments.verdicts import read_numbers
from earmark.ledger.design import Rating

_NUMBER = r"(?<![\w.-])(-?\d{1,9})(?:\.0+)?(?!\w|[.,]\d)"
_BEFORE_SCORE = r"scored?|rating|rated?|grade|give|say|answer|verdict"


class RatingKind(Kind[Rating]):
    def read(self, answer: str) -> tuple[Score, ...]:
        scales = self.instrument.scales
        given = read_numbers(self, answer, tuple(scales))
        return tuple([Score(name, integer_in(given.get(name), bounds, name)) for name, bounds in scales.items()])

    def write(self, scores: Sequence[Score]) -> str:
        return json.dumps({score.measure: score.value for score in scores})

    def schema(self) -> dict[str, Any]:
        return object_schema({name: {"type": "integer"} for name in self.instrument.scales})

    def captures(self, scores: Sequence[Score]) -> Sequence[Mapping[str, str] | str]:
        texts = {score.measure: str(score.value) for score in scores}
        if compiled(self.instrument.pattern).groupindex:
            return [texts]
        return [self.write(scores)] if len(texts) > 1 else [*texts.values(), self.write(scores)]

    def seems_answered(self, text: str) -> bool:
        scales = self.instrument.scales.items()
        return all(any(low <= n <= high for n in _scores_in(text, name)) for name, (low, high) in scales)


def _scores_in(text: str, scale: str) -> list[int]:
    """Numbers that follow a word for a score, are marked off as one, or stand alone on a line."""
    forms = (
        rf"(?:{re.escape(scale)}|{_BEFORE_SCORE})(?:\W|\b(?:it|this|an?|is|of|as|at)\b){{0,12}}{_NUMBER}",
        rf"{_NUMBER} ?(?:/ ?\d|out of)",
        rf"(?:^|[\[*>])[ \t]*{_NUMBER}[ \t.]*(?:$|[\]*<]| - )",
    )
    return [int(number) for form in forms for number in re.findall(form, text, re.IGNORECASE | re.MULTILINE)]
