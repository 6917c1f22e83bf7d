"""The life of one attempt, and what it should cost at each point.

    reserved --> in_flight --> responded | failed | in_doubt

An attempt begins with a reservation of its worst case, committed together with `dispatched` before a byte
leaves. Exactly one outcome follows. If the process dies first, the next writer records `doubted`: the request
may or may not have arrived, and no reply will ever be seen. So a reply that takes a while to arrive has its request
id recorded first, by `identified`, and the provider's bill can settle the attempt even then.

Outcomes and bills are evidence. They move no money themselves. `due` says what the evidence amounts to, and
`settlement` gives the one release or further reservation that brings the attempt's money in line with it.
The writer appends that movement in the same commit as the evidence, and a replay accepts no other. So an
attempt's money can always be explained, and can change only when something new is known:

    a reconciled bill, or the user's recorded decision     billed, at that amount
    a failure shown to be free                             billed, at nothing
    a cost in the reply                                    billed, unless the seat's rule bounds it higher
    usable token counts                                    estimated
    nothing                                                held, whole, for ever

A reply may also state a cost that is not known to be the bill. It counts as an estimate where it is above what the last
two lines give. The rows of a retracted bill file stop being evidence, and whatever else is known applies again.

The awkward part is that a bill may exceed the reservation. It is recorded all the same, even past the cap,
since the money is gone whatever the log says.
"""

from enum import Enum
from typing import Literal

from msgspec import Struct, structs

from earmark.ledger.errors import BrokenLog
from earmark.ledger.format.cells import Cell
from earmark.ledger.format.events import (
    KIND_NAMES,
    Basis,
    Dispatched,
    Doubted,
    Event,
    Failed,
    Identified,
    Pricing,
    Reconciled,
    Ref,
    Released,
    Reserved,
    Resolved,
    Responded,
    Tier,
    Usage,
)
from earmark.ledger.rules.tariff import Tariff

Step = Dispatched | Identified | Responded | Failed | Doubted | Reconciled | Resolved


class Phase(Enum):
    RESERVED = "reserved"
    IN_FLIGHT = "in_flight"
    RESPONDED = "responded"
    FAILED = "failed"
    IN_DOUBT = "in_doubt"

    __hash__ = object.__hash__  # Enum's own is written in Python, and this is on the path of every event


_ENDED = (Phase.RESPONDED, Phase.FAILED, Phase.IN_DOUBT)
LIFECYCLE: dict[tuple[Phase, type[Event]], Phase] = {
    (Phase.RESERVED, Dispatched): Phase.IN_FLIGHT,
    (Phase.IN_FLIGHT, Identified): Phase.IN_FLIGHT,
    (Phase.IN_FLIGHT, Responded): Phase.RESPONDED,
    (Phase.IN_FLIGHT, Failed): Phase.FAILED,
    (Phase.IN_FLIGHT, Doubted): Phase.IN_DOUBT,
    **{(phase, bill): phase for phase in _ENDED for bill in (Reconciled, Resolved)},
}


class SeatAccounting:
    """What one seat's calls under one registration are accounted by. They share it, and an amendment tightens it."""

    __slots__ = ("amendments", "seat", "tariff")

    def __init__(self, amendments: int, seat: str, tariff: Tariff) -> None:
        self.amendments = amendments  # how many came before those calls
        self.seat = seat
        self.tariff = tariff


class Confirmation(Struct, frozen=True, array_like=True, gc=False):
    """A bill, or the user's decision, on what one attempt cost."""

    cost: int
    source: Literal["api", "file", "decision"]
    file: int = 0


class Attempt(Struct, array_like=True, omit_defaults=True, gc=False):
    number: int
    cell: Cell
    at: str  # of its first reservation; every later movement counts on that day
    terms: SeatAccounting
    max_tokens: int
    worst_case: int
    cell_number: int = 0  # 0 for a call from outside
    previous: int = 0  # the number of the one before it for the same cell, or 0
    escalated: bool = False  # it was sent at the larger allowance that follows a length finish
    phase: Phase = Phase.RESERVED

    committed: int = 0
    basis: Basis = "held"
    added: int = 0  # by reservations after the first
    first_seq: int = 0  # its events lie between these two
    last_seq: int = 0

    outcome_seq: int = 0  # of its reply
    answer: Ref = ""
    request_id: str | None = None
    finish: str | None = None
    model: str | None = None
    provider: str | None = None
    usage: Usage | None = None
    reported_cost: int | None = None
    failure: Failed | None = None
    confirmations: tuple[Confirmation, ...] = ()  # oldest first; the last one stands
    stated_cost: int | None = None
    pricing: Pricing = "standard"
    tier: Tier | None = None
    # The seat's model and pin, where the reply gave another name that stands for them.
    stands_for_model: str | None = None
    stands_for_pin: str | None = None
    batch: int = 0  # the one that it is a line of
    further_asks: int = 0  # how many its cell has had after invalid replies, up to and with this attempt
    probabilities: Ref | None = None

    @property
    def tariff(self) -> Tariff:
        return self.terms.tariff.priced(self.pricing)

    @property
    def confirmed_cost(self) -> int | None:
        return self.confirmations[-1].cost if self.confirmations else None

    @property
    def resolved(self) -> bool:
        """Whether the confirmed cost is the user's decision, not a bill."""
        return bool(self.confirmations) and self.confirmations[-1].source == "decision"

    @property
    def reconciled_cost(self) -> int | None:
        return self.last_cost_from("api", "file")

    def last_cost_from(self, *sources: str) -> int | None:
        return next((one.cost for one in reversed(self.confirmations) if one.source in sources), None)

    def without_file(self, number: int) -> "Attempt":
        """A copy, as if that bill file had never been imported. Its money has not moved yet."""
        return structs.replace(self, confirmations=tuple(one for one in self.confirmations if one.file != number))

    @property
    def day(self) -> str:
        return self.at[:10]

    @property
    def ceiling(self) -> int:
        """The worst case under the rules now in force. Stricter accounting lifts it above what was reserved."""
        return self.tariff.worst_case(self.cell.prompt_bytes, self.max_tokens)

    @property
    def overran(self) -> bool:
        return self.committed > self.worst_case and (self.basis == "billed" or self.committed > self.ceiling)

    @property
    def escalates(self) -> bool:
        """Whether the cell's next attempt has the larger allowance."""
        return self.escalated or self.finish == "length"

    def advance(self, event: Step, seq: int, bill_file: int = 0) -> None:
        phase = LIFECYCLE.get((self.phase, type(event)))
        if phase is None:
            raise BrokenLog(f"attempt {self.number} is {self.phase.value} and cannot be {KIND_NAMES[type(event)]}")
        self.phase, self.last_seq = phase, seq
        if type(event) is Responded:
            self.outcome_seq, self.answer, self.request_id = seq, event.answer, event.request_id or self.request_id
            self.finish, self.model, self.provider = event.finish, event.model, event.provider
            self.usage, self.reported_cost, self.stated_cost = event.usage, event.cost, event.stated_cost
            self.tier, self.probabilities = event.tier, event.probabilities
        elif type(event) is Failed:
            self.failure, self.request_id, self.reported_cost = event, event.request_id or self.request_id, event.cost
            self.stated_cost = event.stated_cost
        elif type(event) is Identified:
            self.request_id = event.request_id
        elif type(event) is Reconciled:
            self.confirmations += (Confirmation(event.cost, event.source, bill_file),)
        elif type(event) is Resolved:
            self.confirmations += (Confirmation(event.cost, "decision"),)
            self.request_id = event.request_id or self.request_id

    def due(self) -> tuple[int, Basis]:
        if self.confirmations:
            return self.confirmations[-1].cost, "billed"
        reported = self.reported_cost
        if self.failure is not None and self.failure.free and not reported:
            return 0, "billed"
        if reported is not None and self.terms.tariff.accounting == "bill":
            return reported, "billed"
        estimate = self.tariff.estimate(self.usage, self.finish, self.max_tokens)
        bound = self.ceiling if estimate is None else estimate
        if self.tier is not None:
            bound = -(-bound * self.tier.percent // 100)
        if reported is not None and reported >= bound:
            return reported, "billed"
        if self.stated_cost is not None and self.stated_cost > bound:
            return self.stated_cost, "estimated"
        return bound, "held" if estimate is None else "estimated"

    def settlement(self) -> Released | Reserved | None:
        amount, basis = self.due()
        if amount > self.committed:
            reason: Literal["late_bill", "overrun", "accounting"] = "accounting"
            if self.confirmed_cost is not None:
                reason = "late_bill"
            elif self.basis == "held" and amount > self.ceiling:
                reason = "overrun"
            return Reserved(self.number, amount - self.committed, reason=reason, basis=basis)
        if amount < self.committed or basis != self.basis:
            return Released(self.number, self.committed - amount, basis)
        return None
