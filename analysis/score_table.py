"""The tidy table: one row for each score that the design asks for, given or missing."""

import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct, field, structs

from analysis.marks import Mark, Setting
from analysis.missing import why_missing
from analysis.reading import Reader, Reading
from analysis.replay import Replay
from ledger.attempt import Attempt, Phase
from ledger.design import CRITIC_STAGE
from ledger.events import Imported
from ledger.plan import Cell, read_cells, required
from ledger.sharing import shared

_Answer = tuple[Cell, Attempt | None, str, Reading]
"""A cell, its latest attempt, its state, and its scores or why it has none."""


class ScoreRow(Struct, frozen=True, gc=False):
    item: str
    seat: str
    pass_: int = field(name="pass")
    measure: str
    value: int | str | None  # a choice's value is the arm's name
    reason: str | None = None  # why the value is missing
    state: str = "valid"
    stage: str = ""
    condition: str = ""
    instrument: str = ""
    unit: str | None = None
    order: str = ""
    slot: str | None = None
    evidence: tuple[str, ...] = ()
    cell: str | None = None
    attempt: int | None = None
    model: str | None = None
    provider: str | None = None
    imported: str | None = None  # the source, for ratings made elsewhere


decode_rows = msgspec.json.Decoder(list[ScoreRow]).decode

SCORE_COLUMNS = ScoreRow.__struct_encode_fields__


def score_rows(replay: Replay, *, as_frozen: bool = False) -> Iterator[ScoreRow]:
    return (ScoreRow(*_columns(mark, mark.setting.evidence)) for mark in score_marks(replay, as_frozen=as_frozen))


def flat(mark: Mark) -> tuple[object, ...]:
    """Under SCORE_COLUMNS, for a table that has no lists: span ids are separated by spaces."""
    return _columns(mark, " ".join(mark.setting.evidence))


def flat_row(row: ScoreRow) -> tuple[object, ...]:
    return tuple(" ".join(value) if type(value) is tuple else value for value in structs.astuple(row))


def _columns(mark: Mark, evidence: object) -> tuple[Any, ...]:
    of = mark.setting
    return (
        *(mark.item, of.seat, of.pass_, of.measure, mark.value, of.reason, of.state, of.stage, of.condition),
        *(of.instrument, of.unit, of.order, of.slot, evidence, mark.cell, mark.attempt, of.model, of.provider),
        of.imported,
    )


def mark_of(row: ScoreRow) -> Mark:
    """Of a score that was imported, or copied from an earlier experiment."""
    setting = Setting(
        *(row.stage, row.condition, row.seat, row.pass_, row.order, None, row.instrument, row.state, row.reason),
        *(row.model, row.provider, row.unit, row.measure, row.slot, row.evidence, row.imported),
    )
    return Mark(sys.intern(row.item), row.value, None, shared(setting))


def score_marks(replay: Replay, *, as_frozen: bool = False) -> Iterator[Mark]:
    """By default, the cells and parser rules in force. Superseded cells are never among them."""
    experiment, reader = replay.experiment, replay.reader
    if as_frozen and len(experiment.registrations) > 1:
        reader = Reader(experiment.chain, experiment.registrations[0], replay.answers)
        cells = read_cells(experiment.chain, reader.registration)
        answers = (_answer_as_frozen(replay, reader, cell) for cell in cells)
    else:
        answers = (_answer(replay, number, cell) for number, cell in experiment.cells.numbered())
    for cell, attempt, state, reading in answers:
        if cell.stage == CRITIC_STAGE:
            continue
        item, number = sys.intern(cell.item), None if attempt is None else attempt.number
        asked = cell.stage, cell.condition, cell.seat, cell.pass_, cell.order, cell.revision, cell.instrument
        served = (None, None) if attempt is None else (attempt.model, attempt.provider)
        blanks = () if reading.reason is None else tuple(reader.expected(cell))
        for value, setting in _settings((*asked, state, reading.reason, *served), reading, blanks):
            yield Mark(item, value, number, setting)
    yield from map(mark_of, imported_rows(replay))


def imported_rows(replay: Replay) -> Iterator[ScoreRow]:
    experiment = replay.experiment
    for entry in experiment.history:
        if isinstance(entry.event, Imported):
            yield from decode_rows(required(experiment.chain, entry.event.scores, entry.seq).data)


def _answer(replay: Replay, number: int, cell: Cell) -> _Answer:
    experiment, state = replay.experiment, replay.state_at(number, cell)
    attempt = experiment.attempts[latest] if (latest := experiment.latest.place(number)) else None
    reading = replay.reading_at(number) if state == "valid" else None
    return cell, attempt, state, reading or Reading(reason=why_missing(replay, cell.id, cell, state))


def _answer_as_frozen(replay: Replay, reader: Reader, cell: Cell) -> _Answer:
    attempt, state = replay.experiment.latest.find(cell_id := cell.id), replay.state(cell_id, cell)
    if attempt is not None and attempt.phase is Phase.RESPONDED and not replay.experiment.pass_dropped(cell):
        reading = reader.read(cell, attempt)
        return cell, attempt, "valid" if reading.reason is None else "invalid", reading
    return cell, attempt, state, Reading(reason=why_missing(replay, cell_id, cell, state))


@lru_cache(maxsize=4096)
def _settings(
    of_cell: tuple[Any, ...], reading: Reading, blanks: tuple[tuple[str | None, str], ...]
) -> list[tuple[int | str | None, Setting]]:
    """Each score's value and setting. `of_cell` is the fields of a setting up to its unit."""
    given = [(one.value, (*of_cell, one.unit, one.measure, one.slot, one.evidence)) for one in reading.scores]
    missing = [(None, (*of_cell, *blank)) for blank in blanks]
    scores: list[tuple[int | str | None, tuple[Any, ...]]] = [*given, *missing]
    return [(value, shared(Setting(*setting))) for value, setting in scores]
