"""A copy of a ledger knows nothing of later calls, so each of its open experiments is paused until the user decides."""

from collections import Counter

from earmark.analysis.state.summary import Summary
from earmark.analysis.text import counted
from earmark.ledger.errors import Refused
from earmark.ledger.format.cells import CellState
from earmark.ledger.format.events import Paused
from earmark.ledger.money import usd
from earmark.ledger.rules.experiment import Experiment


def pause_for_copy(summary: Summary) -> Paused | None:
    if summary.closed or summary.simulated or any(pause.cause == "copy" for pause in summary.paused):
        return None
    return Paused("copy", _what_may_be_bought_again(summary))


def _what_may_be_bought_again(summary: Summary) -> str:
    cells: Counter[CellState] = Counter()
    for _, _, by_state in summary.counts:
        cells.update(by_state)
    unanswered = cells["pending"] + cells["failed"] + cells["in_doubt"]
    bought = f"{counted(unanswered, 'cell')} with no reply here may be bought again, and " if unanswered else ""
    return (
        f"this ledger is a copy or was restored, and knows of no call after {summary.last_at}. If the original went "
        f"on, {bought}the {usd(max(0, summary.cap - summary.committed))} left of the cap may be spent a second time"
    )


def copy_pause(experiment: Experiment) -> Paused | None:
    pause = experiment.paused.get(None)
    return pause if pause is not None and pause.cause == "copy" else None


def require_no_copy_pause(experiment: Experiment) -> None:
    if pause := copy_pause(experiment):
        raise Refused(
            f"{experiment.id} sends nothing: {pause.reason}. "
            f"Use the original ledger, or accept that with `earmark resume {experiment.id}`"
        )
