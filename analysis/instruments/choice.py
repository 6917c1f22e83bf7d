"""A choice between two arms, decoded from the slot that was named back to the arm that stood there."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from earmark.analysis.instruments.kind import Kind, object_schema
from earmark.analysis.instruments.parsing import Invalid, Score, captured, json_object
from earmark.ledger.design import TIE, Choice

# A line end, or punctuation that does not run on into a word as in "A's", "A-list" or "A.I.".
_VERDICT_ENDS = r"(?=[ \t]*(?:$|[\r\n;:,]|[^\w\s](?!\w))|[ \t]+[^\w\s])"
_CLAUSE_BREAK = re.compile(r"[\r\n.,;:!?/|&]+(?:[ \t]*(?:or|and)\b)?|[(-][ \t]*(?:or|and)\b")
_BEFORE_CHOICE = r"answer|verdict|choice|choose|winner|prefer|pick|better"


class ChoiceKind(Kind[Choice]):
    def read(self, answer: str) -> tuple[Score, ...]:
        instrument = self.instrument
        verdict: object
        if instrument.structured:
            verdict = json_object(answer).get("choice")
        elif instrument.pattern is not None:
            verdict = captured(instrument.pattern, answer)
        else:
            verdict = _leading_verdict(instrument.verdicts, answer.strip())
        if verdict not in instrument.verdicts:
            raise Invalid(f"the verdict is not {' or '.join(instrument.verdicts)}")
        position = instrument.verdicts.index(verdict)
        return (Score(self.name, (*self.shown, TIE)[position], slot=("A", "B", None)[position]),)

    def write(self, scores: Sequence[Score]) -> str:
        label = self.instrument.verdicts[(*self.shown, TIE).index(str(scores[0].value))]
        return json.dumps({"choice": label}) if self.instrument.structured else label

    def schema(self) -> dict[str, Any]:
        return object_schema({"choice": {"type": "string", "enum": list(self.instrument.verdicts)}})

    def syntax(self, scores: Sequence[Score]) -> list[str]:
        return ['"choice": ""', *self.instrument.verdicts]

    def seems_answered(self, text: str) -> bool:
        label = rf"(?<![\w'])({'|'.join(map(re.escape, self.instrument.verdicts))})(?![\w'])"
        named = set(re.findall(rf"{label}(?!(?<=A) (?!is|was|wins)[a-z])", text))  # "A" is also an article
        return len(named) == 1 or bool(re.search(rf"(?i:{_BEFORE_CHOICE})\b[^.\n]{{0,20}}?{label}", text))


@lru_cache(maxsize=64)
def _leading(verdicts: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(f"(?:{'|'.join(map(re.escape, sorted(verdicts, key=len, reverse=True)))}){_VERDICT_ENDS}")


def _leading_verdict(verdicts: tuple[str, ...], answer: str) -> str | None:
    if (match := _leading(verdicts).match(answer)) is None:
        return None
    # The other label may be mentioned in a reason, but not stand as a clause of its own.
    clauses = {clause.strip(" \t*()-") for clause in _CLAUSE_BREAK.split(answer[match.end() :])}
    if clauses.intersection(verdicts) - {match[0]}:
        raise Invalid("conflicting verdicts")
    return match[0]
