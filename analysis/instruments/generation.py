"""A writer's reply. Any whole text is valid, and it gives no score."""

from collections.abc import Sequence
from typing import Any

from earmark.analysis.instruments.kind import Joiner, Kind
from earmark.analysis.instruments.parsing import Score
from earmark.ledger.design.instruments import Generation


class GenerationKind(Kind[Generation]):
    def read(self, answer: str) -> tuple[Score, ...]:
        return ()

    def write(self, scores: Sequence[Score]) -> str:
        return "A text."

    def schema(self) -> dict[str, Any]:
        return {"type": "string"}

    def task(self, joined: Joiner) -> tuple[str, str]:
        return "write a text", ""
