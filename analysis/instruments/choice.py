"""A choice between two arms, decoded from the slot that was named back to the arm that stood there."""

import json
import re
from collections.abc import Sequence
from typing import Any

from earmark.analysis.instruments.kind import Joiner, Kind, object_schema
from earmark.analysis.instruments.parsing import Score
from earmark.analysis.instruments.verdicts import read_label
from earmark.ledger.design import TIE, Choice

_BEFORE_CHOICE = r"answer|verdict|choice|choose|winner|prefer|pick|better"


class ChoiceKind(Kind[Choice]):
    def read(self, answer: str) -> tuple[Score, ...]:
        instrument = self.instrument
        return (self.score_of(instrument.grades[read_label(self, answer, instrument.answers, "choice")]),)

    def score_of(self, grade: int) -> Score:
        position = 2 if grade == 0 else int(grade < 0)
        strength = abs(grade) if self.instrument.verdicts else None
        return Score(self.name, (*self.shown, TIE)[position], slot=("A", "B", None)[position], strength=strength)

    def write(self, scores: Sequence[Score]) -> str:
        wanted, grades = scores[0], self.instrument.grades
        naming = [label for label, grade in grades.items() if self.score_of(grade).value == wanted.value]
        label = min(naming, key=lambda label: abs(abs(grades[label]) - (wanted.strength or 0)))
        return json.dumps({"choice": label}) if self.instrument.structured else label

    def schema(self) -> dict[str, Any]:
        return object_schema({"choice": {"type": "string", "enum": list(self.instrument.answers)}})

    def syntax(self, scores: Sequence[Score]) -> list[str]:
        return ['"choice": ""', *self.instrument.answers]

    def seems_answered(self, text: str) -> bool:
        label = rf"(?<![\w'])({'|'.join(map(re.escape, self.instrument.answers))})(?![\w'])"
        named = set(re.findall(rf"{label}(?!(?<=A) (?!is|was|wins)[a-z])", text))  # "A" is also an article
        return len(named) == 1 or bool(re.search(rf"(?i:{_BEFORE_CHOICE})\b[^.\n]{{0,20}}?{label}", text))

    def task(self, joined: Joiner) -> tuple[str, str]:
        choice = self.instrument
        task = f"choose between {joined(self.shown)}" + ", two at a time" * (len(self.shown) > 2)
        task += f", each against {choice.baseline}" * bool(choice.baseline)
        grades = joined([f"{label} ({grade:+})" for label, grade in (choice.verdicts or {}).items()])
        orders = "in both orders" if choice.order == "both" else "in one order, set by a hash"
        details = f", shown {orders}, with {'a' if 0 in choice.grades.values() else 'no'} tie allowed"
        return task, details + f", by the graded verdicts {grades}" * bool(grades)
