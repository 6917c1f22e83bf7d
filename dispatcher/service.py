"""The dispatcher: one task takes turns at the desk, workers do HTTP, and commands are carried out between turns.

No `await` falls between a decision and its record, so nothing else can act on the state in between.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup

from dispatcher import commands, decisions, importing, reconciling
from dispatcher.books import Books
from dispatcher.clock import Clock
from dispatcher.commands import Answer, Command
from dispatcher.desk import Desk
from dispatcher.job import Job
from dispatcher.registering import recording
from dispatcher.registering.prepare import look_up_prices
from dispatcher.results import Amendment, Done, Progress, Reconciliation
from dispatcher.wire import Request, Reroute, Response
from ledger.errors import Refused
from ledger.events import StopCause
from ledger.log import LedgerPath
from ledger.writer import LogWriter

if TYPE_CHECKING:
    from dispatcher.transport import Transport

DECISIONS: dict[type[Command[Any]], Callable[[Desk, Any], Any]] = {
    commands.Start: decisions.start,
    commands.Interrupt: decisions.interrupt,
    commands.Retry: decisions.retry,
    commands.Pause: decisions.pause,
    commands.Resume: decisions.resume,
    commands.Close: decisions.close,
    commands.Dispose: decisions.dispose,
    commands.Resolve: decisions.resolve,
    commands.Import: importing.record_import,
    commands.Timestamp: decisions.timestamp,
    commands.SetBudget: decisions.set_budget,
}


class Dispatcher:
    def __init__(self, desk: Desk, reroute: Reroute | None = None) -> None:
        self.desk = desk
        self._reroute = reroute
        self.parting_cause: StopCause = "interrupted"
        self._landed: list[tuple[Job, Response]] = []
        self._wake = anyio.Event()
        self._run_ended = anyio.Event()
        self._with_network: dict[type[Command[Any]], Callable[[Any], Awaitable[Any]]] = {
            commands.Freeze: self._freeze,
            commands.Amend: self._amend,
            commands.Reconcile: self._reconcile,
        }

    @cached_property
    def transport(self) -> "Transport":
        from dispatcher.transport import Transport  # slow to import, and most decisions send nothing

        return Transport()

    async def send(self, request: Request) -> Response:
        return await self.transport.send(self._reroute(request) if self._reroute else request)

    def wake(self) -> None:
        self._wake.set()

    async def perform(self, command: Command[Answer]) -> Answer:
        """Whatever the command recorded is on disk when this returns."""
        answer: Any
        if isinstance(command, commands.Follow):
            answer = await self._follow(command)
            return answer  # type: ignore[no-any-return]
        command.check()
        self.desk.books.commit()  # if the disk is still full, refuse before deciding anything more
        try:
            if type(command) in DECISIONS:
                answer = DECISIONS[type(command)](self.desk, command)
            else:
                answer = await self._with_network[type(command)](command)
            self.desk.books.commit()
        finally:
            self.wake()
        return answer  # type: ignore[no-any-return]

    async def _freeze(self, command: commands.Freeze) -> Done:
        design = command.submission.design
        snapshots = {} if self.desk.books.has(design.id) else await look_up_prices(design, self.send, self.desk.environ)
        return recording.freeze(self.desk, command, snapshots)

    async def _amend(self, command: commands.Amend) -> Amendment:
        design = command.submission.design
        replay = decisions.unclosed(self.desk, design.id)
        registration = replay.experiment.registration
        snapshots = await look_up_prices(design, self.send, self.desk.environ, None if command.reprice else replay)
        if self.desk.books.replay(design.id).experiment.registration != registration:
            raise Refused(f"{design.id} was amended by someone else meanwhile; look at it and amend again")
        return recording.amend(self.desk, command, snapshots)

    async def _reconcile(self, command: commands.Reconcile) -> Reconciliation:
        books, rows = self.desk.books, command.rows
        if rows is None:
            experiment = books.replay(command.id).experiment
            self.desk.require_same_world(experiment)
            rows = await reconciling.fetch_bills(
                experiment, self.send, self.desk.environ, only_unbilled=command.only_unbilled
            )
        return reconciling.reconcile(books, books.replay(command.id), rows, "api" if command.rows is None else "file")

    async def _follow(self, command: commands.Follow) -> Progress:
        with anyio.move_on_after(command.seconds):
            while command.id in self.desk.runs:
                await self._run_ended.wait()
        if (run := self.desk.runs.get(command.id)) is not None:
            return Progress(waiting=str(self.desk.fault or run.note))
        if command.id not in self.desk.results:
            raise Refused(f"{command.id} is not running")
        if self.desk.fault is not None:
            raise self.desk.fault
        return Progress(self.desk.results[command.id])

    async def take_turns(self, workers: TaskGroup) -> None:
        """Whatever has landed by the start of a turn shares that turn's one commit."""
        desk = self.desk
        while True:
            self._wake = anyio.Event()
            self.land_all()
            running = len(desk.runs)
            for job in desk.turn():
                workers.start_soon(self._work, job)
            if len(desk.runs) < running:
                self._run_ended.set()
                self._run_ended = anyio.Event()
            if (seconds := desk.seconds_to_wait()) is None:
                await self._wake.wait()
            else:
                with anyio.move_on_after(seconds):
                    await self._wake.wait()

    def land_all(self) -> None:
        landed, self._landed = self._landed, []
        for job, response in landed:
            job.land(response)

    async def _work(self, job: Job) -> None:
        response = await self.send(job.request)
        self._landed.append((job, response))
        self.wake()


@asynccontextmanager
async def open_dispatcher(
    ledger: LedgerPath,
    environ: Mapping[str, str],
    *,
    patient: bool = False,
    clock: Clock | None = None,
    reroute: Reroute | None = None,
) -> AsyncIterator[Dispatcher]:
    """Takes the writer's lock. On leaving, calls still in flight are recorded as in doubt."""
    with LogWriter(ledger) as log:
        dispatcher = Dispatcher(
            Desk(Books(log, clock or Clock()), environ, patient=patient, simulated=reroute is not None), reroute
        )
        try:
            async with anyio.create_task_group() as workers:
                workers.start_soon(dispatcher.take_turns, workers)
                yield dispatcher
                workers.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            if len(group.exceptions) == 1:
                raise group.exceptions[0] from None
            raise
        finally:
            dispatcher.land_all()
            dispatcher.desk.leave(dispatcher.parting_cause)
            if "transport" in vars(dispatcher):
                with anyio.CancelScope(shield=True):
                    await dispatcher.transport.aclose()
