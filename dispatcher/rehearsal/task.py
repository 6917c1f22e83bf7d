"""One request as a simulated judge sees it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from earmark.analysis.instruments.parsing import Score
from earmark.analysis.instruments.table import kind_of
from earmark.dispatcher.rehearsal.replies import CRITIQUE, example_reply
from earmark.dispatcher.simulator import Fault, Question
from earmark.ledger.design import Instrument, Value
from earmark.ledger.format.cells import Cell, UnitFacts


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
