"""A chart keeps few points, and each is a true balance."""

import random

from earmark.dispatcher.daemon.page.series import MOST_POINTS, Series, summed


def test_thinning_keeps_only_balances_that_really_stood():
    chance, series, stood, time, billed = random.Random(1), Series(), set(), 0, 0
    for _ in range(20_000):
        time, amount = time + chance.choice([0, 1, 50, 60_000]), chance.randrange(1000)
        series.move(time, "held", 0, "held", 1000)
        stood.add((time, billed, 0, 1000))
        series.move(time, "held", 1000, "billed", amount)
        billed += amount
        stood.add((time, billed, 0, 0))

    assert MOST_POINTS // 4 < len(series.points) <= MOST_POINTS
    assert set(series.points) <= stood
    assert series.points[-1] == (time, billed, 0, 0)


def test_a_clock_set_back_does_not_turn_the_chart_around():
    series = Series()
    for time in (100, 200, 50, 300):
        series.move(time, "held", 0, "held", 1)

    assert series.points == [(100, 0, 0, 1), (200, 0, 0, 3), (300, 0, 0, 4)]


def test_experiments_under_one_limit_add_up_at_every_time():
    first, second = Series(), Series()
    first.move(10, "held", 0, "held", 9)
    second.move(20, "held", 0, "held", 5)
    first.move(30, "held", 9, "billed", 2)
    second.move(30, "held", 5, "estimated", 4)

    assert summed([first, second]) == [(10, 0, 0, 9), (20, 0, 0, 14), (30, 2, 4, 0)]
