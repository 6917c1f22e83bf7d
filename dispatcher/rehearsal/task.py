"""One request as a simulated judge sees it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from earmark.analysis.instruments.parsing import Score
from earmark.dispatcher.rehearsal.replies import CRITIQUE, annotation_reply, choice_reply, rating_reply
from earmark.dispatcher.simulator import Fault, Question
from earmark.ledger.design import Annotation, Choice, Instrument, Rating
from earmark.ledger.format.cells import Cell, UnitFacts


@dataclass(frozen=True)
class Task:
    cell: Cell
    question: Question
    tries: int  # at this cell, this one included
    instrument: Instrument | None = None  # the critic has none
    covariates: dict[str, object] = field(default_factory=dict)
    shown: tuple[str, ...] = ()  # of a choice: the arms, in the order of their slots
    units: dict[UnitFacts, bool] = field(default_factory=dict)  # of an annotation: whether each is scored
    scores: tuple[Score, ...] = ()  # what the seeded judge would give

    def reply(self, value_of: Callable[[Score], int | str] = lambda score: score.value) -> str:
        """The seeded judge's reply, or one of the same form with each score's value replaced."""
        scores = [replace(score, value=value_of(score)) for score in self.scores]
        match self.instrument:
            case Rating():
                return rating_reply(self.instrument, scores)
            case Choice():
                return choice_reply(self.instrument, self.shown, scores[0])
            case Annotation():
                return annotation_reply(self.instrument, self.units, scores)
        return CRITIQUE


Judge = Callable[[Task], str]
Faults = Callable[[Task], Fault | None]
