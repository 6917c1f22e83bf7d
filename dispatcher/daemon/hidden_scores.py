"""Scores of an unfinished run stay out of sight, since seeing them could steer the decision to go on."""

from earmark.analysis.state.replay import Replay


def scores_are_hidden(replay: Replay) -> bool:
    experiment = replay.experiment
    if experiment.unblinded:
        return False
    if any(counts.get("pending") or counts.get("in_flight") for counts in replay.counts.values()):
        return True
    return any(
        experiment.wants_attempt(cell_id) or experiment.may_retry(cell_id, in_doubt=True)
        for cell_id in map(experiment.cells.id_at, replay.places_without_answer())
        if (cell := experiment.cells[cell_id]).seat not in experiment.halted and not experiment.pass_dropped(cell)
    )
