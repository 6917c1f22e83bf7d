"""Billed, estimated and held money over time, in a bounded number of points."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from operator import itemgetter

from msgspec import Struct

from earmark.ledger.rules.timeline import Interval

MOST_POINTS = 400

Point = tuple[int, int, int, int]
"""A time in milliseconds, then what stood billed, estimated and held from that time on."""

Change = tuple[int, list[int]]
"""A time in milliseconds, and how those three amounts changed."""

Step = tuple[int, int | None]
"""A time in milliseconds, and the limit from that time on. None is no limit."""


class Chart(Struct, frozen=True):
    """Money against one limit. Amounts are in nano-dollars."""

    key: str
    title: str
    points: list[Point]
    caps: list[Step]
    stop_at: int | None = None
    pilots: int = 0  # committed under the same limit, and no part of the points


def milliseconds(at: str) -> int:
    return round(datetime.fromisoformat(at).timestamp() * 1000)


class Changes:
    """An experiment's: all of them, and by the seat and the day of the attempt."""

    def __init__(self, intervals: Iterable[Interval]) -> None:
        self.all: list[Change] = []
        self.by_seat: defaultdict[str, list[Change]] = defaultdict(list)
        self.by_day: defaultdict[str, list[Change]] = defaultdict(list)
        for interval in intervals:
            for day, seats in interval.changes.items():
                time = milliseconds(interval.at)
                for seat, amounts in seats.items():
                    self.by_seat[seat].append((time, amounts))
                    self.by_day[day].append((time, amounts))
                    self.all.append((time, amounts))


def points_of(changes: Iterable[Change]) -> list[Point]:
    """The running totals. Where there are too many, the last of each stretch of time stands for the rest."""
    billed = estimated = held = 0
    points: dict[int, Point] = {}
    for time, change in sorted(changes, key=itemgetter(0)):
        billed, estimated, held = billed + change[0], estimated + change[1], held + change[2]
        points[time] = (time, billed, estimated, held)
    while len(points) > MOST_POINTS:
        points = {stretch // 2: point for stretch, point in points.items()}
    return list(points.values())
