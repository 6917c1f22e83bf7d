"""One request as a simulated judge sees it, and scores written out as the reply that its instrument asks for."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from msgspec.structs import replace

from earmark.analysis.instruments.kind import Kind
from earmark.analysis.instruments.parsing import Invalid, PatternTimeout, Score
from earmark.analysis.instruments.table import kind_of
from earmark.dispatcher.rehearsal.patterns import spellings
from earmark.dispatcher.simulator import Fault, Question
from earmark.ledger.design import Instrument, Value
from earmark.ledger.format.cells import Cell, UnitFacts

CRITIQUE = json.dumps(
    {"verdict": "simulated", "findings": [{"blocking": False, "text": "A simulated critic reads nothing."}]}
)


@dataclass(frozen=True)
class Task:
    cell: Cell
    question: Question
    tries: int  # at this cell, this one included
    instrument: Instrument | None = None  # the critic has none
    covariates: dict[str, object] = field(default_factory=dict)
    shown: tuple[str, ...] = ()  # of a choice: the arms, in the order of their slots
    units: Mapping[UnitFacts, bool] = field(default_factory=dict)  # of an annotation: whether each is scored
    scores: tuple[Score, ...] = ()  # what the seeded judge would give

    def reply(self, value_of: Callable[[Score], Value] = lambda score: score.value) -> str:
        """The seeded judge's reply, or one of the same form with each score's value replaced."""
        if self.instrument is None:
            return CRITIQUE
        kind = kind_of(self.instrument, self.cell.instrument, self.shown, self.units)
        return example_reply(kind, [replace(score, value=value_of(score)) for score in self.scores])


Judge = Callable[[Task], str]
Faults = Callable[[Task], Fault | None]


def example_reply(kind: Kind[Any], scores: Sequence[Score]) -> str:
    if (pattern := kind.instrument.pattern) is not None:
        tries = kind.captures(scores)
        bare = (values for values in tries if isinstance(values, str))
        for text in chain(*(spellings(pattern, values) for values in tries), bare):
            with suppress(Invalid, PatternTimeout):
                if [score.value for score in kind.read(text)] == [score.value for score in scores]:
                    return text
    return kind.write(scores)
