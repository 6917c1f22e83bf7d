"""The dispatcher: one task steps the scheduler, workers do HTTP, and commands are carried out between steps.

No `await` falls between a decision and its record, so nothing else can act on the state in between.
"""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup

from earmark.analysis.state.replay import Replay
from earmark.dispatcher import commands
from earmark.dispatcher.clock import Clock
from earmark.dispatcher.commands import Amendment, Answer, Command, Done, Progress, Reconciliation
from earmark.dispatcher.engine.decisions import collect, control, freeze, imports, pilots, reconcile, resolve
from earmark.dispatcher.engine.garbage import rarer_collections
from earmark.dispatcher.engine.gateway.keys import Keys
from earmark.dispatcher.engine.job import Job
from earmark.dispatcher.engine.loaded_experiments import LoadedExperiments
from earmark.dispatcher.engine.recorder import Recorder
from earmark.dispatcher.engine.scheduler import Scheduler
from earmark.dispatcher.http.messages import Request, Reroute, Response
from earmark.dispatcher.http.open_files import connection_limit
from earmark.dispatcher.registration.prepare import look_up_prices
from earmark.ledger.design import Design
from earmark.ledger.errors import BrokenLog, Refused, StorageError
from earmark.ledger.format.events import PriceSnapshot, StopCause
from earmark.ledger.store.reader import LedgerPath
from earmark.ledger.store.writer import LogWriter

if TYPE_CHECKING:
    from earmark.dispatcher.http.transport import Transport

DECISIONS: dict[type[Command[Any]], Callable[[Scheduler, Any], Any]] = {
    commands.Start: control.start,
    commands.Interrupt: control.interrupt,
    commands.Collect: collect.collect,
    commands.Retry: control.retry,
    commands.Pause: control.pause,
    commands.Resume: control.resume,
    commands.Close: control.close,
    commands.Reveal: control.reveal,
    commands.Dispose: control.dispose,
    commands.Resolve: resolve.resolve,
    commands.Retract: resolve.retract,
    commands.Import: imports.record_import,
    commands.Timestamp: control.timestamp,
    commands.SetBudget: control.set_budget,
}


class Dispatcher:
    def __init__(self, scheduler: Scheduler, reroute: Reroute | None = None) -> None:
        self.scheduler = scheduler
        self.loaded = LoadedExperiments(scheduler)
        self._reroute = reroute
        self.parting_cause: StopCause = "interrupted"
        self._responses: deque[Callable[[], None]] = deque()  # what the workers have brought back to be recorded
        self._free_connections = connection_limit()
        self._outbox: deque[Job] = deque()
        self._idle: list[anyio.Event] = []
        self._wake = anyio.Event()
        self._run_ended = anyio.Event()
        self._with_network: dict[type[Command[Any]], Callable[[Any], Awaitable[Any]]] = {
            commands.Freeze: self._freeze,
            commands.OpenGateway: self._open_gateway,
            commands.Amend: self._amend,
            commands.Reconcile: self._reconcile,
        }

    @cached_property
    def transport(self) -> "Transport":
        from earmark.dispatcher.http.transport import Transport

        return Transport()

    @cached_property
    def gateway_keys(self) -> Keys:
        return Keys(self.scheduler.recorder.log)

    async def send(
        self,
        request: Request,
        on_chunk: Callable[[int, bytes], None] | None = None,
        on_id: Callable[[str], None] | None = None,
    ) -> Response:
        return await self.transport.send(self._reroute(request) if self._reroute else request, on_chunk, on_id)

    def wake(self) -> None:
        self._wake.set()

    async def perform(
        self,
        command: Command[Answer],
        keys: Mapping[str, str] | None = None,
        before_commit: Callable[[Answer], None] | None = None,
    ) -> Answer:
        """Whatever the command recorded is on disk when this returns.

        `keys` are key variables from the caller's shell, lent to the command's experiment and never stored.
        """
        answer: Any
        if isinstance(command, commands.Follow):
            answer = await self._follow(command)
            return answer  # type: ignore[no-any-return]
        if hasattr(command, "submission"):  # it looks at every item
            await anyio.to_thread.run_sync(command.check)
        else:
            command.check()
        async with self.loaded.held(command.experiment):
            if not isinstance(command, commands.Interrupt | commands.Pause):
                self.scheduler.require_not_draining()
            try:
                self.scheduler.recorder.commit()  # if the disk is still full, refuse before deciding anything more
                with self._lending(command.experiment, keys):
                    if type(command) in DECISIONS:
                        answer = DECISIONS[type(command)](self.scheduler, command)
                    else:
                        answer = await self._with_network[type(command)](command)
                if before_commit is not None:
                    before_commit(answer)
                self._commit_command()
            finally:
                self.wake()
        return answer  # type: ignore[no-any-return]

    def _commit_command(self) -> None:
        try:
            self.scheduler.recorder.commit()
        except StorageError as error:
            fate = (
                "The daemon keeps the command, which takes effect once the ledger can be written, unless it stops first"
                if self.scheduler.in_daemon
                else "The command may have been recorded at a last try"
            )
            raise type(error)(f"{error}. {fate}; `earmark status` shows where things stand") from error.__cause__

    @contextmanager
    def _lending(self, name: str | None, keys: Mapping[str, str] | None) -> Iterator[None]:
        """A command that is refused leaves the keys as they were."""
        lent = self.scheduler.lent[name] if name and keys else {}
        before = dict(lent)
        lent.update(keys or {})
        try:
            yield
        except Refused:
            lent.clear()
            lent.update(before)
            raise

    async def _prices_if_new(self, design: Design) -> dict[str, PriceSnapshot]:
        if self.scheduler.recorder.has(design.id):
            return {}
        return await look_up_prices(design, self.send, self.scheduler.environ_of(design.id))

    async def _freeze(self, command: commands.Freeze) -> Done:
        prices = await self._prices_if_new(command.submission.design)
        if command.pilot is not None:
            return await pilots.pilot(self.scheduler, self.loaded, command, prices)
        return await freeze.freeze(self.scheduler, self.loaded, command, prices)

    async def _open_gateway(self, command: commands.OpenGateway) -> Done:
        prices = await self._prices_if_new(command.submission.design)
        return await freeze.open_gateway(self.scheduler, self.loaded, self.gateway_keys, command, prices)

    async def _amend(self, command: commands.Amend) -> Amendment:
        return await freeze.amend(self.scheduler, self.loaded, command, self.send)

    async def _reconcile(self, command: commands.Reconcile) -> Reconciliation:
        recorder, rows = self.scheduler.recorder, command.rows
        if rows is None:
            experiment = recorder.replay(command.id).experiment
            self.scheduler.require_same_world(experiment)
            rows = await reconcile.fetch_bills(
                experiment, self.send, self.scheduler.environ_of(command.id), only_unbilled=command.only_unbilled
            )
        count = reconcile.RequestCount()
        if rows and command.rows is None:
            await freeze.on_snapshot(self.scheduler, lambda log: count.update(Replay.open(log.chain(command.id))))
        await self.loaded.wait_if_registering(command.id)
        return reconcile.reconcile(recorder, recorder.replay(command.id), rows, command, count)

    async def _follow_batches(self, name: str, seconds: float) -> Progress:
        scheduler, notes = self.scheduler, self.scheduler.batch_notes.get(name)
        with anyio.move_on_after(seconds):
            while name in scheduler.collectors:
                await self._run_ended.wait()
        if scheduler.fault is not None:
            raise scheduler.fault
        if notes is None or (collector := scheduler.collectors.get(name)) is None:
            return Progress()
        if why := notes.blocked or notes.decision_needed(collector.experiment):
            raise Refused(why)
        waiting = notes.describe(collector.experiment) or "collecting"
        return Progress(waiting=waiting, only_batches=notes.saw_all(collector.experiment))

    async def _follow(self, command: commands.Follow) -> Progress:
        if command.batches:
            return await self._follow_batches(command.id, command.seconds)
        with anyio.move_on_after(command.seconds):
            while command.id in self.scheduler.runs:
                await self._run_ended.wait()
        if (run := self.scheduler.runs.get(command.id)) is not None:
            return Progress(waiting=str(self.scheduler.fault or run.note), only_batches=run.waits_only_for_batches)
        if command.id in self.scheduler.unreadable:
            raise BrokenLog(self.scheduler.unreadable[command.id])
        if command.id not in self.scheduler.results:
            raise Refused(f"{command.id} is not running")
        if self.scheduler.fault is not None:
            raise self.scheduler.fault
        return Progress(self.scheduler.results[command.id])

    async def take_steps(self, workers: TaskGroup) -> None:
        """Responses that have arrived by the start of a step share that step's one commit."""
        scheduler = self.scheduler
        while True:
            self._wake = anyio.Event()
            self.record_responses()
            running = len(scheduler.runs) + len(scheduler.collectors)
            for job in scheduler.step(self._free_connections):
                self._free_connections -= 1
                self._outbox.append(job)
                if self._idle:
                    self._idle.pop().set()
                else:
                    workers.start_soon(self._work)
            if len(scheduler.runs) + len(scheduler.collectors) != running:
                self._run_ended.set()
                self._run_ended = anyio.Event()
            if (seconds := scheduler.seconds_to_wait()) is None or not (self._free_connections or scheduler.fault):
                await self._wake.wait()
            else:
                with anyio.move_on_after(seconds):
                    await self._wake.wait()

    def record_responses(self) -> None:
        while self._responses:  # one at a time, so that a fault in one loses none of the rest
            self._responses.popleft()()

    async def _work(self) -> None:
        """Woken once for each job in the outbox. A worker is kept, since waking one is cheaper than starting one."""
        while True:
            await self._exchange(self._outbox.popleft())
            self._idle.append(woken := anyio.Event())
            await woken.wait()

    async def _exchange(self, job: Job) -> None:
        """Apart from the loop, so that an idle worker holds no request or reply."""
        response = await self.send(job.request, job.on_chunk, job.identify and partial(self._hand_over, job.identify))
        self._free_connections += 1
        self._hand_over(job.on_response, response)

    def _hand_over(self, record: Callable[[Any], None], news: str | Response) -> None:
        self._responses.append(partial(record, news))
        self.wake()


def _log_fault(name: str) -> None:
    import structlog  # slow to import, and only a daemon logs

    structlog.get_logger().exception("experiment stopped by a fault", experiment=name)


@asynccontextmanager
async def open_dispatcher(
    ledger: LedgerPath,
    environ: Mapping[str, str],
    *,
    in_daemon: bool = False,
    clock: Clock | None = None,
    reroute: Reroute | None = None,
) -> AsyncIterator[Dispatcher]:
    """Takes the writer's lock. On leaving, calls still in flight are recorded as in doubt."""
    with LogWriter(ledger) as log, rarer_collections():
        recorder, report_fault = Recorder(log, clock or Clock()), _log_fault if in_daemon else None
        scheduler = Scheduler(
            recorder, environ, in_daemon=in_daemon, simulated=reroute is not None, report_fault=report_fault
        )
        dispatcher = Dispatcher(scheduler, reroute)
        try:
            async with anyio.create_task_group() as workers:
                workers.start_soon(dispatcher.take_steps, workers)
                yield dispatcher
                workers.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            if len(group.exceptions) == 1:
                raise group.exceptions[0] from None
            raise
        finally:
            dispatcher.record_responses()
            dispatcher.scheduler.leave(dispatcher.parting_cause)
            if "transport" in vars(dispatcher):
                with anyio.CancelScope(shield=True):
                    await dispatcher.transport.aclose()
