"""One seed: the real dispatcher and log in a world that misbehaves, with the account checked after every step.

It takes the place of the dispatcher's loop and its workers, and of nothing else. As there, a turn is taken only
when something lands, a command is given or the desk's own timer runs out, so a lost wake-up shows as a hang.
"""

import sqlite3
from collections import Counter
from contextlib import closing, nullcontext
from decimal import Decimal
from functools import cache
from math import ceil
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from unittest.mock import patch

import anyio
from structlog.testing import capture_logs

import analysis
from dispatcher import commands
from dispatcher.books import Books
from dispatcher.daemon.chores import resume_runs
from dispatcher.desk import Desk
from dispatcher.residence import IDLE_SECONDS
from dispatcher.service import Dispatcher
from dispatcher.wire import Response
from ledger import packed
from ledger.errors import Refused, StorageError
from ledger.writer import LogWriter
from tests.simulation.account import BY_HAND, Account
from tests.simulation.backups import Backups
from tests.simulation.promises import CAP_HOLDS, CHECKABLE, LOG_IS_TRUTH, NOT_ZERO, RUNS_END, require
from tests.simulation.script import Script
from tests.simulation.terms import ACCOUNT_DATA, BUDGET, GATEWAY, KEY
from tests.simulation.themes import WITH_A_LONG_OUTAGE, WITH_BAD_REPLIES, WITH_RESTORES
from tests.simulation.user import User
from tests.simulation.world import DAY, Crash, Disk, Network, UnreliableLog, VirtualClock

STEPS = (15, 15, 30, 80)
OUTAGE_STEPS = 40
MOST_STEPS_TO_END = 2000
EXPORT_EVERY = 20  # seeds
_IN_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None


def simulate(seed: int, crash_at: tuple[int, str] | None = None, trace=None) -> Counter:
    """Counts of what happened. Raises `Violation` at the first broken promise."""
    # These experiments are small, so most of them are packed as eagerly as a large one is in time.
    packing = patch.multiple(packed, LOOSE_RECORDS=1, RECORDS_PER_PAGE=3) if seed % 3 else nullcontext()
    with TemporaryDirectory(dir=_IN_MEMORY) as folder, packing:
        path = Path(folder) / "ledger.sqlite"
        path.write_bytes(_empty_ledger())
        with closing(Simulation(seed, path, crash_at, trace)) as simulation:
            try:
                anyio.run(simulation.run)
            except Exception as error:
                error.add_note(f"Replay it with `python -m tests.simulation --seed {seed}`")
                raise
            return simulation.counts


def nanos(dollars):
    return Decimal(dollars).scaleb(9)


def try_seed(seed: int) -> tuple[Counter, str]:
    """The counts, or else what went wrong."""
    try:
        return simulate(seed), ""
    except Exception as error:
        return Counter(), f"{type(error).__name__}: {error}"


@cache
def _empty_ledger():
    with TemporaryDirectory() as folder:
        with LogWriter(Path(folder) / "empty") as log:
            log.commit()
        return log.path.read_bytes()


class Simulation:
    def __init__(self, seed, path, crash_at, trace):
        self.seed, self.path, self.trace = seed, path, trace or (lambda *words: None)
        self.random = random = Random(seed)
        self.counts = Counter()
        self.clock = VirtualClock(random)
        self.disk = Disk(random, self.counts, crash_at)
        self.network = Network(random, self.counts, self.clock, bad_replies=seed in WITH_BAD_REPLIES)
        self.account = Account(path)
        self.user = User(random, self.counts, self.account, self.network.market, seed)
        self.script = Script(random, self.counts, self.account, self.trace)
        self.backups = Backups(random, self.counts, self.account, path)
        self.log = self.desk = self.dispatcher = self.tasks = None
        self.flights = []  # when each lands, its job, its response, and its call unless it only asks for offers
        self.connections = random.choice([2, 1000, 1000, 1000])  # that may be open at once
        self.wake_at = None

    def close(self):
        self.account.close()

    async def run(self):
        try:
            async with anyio.create_task_group() as self.tasks:  # the script's connections
                await self._run()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            self._die()

    async def _run(self):
        for command in self.user.opening():
            await self._step(self._perform, command)
        if self.seed in WITH_A_LONG_OUTAGE:
            await self._sit_through_an_outage()
        upsets = [self._go_down, self._jump_clock, self._change_offers, self._tidy, self._restart]
        for _ in range(self.random.choice(STEPS)):
            draw = self.random.random()
            if self._serves_the_script and self.random.random() < (0.6 if self._idle else 0.2):
                await self._step(self._call_the_gateway)
            elif self.seed in WITH_RESTORES and self.random.random() < 0.12:
                await self._step(self._back_up_or_restore)
            elif draw < 0.09:
                await self._step(self.random.choice(upsets))
            elif draw < 0.27 or self._idle:
                await self._step(self._perform, self.user.command(self.log is None or not self.log.has_staged))
            else:
                await self._step(self._turn)
        await self._come_to_rest()
        self._check_from_outside()

    async def _sit_through_an_outage(self):
        """As at night: nobody decides anything, and a process that dies is started again."""
        begins = self.random.randrange(6)
        for step in range(OUTAGE_STEPS):
            if step == begins:
                self.network.go_down(self.random.choice([10, DAY, DAY]))
            if self.desk is None:
                await self._step(self._perform, commands.Start(self.user.names[0]))
            elif self._serves_the_script and not self.script.connections:
                await self._step(self._call_the_gateway)
            if not self._idle:
                await self._step(self._turn)

    @property
    def _idle(self):
        return not self.flights and self.wake_at is None

    @property
    def _serves_the_script(self):
        return GATEWAY in self.account.studies and self.desk is not None and self.desk.patient

    async def _step(self, action, *arguments):
        self.counts["steps"] += 1
        try:
            if self.desk is None:
                await self._start_process()
            await action(*arguments)
            await self.script.listen()
        except (Crash, _CannotStart) as end:
            self.trace(type(end).__name__)
            self._die()
            self.account.check_history()
        self.account.read()
        self.script.check()
        if self.desk is not None and not self.log.has_staged:
            self.account.runs_asked.clear()
            self._check_live_totals()

    async def _start_process(self):
        patient = self.random.random() < (0.9 if GATEWAY in self.user.names else 0.5)
        self.counts["desks.patient" if patient else "desks.impatient"] += 1
        self.trace("start,", "patient" if patient else "impatient")
        self.account.outages.start_process(daemon=patient)
        self.log = UnreliableLog(self.path, self.disk)
        try:
            self.desk = Desk(Books(self.log, self.clock), {"MARKET_KEY": KEY}, patient=patient)
        except StorageError:
            raise _CannotStart from None
        self.dispatcher = Dispatcher(self.desk)
        self.dispatcher.transport = self.network
        if patient:
            self.account.read()
            self.account.runs_asked += [(name, study.only) for name, study in self.account.studies.items()]
            with capture_logs():
                await resume_runs(self.dispatcher)
            self.wake_at = self.clock.elapsed

    def _die(self):
        if self.log is not None:
            self.log.close()
        self.log = self.desk = self.dispatcher = self.wake_at = None
        self.flights = []
        self.script.lose_the_daemon()

    async def _call_the_gateway(self):
        self.wake_at = self.clock.elapsed
        if self.script.connections and self.random.random() < 0.3:
            self.script.hang_up()
            return
        for _ in range(self.random.choice([1, 1, 3, 6])):
            await self.script.call(self.script.draw_chat(GATEWAY, self.user.key()), self.dispatcher, self.tasks)
            await self.script.listen()

    async def _perform(self, command):
        kind, writes = type(command).__name__.lower(), self.log.writes
        self.trace(kind, getattr(command, "id", ""), getattr(command, "seat", ""), getattr(command, "reason", ""))
        self.wake_at = self.clock.elapsed
        self.account.outages.commanded(self.clock.elapsed)
        if command.starts_a_run:
            self.account.runs_asked.append((command.experiment, only := {getattr(command, "seat", None)} - {None}))
        try:
            await self.dispatcher.perform(command)
        except Refused as refusal:
            self.trace("  refused:", refusal)
            self.counts["commands.refused"] += 1
            require(self.log.writes == writes, LOG_IS_TRUTH, "a refused command wrote to the log:", refusal)
        except StorageError:
            self.trace("  could not be committed")
        else:
            self.counts[f"commands.{kind}"] += 1
            require(not self.log.has_staged, LOG_IS_TRUTH, "a command was answered before it was on disk:", kind)
            self.account.read()
            if command.starts_a_run and (study := self.account.studies[command.experiment]).running:
                covered = not study.only or (only and only <= study.only)
                require(covered, RUNS_END, "the run leaves out", only or "seats")
            if getattr(command, "dry_run", False):
                require(self.log.writes == writes, LOG_IS_TRUTH, "a dry run wrote to the log:", kind)

    async def _turn(self):
        clock, desk = self.clock, self.desk
        due = [flight[0] for flight in self.flights] + [self.wake_at] * (self.wake_at is not None)
        clock.elapsed = max(clock.elapsed, min(due, default=0)) + self.random.choice([0.001, 0.5])
        landed = [flight for flight in self.flights if flight[0] <= clock.elapsed]
        self.flights = [flight for flight in self.flights if flight[0] > clock.elapsed]
        self.random.shuffle(landed)
        for _, job, response, call in self.flights:
            self._stream(job, response, call, self.random.random())
        for _, job, response, call in landed:
            self._stream(job, response, call, 1)
            self.trace("land", call and f"{call.terms.id} {call.number}", response.status, response.broke)
            if call is not None:
                call.heard_at = clock.elapsed
                self.counts["faults.reordered"] += any(
                    other and other.terms.id == call.terms.id and other.number < call.number
                    for *_, other in self.flights
                )
            job.land(response)
        for job in desk.turn(self.connections - len(self.flights)):
            self._send(job)
        seconds = desk.seconds_to_wait() if len(self.flights) < self.connections or desk.fault else None
        self.wake_at = None if seconds is None else clock.elapsed + seconds
        require(not (desk.runs and self._idle), RUNS_END, "nothing will ever wake", list(desk.runs))
        await self.script.listen()
        unanswered = [connection.chat for connection in self.script.connections if not connection.ended]
        require(not (unanswered and self._idle), RUNS_END, "the script will wait for ever for", unanswered)
        if desk.fault is None:
            self.account.read()
            flying = {flight[3] for flight in self.flights}
            lost = [call for call in self.account.calls() if call.phase == "dispatched" and call not in flying]
            require(not lost, LOG_IS_TRUTH, "no outcome is on disk for", lost)
            unnamed = [call for call in flying if call and call.id_shown != call.request_id]
            require(not unnamed, NOT_ZERO, "after a crash no bill could be matched to", unnamed)

    def _stream(self, job, response, call, share):
        """Pass on this share of the bytes that are still to come."""
        if call is None or not (rest := response.body[call.streamed :]):
            return
        piece = rest[: ceil(len(rest) * share)]
        call.streamed += len(piece)
        if job.on_chunk is not None:
            job.on_chunk(response.status, piece)
        if share < 0.5 and call.id_shown is None:  # the transport looks only in a reply that takes a while
            call.id_shown = job.request.read_id(
                Response(response.status, response.headers, response.body[: call.streamed])
            )
            if call.id_shown is not None:
                self.counts["ids_shown_early"] += 1
                job.identify(call.id_shown)

    def _send(self, job):
        call = None
        if job.request.method == "POST":
            call = self.account.leaves(job.request, self.clock.now().date().isoformat())
            self.account.outages.leaves(call, self.clock.elapsed)
        exchange = self.network.exchange(job.request)
        if call is not None:
            call.exchange = exchange
            self.counts[f"calls.{call.terms.seats[call.seat].kind}"] += 1
            self.counts["gateway_calls"] += call.cell is None
            self.trace("send", call.terms.id, call.number, call.cell, call.cost, call.charge and call.charge.fault)
        self.flights.append((self.clock.elapsed + exchange.seconds, job, exchange.response, call))

    async def _jump_clock(self):
        jump = self.random.choice(["midnight", "forwards", "backwards"])
        if jump == "midnight":
            self.clock.jump_to_midnight()
        else:
            self.clock.offset += self.random.choice([60, DAY]) * (1 if jump == "forwards" else -1)
        self.counts[f"faults.clock_{jump}"] += 1
        self.trace("the clock jumps to", self.clock.now())

    async def _go_down(self):
        self.network.go_down(self.random.choice([2, 10, 600]))
        self.trace("outage:", self.network.outage)

    async def _change_offers(self):
        self.network.change_offers()

    async def _tidy(self):
        """A daemon frees the experiments that have long been idle, and replays them when they are next needed."""
        if self.desk.patient:
            self.dispatcher.residence.tidy()
            self.clock.elapsed += IDLE_SECONDS + 1
            self.dispatcher.residence.tidy()

    async def _restart(self):
        how = self.random.choice(["shutdown", "killed", "killed_and_cache_deleted"])
        self.trace(how)
        if how == "shutdown":
            self.desk.leave("shutdown")
        else:
            self.counts["crashes.between_commits"] += 1
        self._die()
        if how == "killed_and_cache_deleted":
            self.counts["faults.cache_deleted"] += 1
            with closing(sqlite3.connect(self.path)) as connection, connection:
                connection.execute("DELETE FROM summaries")

    async def _back_up_or_restore(self):
        restores = self.backups.made and self.random.random() < 0.6
        self.trace("restore" if restores else "back up")
        if restores:
            self._die()
        self.account.read()
        (self.backups.restore if restores else self.backups.make)()

    async def _come_to_rest(self):
        """Once the world behaves, every run must end, and the true bill must settle every call that has an id."""
        self.disk.heal()
        self.network.heal()
        for name in self.user.names:
            if name in self.account.studies and self.account.studies[name].restored:
                await self._step(self._perform, commands.Resume(name, BY_HAND))
            await self._step(self._perform, commands.Start(name))
        for _ in range(MOST_STEPS_TO_END):
            if self._idle:
                break
            if not self.flights and self.wake_at - self.clock.elapsed > 50:
                self.clock.jump_to_midnight()  # spares a patient run a thousand looks at the clock
            await self._step(self._turn)
        require(self._idle, RUNS_END, f"a run is still going after {MOST_STEPS_TO_END} steps")
        bill = self.user.true_bill()
        for name in list(self.account.studies):
            await self._step(self._perform, commands.Reconcile(name, bill))
            if self.desk is None:  # the one crash that was planned
                await self._step(self._perform, commands.Reconcile(name, bill))
        for call in self.account.calls():
            settled = call.basis == "billed" and call.committed >= call.cost
            require(settled or not (call.charge and call.request_id), CAP_HOLDS, "its bill is not recorded:", call)
        charged = self.account.charged() + self.account.forgotten
        require(charged == self.network.market.bill, CAP_HOLDS, "the marketplace charged for a call that is not logged")

    def _check_live_totals(self):
        account, books = self.account, self.desk.books
        require(books.shared.by_day == account.known.by_day, LOG_IS_TRUTH, "the live totals by day are not the log's")
        require(books.shared.by_budget[BUDGET] == account.drawn(), LOG_IS_TRUTH, "the live budget is not the log's")
        for name, sender in (self.desk.runs | self.desk.gateways).items():
            live = sender.experiment.spend.committed
            require(live == account.studies[name].committed(), LOG_IS_TRUTH, "the live total is not the log's:", name)

    def _check_from_outside(self):
        """What a reader of the file is told, once the writer has gone."""
        self._die()
        self.account.check_history()
        for name, study in self.account.studies.items():
            for spend in (analysis.status(name, ledger=self.path).spend, analysis.audit(name, ledger=self.path).spend):
                require(nanos(spend.committed) == study.committed(), LOG_IS_TRUTH, f"{name} did not spend", spend)
            self.account.check_scores(name, analysis.scores(name, ledger=self.path))
        if self.seed % EXPORT_EVERY == 0 and self.account.studies:
            self._check_export(self.random.choice(list(self.account.studies)))

    def _check_export(self, name):
        bundle = self.path.with_name("bundle")
        analysis.export(name, bundle, ledger=self.path)
        self.path.unlink()  # a stranger has only the bundle
        spend = analysis.verify(bundle).spend
        require(nanos(spend.committed) == self.account.studies[name].committed(), CHECKABLE, "wrong:", spend)
        self.account.check_scores(name, analysis.scores(str(bundle)))
        for file in filter(Path.is_file, bundle.rglob("*")):
            found = [secret for secret in (KEY, ACCOUNT_DATA, "other-work") if secret.encode() in file.read_bytes()]
            require(not found, CHECKABLE, f"{file.name} holds", found)
        self.counts["exports_verified"] += 1


class _CannotStart(Exception):
    """The writer could not record what it found on taking the lock."""
