"""What a kind of instrument must say about replies. Its keys and scales are in its design struct."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from earmark.analysis.instruments.parsing import Score
from earmark.ledger.design import Instrument
from earmark.ledger.format.cells import UnitFacts

Keys = TypeVar("Keys", bound=Instrument)
Joiner = Callable[[Sequence[str]], str]  # lists words in a sentence


@dataclass
class Kind(ABC, Generic[Keys]):
    """An instrument as one cell asks it."""

    instrument: Keys
    name: str
    shown: tuple[str, ...]  # the arms, in the order of their slots
    units: Mapping[UnitFacts, bool]  # those shown, each with whether it is scored
    parser: int  # published scores depend on it: to change a reading, raise `events.PARSER` and keep the old way

    @abstractmethod
    def read(self, answer: str) -> tuple[Score, ...]:
        """In the order of `expected`. Raises Invalid."""

    @abstractmethod
    def write(self, scores: Sequence[Score]) -> str:
        """A reply that gives these scores, where there is no pattern."""

    @abstractmethod
    def schema(self) -> dict[str, Any]:
        """Of a structured reply. Ranges are left to the parser, as not every provider takes one."""

    def expected(self) -> list[tuple[str | None, str]]:
        """The unit and measure of each score that a valid answer gives."""
        return [(None, measure) for measure in self.instrument.scales_of(self.name, self.shown)]

    def captures(self, scores: Sequence[Score]) -> Sequence[Mapping[str, str] | str]:
        """What a pattern might capture from such a reply: a text, or one for each named group."""
        return [self.write(scores)]

    def can_support(self, unit: str | None) -> bool:
        """Whether a valid reply can give the unit a score other than zero."""
        return True

    def syntax(self, scores: Sequence[Score]) -> list[str]:
        """What a reply of nothing but these scores may hold, besides their measures and values."""
        return []

    def seems_answered(self, text: str) -> bool:
        """A guess about an invalid reply, which only chooses the advice. No score ever comes from it."""
        return False

    def task(self, joined: Joiner) -> tuple[str, str]:
        """For a report's methods: the words after "asked to", and the details that may follow them."""
        return "answer the prompt", ""


def object_schema(properties: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
