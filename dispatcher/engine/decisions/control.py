"""The user's explicit decisions. Each makes every check first, and only then records."""

from earmark.analysis.state.replay import Replay
from earmark.analysis.state.shared_limits import DAY
from earmark.dispatcher import commands
from earmark.dispatcher.commands import Done
from earmark.dispatcher.engine.copies import copy_pause
from earmark.dispatcher.engine.scheduler import Scheduler
from earmark.ledger.errors import Refused
from earmark.ledger.format import events
from earmark.ledger.money import parse_dollars, usd
from earmark.ledger.rules.attempt import Phase
from earmark.ledger.rules.stopping import stopping_stages


def done(replay: Replay, message: str) -> Done:
    return Done(replay.experiment.id, message, replay.experiment.head.hex())


def unclosed(scheduler: Scheduler, name: str, seat: str | None = None) -> Replay:
    replay = scheduler.recorder.replay(name)
    seats = replay.experiment.design.seats
    if replay.experiment.closed:
        raise Refused(f"{name} is closed")
    if seat is not None and seat not in seats:
        raise Refused(f"{name} has no seat {seat!r} (it has: {', '.join(seats)})")
    return replay


def start(scheduler: Scheduler, command: commands.Start) -> Done:
    replay = scheduler.recorder.replay(command.id)
    run, experiment = scheduler.new_run(replay), replay.experiment
    if command.to_end and stopping_stages(experiment.design) and not experiment.stopping_waived:
        scheduler.recorder.record(replay, events.StoppingWaived())
        run.refresh()
    scheduler.start(run, reason=command.reason)
    return done(replay, f"{command.id} is running")


def interrupt(scheduler: Scheduler, command: commands.Interrupt) -> Done:
    replay = scheduler.recorder.replay(command.id)
    if (run := scheduler.runs.get(command.id)) is not None:
        run.stop("batches" if command.for_batches else "interrupted")
    if replay.stop in ("shutdown", "died", "batches") and not command.for_batches:  # or a daemon would carry it on
        scheduler.recorder.record(replay, events.RunStopped("interrupted"))
    return done(replay, f"{command.id} sends no more calls")


def retry(scheduler: Scheduler, command: commands.Retry) -> Done:
    replay = unclosed(scheduler, command.id, command.seat)
    experiment = replay.experiment
    # Only a call that failed or was cut off can be retried, and one in flight is neither.
    rows = filter(None, map(experiment.cells.row, command.cells)) if command.cells else experiment.cells.by("unusable")
    of_seat = [row for row in rows if row.in_force and command.seat in (None, row.cell.seat)]
    considered = [row.id for row in of_seat]
    allowed = {
        cell for cell in command.cells or considered if (row := experiment.cells.row(cell)) and row.retry_allowed
    }
    wanted = [
        cell_id
        for cell_id in dict.fromkeys(considered)
        if experiment.may_retry(cell_id, in_doubt=command.in_doubt)
        and not experiment.pass_dropped(experiment.cells[cell_id])
    ]
    if refused := set(command.cells) - set(wanted) - allowed:
        raise Refused(f"cell {min(refused)} cannot be retried: {_why_not(replay, [min(refused)], command.in_doubt)}")
    if not wanted and not allowed.intersection(considered):
        raise Refused(f"{command.id} has nothing to retry: {_why_not(replay, considered, command.in_doubt)}")
    run = scheduler.new_run(replay) if command.start else None

    if wanted:
        with scheduler.recorder.whole_or_nothing(replay):
            scheduler.recorder.record(replay, events.RetryAllowed(tuple(wanted), command.reason, command.in_doubt))
    for seat in dict.fromkeys(experiment.cells[cell_id].seat for cell_id in wanted):
        if seat in experiment.paused and experiment.paused[seat].cause == "failures":
            scheduler.recorder.record(replay, events.Resumed("its failed calls are retried", seat))
    scheduler.refresh(command.id)
    if run is not None:
        scheduler.start(run, command.cells or ([command.seat] if command.seat else ()))
    return done(replay, f"{len(wanted):,} {'cell' if len(wanted) == 1 else 'cells'} will be sent again")


def _why_not(replay: Replay, cells: list[str], in_doubt: bool) -> str:
    experiment = replay.experiment
    if any((row := experiment.cells.row(cell)) and row.cell.stage in experiment.settled for cell in cells):
        return f"a settled stage sends nothing more; `earmark run {experiment.id} --to-end` opens it again"
    phases = {experiment.latest[cell].phase for cell in cells if cell in experiment.latest}
    if Phase.IN_DOUBT in phases and not in_doubt:
        return "a call in doubt may have been billed, so sending it again needs --in-doubt"
    if phases & {Phase.FAILED, Phase.IN_DOUBT} and (allowed := experiment.design.failures.retries) is not None:
        return f"the design allows {allowed} a cell (`failures.retries`), and they are used up"
    cut_off = [attempt for cell in cells if (attempt := experiment.latest.find(cell)) and attempt.finish == "length"]
    if cut_off and any(experiment.max_tokens(one.cell.id, one.cell.seat) > one.max_tokens for one in cut_off):
        return "what was cut off is already due at a larger limit, or has used up `failures.retries`"
    if cut_off:
        key = "length_retry_tokens" if cut_off[0].escalated else "max_tokens"
        return (
            f"a reply that was cut off at {cut_off[0].max_tokens:,} tokens is sent again only at a larger limit. "
            f"Raise `{key}` of seat {cut_off[0].cell.seat}, `earmark amend DESIGN --reason TEXT`, and retry"
        )
    return "only a call that failed or was cut off is sent again, and any other reply is never re-rolled, valid or not"


def pause(scheduler: Scheduler, command: commands.Pause) -> Done:
    replay = unclosed(scheduler, command.id, command.seat)
    standing = replay.experiment.paused.get(command.seat)
    if standing is None or standing.cause not in ("user", "copy"):
        scheduler.recorder.record(replay, events.Paused("user", command.reason, command.seat))
    return done(replay, f"{f'seat {command.seat}' if command.seat else command.id} is paused")


def resume(scheduler: Scheduler, command: commands.Resume) -> Done:
    """Lifting the pause of the whole experiment leaves each seat's own pause in place."""
    replay = unclosed(scheduler, command.id, command.seat)
    if command.seat is None and (copied := copy_pause(replay.experiment)):
        # It starts nothing, so that the warning can be read before any call leaves.
        scheduler.recorder.record(replay, events.Resumed(command.reason))
        going = f". `earmark run {command.id}` goes on" if replay.experiment.design.stages else ""
        return done(replay, f"{command.id} resumed, although {copied.reason}{going}")
    paused = replay.experiment.paused
    seats = [command.seat] if command.seat in paused else []
    if not seats and command.seat is None and command.or_seats:
        seats = _paused_since_last_resumed(replay)
    run = scheduler.new_run(replay) if command.start else None
    for seat in seats:
        scheduler.recorder.record(replay, events.Resumed(command.reason, seat))
    if seats:
        scheduler.refresh(command.id)
    if run is not None:
        scheduler.start(run, [command.seat] if command.seat else (), "" if seats else command.reason)
    lifted = ", ".join(f"seat {seat}" if seat else command.id for seat in seats)
    said = [f"{lifted} resumed" if seats else "there was no such pause"]
    said += [
        f"{f'seat {seat}' if seat else command.id} stays paused until "
        f"`earmark resume {command.id}{f' --seat {seat}' if seat else ''}`"
        for seat in paused
    ]
    if command.id not in scheduler.runs and None not in paused and replay.experiment.design.stages:
        said.append(f"`earmark run {command.id}` goes on")
    return done(replay, "; ".join(said))


def _paused_since_last_resumed(replay: Replay) -> list[str | None]:
    """A pause that one resume of the experiment left in place is left by the next too, so a repeat changes nothing."""
    seats = set()
    for entry in reversed(replay.experiment.history):
        if isinstance(entry.event, events.Resumed) and entry.event.seat is None:
            break
        if isinstance(entry.event, events.Paused):
            seats.add(entry.event.seat)
    return [seat for seat in replay.experiment.paused if seat in seats]


def close(scheduler: Scheduler, command: commands.Close) -> Done:
    replay = scheduler.recorder.replay(command.id)
    experiment = replay.experiment
    if not experiment.closed:
        if experiment.batches.open:
            raise Refused(
                f"batch {min(experiment.batches.open)} of {command.id} is still out, and may be billed. "
                f"`earmark collect {command.id}` waits for it, or with --cancel ends it; then close"
            )
        if experiment.in_flight:
            raise Refused(f"{command.id} has calls in flight; `earmark pause {command.id}`, and close it once they end")
        if (run := scheduler.runs.get(command.id)) is not None:
            run.stop("paused")
        scheduler.recorder.record(replay, events.Closed(command.reason))
    closing = next(entry for entry in experiment.history if isinstance(entry.event, events.Closed))
    return Done(command.id, f"{command.id} is closed", closing.hash.hex())


def reveal(scheduler: Scheduler, command: commands.Reveal) -> Done:
    replay = scheduler.recorder.replay(command.id)
    if command.reason is not None:
        require_reason(command.reason)
    if not replay.experiment.unblinded:
        scheduler.recorder.record(replay, events.ScoresRevealed(command.reason or ""))
    return done(replay, f"the scores of {command.id} are revealed")


def dispose(scheduler: Scheduler, command: commands.Dispose) -> Done:
    replay = unclosed(scheduler, command.id)
    findings = [(cell, finding.id) for cell, critique in replay.critiques.items() for finding in critique.findings]
    named = [key for key in findings if key[1] == command.finding.upper()]
    if not named:
        known = ", ".join(dict.fromkeys(name for _, name in findings)) or "none"
        raise Refused(f"the critic of {command.id} made no finding {command.finding!r} (it made: {known})")
    require_reason(command.reason)
    cell, finding = next((key for key in named if key not in replay.dispositions), named[-1])
    disposed = events.Disposed(cell, finding, command.decision, command.reason)
    if replay.dispositions.get((cell, finding)) != disposed:
        scheduler.recorder.record(replay, disposed)
        scheduler.refresh(command.id)
    return done(
        replay, f"finding {finding} is {command.decision}ed; blocking findings left: {len(replay.open_findings())}"
    )


def timestamp(scheduler: Scheduler, command: commands.Timestamp) -> Done:
    replay = scheduler.recorder.replay(command.id)
    history, stamped = replay.experiment.history, events.Timestamped(command.digest, command.token)
    if not any(entry.hash.hex() == command.digest for entry in history):
        raise Refused(f"{command.digest} is not a digest of {command.id}")
    if not any(entry.event == stamped for entry in history):
        scheduler.recorder.record(replay, stamped)
    return done(replay, f"{command.id} is timestamped")


def set_budget(scheduler: Scheduler, command: commands.SetBudget) -> Done:
    amount = None if command.amount is None else parse_dollars(command.amount)
    if scheduler.recorder.shared.budgets.get(command.name) != amount:
        scheduler.recorder.set_budget(events.BudgetSet(command.name, amount, command.reason))
    title = "the day cap" if command.name == DAY else f"the budget {command.name}"
    return Done(command.name, f"{title} is {'removed' if amount is None else usd(amount)}", "")


def require_reason(reason: str) -> None:
    if not reason.strip():
        raise Refused("give a reason: it is recorded, and published with the log")
