"""One request as a simulated judge sees it, the reply that its instrument asks for, and some ready-made judges."""

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain
from math import exp, log
from random import Random
from typing import Any

from msgspec.structs import replace

from earmark.analysis.instruments.kind import Kind
from earmark.analysis.instruments.parsing import Invalid, PatternTimeout, Score
from earmark.analysis.instruments.table import kind_of
from earmark.dispatcher.rehearsal.patterns import spellings
from earmark.dispatcher.simulator import Fault, Question
from earmark.ledger.design import Instrument, Value
from earmark.ledger.design.forms import fill_form
from earmark.ledger.format.cells import Cell, UnitFacts

CRITIQUE = json.dumps(
    {"verdict": "simulated", "findings": [{"blocking": False, "text": "A simulated critic reads nothing."}]}
)

_WORDS = "a an and as at be but by for from has in is it more not of on one or so some that the this to was with"
_LENGTH_BIAS = 3.0  # log odds for each factor of e in length, so a text twice as long wins 8 times in 9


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
    lengths: Mapping[str, int] = field(default_factory=dict)  # in characters, by field or writer
    words: int = 0  # of a generation: about how many the seeded writer gives
    seed: int = 0

    def random(self) -> Random:
        """It follows from the seed and the cell alone, and so not from the order of calls."""
        return Random(f"{self.seed} {self.cell.id}")

    def text(self, words: int | None = None) -> str:
        """A seeded text that means nothing, of between half and one and a half times so many words."""
        random = self.random()
        count = round((words or self.words) * random.uniform(0.5, 1.5))
        return " ".join(["Simulated:", *random.choices(_WORDS.split(), k=max(1, count - 1))]) + "."

    def reply(self, value_of: Callable[[Score], Value] = lambda score: score.value) -> str:
        """The seeded judge's reply, or one of the same form with each score's value replaced."""
        if self.instrument is None:
            return CRITIQUE
        if self.instrument.generates:
            return self.text()
        kind = kind_of(self.instrument, self.cell.instrument, self.shown, self.units)
        return example_reply(kind, [replace(score, value=value_of(score)) for score in self.scores])


Judge = Callable[[Task], str]
Faults = Callable[[Task], Fault | None]


def example_reply(kind: Kind[Any], scores: Sequence[Score]) -> str:
    if kind.instrument.form is not None:
        return _filled_form(kind, scores)
    if (pattern := kind.instrument.pattern) is not None:
        tries = kind.captures(scores)
        bare = (values for values in tries if isinstance(values, str))
        for text in chain(*(spellings(pattern, values) for values in tries), bare):
            with suppress(Invalid, PatternTimeout):
                if [score.value for score in kind.read(text)] == [score.value for score in scores]:
                    return text
    return kind.write(scores)


def _filled_form(kind: Kind[Any], scores: Sequence[Score]) -> str:
    instrument = kind.instrument
    if isinstance(scores[0].value, str):
        unstructured = dataclasses.replace(kind, instrument=replace(instrument, structured=False))
        return fill_form(instrument.form, {instrument.form_slots()[0]: unstructured.write(scores)})
    return fill_form(instrument.form, {score.measure: f"{Decimal(str(score.value)):f}" for score in scores})


def writes_about(words: int) -> Judge:
    """A writer whose texts vary around this many words. One that passes the seat's `max_tokens` is cut off."""
    return lambda task: task.text(words)


def likes_length(task: Task) -> str:
    """A judge of choices who mostly picks the longer text, whoever wrote it and whatever it says."""
    first, second = (log(max(1, task.lengths.get(arm, 1))) for arm in task.shown)
    chosen = task.shown[task.random().random() * (1 + exp(_LENGTH_BIAS * (second - first))) >= 1]
    return task.reply(lambda _: chosen)
