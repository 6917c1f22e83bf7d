"""Each recorded stop is worked out again, from the answers that were in the log at that point."""

from itertools import islice

from earmark.analysis.state import audit
from earmark.analysis.state.replay import Replay
from earmark.ledger.errors import Refused
from earmark.ledger.format.chain import Chain, Entry
from earmark.ledger.format.events import Settled


def audited(chain: Chain, as_of: int | str | None = None) -> Replay:
    """The whole audit. Raises BrokenLog, naming the first event that is altered or breaks a rule."""
    replay = audit.audited(chain, as_of)
    if stops := [entry.number for entry in replay.experiment.history if isinstance(entry.event, Settled)]:
        then = Replay(chain)
        for entry in islice(chain.entries(), stops[-1]):
            if isinstance(entry.event, Settled):
                _check(then, entry, entry.event)
            then.apply(entry)
    return replay


def _check(replay: Replay, entry: Entry, stop: Settled) -> None:
    """With the answers withheld, it can only be checked that the first items had all ended."""
    from earmark.analysis.verdicts.stopping.results import require_can_stop  # slow to import
    from earmark.analysis.verdicts.stopping.tally import Tally

    experiment = replay.experiment
    require_can_stop(replay)
    tally = Tally(replay, experiment.design.stage(stop.stage))
    tally.advance(until=stop.clusters)
    if tally.counted < stop.clusters:
        raise experiment.broken_by(entry, f"only the first {tally.counted:,} in the stage's order had ended")
    if tally.is_settled or replay.answers_withheld:
        return
    if replay.has_unread:
        raise Refused(
            f"event {entry.seq} ({entry.kind}) of {experiment.id} cannot be checked here: a `pattern` ran out of time "
            "on a reply that the stop rests on. Try again on a faster or less busy machine"
        )
    raise experiment.broken_by(entry, "the answers until then do not settle the stage's predictions")
