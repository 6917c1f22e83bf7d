"""Reading a stored reply under the rules of a design. It is done at replay, so a change of rules costs nothing."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal, Protocol, runtime_checkable

from msgspec import Struct, structs

from earmark.analysis.instruments.critique import Critique, read_critique
from earmark.analysis.instruments.kind import Kind
from earmark.analysis.instruments.labels import labels_of
from earmark.analysis.instruments.parsing import Invalid, PatternTimeout, Score
from earmark.analysis.instruments.reasoning import split_reasoning
from earmark.analysis.instruments.table import kind_of
from earmark.analysis.instruments.verdicts import is_lenient
from earmark.analysis.instruments.weighted import weighted_scores
from earmark.ledger.design import CRITIC_STAGE, Scale, Seat
from earmark.ledger.design.seats import public_name
from earmark.ledger.format import events
from earmark.ledger.format.cells import Cell, ItemFacts, encode_exactly, read_items, shown_units
from earmark.ledger.format.chain import Chain
from earmark.ledger.format.events import Registration
from earmark.ledger.rules.attempt import Attempt

WITHHELD = "the answer is withheld"
UNREAD = "the pattern ran out of time, so the reply cannot be checked here"

REFUSED = "a refusal: the judge declined to answer"

_FINISH_PROBLEMS = {
    "length": "cut off at the token limit",
    "content_filter": "stopped by a content filter",
    "refused": REFUSED,  # the answer holds the words of the refusal
}
_SHORT_ANSWERS_KEPT = 20_000
_SHORT_ANSWER_BYTES = 100

Served = tuple[str | None, str | None]
"""The model and the provider that a reply names."""

_WHOLE_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,9})")


class ParsedAnswer(Struct, frozen=True, cache_hash=True, gc=False):
    scores: tuple[Score, ...] = ()
    reason: str | None = None  # why it is invalid
    critique: Critique | None = None
    served: Served = (None, None)
    length: tuple[int, int] | None = None  # the characters and words of a generated text

    @property
    def state(self) -> Literal["valid", "invalid", "unread"]:
        return "valid" if self.reason is None else "unread" if self.reason == UNREAD else "invalid"

    @property
    def is_withheld(self) -> bool:
        return self.reason == WITHHELD


@runtime_checkable
class StatesReadings(Protocol):
    """A bundle, which may give an answer's reading in its place."""

    def stated_readings(self, registration: Registration) -> Callable[[Attempt], ParsedAnswer | None]: ...


def identity_problem(seat: Seat, attempt: Attempt) -> str | None:
    model = attempt.model
    named = model is None or model == seat.model or attempt.stands_for_model == seat.model or model in seat.aliases
    if model is not None and not named and public_name(model) not in seat.aliases:
        return f"wrong model: answered by {model}, not {seat.model} or one of its aliases"
    if seat.pin is None or attempt.provider is None or attempt.stands_for_pin == seat.pin:
        return None
    if _provider_key(attempt.provider) in map(_provider_key, (seat.pin, *seat.pin_aliases)):
        return None
    return f"wrong provider: served by {attempt.provider}, not the pinned {seat.pin}"


def _provider_key(name: str) -> str:
    """A reply names "Amazon Bedrock" where the pin is "amazon-bedrock/us"."""
    return re.sub(r"[\W_]", "", name.partition("/")[0].casefold())


class Answers:
    """The text of each attempt's answer."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self.some_unread = False  # a pattern ran out of time on one, under any registration

    def of(self, attempt: Attempt) -> bytes | None:
        """Of an attempt that has a reply. None if it is withheld."""
        content = self._chain.content(attempt.answer, attempt.outcome_seq)
        return None if content is None else content.data

    def probabilities_of(self, attempt: Attempt) -> bytes | None:
        content = attempt.probabilities and self._chain.content(attempt.probabilities, attempt.outcome_seq)
        return content.data if content else None

    def text_of(self, attempt: Attempt) -> str | None:
        """As later prompts show it. Reasoning and blank lines around the text would tell the writers apart."""
        return None if (answer := self.of(attempt)) is None else _as_shown(answer)


def _as_shown(answer: bytes) -> str:
    return split_reasoning(answer.decode(errors="replace"))[1].strip()


class Reader:
    def __init__(self, chain: Chain, registration: Registration, answers: Answers) -> None:
        self.chain = chain
        self._answers = answers
        self.registration = registration
        self.design = registration.design
        self._short: dict[tuple[str, str, str, Served, bytes], ParsedAnswer] = {}  # short replies repeat word for word

    @cached_property
    def items(self) -> dict[str, ItemFacts]:
        return read_items(self.chain, self.registration)

    @cached_property
    def _stated(self) -> Callable[[Attempt], ParsedAnswer | None]:
        chain = self.chain
        return chain.stated_readings(self.registration) if isinstance(chain, StatesReadings) else lambda _: None

    @property
    def rules(self) -> bytes:
        """All that a reading depends on, besides its cell and attempt."""
        design, items, parser = self.design, self.registration.items, self.registration.parser
        names = {name: (seat.model, seat.aliases, seat.pin, seat.pin_aliases) for name, seat in design.seats.items()}
        units = {stage.name: (stage.scored, stage.shown) for stage in design.stages}
        asks = design.failures.ask_again
        return encode_exactly([names, design.instruments, design.every_condition, units, items, parser, asks])

    def read(self, cell: Cell, attempt: Attempt) -> ParsedAnswer:
        served = attempt.model, attempt.provider
        problem = identity_problem(self.design.seats[cell.seat], attempt) or self._finish_problem(cell, attempt)
        if problem is not None:
            return ParsedAnswer(reason=problem, served=served)
        if (answer := self._answers.of(attempt)) is None:
            return self._stated(attempt) or ParsedAnswer(reason=WITHHELD, served=served)
        instrument = self.design.instruments.get(cell.instrument)
        if instrument is not None and instrument.weighted:
            return self._parse(cell, answer, served, self._answers.probabilities_of(attempt))
        if len(answer) > _SHORT_ANSWER_BYTES or (instrument is not None and instrument.units is not None):
            return self._parse(cell, answer, served)
        key = (cell.instrument, cell.condition, cell.order, served, answer)
        if (reading := self._short.get(key)) is None:
            reading = self._parse(cell, answer, served)
            if len(self._short) < _SHORT_ANSWERS_KEPT:
                self._short[key] = reading
        return reading

    def _finish_problem(self, cell: Cell, attempt: Attempt) -> str | None:
        if attempt.finish == "refusal" and self.registration.parser >= 2:
            return REFUSED
        one_token = attempt.finish == "length" and attempt.max_tokens == 1 and cell.stage != CRITIC_STAGE
        if one_token and not self.design.instruments[cell.instrument].generates and is_lenient(kind := self.kind(cell)):
            token = self._answers.of(attempt)
            if token is None or is_whole_answer(kind, token.decode(errors="replace")):
                return None
        problem = _FINISH_PROBLEMS.get(attempt.finish or "")
        if problem is None and attempt.finish != "stop" and self.registration.parser >= 2:
            return f"not known to be a whole answer: its finish is {attempt.finish or 'not given'}"
        return problem

    @cached_property
    def _current(self) -> "Reader | None":
        """The same design under the current parser, where that is another and the replies are all at hand."""
        if self.registration.parser >= events.PARSER or isinstance(self.chain, StatesReadings):
            return None
        return Reader(self.chain, structs.replace(self.registration, parser=events.PARSER), Answers(self.chain))

    def is_read_otherwise_now(self, cell: Cell, attempt: Attempt, reading: ParsedAnswer | None) -> bool:
        """Whether the current parser would give other scores than `reading`, which is this reader's."""
        if self._current is None or reading is None or reading.reason == UNREAD:
            return False
        current = self._current.read(cell, attempt)
        return current.reason != UNREAD and current.scores != reading.scores

    def _parse(self, cell: Cell, answer: bytes, served: Served, probabilities: bytes | None = None) -> ParsedAnswer:
        try:
            if not (text := answer.decode(errors="replace")).strip():
                raise Invalid("an empty reply")
            if cell.stage == CRITIC_STAGE:
                return ParsedAnswer(critique=read_critique(text, self.registration.parser), served=served)
            if self.design.instruments[cell.instrument].generates:
                if not (text := _as_shown(answer)):
                    raise Invalid("reasoning with no text after it")
                return ParsedAnswer(served=served, length=(len(text), len(text.split())))
            scores = (kind := self.kind(cell)).read(text)
            if kind.instrument.weighted:
                scores += tuple(weighted_scores(kind, answer, scores, probabilities))
        except Invalid as invalid:
            return ParsedAnswer(reason=str(invalid), served=served)
        except PatternTimeout:
            self._answers.some_unread = True
            return ParsedAnswer(reason=UNREAD, served=served)
        return ParsedAnswer(scores, served=served)

    def kind(self, cell: Cell) -> Kind[Any]:
        design, instrument, units = self.design, self.design.instruments[cell.instrument], None
        shown = design.arms_of(instrument, cell.condition)[:: -1 if cell.order == "BA" else 1]
        if instrument.units is not None:
            units = shown_units(self.items[cell.item].units[instrument.units], design.stage(cell.stage))
        return kind_of(instrument, cell.instrument, shown, units, self.registration.parser)

    def expected(self, cell: Cell) -> list[tuple[str | None, str]]:
        return self.kind(cell).expected()


def is_whole_answer(kind: Kind[Any], token: str) -> bool:
    """With `max_tokens = 1` every reply is cut off. One is whole if it is an answer, and no other begins with it."""
    instrument, token = kind.instrument, token.strip()
    scales = list(instrument.scales_of(kind.name, kind.shown).values())
    if len(scales) != 1 or instrument.units is not None:
        return False
    if scales[0].categories:
        beginning = [label for label in instrument.answers if label.casefold().startswith(token.casefold())]
        return len(beginning) == 1 and labels_of(instrument.answers).named(token) is not None
    return _WHOLE_NUMBER.fullmatch(token) is not None and not _may_go_on(int(token), scales[0])


def _may_go_on(number: int, scale: Scale) -> bool:
    if scale.bounds is None:
        return True
    low, high = scale.bounds
    reach = -low if number < 0 else high
    return (abs(number) < reach and not scale.is_whole) or 0 < abs(number) * 10 <= reach
