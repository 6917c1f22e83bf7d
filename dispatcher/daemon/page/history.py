"""What was decided about an experiment, in words. None of it gives a score away."""

from collections.abc import Collection

from msgspec import Struct

from earmark.analysis.state.missing import CUT_SHORT
from earmark.ledger.format import events
from earmark.ledger.format.chain import Entry
from earmark.ledger.money import usd

_STOPS = CUT_SHORT | {
    "finished": "nothing more could be sent",
    "interrupted": "it was interrupted",
    "paused": "it was paused",
    "blocked": "it was blocked",
}


class Note(Struct, frozen=True):
    at: str
    text: str
    reason: str


class AmendmentView(Struct, frozen=True):
    at: str
    reason: str
    seen: str
    judge_visible: bool
    new_cells: int
    superseded_cells: int
    changes: tuple[events.Change, ...]


def view_amendment(at: str, event: events.Amended) -> AmendmentView:
    seen = event.seen.describe()
    return AmendmentView(
        at, event.reason, seen, event.judge_visible, event.new_cells, event.superseded_cells, event.changes
    )


def note_of(entry: Entry, untold: Collection[str]) -> Note | None:
    """`untold` names the stages whose verdicts are still hidden."""
    text = _describe(entry, untold)
    return None if text is None else Note(entry.at, text, getattr(entry.event, "reason", ""))


def _describe(entry: Entry, untold: Collection[str]) -> str | None:
    match event := entry.event:
        case events.Frozen():
            return f"Frozen as {entry.hash.hex()[:12]}"
        case events.RunStopped():
            return f"Run stopped: {_STOPS[event.cause]}"
        case events.Paused() | events.Resumed():
            return f"Seat {event.seat} {entry.kind}" if event.seat else entry.kind.capitalize()
        case events.GateJudged(stage=stage) if stage in untold:
            return f"The checks of {stage} were judged for seat {event.seat}"
        case events.GateJudged():
            return f"Seat {event.seat} {'passed' if event.passed else 'missed'} the checks of {event.stage}"
        case events.PassDropped():
            return f"Stage {event.stage} dropped from pass {event.from_pass}"
        case events.Settled():
            return f"Stage {event.stage} is settled, and stopped early"
        case events.StoppingWaived():
            return "Every cell was asked for, with no early stop"
        case events.BatchOpened():
            return f"Batch {event.batch} opened for seat {event.seat}"
        case events.BatchSubmitted() | events.BatchCancelled():
            return f"Batch {event.batch} {entry.kind.removeprefix('batch_')}"
        case events.BatchCreated():
            return f"Batch {event.batch} accepted by the provider as {event.provider_id}"
        case events.BatchEnded():
            return f"Batch {event.batch} ended: {event.end.replace('_', ' ')}"
        case events.RetryAllowed():
            return f"Retry allowed for {len(event.cells):,} of the cells"
        case events.Resolved():
            return f"Attempt {event.attempt} resolved at {usd(event.cost)}"
        case events.BillRetracted():
            return f"Bill file {event.file} retracted"
        case events.Disposed():
            return f"Finding {event.finding} {event.decision}ed"
        case events.Imported():
            return f"Ratings imported from {event.source}"
        case events.Amended() | events.RunStarted() | events.Closed() | events.ScoresRevealed() | events.Timestamped():
            return entry.kind.replace("_", " ").capitalize()
    return None
