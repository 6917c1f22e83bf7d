"""What surrounds the dispatcher: a clock, a disk and a network, each of which misbehaves as the seed says."""

import sqlite3
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from random import Random
from urllib.parse import parse_qsl, unquote, urlsplit

from earmark.dispatcher import simulator
from earmark.dispatcher.clock import Clock
from earmark.dispatcher.http.messages import Request, Response
from earmark.dispatcher.simulator import Charge, Delivery, Fault, Market, Model, Offer
from earmark.dispatcher.simulator.records import dollars
from earmark.ledger.store.writer import LogWriter
from tests.simulation.terms import ACCOUNT_DATA, BANNED, KEY, LIST_PRICE, LOWEST_PRICE, TEXT_BYTES
from tests.simulation.themes import WITH_BAD_REPLIES, WITH_HIDDEN_COSTS

DAY = 86_400
SCORES = {f'{{"clarity": {score}}}': score for score in range(1, 8)}
UNREADABLE = ['{"clarity": 8}', "I would say 4."]
OUTAGES = ("unsent", "unavailable", "lost_request", Fault.RATE_LIMIT, Fault.BILLED_504)
_USAGE = b'"usage":{'
_A_MIDNIGHT = datetime(2031, 3, 1, tzinfo=UTC).timestamp()


class VirtualClock(Clock):
    def __init__(self, random: Random):
        self.elapsed = 0.0
        self.offset = _A_MIDNIGHT - random.choice([2, 30, DAY / 2])

    def wall(self):
        return self.offset + self.elapsed

    def now(self):
        return datetime.fromtimestamp(self.wall(), UTC)

    def monotonic(self):
        return self.elapsed

    def jump_to_midnight(self):
        self.offset += DAY - self.wall() % DAY


class Crash(BaseException):
    """The process is gone, with whatever it had not committed."""


class Disk:
    """Decides the fate of each commit. `crash_at`, a commit's number and "before" or "after", replaces chance."""

    def __init__(self, random: Random, counts: Counter, crash_at=None):
        self.random, self.counts, self.crash_at = random, counts, crash_at
        self.crash_rate = random.choice([0, 0.02, 0.08])
        self.failure_rate = random.choice([0, 0, 0.03, 0.1])
        self.failures_left = 0
        if crash_at is not None:
            self.heal()

    def heal(self):
        self.crash_rate = self.failure_rate = self.failures_left = 0

    def maybe_crash(self, side):
        if self.random.random() < self.crash_rate / 2 or self.crash_at == (self.counts["commits"], side):
            self.counts[f"crashes.{side}_commit"] += 1
            raise Crash

    def fails(self):
        if self.failures_left:
            self.failures_left -= 1
        elif self.random.random() < self.failure_rate:
            self.failures_left = self.random.choice([0, 1, 4])
        else:
            return False
        self.counts["faults.failed_commit"] += 1
        return True


class UnreliableLog(LogWriter):
    def __init__(self, path, disk: Disk):
        super().__init__(path)
        self.disk = disk
        self.writes = 0

    def append(self, *arguments, **options):
        self.writes += 1
        return super().append(*arguments, **options)

    def store(self, packs):
        self.writes += 1
        self.disk.counts["commits"] += 1
        self.disk.maybe_crash("before")
        yield from super().store(packs)
        self.disk.maybe_crash("after")

    def commit(self, *arguments, **options):
        self.disk.counts["commits"] += 1
        self.disk.maybe_crash("before")
        if self.disk.fails():
            # SQLite itself then refuses the COMMIT, with every row already inserted.
            self.connection.set_authorizer(lambda _, word, *__: sqlite3.SQLITE_DENY * (word == "COMMIT"))
            try:
                return super().commit(*arguments, **options)
            finally:
                self.connection.set_authorizer(None)
        super().commit(*arguments, **options)
        return self.disk.maybe_crash("after")


@dataclass
class Exchange:
    """What truly became of a request."""

    response: Response
    seconds: float
    charge: Charge | None = None
    said: str | None = None  # by the judge, before any truncation
    states_cost: bool = False  # in `usage.cost`, where its dialect has no such field

    def __deepcopy__(self, memo):
        return self  # no restore undoes it


class Network:
    """Stands where the HTTP transport would, in front of the simulated marketplace."""

    def __init__(self, random: Random, counts: Counter, clock: VirtualClock, seed=-1):
        """The seed says only which themes apply."""
        bad_replies, hidden_costs = seed in WITH_BAD_REPLIES, seed in WITH_HIDDEN_COSTS
        self.random, self.counts, self._clock, self._bad_replies = random, counts, clock, bad_replies
        self._outage, self._down_until = None, 0
        self.fault_rate = random.choice([0.05, 0.25, 0.6])
        self.loss_rate = random.choice([0, 0.05, 0.2])
        # A few kinds of fault at a time reach states that an even mix of all of them seldom does.
        self._faults = random.sample(sorted(Fault), random.choice([2, 5, len(Fault)]))
        self._faults += [Fault.OVERRUN, Fault.OWN_KEY] * (random.random() < 0.3)  # rare otherwise, and easily got wrong
        self._faults += [Fault.TRUNCATED] * len(self._faults) * bad_replies
        self._faults += [Fault.OWN_KEY] * len(self._faults) * hidden_costs
        self._said = None
        self._states_cost = hidden_costs or seed % 2 == 0
        self._model = Model(*map(str, LIST_PRICE), hidden_reasoning=9 if hidden_costs else random.choice([0, 0, 9]))
        self.market = Market(
            models={},
            any_model=self._model,
            judge=self._judge,
            faults=self._fault,
            seed=random.randrange(2**32),
            key=KEY,
            bill_lag=random.choice([0, 1, 2]),
            retry_after=random.choice([None, 1, 45, 4000]),
            ids_on_504=random.random() < 0.5,
            other_work=2,
            secrets=[ACCOUNT_DATA] if random.random() < 0.5 else [],  # planted in every reply, with the key
            clock=clock.wall,
        )

    def heal(self):
        self.fault_rate = self.loss_rate = self._down_until = 0
        self._model.offers = [Offer("Acme", *map(str, LOWEST_PRICE))]

    def go_down(self, seconds):
        """Every paid call meets the same fate for so long."""
        self._outage, self._down_until = self.random.choice(OUTAGES), self._clock.elapsed + seconds
        self.counts[f"outages.{self._outage}"] += 1

    @property
    def outage(self):
        return self._outage if self._clock.elapsed < self._down_until else None

    def change_offers(self):
        dear, ill = Offer("Acme", "9", "50"), Offer("Acme", "2", "12", healthy=False)
        self._model.offers = self.random.choice([None, None, [], [dear], [ill]])
        self.counts["faults.offers_changed"] += 1

    def _judge(self, question):
        if ". Write: " in question.text:
            more = self.random.choices(["", " Déjà.", f" {BANNED.upper()}", "!" * TEXT_BYTES], [4, 4, 1, 1])[0]
            self._said = f"Text {self.random.randrange(10**6)}.{more}"
            return self._said
        bad = self._bad_replies and self.random.random() < 0.95
        self._said = self.random.choice(UNREADABLE if bad else [*SCORES, *UNREADABLE])
        return self._said

    def _fault(self, question):
        if isinstance(self.outage, Fault):
            return self.outage
        if self.random.random() >= self.fault_rate:
            return None
        fault = self.random.choice(self._faults)
        self.counts[f"faults.{fault}"] += 1
        return fault

    async def send(self, request: Request, on_chunk=None, on_id=None) -> Response:
        """For prices and bills, which take no virtual time."""
        return self.exchange(request).response

    def exchange(self, request: Request) -> Exchange:
        timed_out, seconds = Response(broke="timeout"), self.random.expovariate(1)
        loss = self.outage if request.method == "POST" else None
        if loss == "unavailable":
            return Exchange(Response(503, body=b"<h1>Service Unavailable</h1>"), seconds)
        if loss is None and self.random.random() < self.loss_rate:
            loss = self.random.choice(["unsent", "lost_request", "lost_response"])
            self.counts[f"faults.{loss}"] += 1
        if loss == "unsent":
            return Exchange(Response(broke="unsent"), seconds)
        if loss == "lost_request":
            return Exchange(timed_out, request.timeout)

        url, self._said = urlsplit(request.url), None
        reply = self.market.handle(
            simulator.Request(
                request.method, unquote(url.path), request.headers, request.body, dict(parse_qsl(url.query))
            )
        )
        states_cost = self._states_cost and reply.charge and reply.charge.kind == "openai" and _USAGE in reply.body
        if states_cost:
            reply.body = reply.body.replace(_USAGE, b'%b"cost":%b,' % (_USAGE, dollars(reply.charge.nanos).encode()))
        if loss == "lost_response" or reply.delivery is Delivery.STALLED:
            response, seconds = timed_out, request.timeout
        elif reply.delivery is Delivery.CUT_BEFORE_HEADERS:
            response = Response(broke="cut")
        else:
            broke = {Delivery.CUT_MID_BODY: "cut", Delivery.ENDLESS: "too_large"}.get(reply.delivery)
            response = Response(reply.status, reply.headers, reply.body, broke)
        return Exchange(response, seconds, reply.charge, self._said, bool(states_cost))
