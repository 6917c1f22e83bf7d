"""What a freeze does about the pilots that came before it."""

from contextlib import suppress

from earmark.analysis.state.damage import UNREADABLE
from earmark.analysis.state.replay import Replay
from earmark.dispatcher.engine.copies import require_no_copy_pause
from earmark.dispatcher.engine.scheduler import Scheduler
from earmark.ledger.format import events


def readable_pilots(scheduler: Scheduler, study: str) -> list[Replay]:
    """A damaged one can send nothing, and is still counted at the most that it can have spent."""
    found = []
    for name in scheduler.recorder.pilots.of(study):
        with suppress(*UNREADABLE):
            found.append(scheduler.recorder.replay(name))
    return sorted(found, key=lambda replay: replay.experiment.history[0].seq)


def listed_pilots(scheduler: Scheduler, study: str) -> tuple[events.ListedPilot, ...]:
    """Refused in a copy of the ledger, which may not know all that they spent."""
    spent, listed = scheduler.recorder.pilots.of(study), {}
    for experiment in (replay.experiment for replay in readable_pilots(scheduler, study)):
        if not experiment.closed:
            require_no_copy_pause(experiment)
        name, items = experiment.id, pilot.items if (pilot := experiment.registration.pilot) else ()
        listed[name] = events.ListedPilot(name, experiment.head.hex(), items, spent[name])
    return (*listed.values(), *(events.ListedPilot(name, "", (), spent[name]) for name in spent if name not in listed))


def end_pilots(scheduler: Scheduler, study: Replay) -> None:
    """In the freeze's own commit. Their calls in flight count at their holds until they end."""
    name = study.experiment.id
    for replay in readable_pilots(scheduler, name):
        if (run := scheduler.runs.get(replay.experiment.id)) is not None:
            run.stop("paused", f"{name} was frozen, which ends its pilots")
        if not replay.experiment.closed:
            scheduler.recorder.record(replay, events.Closed(f"{name} was frozen"))
    scheduler.recorder.count_pilots(study)
