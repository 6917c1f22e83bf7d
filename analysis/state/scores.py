"""The tidy table: one row for each score that the design asks for, given or missing."""

import sys
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType, field, structs

from earmark.analysis.instruments.derived import derive
from earmark.analysis.instruments.reader import ParsedAnswer, Reader
from earmark.analysis.instruments.weighted import UNWEIGHTED
from earmark.analysis.state.amended_reading import AsFrozen
from earmark.analysis.state.as_frozen import replay_as_frozen
from earmark.analysis.state.missing import why_missing
from earmark.analysis.state.replay import Replay
from earmark.ledger.design import CRITIC_STAGE, Value
from earmark.ledger.design.values import rounded
from earmark.ledger.format.cells import Cell, CellState, id_of_cell, read_cells, required
from earmark.ledger.format.events import Imported
from earmark.ledger.rules.attempt import Phase
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.sharing import shared
from earmark.ledger.rules.tables import CellRow


class ScoreContext(Struct, frozen=True, cache_hash=True, gc=False):
    """All of a score but its item, value and attempt."""

    stage: str
    condition: str
    seat: str
    pass_: int
    order: str
    revision: int | None  # None where it comes from no cell of this experiment
    instrument: str
    state: str
    reason: str | None  # why the value is missing
    model: str | None
    provider: str | None
    unit: str | None
    measure: str
    slot: str | None = None
    evidence: tuple[str, ...] = ()
    imported: str | None = None
    strength: int | None = None

    @property
    def route(self) -> str:
        """Who answered, in words. Empty if the reply named nobody."""
        return " via ".join(filter(None, (self.model, self.provider)))


class CompactScore(Struct, frozen=True, gc=False):
    item: str
    value: Value | Fraction | None  # a derived measure stays exact until it is shown
    attempt: int | None
    context: ScoreContext

    @property
    def cell(self) -> str | None:
        of = self.context
        if of.revision is None:
            return None
        return id_of_cell(of.stage, of.condition, self.item, of.seat, of.pass_, of.order, of.revision)


def fields(*names: str) -> Callable[[CompactScore], Any]:
    """An `attrgetter` that also reaches into the context."""
    return attrgetter(*(f"context.{name}" if name in ScoreContext.__struct_fields__ else name for name in names))


Given = tuple[tuple[Value | Fraction | None, ScoreContext], ...]
AnswerScores = tuple[str, int | None, Given]
"""An answer's item and attempt, and the value and context of each of its scores."""

_Answer = tuple[Cell, int, str, ParsedAnswer]
"""A cell, the number of its latest attempt or 0, its state, and its scores or why it has none."""


class ScoreRow(Struct, frozen=True, gc=False):
    item: str
    seat: str
    pass_: int = field(name="pass")
    measure: str
    value: Value | None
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
    strength: int | UnsetType = UNSET  # only a graded preference has it


decode_rows = msgspec.json.Decoder(list[ScoreRow]).decode

SCORE_COLUMNS = ScoreRow.__struct_encode_fields__[:-1]
"""Those that every experiment has."""


def score_rows(replay: Replay, *, as_frozen: bool = False) -> Iterator[ScoreRow]:
    scores = compact_scores(replay_as_frozen(replay) if as_frozen else replay)
    return map(score_row, scores)


def score_row(score: CompactScore) -> ScoreRow:
    of = score.context
    return ScoreRow(*_columns(score, of.evidence), UNSET if of.strength is None else of.strength)  # type: ignore[call-arg]


def standing_labels(replay: Replay, *, as_frozen: bool = False) -> dict[str, str]:
    """The column that carries the design's labels onto every row. A design without any has no such column."""
    labels = replay.experiment.registrations[0 if as_frozen else -1].design.labels
    return {"labels": "; ".join(labels)} if labels else {}


def flat(score: CompactScore) -> tuple[object, ...]:
    """Under SCORE_COLUMNS, for a table that has no lists: span ids are separated by spaces."""
    return _columns(score, " ".join(score.context.evidence))


def flat_row(row: ScoreRow) -> tuple[object, ...]:
    return tuple(" ".join(value) if type(value) is tuple else value for value in structs.astuple(row)[:-1])


def shown_value(score: CompactScore) -> Value | None:
    return rounded(score.value) if type(score.value) is Fraction else score.value  # type: ignore[return-value]


def has_strengths(experiment: Experiment, *, as_frozen: bool = False) -> bool:
    """Whether its table of scores has the column `strength`."""
    registrations = experiment.registrations[: 1 if as_frozen else None]
    return any(one.verdicts for past in registrations for one in past.design.instruments.values())


def _columns(score: CompactScore, evidence: object) -> tuple[Any, ...]:
    of, value = score.context, shown_value(score)
    return (
        *(score.item, of.seat, of.pass_, of.measure, value, of.reason, of.state, of.stage, of.condition),
        *(of.instrument, of.unit, of.order, of.slot, evidence, score.cell, score.attempt, of.model, of.provider),
        of.imported,
    )


def compacted(row: ScoreRow) -> CompactScore:
    """Of a score that was imported, or copied from an earlier experiment."""
    context = ScoreContext(
        *(row.stage, row.condition, row.seat, row.pass_, row.order, None, row.instrument, row.state, row.reason),
        *(row.model, row.provider, row.unit, row.measure, row.slot, row.evidence, row.imported),
        None if row.strength is UNSET else row.strength,
    )
    return CompactScore(sys.intern(row.item), row.value, None, shared(context))


def compact_scores(replay: Replay) -> Iterator[CompactScore]:
    for item, attempt, given in answer_scores(replay):
        for value, context in given:
            yield CompactScore(item, value, attempt, context)


def answer_scores(
    replay: Replay, *, frozen_reader: bool = False, rows: Iterable[CellRow] | None = None
) -> Iterator[AnswerScores]:
    """Of the cells in force and the imports, or of `rows` alone.

    `frozen_reader` is "as frozen" in statistics version 1: the freeze's cells and parser.
    """
    experiment, reader = replay.experiment, replay.reader
    if frozen_reader and len(experiment.registrations) > 1:
        reader = Reader(experiment.chain, experiment.registrations[0], replay.answers)
        cells = read_cells(experiment.chain, reader.registration)
        answers = (_answer_as_frozen(replay, reader, cell) for cell in cells)
    else:
        answers = (_answer(replay, row) for row in (experiment.cells.rows() if rows is None else rows))
    instruments = reader.design.instruments.items()
    deriving = {name: one.weighted_measures() for name, one in instruments if one.formulas() or one.weighted}
    for cell, attempt, state, reading in answers:
        if cell.stage == CRITIC_STAGE:
            continue
        asked = cell.stage, cell.condition, cell.seat, cell.pass_, cell.order, cell.revision, cell.instrument
        blanks = () if reading.reason is None else tuple(reader.expected(cell))
        scores = _contexts(asked, state, reading, blanks)
        if cell.instrument in deriving:
            given: dict[str, Any] = {context.measure: value for value, context in scores}
            like = scores[0][1]
            for measure in (one for one in deriving[cell.instrument] if one not in given):
                lacking = {} if like.reason else {"state": "undefined", "reason": UNWEIGHTED}
                scores += ((None, shared(structs.replace(like, measure=measure, **lacking))),)
            scores += tuple(_derived(reader, cell.item, like, given))
        yield sys.intern(cell.item), attempt or None, scores

    imported: dict[object, tuple[str, ScoreContext, dict[str, Any]]] = {}
    for score in map(compacted, imported_rows(replay) if rows is None else ()):
        of = score.context
        yield score.item, None, ((score.value, of),)
        if of.instrument in deriving:
            place = of.stage, of.condition, score.item, of.seat, of.pass_
            given = imported.setdefault(place, (score.item, structs.replace(of, state="valid", reason=None), {}))[2]
            given[of.measure] = score.value
    for item, like, given in imported.values():
        yield item, None, tuple(_derived(reader, item, like, given))


def _derived(
    reader: Reader, item: str, like: ScoreContext, given: dict[str, Value | None]
) -> Iterator[tuple[Value | Fraction | None, ScoreContext]]:
    """`like` is of one score of the answer. If the whole answer is missing, so are these, for the same reason."""
    instrument, facts = reader.design.instruments[like.instrument], reader.items.get(item)
    for measure, value, why in derive(instrument, given, facts.covariates if facts else {}):
        state = "undefined" if why and not like.reason else like.state
        yield value, shared(structs.replace(like, measure=measure, state=state, reason=like.reason or why))


def imported_rows(replay: Replay) -> Iterator[ScoreRow]:
    experiment = replay.experiment
    for entry in experiment.history:
        if isinstance(entry.event, Imported):
            rows = decode_rows(required(experiment.chain, entry.event.scores, entry.seq).data)
            yield from replay.fitting_imports(entry.seq, rows) if isinstance(replay, AsFrozen) else rows


def _answer(replay: Replay, row: CellRow) -> _Answer:
    cell, state, reading = row.cell, replay.state_of(row), replay.reading_of(row)
    if reading is None or state != "valid":
        reading = _lacking(replay, cell, state, reading)
    return cell, row.counted or row.latest, state, reading


def _answer_as_frozen(replay: Replay, reader: Reader, cell: Cell) -> _Answer:
    attempt, state = replay.experiment.latest.find(cell.id), replay.state_of(replay.experiment.cells.all[cell.id])
    reading = reader.read(cell, attempt) if attempt is not None and attempt.phase is Phase.RESPONDED else None
    if reading is None or replay.experiment.pass_dropped(cell):
        reading = _lacking(replay, cell, state, reading)
    else:
        state = reading.state
    return cell, 0 if attempt is None else attempt.number, state, reading


def _lacking(replay: Replay, cell: Cell, state: CellState, reply: ParsedAnswer | None) -> ParsedAnswer:
    return ParsedAnswer(reason=why_missing(replay, cell.id, cell, state), served=(reply or ParsedAnswer()).served)


@lru_cache(maxsize=4096)
def _contexts(
    asked: tuple[Any, ...], state: str, reading: ParsedAnswer, blanks: tuple[tuple[str | None, str], ...]
) -> Given:
    """`asked` is the fields of a context before its state."""
    of_cell = *asked, state, reading.reason, *reading.served
    given = [
        (one.value, (*of_cell, one.unit, one.measure, one.slot, one.evidence, None, one.strength))
        for one in reading.scores
    ]
    missing = [(None, (*of_cell, *blank)) for blank in blanks]
    scores: list[tuple[Value | None, tuple[Any, ...]]] = [*given, *missing]
    return tuple((value, shared(ScoreContext(*context))) for value, context in scores)
