"""What the account remembers of each experiment, each call and each request of the script."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from earmark.dispatcher.simulator import Fault
from tests.simulation.terms import ACCOUNT_DATA, BANNED, TEXT_BYTES, WRITER, Terms
from tests.simulation.world import SCORES, Exchange


@dataclass(eq=False)
class Chat:
    """One request to the gateway."""

    number: int
    key: str
    seat: str
    text: str = field(repr=False)
    max_tokens: int | None
    stream: bool
    hung_up: bool = False
    told: bool = False
    call: "Call | None" = field(default=None, repr=False)

    def body(self):
        fields = {"model": self.seat, "messages": [{"role": "user", "content": self.text}], "stream": self.stream}
        user = ACCOUNT_DATA if self.number % 7 == 6 else None
        return json.dumps(fields | {"max_tokens": self.max_tokens, "user": user}).encode()


class Confirmation(NamedTuple):
    cost: int
    source: str  # "api", "file" or "decision"
    file: int | None = None
    trusted: bool = False


@dataclass(eq=False)
class Call:
    terms: Terms = field(repr=False)
    number: int
    cell: str | None  # None at the gateway
    prompt: str = field(repr=False)
    seat: str
    day: str
    max_tokens: int
    reserved: int = 0
    committed: int = 0
    peak: int = 0
    basis: str = "held"
    phase: str = "reserved"
    exchange: Exchange | None = field(default=None, repr=False)  # once it has left
    streamed: int = 0  # bytes of its response
    id_shown: str | None = None  # in the part of its response that has arrived
    heard_at: float | None = None  # when the response reached the dispatcher
    cause: str | None = None  # of its failure
    free: bool = False  # by the ledger's word
    answer: str | None = None
    request_id: str | None = None
    reported: int | None = None
    confirmations: list[Confirmation] = field(default_factory=list)  # those not retracted, oldest first
    unconfirmed: int = 0  # what it had committed before the first of them
    after_length: bool = False
    further_asks: int = 0
    other_figures: set[int] = field(default_factory=set)  # from a wrong bill, or the user's own guess

    @property
    def bill(self):
        return max((one.cost for one in self.confirmations if one.source != "decision"), default=None)

    @property
    def stated(self):
        """The provider's own figure, as far as the dispatcher has been told."""
        return self.reported if self.bill is None else self.bill

    @property
    def misled(self):
        """By a bill that is too low, and that nothing contradicted or the user vouched for."""
        last = self.confirmations[-1] if self.confirmations else None
        wrong = last and last.source == "file" and last.cost in self.other_figures
        return wrong and (last.trusted or not self.reported)

    @property
    def heard(self):
        return self.heard_at is not None

    @property
    def charge(self):
        return self.exchange and self.exchange.charge

    @property
    def cost(self):
        return self.charge.nanos if self.charge else 0

    @property
    def within_bounds(self):
        charge = self.charge
        return charge is None or (
            charge.fault is not Fault.OVERRUN
            and charge.nanos <= 1000 * self.terms.micros(self.seat, charge.prompt_tokens, charge.output_tokens)
        )

    @property
    def told_nothing(self):
        if self.exchange is None:
            return self.phase != "failed"
        return not self.heard or (self.exchange.response.status is None and self.exchange.response.broke != "unsent")

    @property
    def escalates(self):
        return self.truncated or self.after_length

    @property
    def score(self):
        """For a writer, its text."""
        if self.phase != "responded" or self.charge.fault in (Fault.TRUNCATED, Fault.WRONG_MODEL):
            return None
        return self.exchange.said if self.seat == WRITER else SCORES.get(self.exchange.said)

    @property
    def shown_free(self):
        return self.charge is None and not self.told_nothing

    @property
    def truncated(self):
        return self.phase == "responded" and self.charge.fault is Fault.TRUNCATED


@dataclass
class Study:
    terms: Terms
    calls: dict[int, Call] = field(default_factory=dict)
    latest: dict[tuple, Call] = field(default_factory=dict)  # by what was asked of whom, whatever the cell's id
    retries: dict[str, bool] = field(default_factory=dict)  # by cell: whether in doubt too
    paused: set = field(default_factory=set)
    overran: set = field(default_factory=set)
    passed_gate: set = field(default_factory=set)
    keys: set = field(default_factory=set)  # hashes of those that may spend its budget
    last_chat: dict[str, int] = field(default_factory=dict)  # by seat
    bill_files: dict[int, bool] = field(default_factory=dict)  # those that stand: whether the user vouched for each
    reviewed: int = 0  # how many calls had left when the user last amended or resumed it
    running: bool = False
    only: set = field(default_factory=set)  # the seats that its last run was for, or none for all
    restored: bool = False  # from a backup, and not resumed since

    def committed(self, seat=None):
        return sum(call.committed for call in self.calls.values() if seat in (None, call.seat))

    def in_flight(self):
        return [call for call in self.calls.values() if call.phase in ("reserved", "dispatched")]

    def question(self, seat, item, pass_):
        writer = self.terms.seats.get(WRITER)
        return seat, item, pass_, self.terms.wording, self.terms.seats[seat].model, writer and writer.model

    def prompt(self, seat, item):
        """None while it lacks a text that may be shown."""
        if seat == WRITER or WRITER not in self.terms.seats:
            return self.terms.prompt(item, seat)
        text = (call := self.latest.get(self.question(WRITER, item, 1))) and call.score
        fit = text and len(text.encode()) <= TEXT_BYTES and BANNED not in text.lower()
        return self.terms.prompt(item, seat, text) if fit else None

    def max_tokens(self, seat, last: Call | None):
        return (last and last.escalates and self.terms.length_retry_tokens) or self.terms.seats[seat].max_tokens

    def unsent(self, seat):
        places = [(item, 1) for item in self.terms.texts] if seat == WRITER else self.terms.judged()
        return [one for one in places if self.question(seat, *one) not in self.latest and self.prompt(seat, one[0])]


@dataclass
class Known:
    """All that follows from the ledger's rows, and so goes back with it when a backup is restored."""

    rows: list = field(default_factory=list)
    heads: dict[str, bytes] = field(default_factory=dict)
    studies: dict[str, Study] = field(default_factory=dict)
    budgets: dict[str, int | None] = field(default_factory=dict)
    by_day: Counter = field(default_factory=Counter)
