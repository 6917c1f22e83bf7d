"""The betting test keeps its word however often it is looked at."""

import random
from statistics import mean

import pytest

from earmark.analysis.statistics.betting import Draw, SideOfBar, interval

ORDERS = 400
SETS = {
    "a share": [Draw(value, value) for value in [1] * 30 + [0] * 70],
    "a rare failure": [Draw(value, value) for value in [1] * 97 + [0] * 3],
    "unequal clusters": [Draw(0.1, 0.1, 0.1)] * 90 + [Draw(0, 0, 1)] * 10,
}


def true_mean(draws):
    return sum(one.low for one in draws) / sum(one.weight for one in draws)


@pytest.mark.parametrize("name", SETS)
def test_with_the_bar_at_the_mean_each_side_is_named_in_at_most_one_order_in_twenty(name):
    chance, draws, sides = random.Random(0), SETS[name], []
    for _ in range(ORDERS):
        test = SideOfBar(true_mean(draws), len(draws), 0.05)
        for draw in chance.sample(draws, len(draws)):
            test.add(draw)
        sides.append(test.above)
    assert max(sides.count(True), sides.count(False)) <= 0.05 * ORDERS


@pytest.mark.parametrize("name", SETS)
def test_the_interval_holds_the_mean_at_a_stop_that_the_data_chose(name):
    chance, draws, held = random.Random(0), SETS[name], []
    for _ in range(100):
        order = chance.sample(draws, len(draws))
        highest = max(range(5, 60), key=lambda seen: true_mean(order[:seen]))
        low, high = interval(order[:highest], len(draws), 0.05)
        held.append(low <= true_mean(draws) <= high)
    assert mean(held) >= 0.95


def test_once_all_is_seen_the_interval_is_the_mean():
    assert interval(SETS["a share"][::2] + SETS["a share"][1::2], 100, 1e-30) == pytest.approx((0.3, 0.3), abs=1e-3)
