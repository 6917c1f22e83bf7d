"""Steps the real dispatcher and log in a world that misbehaves, and checks the account after every step.

It takes the place of the dispatcher's loop and its workers, and of nothing else. As there, a turn is taken only
when a response arrives, a command is given or the scheduler's own timer runs out, so a lost wake-up shows as a hang.
"""

from collections import Counter
from math import ceil
from random import Random

from structlog.testing import capture_logs

from earmark.dispatcher.daemon.background import resume_runs
from earmark.dispatcher.engine.recorder import Recorder
from earmark.dispatcher.engine.scheduler import Scheduler
from earmark.dispatcher.engine.service import Dispatcher
from earmark.dispatcher.http.messages import Response
from earmark.ledger.errors import Refused, StorageError
from tests.simulation.account import Account
from tests.simulation.promises import LOG_IS_TRUTH, NOT_ZERO, RUNS_END, require
from tests.simulation.script import Script
from tests.simulation.terms import BUDGET, KEY
from tests.simulation.themes import WITH_A_GATEWAY
from tests.simulation.world import Crash, Disk, Network, UnreliableLog, VirtualClock


class _CannotStart(Exception):
    """The writer could not record what it found on taking the lock."""


class Driver:
    def __init__(self, seed, path, crash_at, trace):
        self.seed, self.path, self.trace = seed, path, trace or (lambda *words: None)
        self.random = random = Random(seed)
        self.counts = Counter()
        self.clock = VirtualClock(random)
        self.disk = Disk(random, self.counts, crash_at)
        self.network = Network(random, self.counts, self.clock, seed)
        self.account = Account(path)
        self.script = Script(random, self.counts, self.account, self.trace)
        self.log = self.scheduler = self.dispatcher = None
        self.in_flight = []  # when each is answered, its job, its response, and its call unless it only asks for offers
        self.connections = random.choice([2, 1000, 1000, 1000])  # that may be open at once
        self.wake_at = None

    def close(self):
        self.account.close()

    @property
    def _idle(self):
        return not self.in_flight and self.wake_at is None

    async def _step(self, action, *arguments):
        self.counts["steps"] += 1
        try:
            if self.scheduler is None:
                await self._start_process()
            await action(*arguments)
            await self.script.listen()
        except (Crash, _CannotStart) as end:
            self.trace(type(end).__name__)
            self._die()
            self.account.check_history()
        self.account.read()
        self.script.check()
        if self.scheduler is not None and not self.log.has_staged:
            self.account.runs_asked.clear()
            self._check_live_totals()

    async def _start_process(self):
        in_daemon = self.random.random() < (0.9 if self.seed in WITH_A_GATEWAY else 0.5)
        self.counts["starts.in_daemon" if in_daemon else "starts.for_one_command"] += 1
        self.trace("start,", "in_daemon" if in_daemon else "for one command")
        self.account.outages.start_process(daemon=in_daemon)
        self.log = UnreliableLog(self.path, self.disk)
        try:
            self.scheduler = Scheduler(Recorder(self.log, self.clock), {"MARKET_KEY": KEY}, in_daemon=in_daemon)
        except StorageError:
            raise _CannotStart from None
        self.dispatcher = Dispatcher(self.scheduler)
        self.dispatcher.transport = self.network
        if in_daemon:
            self.account.read()
            self.account.runs_asked += [(name, study.only) for name, study in self.account.studies.items()]
            with capture_logs():
                await resume_runs(self.dispatcher)
            self.wake_at = self.clock.elapsed

    def _die(self):
        if self.log is not None:
            self.log.close()
        self.log = self.scheduler = self.dispatcher = self.wake_at = None
        self.in_flight = []
        self.script.lose_the_daemon()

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

    async def _advance(self):
        clock, scheduler = self.clock, self.scheduler
        due = [sent[0] for sent in self.in_flight] + [self.wake_at] * (self.wake_at is not None)
        clock.elapsed = max(clock.elapsed, min(due, default=0)) + self.random.choice([0.001, 0.5])
        answered = [sent for sent in self.in_flight if sent[0] <= clock.elapsed]
        self.in_flight = [sent for sent in self.in_flight if sent[0] > clock.elapsed]
        self.random.shuffle(answered)
        for _, job, response, call in self.in_flight:
            self._stream(job, response, call, self.random.random())
        for _, job, response, call in answered:
            self._stream(job, response, call, 1)
            self.trace("response", call and f"{call.terms.id} {call.number}", response.status, response.broke)
            if call is not None:
                call.heard_at = clock.elapsed
                self.counts["faults.reordered"] += any(
                    other and other.terms.id == call.terms.id and other.number < call.number
                    for *_, other in self.in_flight
                )
            job.on_response(response)
        for job in scheduler.step(self.connections - len(self.in_flight)):
            self._send(job)
        seconds = scheduler.seconds_to_wait() if len(self.in_flight) < self.connections or scheduler.fault else None
        self.wake_at = None if seconds is None else clock.elapsed + seconds
        require(not (scheduler.runs and self._idle), RUNS_END, "nothing will ever wake", list(scheduler.runs))
        await self.script.listen()
        unanswered = [connection.chat for connection in self.script.connections if not connection.ended]
        require(not (unanswered and self._idle), RUNS_END, "the script will wait for ever for", unanswered)
        if scheduler.fault is None:
            self.account.read()
            open_calls = {sent[3] for sent in self.in_flight}
            lost = [call for call in self.account.calls() if call.phase == "dispatched" and call not in open_calls]
            require(not lost, LOG_IS_TRUTH, "no outcome is on disk for", lost)
            unnamed = [call for call in open_calls if call and call.id_shown != call.request_id]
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
        self.in_flight.append((self.clock.elapsed + exchange.seconds, job, exchange.response, call))

    def _check_live_totals(self):
        account, recorder = self.account, self.scheduler.recorder
        require(
            recorder.shared.by_day == account.known.by_day, LOG_IS_TRUTH, "the live totals by day are not the log's"
        )
        require(recorder.shared.by_budget[BUDGET] == account.drawn(), LOG_IS_TRUTH, "the live budget is not the log's")
        for name, sender in (self.scheduler.runs | self.scheduler.gateways).items():
            live = sender.experiment.spend.committed
            require(live == account.studies[name].committed(), LOG_IS_TRUTH, "the live total is not the log's:", name)
