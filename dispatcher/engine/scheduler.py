"""The writer's step: ask each run for its calls, commit once, and only then let the calls leave.

Everything here is synchronous and takes its time from a clock, so the same code runs under a simulation.
"""

import sys
from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from math import inf
from operator import attrgetter
from typing import TYPE_CHECKING

from earmark.analysis.state.missing import missing_cells, next_steps
from earmark.analysis.state.pilot_findings import pilot_findings
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.status import status_of
from earmark.analysis.state.summary import summarise
from earmark.dispatcher.commands import RunResult
from earmark.dispatcher.engine.batches.collector import Collector
from earmark.dispatcher.engine.batches.notes import BatchNotes
from earmark.dispatcher.engine.copies import require_no_copy_pause
from earmark.dispatcher.engine.job import NEVER_SENT, Job
from earmark.dispatcher.engine.recorder import Recorder
from earmark.dispatcher.engine.run import Run
from earmark.dispatcher.engine.seats.rate_limits import RateLimiter
from earmark.dispatcher.engine.sender import Sender
from earmark.dispatcher.providers import Adapter
from earmark.ledger.errors import BrokenLog, Refused, StorageError
from earmark.ledger.format import events
from earmark.ledger.format.cells import seat_of
from earmark.ledger.format.version import this_runner
from earmark.ledger.rules.experiment import Experiment

if TYPE_CHECKING:
    from earmark.dispatcher.engine.gateway.queue import Gateway

STORAGE_RETRY_SECONDS = 2.0
ROWS_WANTED_SECONDS = 10.0


class Scheduler:
    def __init__(
        self,
        recorder: Recorder,
        environ: Mapping[str, str],
        *,
        in_daemon: bool = False,
        simulated: bool = False,
        report_fault: Callable[[str], None] | None = None,
    ) -> None:
        """With `report_fault`, an unexpected exception stops only its own experiment. Without, it is raised."""
        self.recorder = recorder
        self.environ = dict(environ)
        self.in_daemon = in_daemon
        self.simulated = simulated  # its requests go to the simulated marketplace
        self.lent: defaultdict[str, dict[str, str]] = defaultdict(dict)  # keys from callers' shells, by experiment
        self.draining = False
        self.runs: dict[str, Run] = {}
        self.gateways: dict[str, Gateway] = {}
        self.collectors: dict[str, Collector] = {}
        self.batch_notes: defaultdict[str, BatchNotes] = defaultdict(BatchNotes)
        self.results: dict[str, RunResult] = {}  # of each experiment's last run
        self.unreadable: dict[str, str] = {}  # why a run that is over has no result
        self.fault: StorageError | None = None  # while set, nothing leaves
        self.deferred: dict[str, list[Callable[[], None]]] = {}  # for each experiment that is being registered
        self._limiters: defaultdict[tuple[str, str | None], RateLimiter] = defaultdict(RateLimiter)
        self._jobs_taken = 0
        self._rows_wanted_until = -inf
        self._report_fault = report_fault

    def environ_of(self, name: str) -> Mapping[str, str]:
        return ChainMap(self.lent[name], self.environ)

    def _senders(self) -> list[Sender]:
        return [*self.runs.values(), *self.gateways.values(), *self.collectors.values()]

    def _active_senders(self) -> list[Sender]:
        return [sender for sender in self._senders() if sender.experiment.id not in self.deferred]

    def _act(self, sender: Sender, action: Callable[..., object], *arguments: object) -> None:
        """Now or, if its experiment is being registered, straight after."""
        if (deferred := self.deferred.get(sender.experiment.id)) is not None:
            deferred.append(partial(self._act, sender, action, *arguments))
            return
        try:
            action(*arguments)
        except Exception as error:
            sender.stop("blocked", self._contain(sender, error))

    def limiter_of(self, adapter: Adapter) -> RateLimiter:
        return self._limiters[adapter.base_url, adapter.key_variable]

    def require_same_world(self, experiment: Experiment) -> None:
        """A rehearsal keeps the design's real hosts, so it must never be carried on for real, nor the reverse."""
        if experiment.simulated != self.simulated:
            was = "a rehearsal on the simulated marketplace" if experiment.simulated else "not a rehearsal"
            raise Refused(
                f"{experiment.id} in {self.recorder.log.path} is {was}, so its providers cannot be called here"
            )

    def require_not_draining(self) -> None:
        if self.draining:
            raise Refused("the daemon is stopping; try again once it has stopped or started again")

    def require_fit_to_send(self, replay: Replay) -> None:
        experiment = replay.experiment
        self.require_not_draining()
        if experiment.closed:
            raise Refused(f"{experiment.id} is closed")
        self.require_same_world(experiment)
        require_no_copy_pause(experiment)
        self.recorder.shared.require(experiment.design.budget.join)

    def new_run(self, replay: Replay) -> Run:
        """Refuses what would keep a run from starting, and records nothing."""
        self.require_fit_to_send(replay)
        return Run(self, replay, self.batch_notes[replay.experiment.id])

    def collect(self, replay: Replay) -> None:
        """Watch its batches until none is open, whether or not it has a run."""
        self.require_fit_to_send(replay)
        if (name := replay.experiment.id) in self.collectors:
            self.collectors[name].refresh()
        else:
            self.collectors[name] = Collector(self, replay, self.batch_notes[name])

    def add_gateway(self, gateway: "Gateway") -> None:
        self.gateways[gateway.experiment.id] = gateway
        self._declare_rates()

    def lift_free_pauses(self, replay: Replay, only: Collection[str] = ()) -> None:
        named = {seat_of(name) if "/" in name else name for name in only}
        for seat, pause in list(replay.experiment.paused.items()):
            if pause.lifts_on_run and (not named or seat in named):
                self.recorder.record(replay, events.Resumed("run again", seat))

    def start(self, run: Run, only: Collection[str] = (), reason: str = "") -> None:
        """`only` names the seats and cells to send. A run that is under way gains them, and loses none."""
        replay, experiment = run.replay, run.experiment
        self.lift_free_pauses(replay, only)
        if experiment.running and replay.run_only and not (only and replay.run_only.issuperset(only)):
            wider = sorted(replay.run_only.union(only)) if only else ()
            self.recorder.record(replay, events.RunStarted(this_runner(), tuple(wider), reason))
        if experiment.id in self.runs or experiment.id in self.collectors:
            self.refresh(experiment.id)
        if not experiment.running:
            self.recorder.record(replay, events.RunStarted(this_runner(), tuple(sorted(only)), reason))
            # A run that is still waiting for its last calls carries on, since those calls belong to it.
            self.runs.setdefault(experiment.id, run).stop_cause = None
            self.results.pop(experiment.id, None)
            self.unreadable.pop(experiment.id, None)
        self._declare_rates()

    def refresh(self, name: str) -> None:
        if self.draining:  # a command that was under way at the signal must not set a gateway going again
            return
        for sender in filter(None, (self.runs.get(name), self.gateways.get(name), self.collectors.get(name))):
            try:
                sender.refresh()
            except Refused as refusal:
                sender.stop("blocked", str(refusal))
            self._declare_rates()

    def drain(self) -> None:
        """Send nothing more. The runs stopped here are carried on by the next daemon."""
        self.draining = True
        for sender in self._senders():
            self._act(
                sender, sender.stop, "shutdown", "the daemon is stopping, and carries the run on when it next starts"
            )

    def _declare_rates(self) -> None:
        for limiter in self._limiters.values():
            limiter.declared.clear()
        for sender in () if self.simulated else self._senders():  # a rehearsal does not sit out real rate limits
            sender.declare_rates()

    def step(self, room: int = sys.maxsize) -> list[Job]:
        """The jobs that may leave now. Their reservations, and all outcomes since the last step, are on disk.

        `room` is how many more connections may be opened.
        """
        for name, run in self.runs.items():
            if run.experiment.batches.open and not (self.draining or name in self.collectors or name in self.deferred):
                self._act(run, self.collect, run.replay)
        jobs = self._gather(room) if self.fault is None or self._commit() else []
        if self.fault is None and not self._commit():
            for job in jobs:
                job.on_response(NEVER_SENT)
            jobs = []
        for gateway in self.gateways.values():
            gateway.deliver(self.fault)
        for name in [name for name, collector in self.collectors.items() if collector.over and self.fault is None]:
            del self.collectors[name]
            self.batch_notes[name].blocked = ""
        for name, run in list(self.runs.items()):
            if name in self.deferred:
                continue
            if self.fault is not None and not self.in_daemon:
                run.stop("blocked", str(self.fault))
            if run.waits_only_for_batches and (why := self.batch_notes[name].decision_needed(run.experiment)):
                self._act(run, run.stop, "blocked", why)
                self._commit()
            if run.over:
                self._finish(name, run)
        return jobs

    def _gather(self, room: int) -> list[Job]:
        """One call from each, round-robin. Whoever was served goes last, so that scarce room is shared fairly."""
        jobs: list[Job] = []
        asking = sorted(self._active_senders(), key=attrgetter("served_at"))
        while asking:
            served = []
            for sender in asking:
                if len(jobs) < room and (job := self._next_job(sender)) is not None:
                    jobs.append(job)
                    served.append(sender)
                    sender.served_at = self._jobs_taken = self._jobs_taken + 1
            asking = served
        return jobs

    def _next_job(self, sender: Sender) -> Job | None:
        try:
            job = sender.next_job()
        except (BrokenLog, StorageError) as error:  # a damaged prompt stops its own experiment, not the others
            sender.stop("blocked", str(error))
            return None
        except Exception as error:
            sender.stop("blocked", self._contain(sender, error))
            return None
        if job is None:
            return None
        # Only a paid call can read an id, and it is the attempt that has just been opened.
        identify = partial(self._identify, sender, sender.experiment.attempt_count) if job.request.read_id else None
        return Job(job.request, partial(self._act, sender, job.on_response), job.on_chunk, identify)

    def _identify(self, sender: Sender, attempt: int, request_id: str) -> None:
        self._act(sender, self.recorder.record, sender.replay, events.Identified(attempt, request_id))

    def _contain(self, sender: Sender, error: Exception) -> str:
        if self._report_fault is None:
            raise error
        self._report_fault(sender.experiment.id)
        return f"the daemon met a fault of its own ({error!r}); its log has the details"

    def keep_tables_current(self) -> None:
        """Write the rows that wait, and for a while let none wait, so that a reader's SQL sees them all."""
        self._rows_wanted_until = self.recorder.clock.monotonic() + ROWS_WANTED_SECONDS
        self.recorder.commit()

    def _commit(self) -> bool:
        try:
            self.recorder.commit(rows_may_wait=self.recorder.clock.monotonic() >= self._rows_wanted_until)
            self.fault = None
        except StorageError as error:
            self.fault = error
        return self.fault is None

    def _finish(self, name: str, run: Run) -> None:
        del self.runs[name]
        self._declare_rates()
        try:
            self.results[name] = self._result_of(run)
        except Exception as error:
            why = self._contain(run, error)
            self.unreadable[name] = f"the run of {name} has stopped: {run.note or why}"
            self.recorder.put_away(name)

    def _result_of(self, run: Run) -> RunResult:
        if run.replay.reading_fault is not None:
            raise run.replay.reading_fault
        missing = missing_cells(run.replay, to_mend=True)
        messages = run.provider_messages | self.batch_notes[run.experiment.id].provider_messages
        return RunResult(
            status=status_of(summarise(run.replay), live=True),
            stop=run.stop_cause or "finished",
            note=run.note,
            missing=missing,
            provider_messages={seat: said for seat, said in messages.items() if said},
            overruns=[attempt.number for attempt in run.experiment.attempts.by("overran")],
            next_steps=next_steps(run.replay, missing),
            pilot=pilot_findings(run.replay),
        )

    def seconds_to_wait(self) -> float | None:
        """Until the next step is due, if no response arrives and nobody asks before then."""
        if self.fault is not None:
            return STORAGE_RETRY_SECONDS
        due = [sender.wake_at for sender in self._active_senders() if sender.wake_at is not None]
        return max(0.0, min(due) - self.recorder.clock.monotonic()) if due else None

    def leave(self, cause: events.StopCause) -> None:
        """Give up on whatever is still in flight. If this cannot be written, the next writer does the same."""
        for sender in self._senders():
            self.recorder.abandon(sender.replay, cause)
        self.runs.clear()
        self.gateways.clear()
        self.collectors.clear()
        with suppress(StorageError):
            self.recorder.commit()
