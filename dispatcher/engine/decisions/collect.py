"""The user's decisions on batches that are out."""

from earmark.dispatcher import commands
from earmark.dispatcher.commands import Done
from earmark.dispatcher.engine.decisions.control import done
from earmark.dispatcher.engine.scheduler import Scheduler
from earmark.ledger.errors import Refused
from earmark.ledger.format import events


def collect(scheduler: Scheduler, command: commands.Collect) -> Done:
    recorder, replay = scheduler.recorder, scheduler.recorder.replay(command.id)
    batches = replay.experiment.batches.open
    if command.cancel and command.abandon:
        raise Refused("cancel a batch or abandon it, not both: a cancelled batch still delivers what it has answered")
    if not batches:
        return done(replay, f"{command.id} has no open batch")
    if not command.abandon:
        scheduler.collect(replay)
    if (command.cancel or command.abandon) and (run := scheduler.runs.get(command.id)) is not None:
        run.stop("interrupted")  # or it would send the same cells again
    chosen = list(batches.values())
    if command.abandon:  # giving up on one that was never found must not throw away the replies of the others
        chosen = [batch for batch in chosen if batch.submitted_seq and batch.provider_id is None] or chosen
    how_many = ", ".join(f"batch {batch.number}" for batch in chosen)
    for batch in chosen:
        if command.abandon and batch.number not in scheduler.batch_notes[command.id].building:
            recorder.abandon_batch(replay, batch)
        elif (command.cancel or command.abandon) and batch.submitted_seq and not batch.cancelled:
            recorder.record(replay, events.BatchCancelled(batch.number, command.reason))
    fate = "abandoned, with the lines in doubt" if command.abandon else "being cancelled" if command.cancel else "open"
    return done(replay, f"{how_many} of {command.id}: {fate}")
