"""What the log alone says of an experiment at rest: what is missing, what to do, and which calls would come next.

The words are those that `earmark run` prints. It takes a scan of the cells, so it is kept until the next event.
"""

from collections.abc import Iterable

from msgspec import Struct

from earmark.analysis.state.missing import missing_cells, next_steps, worst_case_of
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.savings import stop_note
from earmark.dispatcher.daemon.auth import scores_are_hidden
from earmark.dispatcher.daemon.page import queries
from earmark.dispatcher.engine.prompts import PromptRenderer, Rendered
from earmark.ledger.rules.tables import CellRow


class MissingGroup(Struct, frozen=True):
    seat: str
    state: str
    count: int
    reason: str


class NextCall(Struct, frozen=True):
    seat: str
    worst_case: int


class Outlook(Struct, frozen=True):
    missing: list[MissingGroup] = []
    steps: list[str] = []
    settled: str = ""
    # Each seat's first, in dispatch order: of a run, and of a retry by the state of the cell.
    of_run: list[NextCall] = []
    of_retry: dict[str, list[NextCall]] = {}


def outlook_of(replay: Replay) -> Outlook:
    experiment, blind = replay.experiment, scores_are_hidden(replay)
    alike = queries.alike_unsent(replay)
    rows = [*experiment.cells.by("unusable"), *(experiment.cells.all[cell] for cell in alike)]
    rows.sort(key=lambda row: row.place)
    missing = missing_cells(replay, to_mend=True, among=rows, blind=blind)
    steps = next_steps(replay, missing, blind=blind)
    replay.run_only = frozenset()  # the next run is for every seat
    rows = [row for row in rows if row.cell.seat not in experiment.halted and not experiment.pass_dropped(row.cell)]
    wanted = (row for row in rows if experiment.wants_attempt(row.id) and not replay.held_back(row.cell))
    retried = [
        row for row in rows if experiment.may_retry(row.id, in_doubt=True) and not experiment.wants_attempt(row.id)
    ]
    return Outlook(
        [
            MissingGroup(one.seat, one.state, sum(alike.get(cell, 1) for cell in one.cells), one.reason)
            for one in missing
        ],
        steps,
        stop_note(replay),
        _first_calls(replay, wanted),
        {
            "failed": _first_calls(replay, (row for row in retried if row.outcome != "in_doubt")),
            "in_doubt": _first_calls(replay, (row for row in retried if row.outcome == "in_doubt")),
        },
    )


def _first_calls(replay: Replay, rows: Iterable[CellRow]) -> list[NextCall]:
    calls: dict[str, NextCall] = {}
    for cell in (row.cell for row in rows if row.cell.seat not in calls):
        rendered = PromptRenderer(replay).render(cell) if cell.sources and not replay.held_back(cell) else None
        size = rendered.logged.prompt_bytes if isinstance(rendered, Rendered) else None
        calls[cell.seat] = NextCall(cell.seat, worst_case_of(replay, cell, size))
    return list(calls.values())
