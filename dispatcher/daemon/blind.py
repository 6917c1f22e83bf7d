"""Scores of an unfinished run stay out of sight, since seeing them could steer the decision to go on."""

from analysis.replay import Replay
from ledger.events import ScoresRevealed


def scores_are_hidden(replay: Replay) -> bool:
    experiment = replay.experiment
    if experiment.closed or any(isinstance(entry.event, ScoresRevealed) for entry in experiment.history):
        return False
    return any(counts["pending"] or counts["in_flight"] for counts in replay.counts.values())
