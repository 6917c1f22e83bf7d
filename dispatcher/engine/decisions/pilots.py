"""Registering a pilot. One that asks what an earlier one asked carries that on, so nothing is bought twice."""

from collections.abc import Mapping
from itertools import count

from earmark.analysis.state.replay import Replay
from earmark.analysis.text import counted
from earmark.dispatcher import commands
from earmark.dispatcher.commands import Done
from earmark.dispatcher.engine.decisions import freeze
from earmark.dispatcher.engine.decisions.earlier_pilots import listed_pilots, readable_pilots
from earmark.dispatcher.engine.loaded_experiments import LoadedExperiments
from earmark.dispatcher.engine.scheduler import Scheduler
from earmark.dispatcher.engine.seats.clients import unlocked_adapters
from earmark.dispatcher.registration.amendment import Comparison
from earmark.dispatcher.registration.draft import Draft
from earmark.dispatcher.registration.pilots import PilotDrafter
from earmark.dispatcher.registration.prepare import require_stages
from earmark.ledger.errors import Refused
from earmark.ledger.format import events
from earmark.ledger.rules.pilots import pilot_name
from earmark.ledger.store.reader import Log


async def pilot(
    scheduler: Scheduler,
    loaded: LoadedExperiments,
    command: commands.Freeze,
    snapshots: Mapping[str, events.PriceSnapshot],
) -> Done:
    recorder, submission, design = scheduler.recorder, command.submission, command.submission.design
    study = design.id
    _require_unfrozen(scheduler, study)
    require_stages(design)
    if command.start:
        unlocked_adapters(design, scheduler.environ_of(study))
    freeze.require_passed(submission, command.checks)
    recorder.shared.require(design.budget.join)
    drafter = await freeze.on_snapshot(
        scheduler, lambda log: PilotDrafter(submission, command.pilot or 0, snapshots, log)
    )
    async with loaded.storing:  # so no freeze, and no other pilot, comes in between
        _require_unfrozen(scheduler, study)
        earlier = [replay.experiment.id for replay in readable_pilots(scheduler, study) if not replay.experiment.closed]
        unused = next(name for number in count(1) if not recorder.has(name := pilot_name(study, number)))

        def draft_it(log: Log) -> tuple[Draft, Comparison | None]:
            for then in (Replay.open(log.chain(name)) for name in reversed(earlier)):
                if drafter.asks_as(then.experiment):
                    draft = drafter.draft(then.experiment.id, then.experiment)
                    if drafter.keeps_calls(draft, then.experiment):
                        return draft, Comparison(then, draft) if drafter.departs(draft, then.experiment) else None
            return drafter.draft(unused), None

        draft, comparison = await freeze.on_snapshot(scheduler, draft_it)
        name, reason = draft.registration.design.id, "piloted again"
        listed_pilots(scheduler, study)  # for its refusal, before anything is stored
        if name == unused:
            await freeze.store_contents(scheduler, draft)
            replay = recorder.new_replay(name)
            frozen = events.Frozen(
                events.FORMAT, draft.registration, scheduler.simulated, listed_pilots(scheduler, study)
            )
            async with loaded.registered(replay, frozen):
                freeze.record_prices(scheduler, replay, snapshots)
        elif comparison is not None:
            scheduler.require_fit_to_send(recorder.replay(name))
            comparison.event(recorder.replay(name), reason)  # likewise
            await freeze.store_contents(scheduler, draft)
            replay = recorder.replay(name)
            async with loaded.registered(replay, comparison.event(replay, reason)):
                freeze.record_prices(scheduler, replay, snapshots)
                recorder.judge_gates(replay, list(design.seats))
                freeze.lift_identity_pauses(scheduler, replay)
                freeze.lift_invalid_reply_pauses(scheduler, replay)
        replay = recorder.replay(name)
        scheduler.lent[name].update(scheduler.lent[study])
        freeze.record_checks(scheduler, replay, command.checks)
        scheduler.refresh(name)
        if command.start:
            scheduler.start(scheduler.new_run(replay), drafter.only(draft))
    carried = "" if name == unused else " It asks what it asked before, so no answer is bought again."
    message = f"{name} is a pilot of {counted(len(drafter.items), 'item')}; {study} is not frozen.{carried}"
    return Done(name, message, replay.experiment.history[0].hash.hex())


def _require_unfrozen(scheduler: Scheduler, study: str) -> None:
    if scheduler.recorder.has(study):
        raise Refused(
            f"{study} is frozen, and a pilot comes before the freeze: answers seen now could shape an amendment "
            f"unrecorded. Go on with `earmark run {study}`, or give the design a new id to pilot it"
        )
