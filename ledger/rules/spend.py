"""The one fold from reservations and releases to what is committed, and the limits that it must stay within."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from earmark.ledger.design import Design
from earmark.ledger.format.events import Basis, Released, Reserved
from earmark.ledger.money import to_nanos, usd
from earmark.ledger.rules.attempt import Attempt


@dataclass
class Spend:
    committed: int = 0
    peak: int = 0
    by_basis: dict[Basis, int] = field(default_factory=lambda: {"billed": 0, "estimated": 0, "held": 0})
    by_seat: dict[str, int] = field(default_factory=dict)  # of the seats that were called
    by_day: dict[str, int] = field(default_factory=dict)
    priced_worst_case: int = 0  # of the attempts that are billed or estimated above nothing
    pilots: int = 0  # no part of `committed`, but under the same limits
    pilots_by_seat: dict[str, int] = field(default_factory=dict)

    def fold(self, attempt: Attempt, movement: Reserved | Released) -> None:
        change = -movement.amount if type(movement) is Released else movement.amount
        if type(movement) is Reserved and movement.reason != "call":
            attempt.added += change
        before, after = attempt.committed, attempt.committed + change
        self.by_basis[attempt.basis] -= before
        self.by_basis[movement.basis] += after
        if before and attempt.basis != "held":
            self.priced_worst_case -= attempt.worst_case
        if after and movement.basis != "held":
            self.priced_worst_case += attempt.worst_case
        attempt.committed, attempt.basis = after, movement.basis
        seat, day = attempt.cell.seat, attempt.day
        self.by_seat[seat] = self.by_seat.get(seat, 0) + change
        self.by_day[day] = self.by_day.get(day, 0) + change
        self.committed += change
        if self.committed > self.peak:
            self.peak = self.committed


class Limit(Struct, frozen=True, gc=False):
    kind: Literal["cap", "stop_line", "seat_cap", "budget", "day_cap"]
    name: str
    amount: int
    committed: int
    pilots: int = 0  # their part of `committed`

    def admits(self, reservation: int) -> bool:
        if self.kind == "stop_line":
            return self.committed < self.amount
        return self.committed + reservation <= self.amount

    @property
    def title(self) -> str:
        return {
            "cap": "the experiment's cap",
            "stop_line": "the stop line",
            "seat_cap": f"the cap of seat {self.name}",
            "budget": f"the shared budget {self.name}",
            "day_cap": f"the day cap for {self.name} UTC",
        }[self.kind]

    def explain(self, reservation: int) -> str:
        committed = f"{usd(self.committed)} is committed" + f" ({usd(self.pilots)} of it by pilots)" * bool(self.pilots)
        if self.kind == "stop_line":
            return f"{committed}, which reaches the stop line of {usd(self.amount)}"
        return f"the next call needs {usd(reservation)}, and {committed} under {self.title} of {usd(self.amount)}"


class OwnLimits:
    """Those that a design sets for itself. Shared limits are outside its chain."""

    def __init__(self, design: Design) -> None:
        self._id = design.id
        self.cap = to_nanos(design.budget.cap)
        self.stop_at = None if design.budget.stop_at is None else to_nanos(design.budget.stop_at)
        self.seat_caps = {name: to_nanos(seat.cap) for name, seat in design.seats.items() if seat.cap is not None}

    def on(self, seats: Iterable[str], spend: Spend) -> list[Limit]:
        committed = spend.committed + spend.pilots
        limits = [Limit("cap", self._id, self.cap, committed, spend.pilots)]
        if self.stop_at is not None:
            limits.append(Limit("stop_line", self._id, self.stop_at, committed, spend.pilots))
        for seat in seats:
            if seat in self.seat_caps:
                pilots = spend.pilots_by_seat.get(seat, 0)
                limits.append(
                    Limit("seat_cap", seat, self.seat_caps[seat], spend.by_seat.get(seat, 0) + pilots, pilots)
                )
        return limits
