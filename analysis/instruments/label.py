"""A label: one of the categories that the instrument lists."""

import json
import re
from collections.abc import Sequence
from typing import Any

from earmark.analysis.instruments.kind import Kind, object_schema
from earmark.analysis.instruments.parsing import Score
from earmark.analysis.instruments.verdicts import read_label
from earmark.ledger.design import Classification


class LabelKind(Kind[Classification]):
    def read(self, answer: str) -> tuple[Score, ...]:
        return (Score(self.name, read_label(self, answer, self.instrument.answers, "label")),)

    def write(self, scores: Sequence[Score]) -> str:
        label = str(scores[0].value)
        return json.dumps({"label": label}) if self.instrument.structured else label

    def schema(self) -> dict[str, Any]:
        return object_schema({"label": {"type": "string", "enum": list(self.instrument.answers)}})

    def syntax(self, scores: Sequence[Score]) -> list[str]:
        return ['"label": ""']

    def seems_answered(self, text: str) -> bool:
        found = (re.search(rf"(?<!\w){re.escape(label)}(?!\w)", text, re.I) for label in self.instrument.answers)
        return sum(map(bool, found)) == 1
