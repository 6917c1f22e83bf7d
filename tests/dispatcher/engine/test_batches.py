"""Batches cost half, stay under the cap, outlive their process and are never created twice."""

import signal
import tempfile
import time

import pytest

from earmark import analysis, dispatcher
from earmark.analysis.state.as_frozen import FrozenReplay
from earmark.analysis.state.replay import Replay
from earmark.dispatcher import commands
from earmark.dispatcher.engine.batches import builder, collector
from earmark.dispatcher.providers.batches.api import BatchApi
from earmark.dispatcher.registration import temporary_records
from earmark.dispatcher.simulator import BatchFate, Delivery, Fault, Marketplace, on_calls
from earmark.ledger.errors import Refused
from earmark.ledger.format import events
from earmark.ledger.store.reader import Log
from tests.serving import serving as daemon_on
from tests.serving import until
from tests.support import Study, nanos, rates_four, seat

both_kinds = pytest.mark.parametrize("kind", ["openai", "anthropic"])
NEVER = BatchFate(seconds=10**9)


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(collector, "FIRST_WAIT_SECONDS", 0.01)


def serving(*fates, **options):
    """Batches after these complete at once."""
    by_number = dict(enumerate(fates, 1))
    return Marketplace(judge=rates_four, batch_fate=lambda number: by_number.get(number, BatchFate()), **options)


def batched(folder, market, kind="openai", items=9, **changes):
    budget = {"headroom": "0"} | changes.pop("budget", {})
    return Study(folder, market, kind=kind, items=items, budget=budget, **{"seats": {"P1": seat(batch=True)}} | changes)


def leave_running(study):
    return dispatcher.run(study.path, wait=False, ledger=study.ledger)


def sizes(market):
    return [len(batch.lines) for batch in market.batches.created]


@both_kinds
def test_one_ordinary_call_goes_first_and_the_rest_cost_half(tmp_path, kind):
    with serving() as market:
        study = batched(tmp_path, market, kind)
        assert study.run().complete
        first, *lines = market.charges
        assert sizes(market) == [8] and {2 * line.nanos for line in lines} == {first.nanos}
        assert study.committed() == market.bill
        assert not any("service_tier" in body for body in market.batches.created[0].lines.values())
    assert [row["value"] for row in study.scores()] == [4] * 9


@both_kinds
def test_a_batch_holds_what_fits_and_others_follow(tmp_path, kind):
    with serving() as market:
        study = batched(tmp_path, market, kind, items=40, budget={"cap": "0.015"})
        result = study.run()
    assert result.complete and len(sizes(market)) > 3 and market.account.paid_twice == 0
    assert market.bill <= nanos(result.status.spend.peak) <= nanos("0.015")


def test_a_large_stage_is_split(tmp_path, monkeypatch):
    monkeypatch.setattr(builder, "MOST_LINES", 3)
    monkeypatch.setattr(collector, "LINES_A_STEP", 2)
    with serving() as market:
        assert batched(tmp_path, market).run().complete
    assert sizes(market) == [3, 3, 2]


@both_kinds
def test_lines_wait_on_disk_and_fill_one_batch_over_many_steps(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(builder, "LINES_A_STEP", 2)
    monkeypatch.setattr(temporary_records, "BYTES_IN_MEMORY", 1)
    with serving() as market:
        assert batched(tmp_path, market, kind).run().complete
    assert sizes(market) == [8]


def test_lines_that_cannot_be_kept_are_withdrawn_for_free(tmp_path, monkeypatch):
    with serving() as market:
        study = batched(tmp_path, market)
        study.cli("freeze", study.path)
        with monkeypatch.context() as broken:
            broken.setattr(temporary_records, "BYTES_IN_MEMORY", 1)
            broken.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
            result = study.run()
        assert result.stop == "blocked" and "TMPDIR" in result.note and result.status.spend.held == "0"
        assert sizes(market) == []
        assert study.run().complete
    assert sizes(market) == [8] and market.account.paid_twice == 0


def test_results_are_fetched_one_batch_at_a_time(tmp_path, monkeypatch):
    results, held = BatchApi.results, []

    def counting(api, progress):
        with Log(study.ledger) as log:
            ended = sum(isinstance(entry.event, events.Responded) for entry in log.entries("study"))
        held.append(1 + 2 * len(held) - ended)  # lines fetched but not on disk; the first call is an ordinary one
        return results(api, progress)

    monkeypatch.setattr(builder, "MOST_LINES", 2)
    monkeypatch.setattr(BatchApi, "results", counting)
    with serving(*[NEVER] * 4) as market:
        study = batched(tmp_path, market)
        dispatcher.run(study.path, wait=False, ledger=study.ledger)
        market.batches.end_all()
        assert study.run().complete
    assert len(held) == 4 and not any(held)


def test_ordinary_seats_do_not_break_a_batch_up(tmp_path):
    with serving() as market:
        assert batched(tmp_path, market, concurrency=2, seats={"P1": seat(batch=True), "P2": seat()}).run().complete
    assert sizes(market) == [8]


@both_kinds
def test_a_run_may_exit_and_collect_later(tmp_path, kind):
    with serving(NEVER) as market:
        study = batched(tmp_path, market, kind)
        assert "Batch 1 of seat P1 is running: 8 lines" in study.cli("run", study.path, "--no-wait", exit_code=3).stdout
        status = study.status()
        assert (status.state, status.cells.in_flight, status.cells.in_doubt) == ("waiting", 8, 0)
        assert "--cancel" in study.cli("close", "study", exit_code=2).stderr
        assert study.json("collect", "study", "--no-wait")["batches"][0]["waiting"] == 8
        market.batches.end_all()
        study.perform(commands.Pause("study"))
        assert study.json("collect", "study")["cells"]["valid"] == 9
    assert sizes(market) == [8] and study.committed() == market.bill


@both_kinds
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_crash_during_the_create_finds_the_batch_again(tmp_path, kind, stop):
    with serving(BatchFate(), BatchFate(create=Delivery.STALLED)) as market:
        assert batched(tmp_path / "other", market, kind).run().complete  # of the same size, to be told apart
        study = batched(tmp_path / "ours", market, kind)
        with study.spawn("run", study.path) as process:
            while len(market.batches.created) < 2 and process.poll() is None:
                time.sleep(0.01)
            process.send_signal(stop)
            if stop == signal.SIGTERM:
                market.release()
        assert study.status().cells.in_doubt == 0
        assert study.run().complete
    assert sizes(market) == [8, 8] and 2 * study.committed() == market.bill


@both_kinds
def test_a_lost_reply_to_the_create_buys_nothing_twice(tmp_path, kind):
    with serving(BatchFate(create=Delivery.CUT_BEFORE_HEADERS, unlisted_seconds=0.1)) as market:
        assert batched(tmp_path, market, kind).run().complete
    assert sizes(market) == [8]


@both_kinds
def test_expired_lines_are_free_and_go_again(tmp_path, kind):
    with serving(BatchFate(end="expired")) as market:
        study = batched(tmp_path, market, kind)
        assert study.run().complete
    assert sizes(market) == [8, 4] and study.committed() == market.bill


def test_lines_that_keep_expiring_are_left(tmp_path):
    with serving(*[BatchFate(end="expired", share_run=0)] * 9) as market:
        (missing,) = batched(tmp_path, market).run().missing
    assert (missing.reason, len(missing.cells), len(sizes(market))) == ("its batch expired first", 8, 4)


@both_kinds
def test_a_line_with_no_result_keeps_its_hold(tmp_path, kind):
    with serving(BatchFate(end="expired", lost_lines=1)) as market:
        study = batched(tmp_path, market, kind)
        assert study.run().status.cells.in_doubt == 1
    assert study.committed() > market.bill and market.account.paid_twice == 0


@pytest.mark.parametrize(("kind", "valid"), [("openai", 8), ("anthropic", 9)])
def test_a_failed_line_goes_again_only_where_it_is_known_to_be_free(tmp_path, kind, valid):
    with serving(faults=on_calls({3: Fault.BILLED_504})) as market:
        study = batched(tmp_path, market, kind)
        assert study.run().status.cells.valid == valid
    assert study.committed() >= market.bill and market.account.paid_twice == 0


@both_kinds
def test_cancelling_keeps_what_was_answered(tmp_path, kind):
    with serving(NEVER) as market:
        study = batched(tmp_path, market, kind)
        leave_running(study)
        cells = study.json("collect", "study", "--cancel")["cells"]
        assert (cells["valid"], cells["failed"], study.committed()) == (5, 4, market.bill)
        study.cli("close", "study")
    assert sizes(market) == [8]


@pytest.mark.parametrize("end", ["failed", "cancelled"])
def test_a_batch_that_the_provider_ends_pauses_the_seat(tmp_path, end):
    with serving(BatchFate(end=end)) as market:
        study = batched(tmp_path, market)
        assert "batch 1" in study.run().status.seats["P1"].paused
        assert study.committed() == market.bill
        assert study.run().complete


def test_a_short_queue_gets_smaller_batches(tmp_path):
    with serving(BatchFate(end="failed", error_code="token_limit_exceeded")) as market:
        assert batched(tmp_path, market).run().complete
    assert sizes(market) == [8, 4, 4]


@both_kinds
def test_another_projects_key_loses_nothing(tmp_path, kind, monkeypatch):
    with serving(NEVER) as market:
        study = batched(tmp_path, market, kind)
        leave_running(study)
        monkeypatch.setenv("MARKET_KEY", "sk-of-another-project")
        result = study.run()
        assert (result.stop, result.status.cells.in_flight) == ("blocked", 8) and "--abandon" in result.note
        assert study.json("collect", "study", "--abandon")["cells"]["in_doubt"] == 8
    assert sizes(market) == [8]


@pytest.mark.parametrize("frozen_with_batches", [True, False])
def test_an_amendment_and_an_export_with_a_batch_out(tmp_path, frozen_with_batches):
    with serving(NEVER) as market:
        study = batched(tmp_path, market, seats={"P1": seat(batch=frozen_with_batches)})
        dispatcher.freeze(study.path, ledger=study.ledger)
        study.amend(seats={"P1": {"batch": True, "cap": "0.9"}})
        leave_running(study)
        study.cli("export", "study", "--out", tmp_path / "open")
        analysis.verify(tmp_path / "open")
        assert study.amend(seats={"P1": {"batch": False}}, budget={"headroom": "1"}).recorded
        market.batches.end_all()
        assert study.run().complete
    assert study.committed() == 2 * market.bill
    study.cli("close", "study")
    study.cli("export", "study", "--out", tmp_path / "bundle")
    analysis.verify(tmp_path / "bundle")
    with Log(study.ledger) as log:
        frozen = FrozenReplay(Replay.of(log.chain("study")))
    assert frozen.counts["rate", "P1"]["valid"] == 9 and frozen.experiment.closed
    assert (frozen.experiment.spend.committed == market.bill) == frozen_with_batches


@both_kinds
def test_a_rehearsal_and_a_plan_show_the_saving(tmp_path, kind):
    study = Study(tmp_path, kind=kind, items=9, providers={"market": {"base_url": None}})
    would = study.json("plan", study.path)
    assert "`batch = true` would save" in study.cli("plan", study.path).stdout
    dear = nanos(study.json("run", study.path, "--simulate")["simulated_bill"])
    study.edit(seats={"P1": {"batch": True}})
    does = study.json("plan", study.path)
    saving = nanos(does["batch_savings"]["P1"]["saving"])
    assert saving == nanos(would["worst_case"]) - nanos(does["worst_case"]) == nanos(would["worst_case"]) * 4 // 9
    assert 9 * nanos(study.json("run", study.path, "--simulate")["simulated_bill"]) == 5 * dear


@pytest.mark.parametrize(
    "provider", [{"kind": "openrouter"}, {"kind": "surplus"}, {"kind": "openai", "base_url": "https://example.com/v1"}]
)
def test_batches_are_refused_elsewhere(tmp_path, provider):
    study = Study(tmp_path, providers={"market": provider}, seats={"P1": seat(batch=True)})
    with pytest.raises(Refused, match=r"seats\.P1\.batch"):
        dispatcher.freeze(study.path, ledger=study.ledger)


def test_the_daemon_carries_on_a_run_that_did_not_wait_and_only_collects_a_paused_one(tmp_path):
    ledger = tmp_path / "ledger.sqlite"
    with serving(NEVER, NEVER) as market:
        going, paused = (
            batched(tmp_path / name, market, ledger=ledger, id=name, budget={"cap": "0.005"}) for name in ("a", "b")
        )
        leave_running(going)
        leave_running(paused)
        paused.perform(commands.Pause("b"))
        waiting = paused.status().cells.in_flight
        market.batches.end_all()
        with daemon_on(ledger) as daemon:
            until(lambda: going.status().state == "complete" and not paused.status().batches)
            assert daemon.api.post("/api/experiments/b/collect", json={}).json()["message"] == "b has no open batch"
            assert paused.json("collect", "b")["cells"]["valid"] == 1 + waiting < 9


def test_a_restored_copy_collects_its_batch_and_buys_nothing(tmp_path):
    with serving(NEVER) as market:
        study = batched(tmp_path, market)
        leave_running(study)
        study.cli("backup", tmp_path / "backup.sqlite")
        market.batches.end_all()
        assert study.run().complete
        study.ledger = tmp_path / "backup.sqlite"
        assert "earmark resume" in study.cli("collect", "study", exit_code=2).stderr
        study.cli("resume", "study")
        assert dispatcher.run("study", ledger=study.ledger).complete
    assert sizes(market) == [8] and study.committed() == market.bill


def test_a_failed_gate_keeps_the_next_stage_out_of_any_batch(tmp_path):
    items = [{"id": f"i{number}", "text": f"Passage {number}.", "fixture": number < 3} for number in range(9)]
    checks = [{"item": f"i{number}", "measure": "clarity", "at_least": 3 + number} for number in range(3)]
    stages = [
        {
            "name": "gate",
            "kind": "gate",
            "instrument": "quality",
            "where": {"fixture": True},
            "checks": checks,
            "order_by": [],
        },
        {"name": "rate", "instrument": "quality", "where": {"fixture": False}},
    ]
    with serving() as market:
        assert batched(tmp_path, market, items=items, stages=stages).run().status.seats["P1"].halted
    assert sizes(market) == [2]


def test_generated_texts_are_written_and_judged_in_batches(tmp_path):
    with serving() as market:
        study = batched(
            tmp_path,
            market,
            seats={"P1": seat(batch=True), "writer": seat(batch=True, role="writer")},
            instruments={
                "answer": {"kind": "generation", "prompt": "Answer: {{ text }}"},
                "quality": {"prompt": "Rate {{ writer }} for {{ text }}"},
            },
            stages=[{"name": "write", "instrument": "answer"}, {"name": "rate", "instrument": "quality"}],
        )
        assert study.run().complete
    assert sizes(market) == [8, 8] and study.committed() == market.bill
    study.cli("export", "study", "--out", tmp_path / "bundle", "--withhold", "answers")
    analysis.verify(tmp_path / "bundle")


def test_a_failed_line_that_the_results_lack_is_not_taken_for_an_expired_one(tmp_path):
    with serving(BatchFate(end="expired", lost_lines=1), faults=on_calls({2: Fault.BILLED_504})) as market:
        assert batched(tmp_path, market).run().status.cells.in_doubt == 1


def test_a_batch_that_cannot_be_proved_ours_keeps_its_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(collector, "UNLISTED_SECONDS", 0)
    with serving(BatchFate(create=Delivery.CUT_BEFORE_HEADERS, lost_lines=8)) as market:
        result = batched(tmp_path, market, "anthropic").run()
    assert result.status.cells.in_flight == 8 and "with empty results" in result.note
    assert sizes(market) == [8]
