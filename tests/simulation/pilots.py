"""One seed of a design that is piloted, edited, piloted again and frozen, among crashes and late bills.

The account is the marketplace's own, with a reading of the events on disk that uses none of the ledger's rules.
"""

import json
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace

from earmark import analysis
from earmark.dispatcher import commands, simulator
from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.simulator.records import dollars
from tests.simulation.batches import NAME, BatchSimulation, run_seed
from tests.simulation.outside import check_stored_rows, nanos
from tests.simulation.promises import CAP_HOLDS, CHECKABLE, NOT_TWICE, RUNS_END, require

MOST_STEPS_TO_END = 3000


def simulate_pilots(seed, crash_at=None, trace=None):
    """Counts of what happened. Raises `Violation` at the first broken promise."""
    return run_seed(PilotSimulation, "--pilots", seed, crash_at, trace)


class PilotSimulation(BatchSimulation):
    """It shares that simulation's process, clock and disk."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        random, terms = self.random, self.terms
        self.hold = terms.worst_case("P1", terms.prompt("i0"), 20)
        seat_cap = random.choice([None, 2 * self.hold])
        self.terms = replace(terms, seats=terms.seats | {"P1": replace(terms.seats["P1"], cap=seat_cap)})
        self.batched = set()
        self.bought = Counter()  # by prompt, model, and whether the study was frozen
        self.amounts = Counter()  # by experiment, attempt and seat
        self.frozen, self.seen, self.seq = {}, {}, 0

    async def run(self):
        random = self.random
        steps = random.choice([20, 50])
        for step in range(steps):
            if step == steps * 2 // 3:
                await self._step(self._freeze)
            elif random.random() < 0.05:
                await self._step(self._upset)
            elif random.random() < 0.3 or self._idle:
                await self._step(self._decide)
            else:
                await self._step(self._advance)
        self.disk.heal()
        self.trouble = 0
        for _ in range(2):  # the one crash that was planned may fall on the first
            await self._step(self._freeze)
        for _ in range(MOST_STEPS_TO_END):
            if not self._idle:
                await self._step(self._advance)
        require(self._idle, RUNS_END, "a run is still going")
        self.die()
        self._check_the_end()

    async def _upset(self):
        if self.random.random() < 0.5:
            self.scheduler.leave("shutdown")
        self.die()
        self.counts["rows_compared"] += check_stored_rows(self.path)

    async def _freeze(self):
        self.counts["frozen_beside_calls"] += bool(self.in_flight) and NAME not in self.frozen
        await self._perform(commands.Freeze(self._submission(), start=True))

    async def _decide(self):
        random, what = self.random, self.random.choice(["pilot", "pilot", "reword", "raise_cap", "bill", "start"])
        if what == "bill" and self.amounts:
            name, attempt, _ = random.choice(sorted(self.amounts))
            self.counts["late_bills"] += NAME in self.frozen and name != NAME
            await self._perform(commands.Resolve(name, attempt, dollars(self.hold * random.choice([1, 2])), "a bill"))
        elif what == "start" and self.frozen:
            await self._perform(commands.Start(random.choice(sorted(self.frozen))))
        else:
            if what == "reword" and NAME not in self.frozen:
                self.terms = replace(self.terms, wording=random.randint(1, 3))
            elif what == "raise_cap" and NAME not in self.frozen:
                self.terms = replace(self.terms, cap=self.terms.cap + self.hold // 2)
            await self._perform(commands.Freeze(self._submission(), start=True, pilot=random.randint(1, 4)))

    def _exchange(self, request):
        self._check_money()
        path, before = "/" + request.url.split("/", 3)[3], self.market.bill
        reply = self.market.handle(simulator.Request(request.method, path, request.headers, request.body, {}))
        if self.market.bill > before:
            body = json.loads(request.body)
            self.bought[asked := (body["messages"][-1]["content"], body["model"], NAME in self.frozen)] += 1
            require(self.bought[asked] == 1, NOT_TWICE, "bought again:", asked)
        require(self.market.bill <= self.amounts.total(), CAP_HOLDS, "more was charged than is committed")
        if self.random.random() < self.trouble:
            return Response(broke="timeout")
        return Response(reply.status, reply.headers, reply.body)

    def _check_money(self):
        query = "SELECT seq, experiment, kind, CAST(body AS BLOB) FROM events WHERE seq > ? ORDER BY seq"
        with closing(sqlite3.connect(self.path)) as connection:
            rows = connection.execute(query, (self.seq,)).fetchall()
        for seq, name, kind, body in rows:
            self.seq, event = seq, json.loads(body)
            if kind in ("frozen", "amended"):
                self._take_design(name, kind, event)
            elif kind == "reserved" and "cell" in event:
                self._take_call(name, event)
            elif kind in ("reserved", "released"):
                key = next(key for key in self.amounts if key[:2] == (name, event["attempt"]))
                self.amounts[key] += event["amount"] * (1 if kind == "reserved" else -1)
            elif kind == "run_stopped" and event["cause"] == "cap":
                self.counts["stopped_at_cap"] += 1

    def _take_design(self, name, kind, event):
        if name == NAME:
            listed = {one["id"]: set(one["items"]) for one in event.get("pilots", ())}
            whole = listed.keys() == self.frozen.keys() and all(self.seen[one] <= listed[one] for one in listed)
            require(whole, CHECKABLE, "the freeze hides a pilot or an item:", listed)
        self.frozen[name] = event["registration"]["design"]
        self.seen.setdefault(name, set())
        self.counts[f"{'study' if name == NAME else 'pilots'}.{kind}"] += 1

    def _take_call(self, name, event):
        _, item, seat, *_ = event["cell"].split("/")
        require(name == NAME or NAME not in self.frozen, CHECKABLE, "a pilot went on after the freeze:", name)
        self.seen[name].add(item)
        self.amounts[name, event["attempt"], seat] = event["amount"]
        require(self.amounts.total() <= nanos(self.frozen[name]["budget"]["cap"]), CAP_HOLDS, "past the cap:", name)
        of_seat = sum(amount for key, amount in self.amounts.items() if key[2] == seat)
        require(of_seat <= (self.terms.seats[seat].cap or of_seat), CAP_HOLDS, "past the cap of", seat)

    def _check_the_end(self):
        check_stored_rows(self.path)
        statements = {name: analysis.audit(name, ledger=self.path) for name in self.frozen}
        spend = statements[NAME].spend
        require(nanos(spend.committed) + nanos(spend.pilots) == self.amounts.total(), CHECKABLE, "misstated:", spend)
        scored = {row["item"] for row in analysis.scores(NAME, ledger=self.path) if row["value"] is not None}
        require(scored <= self.seen[NAME], CHECKABLE, "a pilot's answer is among the study's")
