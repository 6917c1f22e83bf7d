"""The user's decisions on what attempts cost: resolving them, and retracting a bill file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from earmark.analysis.state.missing import describe_failure
from earmark.analysis.state.remedies import held_attempts
from earmark.analysis.text import counted
from earmark.dispatcher import commands
from earmark.dispatcher.commands import Settlement
from earmark.dispatcher.engine.decisions.control import require_reason
from earmark.dispatcher.engine.scheduler import Scheduler
from earmark.ledger.errors import Refused
from earmark.ledger.format import events
from earmark.ledger.format.content import Content
from earmark.ledger.money import parse_dollars, to_dollars, usd
from earmark.ledger.rules.attempt import Attempt, Phase
from earmark.ledger.rules.bill_files import BillFile
from earmark.ledger.rules.experiment import Experiment


class _Move(NamedTuple):
    attempt: int
    was: int
    now: int
    heading: str  # what it is listed under


def resolve(scheduler: Scheduler, command: commands.Resolve) -> Settlement:
    replay = scheduler.recorder.replay(command.id)
    experiment, cost = replay.experiment, parse_dollars(command.cost)
    require_reason(command.reason)
    attempts, passed_over = _chosen(experiment, command, cost)
    if command.request_id is not None:
        if len(attempts) > 1 or not command.attempt:
            raise Refused("a request id belongs to one attempt; give that attempt's number alone")
        if command.request_id != attempts[0].request_id:
            _require_unclaimed(experiment, attempts[0], command.request_id)

    before = experiment.spend.committed
    moves = [_Move(one.number, one.committed, cost, f"{one.cell.seat}, {_outcome(one)}") for one in attempts]
    lines = list(_account(moves))
    for attempt in () if command.dry_run else attempts:
        if attempt.resolved and attempt.confirmed_cost == cost and command.request_id in (None, attempt.request_id):
            continue
        evidence = [Content.of(command.evidence)] if command.evidence else []
        ref = evidence[0].ref if evidence else None
        resolved = events.Resolved(attempt.number, cost, command.reason, ref, command.request_id)
        scheduler.recorder.record(replay, resolved, evidence)

    if passed_over:
        lines.append(f"Left held: {counted(passed_over, 'attempt')} for which the provider stated a higher cost")
    subject = f"attempt {attempts[0].number}" if len(attempts) == 1 else f"each of {len(attempts):,} attempts"
    return _settlement(experiment, [f"{subject} cost {usd(cost)}", *lines], moves, before, command.dry_run)


def _chosen(experiment: Experiment, command: commands.Resolve, cost: int) -> tuple[list[Attempt], int]:
    """With how many of a class are passed over."""
    try:
        numbers = msgspec.convert(command.attempt, int | list[int])
        causes = msgspec.convert(command.causes, list[events.FailureCause])
    except msgspec.ValidationError as error:
        raise Refused(f"the attempts to resolve: {error}") from None
    numbers = [numbers] if isinstance(numbers, int) else numbers
    by_outcome = bool(causes or command.statuses or command.in_doubt)
    if bool(numbers) == (by_outcome or command.all_held or command.seat is not None):
        raise Refused(
            "give either attempts' numbers, or a class of held attempts: --cause, --status, --in-doubt, --seat or "
            "--all-held"
        )
    if numbers:
        return [_numbered(experiment, number, cost) for number in dict.fromkeys(numbers)], 0
    if command.seat not in (None, *experiment.design.seats):
        raise Refused(f"{command.id} has no seat {command.seat!r} (it has: {', '.join(experiment.design.seats)})")

    def in_class(attempt: Attempt) -> bool:
        if (failure := attempt.failure) is None or not (causes or command.statuses):
            return not by_outcome or (command.in_doubt and attempt.phase is Phase.IN_DOUBT)
        return failure.cause in (causes or [failure.cause]) and failure.status in (command.statuses or [failure.status])

    held = list(held_attempts(experiment))
    members = [one for one in held if command.seat in (None, one.cell.seat) and in_class(one)]
    if not (chosen := [one for one in members if cost >= _least_cost(one)]):
        why = "the provider stated a higher cost for each held attempt" if members else "it has no held attempt"
        others = "; ".join(dict.fromkeys(f"{one.cell.seat}, {_outcome(one)}" for one in held)) or "none"
        raise Refused(f"{command.id} has nothing to resolve: {why} of that class (held: {others})")
    return chosen, len(members) - len(chosen)


def _numbered(experiment: Experiment, number: int, cost: int) -> Attempt:
    attempt = experiment.attempts.get(number)
    if attempt is None or attempt.phase is Phase.IN_FLIGHT:
        raise Refused(f"{experiment.id} has no finished attempt {number}; `earmark audit {experiment.id}` lists them")
    if cost < (billed := _least_cost(attempt)):
        files = [one.file for one in attempt.confirmations if one.file]
        way_out = f"; if bill file {files[-1]} was wrong, `earmark retract` takes it back" if files else ""
        raise Refused(f"the provider billed {usd(billed)} for attempt {number}, and its bill stands{way_out}")
    return attempt


def _least_cost(attempt: Attempt) -> int:
    """No decision goes below the provider's own figure."""
    figures = attempt.reconciled_cost, attempt.reported_cost, attempt.stated_cost
    return next((cost for cost in figures if cost is not None), 0)


def _outcome(attempt: Attempt) -> str:
    return describe_failure(attempt.failure) if attempt.failure else attempt.phase.value.replace("_", " ")


def _require_unclaimed(experiment: Experiment, attempt: Attempt, request_id: str) -> None:
    """Bills are matched by request id, so a wrong one would keep a true cost out of the log."""
    if owner := next((other for other in experiment.attempts.records() if other.request_id == request_id), None):
        raise Refused(f"the request id {request_id} belongs to attempt {owner.number}")
    typed = {entry.event.request_id for entry in experiment.history if isinstance(entry.event, events.Resolved)}
    if attempt.request_id is not None and attempt.request_id not in typed:
        raise Refused(
            f"the provider gave attempt {attempt.number} the request id {attempt.request_id}; leave out --request-id"
        )


def retract(scheduler: Scheduler, command: commands.Retract) -> Settlement:
    replay = scheduler.recorder.replay(command.id)
    experiment = replay.experiment
    require_reason(command.reason)
    file = _standing_file(experiment, command.file)
    before = experiment.spend.committed
    dues = ((one, *one.without_file(file.number).due()) for one in experiment.billed_by(file.number))
    moves = [_Move(one.number, one.committed, amount, f"now {basis}") for one, amount, basis in dues]
    lines = [f"bill file {_describe(file)} is retracted", *_account(moves)]
    if not command.dry_run:
        with scheduler.recorder.whole_or_nothing(replay):
            scheduler.recorder.record(replay, events.BillRetracted(file.number, command.reason))
    lines.append(f"`earmark reconcile {command.id} FILE` imports the right bill, even one that was imported before")
    lines += [
        f"Seat {seat} stays paused for its overrun; `earmark resume {command.id} --seat {seat}` lifts it"
        for seat, pause in experiment.paused.items()
        if pause.cause == "overrun" and not experiment.closed
    ]
    return _settlement(experiment, lines, moves, before, command.dry_run)


def _standing_file(experiment: Experiment, number: int | None) -> BillFile:
    standing = [file for file in experiment.bill_files if not file.retracted]
    named = [file for file in standing if number in (None, file.number)]
    if len(named) == 1:
        return named[0]
    if not standing:
        raise Refused(f"{experiment.id} has no bill file to retract")
    raise Refused(
        f"say which bill file, as in `earmark retract {experiment.id} {standing[-1].number} --reason TEXT`. "
        "These stand:" + "".join(f"\n  {_describe(file)}" for file in standing)
    )


def _describe(file: BillFile) -> str:
    return f"{file.number} (imported {file.at}, {counted(file.rows, 'row')}, {usd(file.total)})"


def _account(moves: Sequence[_Move]) -> Iterator[str]:
    groups: defaultdict[str, list[_Move]] = defaultdict(list)
    for move in moves:
        groups[move.heading].append(move)
    for words, group in groups.items():
        was, now = sum(move.was for move in group), sum(move.now for move in group)
        yield f"  {words}: {counted(len(group), 'attempt')}, from {usd(was)} to {usd(now)}"


def _settlement(
    experiment: Experiment, lines: list[str], moves: Sequence[_Move], before: int, dry_run: bool
) -> Settlement:
    after = before + sum(move.now - move.was for move in moves)
    change = f"frees {usd(before - after)}" if after <= before else f"adds {usd(after - before)}"
    lines = [f"{lines[0]}; {usd(after)} is committed, which {change}", *lines[1:]]
    if dry_run:
        lines.insert(0, "Dry run: nothing is recorded. Otherwise:")
    numbers = [move.attempt for move in moves]
    message, digest = "\n".join(lines), experiment.head.hex()
    return Settlement(experiment.id, message, digest, numbers, to_dollars(before), to_dollars(after), dry_run)
