"""Readings that stand in for answers, where an answer might quote something that is withheld.

A reader of the bundle cannot check them, and `verify` says how many scores rest on them.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from earmark.analysis.bundle.files import READINGS
from earmark.analysis.instruments.critique import Critique
from earmark.analysis.instruments.parsing import Score
from earmark.analysis.instruments.reader import ParsedAnswer, Reader
from earmark.analysis.instruments.reasoning import split_reasoning
from earmark.analysis.instruments.table import kind_of
from earmark.analysis.state.replay import Replay
from earmark.ledger.design import CRITIC_STAGE, TIE, Instrument
from earmark.ledger.errors import BrokenLog
from earmark.ledger.format.cells import Cell, read_cells
from earmark.ledger.format.chain import Entry
from earmark.ledger.format.events import Amended, Frozen, Registration
from earmark.ledger.rules.attempt import Attempt
from earmark.ledger.rules.sharing import shared

_TOKEN = re.compile(r"\w+|\S", re.ASCII)
_NOT_LITERAL = re.compile(r"\\[A-Za-z]|\d")
_WRAPPING = "```json ``` ** ** . {}"


def is_bare(answer: bytes, reading: ParsedAnswer, instrument: Instrument) -> bool:
    """Every word, number and sign must be accounted for, once, by the scores or by the published reply form."""
    weighted = instrument.weighted_measures()
    allowed = [_WRAPPING, _NOT_LITERAL.sub(" ", instrument.pattern or ""), instrument.form or ""]
    allowed += (f'"{score.measure}": {score.value},' for score in reading.scores if score.measure not in weighted)
    allowed += kind_of(instrument).syntax(reading.scores)
    return reading.reason is None and _tokens(answer.decode(errors="replace")) <= _tokens(" ".join(allowed))


def _tokens(text: str) -> Counter[str]:
    return Counter(_TOKEN.findall(text.lower()))


_WITHHELD_TEXT = "[withheld]"
# Some servers leave a model's reasoning in its answer, at times with only the closing tag.
_REASONING_TAG = re.compile(rb"[<\[]/?(?:think|thinking|thought|reasoning)[>\]]", re.IGNORECASE)


def _holds_reasoning(answer: bytes) -> bool:
    return bool(_REASONING_TAG.search(answer) or split_reasoning(answer.decode(errors="replace"))[0])


class StatedReading(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """It holds from registration `since` until the next one stated. The freeze is registration 0."""

    since: int
    scores: tuple[Score, ...] = ()
    reason: str | None = None
    critique: Critique | None = None
    length: tuple[int, int] | None = None


class ReadingLine(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """An attempt whose answer is left out. A gateway's call has no reading."""

    attempt: int
    readings: tuple[StatedReading, ...]


class Readings:
    def __init__(self, lines: Iterable[ReadingLine] = ()) -> None:
        self.by_attempt = {line.attempt: shared(line.readings) for line in lines}
        self._registrations: list[Registration] = []

    def note(self, entry: Entry) -> None:
        """Give it each event of the chain, once."""
        if self.by_attempt and isinstance(entry.event, Frozen | Amended):
            self._registrations.append(entry.event.registration)

    def under(self, registration: Registration) -> Callable[[Attempt], ParsedAnswer | None]:
        number = self._registrations.index(registration) if self.by_attempt else 0

        def reading(attempt: Attempt) -> ParsedAnswer | None:
            if (stated := self.by_attempt.get(attempt.number)) is None:
                return None
            if not (held := [one for one in stated if one.since <= number]):
                raise BrokenLog(f"{READINGS} has no reading of attempt {attempt.number} under registration {number}")
            return shared(
                ParsedAnswer(
                    held[-1].scores,
                    held[-1].reason,
                    held[-1].critique,
                    (attempt.model, attempt.provider),
                    held[-1].length,
                )
            )

        return reading

    def write(self, path: Path) -> None:
        with path.open("xb") as file:
            file.writelines(msgspec.json.encode(ReadingLine(*line)) + b"\n" for line in self.by_attempt.items())


def read_readings(lines: Iterable[bytes]) -> Iterator[ReadingLine]:
    decode = msgspec.json.Decoder(ReadingLine).decode
    for number, line in enumerate(lines, 1):
        try:
            yield decode(line)
        except ValueError as error:
            raise BrokenLog(f"{READINGS}, line {number}, is not well formed: {error}") from None


def stand_ins(replay: Replay, *, only_reasoning: bool) -> Iterator[ReadingLine]:
    """For every answer that holds more than its verdict, or with `only_reasoning` a block of reasoning.

    Also for those that the source already lacks.
    """
    for attempt, readers in _replies(replay):
        answer, bare = replay.answers.of(attempt), False
        if answer is not None and (not answer.strip() or (only_reasoning and not _holds_reasoning(answer))):
            continue
        stated: list[StatedReading] = []
        for number, reader, cell in readers:
            reading = reader.read(cell, attempt)
            if answer and not bare and (instrument := reader.design.instruments.get(cell.instrument)):
                bare = is_bare(answer, reading, instrument)
            one = StatedReading(
                number, reading.scores, reading.reason, _without_words(reading.critique), reading.length
            )
            if not stated or structs.replace(stated[-1], since=number) != one:
                stated.append(one)
        if not bare:
            yield ReadingLine(attempt.number, tuple(stated))


def check_possible(replay: Replay, readings: Readings) -> None:
    """A stated reading is taken on trust, but it must be one that some reply could have."""
    unmatched = set(readings.by_attempt)
    for attempt, readers in _replies(replay) if unmatched else ():
        if attempt.number in unmatched:
            unmatched.remove(attempt.number)
            if not all(_is_possible(reader, cell, reader.read(cell, attempt)) for _, reader, cell in readers):
                raise BrokenLog(f"{READINGS}: no reply could give the scores of attempt {attempt.number}")
    if unmatched:
        raise BrokenLog(f"{READINGS} names attempt {min(unmatched)}, which has no reply")


def _is_possible(reader: Reader, cell: Cell, reading: ParsedAnswer) -> bool:
    if reading.reason is not None or cell.stage == CRITIC_STAGE:
        return not reading.scores
    if reader.design.instruments[cell.instrument].generates:
        return not reading.scores and reading.length is not None and 1 <= reading.length[1] <= reading.length[0]
    scales = reader.design.scales_of(cell.instrument, cell.condition)
    given = [(score.unit, score.measure) for score in reading.scores]
    weighted = reader.design.instruments[cell.instrument].weighted_measures()
    if given != reader.expected(cell) + [(None, measure) for measure in weighted if (None, measure) in given]:
        return False
    scales |= {measure: structs.replace(scales[scale], step=0) for measure, scale in weighted.items()}
    grades = reader.design.instruments[cell.instrument].verdicts or {}
    for score in reading.scores:
        sizes = {abs(grade) for grade in grades.values() if (grade == 0) == (score.value == TIE)}
        if score.strength not in sizes if grades else score.strength is not None:
            return False
    return all(scales[score.measure].admits(score.value) for score in reading.scores)


def _replies(replay: Replay) -> Iterator[tuple[Attempt, list[tuple[int, Reader, Cell]]]]:
    """Each attempt that has a reply, with the number, reader and cell of each registration that may read it."""
    experiment = replay.experiment
    registered: list[tuple[Reader, dict[str, Cell]]] = []
    for registration in experiment.registrations:
        cells = {cell.id: cell for cell in read_cells(experiment.chain, registration)}
        if registered and cells == registered[-1][1]:  # most amendments change no cell
            cells = registered[-1][1]
        registered.append((Reader(experiment.chain, registration, replay.answers), cells))
    for attempt in experiment.attempts.records():
        if attempt.answer:
            name, own = attempt.cell.id, attempt.cell
            # Any amendment rewords the critic's brief, and its reply still counts for the design as frozen.
            found = (
                (n, reader, own if own.stage == CRITIC_STAGE and own.seat in reader.design.seats else cells.get(name))
                for n, (reader, cells) in enumerate(registered)
            )
            yield attempt, [(n, reader, cell) for n, reader, cell in found if cell is not None]


def _without_words(critique: Critique | None) -> Critique | None:
    """Which findings block still decides what may be sent."""
    if critique is None:
        return None
    return Critique(_WITHHELD_TEXT, tuple(structs.replace(one, text=_WITHHELD_TEXT) for one in critique.findings))
