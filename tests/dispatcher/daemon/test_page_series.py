"""A chart keeps few points, and each is a true balance."""

import random
from datetime import UTC, datetime
from types import SimpleNamespace

from earmark.dispatcher.daemon.page.series import MOST_POINTS, Changes, points_of
from earmark.ledger.format.chain import timestamp
from earmark.ledger.rules.timeline import Interval


def intervals_of(*movements):
    """Each is a time in milliseconds, then an attempt's amount and basis before and after."""
    intervals = [Interval()]
    for time, old_amount, old_basis, amount, basis in movements:
        at = timestamp(datetime.fromtimestamp((time + 0.5) / 1000, UTC))
        if intervals[-1].ends_before(at):
            intervals.append(intervals[-1].following(at))
        attempt = SimpleNamespace(day="1970-01-01", cell=SimpleNamespace(seat="P1"), committed=amount, basis=basis)
        intervals[-1].add(at, attempt, old_amount, old_basis)
    return intervals


def test_thinning_keeps_only_balances_that_really_stood():
    chance, movements, stood, time, billed = random.Random(1), [], {}, 0, 0
    for _ in range(20_000):
        time, amount = time + chance.choice([0, 1, 50, 60_000]), chance.randrange(1000)
        movements.append((time, 0, "held", 1000, "held"))
        stood[time] = (time, billed, 0, 1000)
        time, billed = time + chance.choice([0, 1, 50]), billed + amount
        movements.append((time, 1000, "held", amount, "billed"))
        stood[time] = (time, billed, 0, 0)

    intervals = intervals_of(*movements)
    points = points_of(Changes(intervals).all)
    assert len(intervals) < len(movements) / 10
    assert MOST_POINTS // 4 < len(points) <= MOST_POINTS
    assert set(points) <= set(stood.values())
    assert points[-1] == (time, billed, 0, 0)


def test_a_clock_set_back_does_not_turn_the_chart_around():
    intervals = intervals_of(*((time, 0, "held", 1, "held") for time in (100, 200, 50, 300)))

    assert points_of(Changes(intervals).all) == [(100, 0, 0, 1), (200, 0, 0, 3), (300, 0, 0, 4)]


def test_experiments_under_one_limit_add_up_at_every_time():
    first = Changes(intervals_of((10, 0, "held", 9, "held"), (30, 9, "held", 2, "billed")))
    second = Changes(intervals_of((20, 0, "held", 5, "held"), (30, 5, "held", 4, "estimated")))

    assert points_of(first.all + second.all) == [(10, 0, 0, 9), (20, 0, 0, 14), (30, 2, 4, 0)]
