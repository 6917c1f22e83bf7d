"""One seed: what the user, the script and the world do, in an order drawn at random.

Every seed draws from all provider faults, short outages, crashes before and after commits, failing commits, clock jumps
and shared caps. The user amends, retries, pauses, resolves holds, imports late or wrong bills and retracts them.
`themes.py` lists what only some seeds add.
"""

import sqlite3
from collections import Counter
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from earmark.dispatcher import commands
from earmark.dispatcher.engine.loaded_experiments import IDLE_SECONDS
from earmark.ledger.store.writer import LogWriter
from tests.simulation.account import BY_HAND
from tests.simulation.backups import Backups
from tests.simulation.driver import Driver
from tests.simulation.large import as_if_large
from tests.simulation.outside import check_export, check_ledger, check_stored_rows
from tests.simulation.promises import CAP_HOLDS, RUNS_END, require
from tests.simulation.terms import GATEWAY
from tests.simulation.themes import WITH_A_LONG_OUTAGE, WITH_RESTORES
from tests.simulation.user import User
from tests.simulation.world import DAY

STEPS = (15, 15, 30, 80)
OUTAGE_STEPS = 40
MOST_STEPS_TO_END = 2000
EXPORT_EVERY = 19  # seeds; like the next, it shares no factor with the period of a theme
CACHE_LOSSES = (
    ("DELETE FROM summaries",),
    ("DELETE FROM summaries", "DELETE FROM state"),
    ("DROP TABLE state_attempts",),
    ("UPDATE state SET code = 'another release'",),
    ("DELETE FROM state_cells",),
)
_IN_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None


def simulate(seed: int, crash_at: tuple[int, str] | None = None, trace=None) -> Counter:
    """Counts of what happened. Raises `Violation` at the first broken promise."""
    with TemporaryDirectory(dir=_IN_MEMORY) as folder, as_if_large(seed) as written_ahead:
        path = Path(folder) / "ledger.sqlite"
        path.write_bytes(_empty_ledger())
        with closing(Simulation(seed, path, crash_at, trace)) as simulation:
            try:
                anyio.run(simulation.run)
            except Exception as error:
                error.add_note(f"Replay it with `python -m tests.simulation --seed {seed}`")
                raise
            return simulation.counts + written_ahead


@cache
def _empty_ledger():
    with TemporaryDirectory() as folder:
        with LogWriter(Path(folder) / "empty") as log:
            log.commit()
        return log.path.read_bytes()


class Simulation(Driver):
    def __init__(self, seed, path, crash_at, trace):
        super().__init__(seed, path, crash_at, trace)
        self.user = User(self.random, self.counts, self.account, self.network.market, seed)
        self.backups = Backups(self.random, self.counts, self.account, path)
        self.tasks = None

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
                await self._step(self._advance)
        await self._come_to_rest()
        self._die()
        check_ledger(self.account, self.path)
        self.counts.update({f"skipped.{cause}": count for cause, count in self.account.skips.items()})
        self.counts["further_asks"] += sum(call.further_asks > 0 for call in self.account.calls())
        self.counts["texts_judged"] += sum("Rate Text" in call.prompt for call in self.account.calls())
        if self.seed % EXPORT_EVERY == 0 and self.account.studies:
            check_export(self.account, self.path, self.random.choice(list(self.account.studies)))
            self.counts["exports_verified"] += 1

    async def _sit_through_an_outage(self):
        """As at night: nobody decides anything, and a process that dies is started again."""
        begins = self.random.randrange(6)
        for step in range(OUTAGE_STEPS):
            if step == begins:
                self.network.go_down(self.random.choice([10, DAY, DAY]))
            if self.scheduler is None:
                await self._step(self._perform, commands.Start(self.user.names[0]))
            elif self._serves_the_script and not self.script.connections:
                await self._step(self._call_the_gateway)
            if not self._idle:
                await self._step(self._advance)

    @property
    def _serves_the_script(self):
        return GATEWAY in self.account.studies and self.scheduler is not None and self.scheduler.in_daemon

    async def _call_the_gateway(self):
        self.wake_at = self.clock.elapsed
        if self.script.connections and self.random.random() < 0.3:
            self.script.hang_up()
            return
        for _ in range(self.random.choice([1, 1, 3, 6])):
            await self.script.call(self.script.draw_chat(GATEWAY, self.user.key()), self.dispatcher, self.tasks)
            await self.script.listen()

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
        """A daemon frees the experiments that have long been idle, and opens them when they are next needed."""
        if self.scheduler.in_daemon:
            self.dispatcher.loaded.tidy()
            self.clock.elapsed += IDLE_SECONDS + 1
            self.dispatcher.loaded.tidy()

    async def _restart(self):
        how = self.random.choice(["shutdown", "killed", "killed_and_cache_deleted"])
        self.trace(how)
        self.counts["rows_compared"] += check_stored_rows(self.path)
        if how == "shutdown":
            self.scheduler.leave("shutdown")
        else:
            self.counts["crashes.between_commits"] += 1
        self._die()
        if how == "killed_and_cache_deleted":
            self.counts["faults.cache_deleted"] += 1
            with closing(sqlite3.connect(self.path)) as connection, connection:
                for statement in CACHE_LOSSES[self.seed % len(CACHE_LOSSES)]:
                    connection.execute(statement)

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
            if not self.in_flight and self.wake_at - self.clock.elapsed > 50:
                self.clock.jump_to_midnight()  # spares a in_daemon run a thousand looks at the clock
            await self._step(self._advance)
        require(self._idle, RUNS_END, f"a run is still going after {MOST_STEPS_TO_END} steps")
        bill = self.user.true_bill()
        for name in list(self.account.studies):
            await self._step(self._perform, commands.Reconcile(name, bill))
            if self.scheduler is None:  # the one crash that was planned
                await self._step(self._perform, commands.Reconcile(name, bill))
        for call in self.account.calls():
            settled = call.basis == "billed" and call.committed >= call.cost
            require(settled or not (call.charge and call.request_id), CAP_HOLDS, "its bill is not recorded:", call)
        charged = self.account.charged() + self.account.forgotten
        require(charged == self.network.market.bill, CAP_HOLDS, "the marketplace charged for a call that is not logged")
