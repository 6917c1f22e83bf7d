"""A gateway's calls never end, so its settled attempts are dropped from memory. The log still has them."""

from collections.abc import Callable
from functools import cache, partial

from earmark.analysis.state.replay import Replay
from earmark.ledger.errors import BrokenLog
from earmark.ledger.rules.attempt import Attempt
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.store.reader import Log

Keep = Callable[[Attempt], bool]

_EVENTS_BETWEEN_SWEEPS = 4096


def forget_settled(experiment: Experiment, keep: Keep | None = None) -> None:
    """Totals are untouched. Nothing goes once a cell has been called: an amendment can always bring a cell back."""
    if not experiment.design.stages and not experiment.latest:
        live = experiment.in_flight | experiment.unsettled
        kept = {attempt.number: attempt for attempt in experiment.attempts.records() if keep(attempt)} if keep else {}
        experiment.attempts.clear()
        for number, attempt in (kept | live).items():
            experiment.attempts[number] = attempt


def lean_replay(log: Log, name: str, keep: Keep | None = None) -> Replay:
    """Forgets as it goes, but for the attempts that `keep` wants and those that a later bill names."""
    replay = Replay(log.chain(name))
    experiment, sweep_at = replay.experiment, _EVENTS_BETWEEN_SWEEPS
    last_bills = cache(partial(_last_bills, log, name))
    repeated_ids = cache(partial(_repeated_request_ids, log, name))

    def wanted(attempt: Attempt) -> bool:
        if last_bills().get(attempt.number, 0) > experiment.last_seq:
            return True
        return keep is not None and (keep(attempt) or attempt.request_id in repeated_ids())

    try:
        for entry in experiment.chain.entries():
            replay.apply(entry)
            if entry.number >= sweep_at and not experiment.design.stages:
                forget_settled(experiment, wanted)
                sweep_at = entry.number + max(_EVENTS_BETWEEN_SWEEPS, len(experiment.attempts))
    except BrokenLog:
        # Stricter accounting can move the money of any earlier attempt. A log that is really broken fails again.
        return Replay.of(log.chain(name))
    return replay


def _last_bills(log: Log, name: str) -> dict[int, int]:
    return dict(
        log.query(
            "SELECT json_extract(body, '$.attempt'), seq FROM events "
            "WHERE experiment = ? AND kind IN ('reconciled', 'resolved') ORDER BY seq",
            name,
        )
    )


def _repeated_request_ids(log: Log, name: str) -> set[str]:
    """A bill settles an attempt only if no other has its request id, so those others must be in sight too."""
    rows = log.query(
        "SELECT json_extract(body, '$.request_id') AS id FROM events "
        "WHERE experiment = ? AND kind IN ('identified', 'responded', 'failed') AND id IS NOT NULL "
        "GROUP BY id HAVING count(DISTINCT json_extract(body, '$.attempt')) > 1",
        name,
    )
    return {request_id for (request_id,) in rows}
