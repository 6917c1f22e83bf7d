"""A label: one of the categories that the instrument lists."""

import json
import re
from collections.abc import Sequence
from typing import Any

from earmark.analysis.instruments.kind import Joiner, Kind, object_schema
from earmark.analysis.instruments.parsing import Score
from earmark.analysis.instruments.verdicts import is_lenient, read_label
from earmark.ledger.design import Classification

_KEY_IN_FORM = re.compile(r'"([^"]+)"\s*:\s*"?\{label\}')
_OTHER_KEYS = ("answer", "verdict", "class", "category")


class LabelKind(Kind[Classification]):
    def read(self, answer: str) -> tuple[Score, ...]:
        if is_lenient(self) and self.instrument.pattern is None and answer.strip().lower() in ("true", "false"):
            answer = self.instrument.category_of(answer)
        return (Score(self.name, read_label(self, answer, self.instrument.answers, self._key(answer))),)

    def _key(self, answer: str) -> str:
        """Under a key that nobody asked for, true might mean either yes or no."""
        if not is_lenient(self):
            return "label"
        if (asked := _KEY_IN_FORM.search(self.instrument.form or "")) and f'"{asked[1]}"' in answer:
            return asked[1]
        present = {key for key in ("label", self.name, *_OTHER_KEYS) if re.search(rf'"{re.escape(key)}"\s*:', answer)}
        return present.pop() if len(present) == 1 else "label"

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

    def task(self, joined: Joiner) -> tuple[str, str]:
        labels = self.instrument.labels
        details = f", valued {joined(list(map(str, labels.values())))}" if isinstance(labels, dict) else ""
        return f"give one of the labels {joined(self.instrument.answers)}", details
