"""The promises hold in a seeded simulation, and the simulation notices when they do not."""

from collections import Counter

import pytest

from earmark.dispatcher.simulator import Fault
from tests.simulation.bugs import BUGS
from tests.simulation.promises import Violation
from tests.simulation.simulation import simulate
from tests.simulation.terms import KINDS
from tests.simulation.themes import WITH_A_GATEWAY, WITH_A_WRITER, WITH_FURTHER_ASKS, WITH_RESTORES
from tests.simulation.world import OUTAGES

QUICK_SEEDS = 60
MOST_SEEDS = 200


def test_the_promises_hold_through_every_kind_of_fault():
    faults = [*Fault, "unsent", "lost_request", "lost_response", "reordered", "failed_commit", "cache_deleted"]
    faults += ["clock_midnight", "clock_backwards", "bill_late", "bill_higher", "bill_lower", "offers_changed"]
    faults += ["hung_up", "restored", "bill_rounded", "bill_in_cents"]
    commands = ["amend", "retry", "pause", "resume", "reconcile", "resolve", "retract", "close", "refused"]
    wanted = [f"faults.{fault}" for fault in faults] + [f"commands.{command}" for command in commands]
    wanted += [f"calls.{kind}" for kind in KINDS] + [
        "starts.in_daemon",
        "starts.for_one_command",
        "exports_verified",
        "rows_compared",
        "writes_ahead",
        "faults.failed_write_ahead",
    ]
    wanted += [f"outages.{outage}" for outage in OUTAGES]
    wanted += [f"script_told.{status}" for status in (200, 401, 402, 403, 424)]
    wanted += ["further_asks", "texts_judged", "skipped.source", "skipped.banned", "skipped.too_long"]
    counts = Counter()
    for seed in range(MOST_SEEDS):
        counts += simulate(seed)
        if seed >= QUICK_SEEDS and all(counts[name] for name in wanted):
            break
    assert [name for name in wanted if not counts[name]] == []


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize(
    ("feature", "seeds"),
    [
        ("gateway_calls", WITH_A_GATEWAY),
        ("faults.restored", WITH_RESTORES),
        ("texts_judged", WITH_A_WRITER),
        ("further_asks", WITH_FURTHER_ASKS),
    ],
)
def test_the_promises_hold_with_a_crash_at_each_commit_in_turn(side, feature, seeds):
    runs = ((seed, simulate(seed, crash_at=(0, side))) for seed in seeds[:MOST_SEEDS])
    seed, undisturbed = next((seed, counts) for seed, counts in runs if counts[feature] and 15 < counts["commits"] < 30)
    for commit in range(1, undisturbed["commits"] + 1):
        assert simulate(seed, crash_at=(commit, side))[f"crashes.{side}_commit"] == 1


def test_a_seed_replays_step_for_step():
    def steps(seed):
        lines = []
        simulate(seed, trace=lambda *words: lines.append(words[:1] if words[0] == "  refused:" else words))
        return lines

    assert steps(1) == steps(1) != steps(2)


@pytest.mark.parametrize("name", BUGS)
def test_the_account_catches_a_deliberate_bug(name):
    with BUGS[name].planted(), pytest.raises(Violation) as caught:
        for seed in BUGS[name].seeds[:MOST_SEEDS]:
            simulate(seed)
    assert caught.value.promise == BUGS[name].breaks
