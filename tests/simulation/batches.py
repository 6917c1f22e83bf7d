"""One seed of an experiment whose seats use batches, among crashes, lost requests, restores and decisions.

The account is the marketplace's own, with a reading of the events on disk that uses none of the ledger's rules.
"""

import sqlite3
from collections import Counter
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from math import ceil
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit
from zlib import crc32

import anyio
import msgspec
from structlog.testing import capture_logs

from earmark import analysis
from earmark.dispatcher import commands, simulator
from earmark.dispatcher.daemon.background import resume_runs
from earmark.dispatcher.engine.batches import builder, collector
from earmark.dispatcher.engine.recorder import Recorder
from earmark.dispatcher.engine.scheduler import Scheduler
from earmark.dispatcher.engine.service import Dispatcher
from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.simulator import BatchFate, Fault, Market, Model
from earmark.ledger.design import Design
from earmark.ledger.design.load import Submission
from earmark.ledger.errors import Refused, StorageError
from earmark.ledger.format import events
from earmark.ledger.store.reader import Log
from tests.simulation.large import as_if_large
from tests.simulation.outside import check_stored_rows
from tests.simulation.promises import CAP_HOLDS, CHECKABLE, NOT_INVENTED, NOT_TWICE, NOT_ZERO, RUNS_END, require
from tests.simulation.simulation import _IN_MEMORY, _empty_ledger
from tests.simulation.terms import KEY, LIST_PRICE, SeatTerms, Terms
from tests.simulation.world import Crash, Disk, UnreliableLog, VirtualClock

NAME = "a"
MOST_STEPS_TO_END = 3000
LINE_FAULTS = (Fault.RATE_LIMIT, Fault.BILLED_504, Fault.MISSING_USAGE)


def simulate_batches(seed, crash_at=None, trace=None):
    """Counts of what happened. Raises `Violation` at the first broken promise."""
    with ExitStack() as small:
        small.enter_context(patch.object(builder, "MOST_LINES", (3, 100)[seed % 2]))
        small.enter_context(patch.object(builder, "LINES_A_STEP", (2, 5, 100)[seed // 2 % 3]))
        small.enter_context(patch.object(collector, "LINES_A_STEP", 2))
        return run_seed(BatchSimulation, "--batches", seed, crash_at, trace)


def run_seed(kind, flag, seed, crash_at, trace):
    with TemporaryDirectory(dir=_IN_MEMORY) as folder, as_if_large(seed) as written_ahead:
        (path := Path(folder) / "ledger.sqlite").write_bytes(_empty_ledger())
        simulation = kind(seed, path, crash_at, trace or (lambda *words: None))
        try:
            anyio.run(simulation.run)
        except Exception as error:
            error.add_note(f"Replay it with `python -m tests.simulation {flag} --seed {seed}`")
            raise
        finally:
            simulation.die()
        return simulation.counts + written_ahead


def _score(prompt):
    return crc32(prompt.encode()) % 7 + 1


def _draw_terms(random):
    kinds = {name: random.choice(["openai", "anthropic"]) for name in ("P1", "P2")[: random.randint(1, 2)]}
    seats = {name: SeatTerms(kind, f"acme/{name}", LIST_PRICE, 20, "bill", None) for name, kind in kinds.items()}
    texts = {f"i{number}": f"Passage {number}." for number in range(random.randint(4, 9))}
    terms = Terms(NAME, seats, texts, 1, False, random.choice([1, 4]), 0, None, False, True, None, "continue", None, 64)
    return replace(terms, cap=terms.worst_case("P1", terms.prompt("i0"), 20) * random.choice([2, 3, 5, 100]))


class BatchSimulation:
    def __init__(self, seed, path, crash_at, trace):
        self.seed, self.path, self.trace, self.counts = seed, path, trace, Counter()
        self.random = random = Random(seed)
        self.clock, self.disk = VirtualClock(random), Disk(random, self.counts, crash_at)
        self.terms = _draw_terms(random)
        self.batched = {name for name in self.terms.seats if name == "P1" or random.random() < 0.6}
        self.trouble = random.choice([0, 0.2, 0.35])  # how often a request or a line goes wrong
        self.bad_ends = 0.7 if seed % 3 == 2 else self.trouble
        self.market = Market(
            models={},
            any_model=Model(*map(str, LIST_PRICE)),
            judge=lambda question: f'{{"clarity": {_score(question.text)}}}',
            faults=lambda _: random.choice(LINE_FAULTS) if random.random() < self.trouble / 3 else None,
            batch_fate=self._draw_fate,
            seed=seed,
            clock=self.clock.wall,
        )
        self.key, self.keys_used = KEY, {KEY}
        self.log = self.scheduler = self.backup = self.wake_at = None
        self.in_flight = []
        self.restored = False
        self._on_disk, self._read_at = [], None

    def _draw_fate(self, _):
        random = self.random
        fate = BatchFate(random.choice([0, 3, 200]), unlisted_seconds=random.choice([0, 0, 40, 900]))
        if random.random() >= self.bad_ends:
            return fate
        end, code = random.choice(["completed", "expired", "cancelled", "failed", "failed"]), "token_limit_exceeded"
        return replace(fate, end=end, lost_lines=random.choice([0, 1]), error_code=random.choice([code, "other"]))

    def _submission(self):
        design = self.terms.design()
        for name in self.batched:
            design["seats"][name]["batch"] = True
        return Submission(msgspec.convert(design, Design), {"items.jsonl": self.terms.items()})

    async def run(self):
        random = self.random
        while not self._events():
            await self._step(self._perform, commands.Freeze(self._submission(), start=True))
        for _ in range(random.choice([15, 40, 80])):
            if random.random() < 0.06:
                await self._step(self._upset)
            elif random.random() < 0.06 or self._idle:
                await self._step(self._perform, self._draw_command())
            else:
                await self._step(self._advance)
        await self._come_to_rest()
        self.die()
        self._check_the_end()

    @property
    def _idle(self):
        return not self.in_flight and self.wake_at is None

    def _draw_command(self):
        what = self.random.choice(["start"] * 5 + ["interrupt", "pause", "resume", "resume", "cancel", "amend"])
        if what == "amend":
            self.terms = replace(self.terms, concurrency=self.terms.concurrency + 1)
            return commands.Amend(self._submission(), "a change of pace")
        return {
            "start": commands.Start(NAME),
            "interrupt": commands.Interrupt(NAME),
            "pause": commands.Pause(NAME),
            "resume": commands.Resume(NAME),
            "cancel": commands.Collect(NAME, cancel=True),
        }[what]

    async def _upset(self):
        what = self.random.choice(
            ["killed", "shutdown", *["restore" if self.backup else "back_up"] * 6 * (self.seed % 4 == 3)]
        )
        self.trace(what)
        if what == "shutdown":
            self.scheduler.leave("shutdown")
        self.die()
        self.counts["rows_compared"] += check_stored_rows(self.path)
        if what == "back_up":
            with closing(sqlite3.connect(self.path)) as source:
                source.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self.backup = self.path.read_bytes()
        elif what == "restore" and self.backup:
            sqlite3.connect(self.path).execute("PRAGMA wal_checkpoint(TRUNCATE)").connection.close()
            self.path.write_bytes(self.backup)
            self.restored = True
            self.counts["faults.restored"] += 1

    def die(self):
        if self.log is not None:
            self.log.close()
        self.log = self.scheduler = self.wake_at = None
        self.in_flight = []

    async def _step(self, action, *arguments):
        try:
            if self.scheduler is None:
                await self._start_process()
            await action(*arguments)
        except (Crash, StorageError) as end:
            self.trace(type(end).__name__)
            self.die()
        self._check_money()

    async def _start_process(self):
        if self.seed % 5 == 1 and self.trouble:  # a key of another project sees none of the batches
            self.keys_used.add(key := self.random.choice([KEY, KEY + "-other"]))
            self.key = key
        in_daemon = self.random.random() < 0.5
        self.trace("start", in_daemon, self.key)
        self.log = UnreliableLog(self.path, self.disk)
        self.scheduler = Scheduler(Recorder(self.log, self.clock), {"MARKET_KEY": self.key}, in_daemon=in_daemon)
        self.dispatcher = Dispatcher(self.scheduler)
        if in_daemon:
            with capture_logs():
                await resume_runs(self.dispatcher)
            self.wake_at = self.clock.elapsed

    async def _perform(self, command):
        self.trace(type(command).__name__)
        self.wake_at = self.clock.elapsed
        with suppress(Refused):
            await self.dispatcher.perform(command)
            self.counts[f"commands.{type(command).__name__.lower()}"] += 1

    async def _advance(self):
        clock, scheduler = self.clock, self.scheduler
        due = [sent[0] for sent in self.in_flight] + [self.wake_at] * (self.wake_at is not None)
        clock.elapsed = max(clock.elapsed, min(due, default=0)) + 0.001
        answered = [sent for sent in self.in_flight if sent[0] <= clock.elapsed]
        self.in_flight = [sent for sent in self.in_flight if sent[0] > clock.elapsed]
        for _, job, response in answered:
            job.on_response(response)
        for job in scheduler.step():
            response = self._exchange(job.request)
            self.trace(job.request.method, job.request.url, response.status, response.broke)
            self.in_flight.append((clock.elapsed + self.random.expovariate(1), job, response))
        seconds = scheduler.seconds_to_wait()
        self.wake_at = None if seconds is None else clock.elapsed + seconds
        require(not (scheduler.runs and self._idle), RUNS_END, "nothing will ever wake the run")

    def _exchange(self, request):
        url, created = urlsplit(request.url), len(self.market.batches.created)
        creates = request.method == "POST" and url.path.endswith("/batches")
        losses = ["unsent", "lost_request", "lost_response", "lost_response", "bad_gateway", "cut"]
        loss = self.random.choice(losses) if self.random.random() < self.trouble * (1 + creates) else None
        self.counts[f"creates.{loss or 'answered'}"] += creates
        if loss in ("unsent", "lost_request"):
            return Response(broke="unsent" if loss == "unsent" else "timeout")
        reply = self.market.handle(
            simulator.Request(request.method, url.path, request.headers, request.body, dict(parse_qsl(url.query)))
        )
        for batch in self.market.batches.created[created:]:
            self._check_created(batch)
        return {
            "lost_response": Response(broke="timeout"),
            "bad_gateway": Response(502, body=b"<h1>Bad Gateway</h1>"),
            "cut": Response(reply.status, reply.headers, reply.body[: len(reply.body) // 2], "cut"),
        }.get(loss, Response(reply.status, reply.headers, reply.body))

    def _events(self):
        if self._read_at != (now := (self.counts["commits"], self.counts["faults.restored"])):
            with Log(self.path) as log:
                self._on_disk, self._read_at = [entry.event for entry in log.entries(NAME)], now
        return self._on_disk

    def _check_created(self, batch):
        self.counts[f"batches.{batch.kind}"] += 1
        earlier = {line for other in self.market.batches.created if other is not batch for line in other.lines}
        require(earlier.isdisjoint(batch.lines), NOT_TWICE, "a batch was created twice:", batch.id)
        on_disk = self._events()
        reserved = {one.attempt: one for one in on_disk if isinstance(one, events.Reserved) and one.reason == "call"}
        ended = {one.attempt for one in on_disk if isinstance(one, events.Released)}
        submitted = {one.batch for one in on_disk if isinstance(one, events.BatchSubmitted)}
        for name, body in batch.lines.items():
            line, seat = reserved.get(int(name.rpartition("-")[2])), body["model"].removeprefix("acme/")
            half = ceil(self.terms.worst_case(seat, body["messages"][0]["content"], 20) / 2)
            holds = line and line.amount == half and line.attempt not in ended and line.batch in submitted
            require(holds, CAP_HOLDS, "a line left without its hold on disk:", name)

    def _check_money(self):
        """No line that the provider has billed, or could yet bill, may count as free."""
        held = Counter()
        for event in self._events():
            if isinstance(event, events.Reserved | events.Released):
                held[event.attempt] += event.amount if isinstance(event, events.Reserved) else -event.amount
        require(held.total() <= self.terms.cap, CAP_HOLDS, "more than the cap is committed")
        if self.restored:  # the copy knows nothing of what the original went on to buy
            return
        billable = (
            line
            for batch in self.market.batches.created
            for line in batch.lines
            if batch.end is None or (line in batch.results and batch.results[line][0] == 200)
        )
        released = [line for line in billable if not held[int(line.rpartition("-")[2])]]
        require(not released, NOT_ZERO, "lines that are or may yet be billed were released:", released)
        require(self.market.bill <= held.total(), NOT_ZERO, "the bill is above what is committed")
        require(not self.market.account.paid_twice, NOT_TWICE, "a prompt was paid for twice")

    async def _come_to_rest(self):
        self.disk.heal()
        self.trouble = self.bad_ends = 0
        for key in sorted(self.keys_used) * 2:
            self.die()
            self.key = key
            for command in (commands.Resume(NAME), commands.Start(NAME)):
                await self._step(self._perform, command)
            for _ in range(MOST_STEPS_TO_END):
                if self._idle:
                    break
                if self._should_give_up():
                    for command in (commands.Collect(NAME, abandon=True), commands.Start(NAME)):
                        await self._step(self._perform, command)
                await self._step(self._advance)
            require(self._idle, RUNS_END, f"a run is still going after {MOST_STEPS_TO_END} steps")

    def _should_give_up(self):
        """As a user would who is asked to decide, and can see that no batch of this project names these lines."""
        experiment = self.scheduler.recorder.replay(NAME).experiment
        tags = tuple(batch.tag for batch in experiment.batches.open.values())
        own = (batch for batch in self.market.batches.created if batch.key == self.key)
        named = (line for batch in own for line in list(batch.lines)[batch.fate.lost_lines if batch.end else 0 :])
        asked = self.scheduler.batch_notes[NAME].decision_needed(experiment)
        return asked and not any(line.startswith(tags) for line in named)

    def _check_the_end(self):
        on_disk, status = self._events(), analysis.status(NAME, ledger=self.path)
        self.counts.update(f"ends.{one.end}" for one in on_disk if isinstance(one, events.BatchEnded))
        analysis.audit(NAME, ledger=self.path)
        for row in analysis.scores(NAME, ledger=self.path):
            right = _score(self.terms.prompt(row["item"])) if row["state"] == "valid" else None
            require(row["value"] == right, NOT_INVENTED, "a line's reply went to another cell:", row)
        if len(self.keys_used) == 1:
            require(not status.batches, RUNS_END, "batches are still open:", status.batches)
        if len(self.keys_used) == 1 and not self.restored:
            answered = {one.attempt for one in on_disk if isinstance(one, events.Responded)}
            for batch in self.market.batches.created:
                delivered = list(batch.results.items())[batch.fate.lost_lines :]
                paid = {int(line.rpartition("-")[2]) for line, (code, *_) in delivered if code == 200}
                require(batch.end and paid <= answered, RUNS_END, "replies were never collected from", batch.id)
        if self.seed % 7 == 0:
            analysis.export(NAME, bundle := self.path.with_name("bundle"), ledger=self.path)
            require(analysis.verify(bundle).spend.committed == status.spend.committed, CHECKABLE, "the bundle differs")
            self.counts["exports_verified"] += 1
