"""The tidy table: one row for each score that the design asks for, given or missing."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct, field

from analysis.missing import why_missing
from analysis.reading import Reader, Reading
from analysis.replay import Replay
from ledger.attempt import Phase
from ledger.design import CRITIC_STAGE
from ledger.events import Imported
from ledger.plan import Cell, read_cells, required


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
_EVIDENCE = SCORE_COLUMNS.index("evidence")


def flat(row: ScoreRow) -> tuple[object, ...]:
    """Under SCORE_COLUMNS, for a table that has no lists: span ids are separated by spaces."""
    values = msgspec.structs.astuple(row)
    return *values[:_EVIDENCE], " ".join(row.evidence), *values[_EVIDENCE + 1 :]


def score_rows(replay: Replay, *, as_frozen: bool = False) -> Iterator[ScoreRow]:
    """By default, the cells and parser rules in force. Superseded cells are never among them."""
    experiment = replay.experiment
    if as_frozen and len(experiment.registrations) > 1:
        reader = Reader(experiment.chain, experiment.registrations[0])
        for cell in read_cells(experiment.chain, reader.registration):
            yield from _rows_as_frozen(replay, reader, cell.id, cell)
    else:
        for cell_id, cell in experiment.cells.items():
            state = replay.state(cell_id, cell)
            reading = (
                replay.readings[cell_id]
                if state == "valid"
                else Reading(reason=why_missing(replay, cell_id, cell, state))
            )
            yield from _rows(replay, replay.reader, cell_id, cell, state, reading)
    yield from imported_rows(replay)


def imported_rows(replay: Replay) -> Iterator[ScoreRow]:
    experiment = replay.experiment
    for entry in experiment.history:
        if isinstance(entry.event, Imported):
            yield from decode_rows(required(experiment.chain, entry.event.scores, entry.seq).data)


def _rows_as_frozen(replay: Replay, reader: Reader, cell_id: str, cell: Cell) -> Iterator[ScoreRow]:
    attempt, state = replay.experiment.latest.get(cell_id), replay.state(cell_id, cell)
    if attempt is not None and attempt.phase is Phase.RESPONDED and not replay.experiment.pass_dropped(cell):
        reading = reader.read(cell, attempt)
        state = "valid" if reading.reason is None else "invalid"
    else:
        reading = Reading(reason=why_missing(replay, cell_id, cell, state))
    return _rows(replay, reader, cell_id, cell, state, reading)


def _rows(replay: Replay, reader: Reader, cell_id: str, cell: Cell, state: str, reading: Reading) -> Iterator[ScoreRow]:
    if cell.stage == CRITIC_STAGE:
        return
    attempt = replay.experiment.latest.get(cell_id)
    given: list[tuple[str | None, str, int | str | None, str | None, tuple[str, ...]]]
    if reading.reason is None:
        given = [(score.unit, score.measure, score.value, score.slot, score.evidence) for score in reading.scores]
    else:
        given = [(unit, measure, None, None, ()) for unit, measure in reader.expected(cell)]
    for unit, measure, value, slot, evidence in given:
        yield ScoreRow(
            item=cell.item,
            seat=cell.seat,
            pass_=cell.pass_,
            measure=measure,
            value=value,
            reason=reading.reason,
            state=state,
            stage=cell.stage,
            condition=cell.condition,
            instrument=cell.instrument,
            unit=unit,
            order=cell.order,
            slot=slot,
            evidence=evidence,
            cell=cell_id,
            attempt=attempt.number if attempt else None,
            model=attempt.model if attempt else None,
            provider=attempt.provider if attempt else None,
        )
