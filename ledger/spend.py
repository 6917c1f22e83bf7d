"""The one fold from reservations and releases to what is committed, and the limits that it must stay within."""

from collections import Counter
from typing import Literal

from msgspec import Struct

from ledger.attempt import Attempt
from ledger.events import Basis, Released, Reserved
from ledger.money import usd


class Spend:
    def __init__(self) -> None:
        self.committed = 0
        self.peak = 0
        self.by_basis: dict[Basis, int] = {"billed": 0, "estimated": 0, "held": 0}
        self.by_seat: Counter[str] = Counter()
        self.by_day: Counter[str] = Counter()

    def fold(self, attempt: Attempt, movement: Reserved | Released) -> None:
        change = movement.amount if isinstance(movement, Reserved) else -movement.amount
        self.by_basis[attempt.basis] -= attempt.committed
        attempt.committed += change
        attempt.basis = movement.basis
        self.by_basis[attempt.basis] += attempt.committed
        self.by_seat[attempt.cell.seat] += change
        self.by_day[attempt.day] += change
        self.committed += change
        if self.committed > self.peak:
            self.peak = self.committed


class Limit(Struct, frozen=True, gc=False):
    kind: Literal["cap", "stop_line", "seat_cap", "budget", "day_cap"]
    name: str
    amount: int
    committed: int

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
        if self.kind == "stop_line":
            return f"{usd(self.committed)} is committed, which reaches the stop line of {usd(self.amount)}"
        return (
            f"the next call needs {usd(reservation)}, and {usd(self.committed)} is committed "
            f"under {self.title} of {usd(self.amount)}"
        )
