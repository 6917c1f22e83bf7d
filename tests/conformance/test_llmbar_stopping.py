"""LLMBar (Zeng et al., ICLR 2024): where the betting test stops, as a separate implementation found."""

import csv
from collections import defaultdict
from hashlib import sha256
from statistics import mean

import pytest

from earmark.analysis.statistics.betting import Draw, SideOfBar
from tests.support import shared_data

DATA = shared_data("llmbar")


@pytest.mark.parametrize(
    ("judge", "bar", "above", "item"),
    [("GPT-4", 0.7, True, 93), ("GPT-4", 0.8, True, 337), ("ChatGPT", 0.5, False, 60)],
)
def test_in_the_order_of_their_hashes_the_items_settle_at_a_known_point(judge, bar, above, item):
    right = defaultdict(list)
    with (DATA / "judgments.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            if (row["judge"], row["prompt"]) == (judge, "Vanilla"):
                right[row["item"]].append(row["choice"] == row["gold"])
    test, sides = SideOfBar(bar, len(right), 0.05), []
    for name in sorted(right, key=lambda name: sha256(name.encode()).digest()):
        test.add(Draw(mean(right[name]), mean(right[name])))
        sides.append(test.above)
    assert sides.index(above) + 1 == item
