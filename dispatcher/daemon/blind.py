"""Scores of an unfinished run stay out of sight, since seeing them could steer the decision to go on."""

from analysis.replay import Replay
from ledger.events import ScoresRevealed


def scores_are_hidden(replay: Replay) -> bool:
    experiment = replay.experiment
    if experiment.closed or any(isinstance(entry.event, ScoresRevealed) for entry in experiment.history):
        return False
    if any(counts.get("pending") or counts.get("in_flight") for counts in replay.counts.values()):
        return True
    return any(
        experiment.wants_attempt(cell_id := cell.id) or experiment.may_retry(cell_id, in_doubt=True)
        for cell in experiment.cells.records()
        if cell.seat not in experiment.halted and not experiment.pass_dropped(cell)
    )
