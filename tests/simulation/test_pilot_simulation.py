"""Pilots keep the promises in a seeded simulation, and the simulation notices when they do not."""

from collections import Counter
from unittest.mock import patch

import pytest

from earmark.dispatcher.engine.decisions import freeze
from earmark.dispatcher.engine.pilot_spend import PilotSpend
from earmark.dispatcher.registration.pilots import PilotDrafter
from earmark.ledger.errors import BrokenLog
from tests.simulation.pilots import simulate_pilots
from tests.simulation.promises import CAP_HOLDS, CHECKABLE, NOT_TWICE, Violation

SEEDS = range(100)


def test_the_promises_hold_through_edits_crashes_and_late_bills():
    wanted = ["pilots.amended", "frozen_beside_calls", "late_bills", "stopped_at_cap"]
    wanted += ["crashes.before_commit", "crashes.after_commit", "faults.failed_commit"]
    counts = Counter()
    for seed in SEEDS:
        counts += simulate_pilots(seed)
        if seed >= 12 and all(counts[name] for name in wanted):
            break
    assert [name for name in wanted if not counts[name]] == []


@pytest.mark.parametrize("side", ["before", "after"])
def test_the_promises_hold_with_a_crash_at_each_commit_in_turn(side):
    runs = ((seed, simulate_pilots(seed, crash_at=(0, side))) for seed in SEEDS)
    seed, calm = next((seed, counts) for seed, counts in runs if counts["pilots.frozen"] > 1 and counts["commits"] < 25)
    for commit in range(1, calm["commits"] + 1):
        assert simulate_pilots(seed, crash_at=(commit, side))[f"crashes.{side}_commit"] == 1


@pytest.mark.parametrize(
    ("owner", "name", "breaks"),
    [(PilotSpend, "due", CAP_HOLDS), (PilotDrafter, "asks_as", NOT_TWICE), (freeze, "end_pilots", CHECKABLE)],
)
def test_the_account_catches_a_step_that_is_left_out(owner, name, breaks):
    found = set()
    with patch.object(owner, name, return_value=None):
        for seed in SEEDS:
            try:
                simulate_pilots(seed)
            except BrokenLog:  # an audit may notice in a seed where no limit was passed
                continue
            except Violation as violation:
                found.add(violation.promise)
            if breaks in found:
                break
    assert breaks in found
