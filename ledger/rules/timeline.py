"""When an experiment's money moved: the net change in each interval of time. No rule reads it; charts do."""

from msgspec import Struct

from earmark.ledger.format.events import Basis
from earmark.ledger.rules.attempt import Attempt

# The moments of an interval share this many characters of their timestamps: a millisecond at first, and at last ten
# minutes. So a short run is drawn in detail, and a long one takes few rows.
_SHARED_CHARACTERS = (23, 22, 21, 19, 18, 16, 15)
_INTERVALS_OF_EACH_LENGTH = 500
_POSITION: dict[Basis, int] = {"billed": 0, "estimated": 1, "held": 2}


class Interval(Struct, array_like=True):
    number: int = 0  # from 1; 0 until money moves
    prefix: str = ""  # of every timestamp in it
    at: str = ""  # of its last movement
    changes: dict[str, dict[str, list[int]]] = {}  # billed, estimated and held, by the attempt's day and seat

    def ends_before(self, at: str) -> bool:
        """If the clock is set back, the interval lasts until it has caught up."""
        return not self.number or (at > self.at and not at.startswith(self.prefix))

    def following(self, at: str) -> "Interval":
        step = min(self.number // _INTERVALS_OF_EACH_LENGTH, len(_SHARED_CHARACTERS) - 1)
        return Interval(self.number + 1, at[: _SHARED_CHARACTERS[step]], at)

    def add(self, at: str, attempt: Attempt, old_amount: int, old_basis: Basis) -> None:
        """The attempt's money has just moved from the old amount and basis."""
        change = self.changes.setdefault(attempt.day, {}).setdefault(attempt.cell.seat, [0, 0, 0])
        change[_POSITION[old_basis]] -= old_amount
        change[_POSITION[attempt.basis]] += attempt.committed
        if at > self.at:
            self.at = at
