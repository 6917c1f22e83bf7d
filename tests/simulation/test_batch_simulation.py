"""The promises hold for batches in a seeded simulation, and the simulation notices when they do not."""

from collections import Counter
from typing import get_args
from unittest.mock import patch

import pytest

from earmark.dispatcher.engine.batches import collector
from earmark.dispatcher.engine.recorder import Recorder
from earmark.dispatcher.engine.scheduler import Scheduler
from earmark.dispatcher.providers.batches.api import BatchApi, NoAnswer
from earmark.ledger.format.events import BatchEnd
from tests.simulation.batches import simulate_batches
from tests.simulation.promises import NOT_INVENTED, NOT_TWICE, NOT_ZERO, RUNS_END, Violation

QUICK_SEEDS = 10
MOST_SEEDS = 300


def test_the_promises_hold_however_a_batch_ends():
    wanted = [f"ends.{end}" for end in get_args(BatchEnd)]
    wanted += [f"creates.{loss}" for loss in ("unsent", "lost_request", "lost_response", "bad_gateway", "cut")]
    wanted += ["batches.openai", "batches.anthropic", "faults.restored", "faults.failed_commit", "exports_verified"]
    counts = Counter()
    for seed in range(MOST_SEEDS):
        counts += simulate_batches(seed)
        if seed >= QUICK_SEEDS and all(counts[name] for name in wanted):
            break
    assert [name for name in wanted if not counts[name]] == []


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_the_promises_hold_with_a_crash_at_each_commit_in_turn(side, kind):
    runs = ((seed, simulate_batches(seed, crash_at=(0, side))) for seed in range(MOST_SEEDS))
    seed, undisturbed = next((seed, one) for seed, one in runs if one[f"batches.{kind}"] and one["commits"] < 25)
    for commit in range(1, undisturbed["commits"] + 1):
        assert simulate_batches(seed, crash_at=(commit, side))[f"crashes.{side}_commit"] == 1


def _sends_before_the_commit(scheduler, step=Scheduler.step):
    with patch.object(scheduler.recorder, "commit"):
        jobs = step(scheduler)
    return jobs or step(scheduler)


def _doubts_batches_at_a_crash(recorder, replay, cause, abandon=Recorder.abandon):
    for batch in list(replay.experiment.batches.open.values()):
        recorder.abandon_batch(replay, batch)
    abandon(recorder, replay, cause)


def _matches_results_by_position(api, progress, results=BatchApi.results):
    found = yield from results(api, progress)
    return dict(zip(sorted(found), found.values(), strict=True))


def _frees_a_batch_that_is_not_found(watcher, batch, watch, find=collector.Collector._find):
    yield from find(watcher, batch, watch)
    if batch.number in watcher._notes.not_found:
        watcher._notes.ended_cells += watcher.recorder.withdraw_batch(watcher.replay, batch)


def _takes_a_short_file_for_a_whole_one(
    watcher, batch, api, progress, results, right=collector.Collector._record_lines
):
    counted = sum(b"succeeded" in line or b'"status_code":200' in line for line in results.values())
    return right(watcher, batch, api, type(progress)(progress.end, counted, progress.files), results)


BUGS = {
    "repeats a create that got no answer": (NOT_TWICE, NoAnswer, "nothing_was_done", True),
    "takes an unlisted batch for none": (NOT_ZERO, collector.Collector, "_find", _frees_a_batch_that_is_not_found),
    "frees lines that were lost": (NOT_ZERO, collector.Collector, "_record_lines", _takes_a_short_file_for_a_whole_one),
    "sends before the commit": (NOT_ZERO, Scheduler, "step", _sends_before_the_commit),
    "gives batches up at a crash": (RUNS_END, Recorder, "abandon", _doubts_batches_at_a_crash),
    "matches results by position": (NOT_INVENTED, BatchApi, "results", _matches_results_by_position),
}


@pytest.mark.parametrize("name", BUGS)
def test_the_account_catches_a_deliberate_bug(name):
    breaks, *planted = BUGS[name]
    caught = set()
    with patch.object(*planted):
        for seed in range(MOST_SEEDS):
            try:
                simulate_batches(seed)
            except Violation as violation:
                caught.add(violation.promise)
            if breaks in caught:
                break
    assert breaks in caught
