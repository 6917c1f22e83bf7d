"""Billed, estimated and held money over time, in a bounded number of points."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec import Struct

from earmark.ledger.format.events import Basis

MOST_POINTS = 400

Point = tuple[int, int, int, int]
"""A time in milliseconds, then what stood billed, estimated and held from that time on."""

Step = tuple[int, int | None]
"""A time in milliseconds, and the limit from that time on. None is no limit."""

_PLACE: dict[Basis, int] = {"billed": 0, "estimated": 1, "held": 2}


def milliseconds(at: str) -> int:
    return round(datetime.fromisoformat(at).timestamp() * 1000)


class Series:
    """Keeps the last point of each interval, and doubles the interval when there are too many."""

    def __init__(self) -> None:
        self.points: list[Point] = []
        self._totals = [0, 0, 0]
        self._interval = 1

    def move(self, time: int, was: Basis, was_amount: int, now: Basis, now_amount: int) -> None:
        self._totals[_PLACE[was]] -= was_amount
        self._totals[_PLACE[now]] += now_amount
        self.note(time, self._totals)

    def note(self, time: int, totals: Sequence[int]) -> None:
        points = self.points
        if points and time // self._interval <= points[-1][0] // self._interval:
            time = max(time, points.pop()[0])  # a clock can be set back
        points.append((time, totals[0], totals[1], totals[2]))
        while len(self.points) > MOST_POINTS:
            self._interval *= 2
            self.points = list({point[0] // self._interval: point for point in self.points}.values())


def summed(parts: Iterable[Series]) -> list[Point]:
    changes = sorted(
        (point[0], [point[place] - before[place] for place in (1, 2, 3)])
        for part in parts
        for before, point in zip([(0, 0, 0, 0), *part.points], part.points, strict=False)
    )
    whole, totals = Series(), [0, 0, 0]
    for time, change in changes:
        totals = [total + part for total, part in zip(totals, change, strict=True)]
        whole.note(time, totals)
    return whole.points


class Chart(Struct, frozen=True):
    """Money against one limit. Amounts are in nano-dollars."""

    key: str
    title: str
    points: list[Point]
    caps: list[Step]
    stop_at: int | None = None
