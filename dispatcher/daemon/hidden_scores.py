"""Scores of an unfinished run stay out of sight, since seeing them could steer the decision to go on."""

from earmark.analysis.state.replay import Replay


def scores_are_hidden(replay: Replay) -> bool:
    experiment = replay.experiment
    if experiment.unblinded or experiment.registration.pilot:  # a pilot is there to be looked at
        return False
    if any(counts.get("pending") or counts.get("in_flight") for counts in replay.counts.values()):
        return True
    return any(
        experiment.wants_attempt(row.id) or experiment.may_retry(row.id, in_doubt=True)
        for row in experiment.cells.by("unanswered", keep=True)
        if row.cell.seat not in experiment.halted and not experiment.pass_dropped(row.cell)
    )
