"""Generated texts: each with its size or the reason why it is missing."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from earmark.analysis.state.missing import why_missing
from earmark.analysis.state.replay import Replay
from earmark.ledger.rules.tables import CellRow


class TextRow(Struct, frozen=True, gc=False):
    item: str
    writer: str
    text: str | None  # None if it is missing, or withheld from a bundle
    characters: int | None
    words: int | None
    reason: str | None  # why it is missing
    stage: str
    cell: str


def writers_rows(replay: Replay) -> Iterator[CellRow]:
    design = replay.experiment.design
    stages = {stage.name for stage in design.stages if design.generates(stage)}
    return (row for row in (replay.experiment.cells.rows() if stages else ()) if row.cell.stage in stages)


def generated_lengths(replay: Replay) -> dict[str, dict[str, tuple[int, int]]]:
    """Characters and words, by item and writer."""
    lengths: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
    for row in writers_rows(replay):
        if (reading := replay.reading_of(row)) and reading.length:
            lengths[row.cell.item][row.cell.seat] = reading.length
    return dict(lengths)


def text_rows(replay: Replay) -> list[TextRow]:
    """Item by item, in the order of the items file."""
    places = {item: place for place, item in enumerate(replay.reader.items)}
    return sorted(_texts(replay), key=lambda row: places[row.item])


def _texts(replay: Replay) -> Iterator[TextRow]:
    for row in writers_rows(replay):
        cell, reading = row.cell, replay.reading_of(row)
        reason = why_missing(replay, row.id, cell, replay.state_of(row))
        text = replay.answers.text_of(replay.experiment.latest[row.id]) if reason is None else None
        characters, words = (reading and reading.length) or (None, None)
        yield TextRow(cell.item, cell.seat, text, characters, words, reason, cell.stage, row.id)
