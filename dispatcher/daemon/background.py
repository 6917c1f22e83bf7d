"""Background tasks of the daemon: resume runs, fetch late bills, free memory, and log what happens."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

import anyio
import structlog

from earmark.analysis.state.summary import Summary, read_summary
from earmark.dispatcher import commands
from earmark.dispatcher.commands import RunResult
from earmark.dispatcher.engine.service import Dispatcher
from earmark.dispatcher.providers.kinds import adapter_types
from earmark.ledger.errors import EarmarkError
from earmark.ledger.format.chain import timestamp

TIDY_SECONDS = 0.5
LONGEST_BILL_WAIT_SECONDS = 6 * 3600.0
BILLS_AWAITED = timedelta(days=30)
_WAIT_PER_SECOND_OF_WORK = 20  # so that asking for many bills does not take most of the day

log = structlog.get_logger()


def was_cut_short(summary: Summary) -> bool:
    """Whether its run was started, and ended by nobody's decision."""
    paused = any(pause.seat is None for pause in summary.paused)
    return summary.stop in ("died", "shutdown", "batches") and not summary.closed and not paused


async def resume_runs(dispatcher: Dispatcher) -> None:
    scheduler, ledger = dispatcher.scheduler, dispatcher.scheduler.recorder.log
    for name in ledger.experiments():
        try:
            summary = read_summary(ledger, name)
            for pause in summary.paused:
                if pause.cause == "copy" and not summary.closed:
                    log.warning("nothing is sent", experiment=name, why=pause.reason, next=f"earmark resume {name}")
            if was_cut_short(summary):
                async with dispatcher.loaded.held(name):
                    if was_cut_short(read_summary(ledger, name)):  # someone may have decided while it was replayed
                        scheduler.start(scheduler.new_run(replay := scheduler.recorder.replay(name)), replay.run_only)
                        dispatcher.wake()
                        log.info("run resumed", experiment=name)
            elif summary.batches:
                async with dispatcher.loaded.held(name):
                    scheduler.collect(scheduler.recorder.replay(name))
                    dispatcher.wake()
        except EarmarkError as error:
            log.warning("run not resumed", experiment=name, why=str(error), next=f"earmark run {name} --detach")
        except Exception:
            log.exception("run not resumed", experiment=name)


async def tidy(dispatcher: Dispatcher) -> None:
    scheduler, fault = dispatcher.scheduler, ""
    ended: Mapping[str, RunResult] = {}
    while True:
        for name, result in scheduler.results.items():
            if ended.get(name) is not result:
                log.info("run ended", experiment=name, stop=result.stop, committed=result.status.spend.committed)
        ended = dict(scheduler.results)
        if fault != (fault := str(scheduler.fault or "")):
            if fault:
                log.error("nothing is sent until the ledger can be written", why=fault)
            else:
                log.info("the ledger can be written again")
        dispatcher.loaded.tidy()
        await anyio.sleep(TIDY_SECONDS)


@dataclass
class _BackOff:
    wait: float
    due: float
    attempts: int  # the experiment's, at the last try


async def reconcile_late_bills(dispatcher: Dispatcher, first_wait: float) -> None:
    """Ask again, twice as late each time, for as long as the provider has nothing new and no call is made."""
    recorder = dispatcher.scheduler.recorder
    waiting: dict[str, _BackOff] = {}
    while True:
        await anyio.sleep(first_wait)
        for name in recorder.log.experiments():
            back_off = waiting.setdefault(name, _BackOff(first_wait, 0.0, 0))
            if (began := recorder.clock.monotonic()) < back_off.due:
                continue
            news = False
            try:
                summary = read_summary(recorder.log, name)
                if not await _awaits_bills(dispatcher, summary):
                    continue
                result = await dispatcher.perform(commands.Reconcile(name, only_unbilled=True))
                news = bool(result.recorded) or summary.attempts > back_off.attempts
                back_off.attempts = summary.attempts
                log.info("reconciled", experiment=name, recorded=result.recorded, unknown=len(result.unknown))
            except EarmarkError as error:
                log.warning("not reconciled", experiment=name, why=str(error))
            except Exception:
                log.exception("not reconciled", experiment=name)
            now = recorder.clock.monotonic()
            back_off.wait = first_wait if news else min(2 * back_off.wait, LONGEST_BILL_WAIT_SECONDS)
            back_off.due = now + max(back_off.wait, _WAIT_PER_SECOND_OF_WORK * (now - began))


async def _awaits_bills(dispatcher: Dispatcher, summary: Summary) -> bool:
    """Calls in flight hold money too, but have no bill yet."""
    recorder = dispatcher.scheduler.recorder
    in_flight = recorder.opened[summary.id].experiment.in_flight.values() if summary.id in recorder.opened else ()
    unbilled = summary.committed - summary.by_basis["billed"] - sum(attempt.committed for attempt in in_flight)
    if unbilled <= 0 or summary.simulated or summary.last_at < timestamp(recorder.clock.now() - BILLS_AWAITED):
        return False
    async with dispatcher.loaded.held(summary.id):
        designs = [one.design for one in recorder.replay(summary.id).experiment.registrations]
    return any(adapter_types()[one.kind].has_bills for design in designs for one in design.providers.values())
