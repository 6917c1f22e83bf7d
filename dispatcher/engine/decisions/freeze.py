"""Recording a freeze, an amendment or the opening of a gateway, once its prices are known.

Drafting takes long, so it is done in a thread, on a snapshot of the ledger. Other work goes on meanwhile, and between
the steps that store the draft's contents. So what may have changed is checked again after the last `await`.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import anyio
import anyio.lowlevel
from msgspec.structs import replace

from earmark.analysis.instruments.reader import identity_problem
from earmark.analysis.state.pilots import earlier_pilots
from earmark.analysis.state.replay import Replay
from earmark.dispatcher import commands
from earmark.dispatcher.commands import Amendment, Done
from earmark.dispatcher.engine.decisions.control import require_reason, unclosed
from earmark.dispatcher.engine.decisions.earlier_pilots import end_pilots, listed_pilots
from earmark.dispatcher.engine.gateway.keys import Keys
from earmark.dispatcher.engine.loaded_experiments import LoadedExperiments
from earmark.dispatcher.engine.scheduler import Scheduler
from earmark.dispatcher.engine.seats.clients import unlocked_adapters
from earmark.dispatcher.engine.seats.health import InvalidReplies
from earmark.dispatcher.http.messages import Send
from earmark.dispatcher.registration.amendment import Comparison, committed_under, standing_drops, text_differences
from earmark.dispatcher.registration.draft import Draft
from earmark.dispatcher.registration.prepare import look_up_prices, prepare, require_stages, require_unchanged
from earmark.ledger.design.load import Submission
from earmark.ledger.errors import Refused
from earmark.ledger.format import events
from earmark.ledger.format.content import Content
from earmark.ledger.format.events import LEDGER_STREAM, GatewayKeyIssued, PriceSnapshot
from earmark.ledger.money import to_dollars, usd
from earmark.ledger.store.reader import Log

_OUTPUT_SHOWN = 2000
T = TypeVar("T")


async def on_snapshot(scheduler: Scheduler, work: Callable[[Log], T]) -> T:
    def read() -> T:
        with Log(scheduler.recorder.log.path) as log:
            return work(log)

    scheduler.recorder.commit()
    return await anyio.to_thread.run_sync(read, abandon_on_cancel=True)


async def store_contents(scheduler: Scheduler, draft: Draft) -> None:
    for _ in scheduler.recorder.log.store(draft.contents.packs()):
        await anyio.lowlevel.checkpoint()


async def freeze(
    scheduler: Scheduler, loaded: LoadedExperiments, command: commands.Freeze, snapshots: Mapping[str, PriceSnapshot]
) -> Done:
    recorder, submission, design = scheduler.recorder, command.submission, command.submission.design
    if command.start:
        require_stages(design)
        unlocked_adapters(design, scheduler.environ_of(design.id))
    message = None
    if not recorder.has(design.id):
        require_passed(submission, command.checks)
        recorder.shared.require(design.budget.join)
        draft = await on_snapshot(scheduler, lambda log: prepare(submission, snapshots, log))
        count = len(draft.cells)
        draft = dataclasses.replace(draft, cells=[], items={})  # the replay reads its own copy
        async with loaded.storing:
            if not recorder.has(design.id):
                await store_contents(scheduler, draft)
                recorder.shared.require(design.budget.join)
                replay = recorder.new_replay(design.id)
                pilots = listed_pilots(scheduler, design.id)
                async with loaded.registered(
                    replay, events.Frozen(events.FORMAT, draft.registration, scheduler.simulated, pilots)
                ):
                    end_pilots(scheduler, replay)
                    record_prices(scheduler, replay, snapshots)
                    record_checks(scheduler, replay, command.checks)
                message = f"{design.id} is frozen, with {count:,} cells, in {recorder.log.path}"
                message += "".join(f"\nEarlier pilot {one.describe()}" for one in earlier_pilots(replay.experiment))
    if message is None:
        source = await anyio.to_thread.run_sync(submission.source)
        await loaded.wait_if_registering(design.id)
        replay = recorder.replay(design.id)
        if any(result.exit_code for result in command.checks):  # on the record, whatever has become of its files
            source = replace(source, check_files={})
        require_unchanged(submission.name, source, replay.experiment)
        if command.checks and not replay.experiment.closed:
            record_checks(scheduler, replay, command.checks)
            scheduler.refresh(design.id)
            recorder.commit()  # a check that fails is itself on the record, and stops whatever is sending
        require_passed(submission, command.checks)
        message = f"{design.id} is already frozen, and this is the design in force"
    if command.start:
        scheduler.start(scheduler.new_run(replay))
    return Done(design.id, message, replay.experiment.history[0].hash.hex())


async def amend(scheduler: Scheduler, loaded: LoadedExperiments, command: commands.Amend, send: Send) -> Amendment:
    recorder, submission, name = scheduler.recorder, command.submission, command.submission.design.id
    replay = unclosed(scheduler, name)
    experiment, amendments = replay.experiment, len(replay.experiment.registrations)
    if pilot := experiment.registration.pilot:
        raise Refused(f"{name} is a pilot; edit the design of {pilot.of}, and `earmark run DESIGN --pilot N` again")
    require_reason(command.reason)
    require_passed(submission, command.checks)
    known = None if command.reprice else replay
    snapshots = await look_up_prices(submission.design, send, scheduler.environ_of(name), known)

    def compare(log: Log) -> tuple[Comparison, int]:
        then = Replay.open(log.chain(name))
        draft = prepare(submission, {**then.snapshots, **snapshots}, log, then.experiment)
        comparison, old, design = Comparison(then, draft), then.experiment, draft.registration.design
        return comparison, committed_under(design, old) - old.spend.committed if command.dry_run else 0

    def require_still_open() -> None:
        if len(unclosed(scheduler, name).experiment.registrations) != amendments:
            raise Refused(f"{name} was amended by someone else meanwhile; look at it and amend again")
        recorder.shared.require(submission.design.budget.join)

    require_still_open()
    comparison, rise = await on_snapshot(scheduler, compare)
    async with loaded.storing:
        require_still_open()
        amended, committed_before = comparison.event(replay, command.reason), experiment.spend.committed
        if not command.dry_run:
            await store_contents(scheduler, comparison.draft)
            require_still_open()
            amended, committed_before = comparison.event(replay, command.reason), experiment.spend.committed
            drops = standing_drops(experiment, amended.registration.design)
            async with loaded.registered(replay, amended):
                for drop in drops:
                    recorder.record(replay, drop)
                record_prices(scheduler, replay, snapshots)
                record_checks(scheduler, replay, command.checks)
                recorder.judge_gates(replay, list(experiment.design.seats))
                lift_identity_pauses(scheduler, replay)
                lift_invalid_reply_pauses(scheduler, replay)
                scheduler.refresh(name)
    return Amendment(
        id=name,
        recorded=not command.dry_run,
        digest=experiment.head.hex(),
        kinds=sorted({change.kind for change in amended.changes}),
        changes=list(amended.changes),
        judge_visible=amended.judge_visible,
        seen=amended.seen,
        adaptive_seats=list(amended.adaptive_seats),
        new_cells=amended.new_cells,
        new_cells_worst_case=to_dollars(comparison.new_worst_case),
        superseded_cells=amended.superseded_cells,
        reread=list(amended.reread),
        committed_before=to_dollars(committed_before),
        committed=to_dollars(experiment.spend.committed + rise),
        text_changes=text_differences(comparison.before.design, submission.design),
    )


def lift_identity_pauses(scheduler: Scheduler, replay: Replay) -> None:
    """A seat paused for answering under another name goes on once an amendment accepts that name."""
    experiment = replay.experiment
    for seat, pause in list(experiment.paused.items()):
        if seat and pause.cause == "wrong_model":
            *_, last = (one for one in experiment.last_replies() if one.cell.seat == seat)
            if not identity_problem(experiment.design.seats[seat], last):
                scheduler.recorder.record(
                    replay, events.Resumed("the amendment accepts the name that it answers under", seat)
                )


def lift_invalid_reply_pauses(scheduler: Scheduler, replay: Replay) -> None:
    """A seat goes on once an amendment reads its replies, or changes what it is asked."""
    for seat, pause in list(replay.experiment.paused.items()):
        if seat and pause.cause == "invalid_replies" and not InvalidReplies.of(replay).reason_to_pause(seat):
            scheduler.recorder.record(
                replay, events.Resumed("the amendment changes its request or how it is read", seat)
            )


def require_passed(submission: Submission, results: Sequence[commands.CheckResult]) -> None:
    given = {result.name: result for result in results}
    for check in submission.design.checks:
        if (result := given.get(check.name)) is None:
            raise Refused(f"{submission.name}: the material check {check.name} must be run, which the earmark CLI does")
        if result.exit_code != 0:
            raise Refused(
                f"{submission.name}: the material check {check.name} failed with exit code {result.exit_code}\n"
                f"{result.output[-_OUTPUT_SHOWN:]}".rstrip()
            )


def record_checks(scheduler: Scheduler, replay: Replay, results: Sequence[commands.CheckResult]) -> None:
    declared = {check.name for check in replay.experiment.design.checks}
    for result in (result for result in results if result.name in declared):
        output = Content.of(result.output)
        scheduler.recorder.record(replay, events.MaterialsChecked(result.name, result.exit_code, output.ref), [output])


def record_prices(scheduler: Scheduler, replay: Replay, snapshots: Mapping[str, events.PriceSnapshot]) -> None:
    if snapshots:
        scheduler.recorder.record(replay, events.PricesNoted(dict(snapshots)))


async def open_gateway(
    scheduler: Scheduler,
    loaded: LoadedExperiments,
    keys: Keys,
    command: commands.OpenGateway,
    snapshots: Mapping[str, PriceSnapshot],
) -> Done:
    recorder, submission, design = scheduler.recorder, command.submission, command.submission.design
    if design.stages or design.critic.seat is not None:
        raise Refused(
            f"{submission.name}: a gateway's design has a budget, providers and seats, and no stages or critic. "
            f"Take those out, or run them with `earmark run {submission.name}`"
        )
    if not design.seats:
        raise Refused(f"{submission.name}: it has no seat; add one for each model that the script may call")
    if recorder.has(design.id):
        scheduler.require_fit_to_send(recorder.replay(design.id))
    if scheduler.in_daemon:  # otherwise the daemon that will send the calls is yet to start, with its own environment
        unlocked_adapters(design, scheduler.environ_of(design.id))
    frozen = await freeze(scheduler, loaded, commands.Freeze(submission, command.checks), snapshots)

    in_force = {hashed for hashed, name in keys.experiments.items() if name == design.id}
    if command.key_hash not in in_force or (command.revoke and len(in_force) > 1):
        issued = GatewayKeyIssued(design.id, command.key_hash, command.revoke)
        recorder.log.append(LEDGER_STREAM, issued, recorder.now())
        keys.apply(issued)
    replay = recorder.replay(design.id)
    scheduler.lift_free_pauses(replay)
    scheduler.refresh(design.id)
    spend = replay.experiment.spend
    cap, committed = replay.experiment.limits.cap, spend.committed + spend.pilots
    models = ", ".join(design.models())
    message = f"{design.id} is a gateway to {models}, with {usd(cap - committed)} left of a cap of {usd(cap)}"
    return Done(design.id, message, frozen.digest)
