"""The rules for a cell whose prompt shows generated text, and so is rendered only when it is to be sent.

Such a cell names its `sources`, the writers' cells. Its `prompt` is an outline, and its `prompt_bytes` a bound.
"""

from msgspec import structs

from earmark.ledger.errors import BrokenLog
from earmark.ledger.format.cells import Cell
from earmark.ledger.format.events import RenderedPrompt, SkipCause
from earmark.ledger.rules.attempt import Phase
from earmark.ledger.rules.state import ExperimentState
from earmark.ledger.rules.tables import CellRow, LatestAttempts


def skip(state: ExperimentState, row: CellRow, cause: SkipCause, event_number: int) -> None:
    row.skipped = cause, state.skip_rounds.setdefault(cause, event_number)


def skip_cause(state: ExperimentState, row: CellRow) -> SkipCause | None:
    """An amendment, or another attempt at a missing text, ends the round and opens the cell again."""
    return row.skipped[0] if row.skipped and state.skip_rounds.get(row.skipped[0]) == row.skipped[1] else None


def as_rendered(state: ExperimentState, row: CellRow, prompt: RenderedPrompt | None, latest: LatestAttempts) -> Cell:
    """The cell with the prompt that an attempt sends. A whole reply is never bought again, so its texts stand."""
    cell = row.cell
    if skip_cause(state, row):
        raise BrokenLog(f"cell {row.id} was skipped")
    if prompt is None or not cell.sources:
        raise BrokenLog("a reservation logs its prompt if, and only if, that shows generated text")
    if prompt.prompt_bytes > cell.prompt_bytes:
        raise BrokenLog(f"the prompt has {prompt.prompt_bytes:,} bytes, and its frozen bound is {cell.prompt_bytes:,}")
    for source in cell.sources:
        if (
            (attempt := latest.find(source)) is None
            or attempt.phase is not Phase.RESPONDED
            or attempt.finish == "length"
        ):
            raise BrokenLog(f"the prompt shows the text of cell {source}, which has no whole reply")
    return structs.replace(cell, prompt=prompt.messages, prompt_bytes=prompt.prompt_bytes)
