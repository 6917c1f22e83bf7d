"""A command does only what it names, however often it is given."""

from earmark.dispatcher import commands
from earmark.dispatcher.simulator import Fault, Marketplace, on_calls
from tests.serving import serving, until
from tests.support import Study, rates_four, seat


def valid_by_seat(study):
    return {name: one.cells.valid for name, one in study.status().seats.items()}


def test_a_repeated_resume_leaves_a_seat_paused(tmp_path):
    study = Study(tmp_path)
    study.cli("freeze", study.path)
    study.cli("pause", "study", "--seat", "P1")
    study.cli("pause", "study")
    for _ in range(2):
        assert "`earmark resume study --seat P1`" in study.cli("resume", "study").output
        assert study.status().seats["P1"].paused


def test_resuming_a_seat_of_a_paused_experiment_does_not_say_that_a_run_goes_on(tmp_path):
    study = Study(tmp_path)
    study.cli("freeze", study.path)
    study.cli("pause", "study")
    assert "goes on" not in study.cli("resume", "study", "--seat", "P1").output
    assert "`earmark run study` goes on" in study.cli("resume", "study").output


def test_a_resume_from_a_stale_page_leaves_a_newer_pause_of_a_seat(tmp_path):
    study = Study(tmp_path)
    study.cli("freeze", study.path)
    study.cli("pause", "study", "--seat", "P1")
    study.perform(commands.Resume("study", or_seats=False))
    assert study.status().seats["P1"].paused


def test_resuming_a_seat_starts_no_other_even_after_a_crash(tmp_path):
    with Marketplace(judge=rates_four, faults=on_calls({2: Fault.STALL})) as market:
        study = Study(tmp_path, market, seats={"P2": seat()}, concurrency=1)
        study.cli("freeze", study.path)
        study.cli("pause", "study", "--seat", "P1")
        with serving(study.ledger) as daemon:
            daemon.api.post("/api/experiments/study/resume", json={"seat": "P1", "start": True}).raise_for_status()
            market.wait_for(2)
        with serving(study.ledger):
            until(lambda: study.status().state == "stopped")
            assert valid_by_seat(study) == {"P1": 5, "P2": 0}
            study.run()
        assert valid_by_seat(study) == {"P1": 5, "P2": 6}


def test_a_retry_of_a_cell_or_a_seat_sends_no_other(tmp_path):
    with Marketplace(judge=rates_four, faults=on_calls({2: Fault.BILLED_504, 3: Fault.BILLED_504})) as market:
        study = Study(tmp_path, market, seats={"P2": seat()}, concurrency=1)
        study.cli("freeze", study.path)
        study.cli("pause", "study", "--seat", "P2")
        failed = next(group for group in study.run().missing if group.state == "failed")
        study.cli("resume", "study", "--seat", "P2")

        study.cli("retry", "study", "--cell", failed.cells[0], exit_code=3)
        assert valid_by_seat(study) == {"P1": 5, "P2": 0}
        assert "`earmark run study` goes on" in study.cli("retry", "study", "--seat", "P1", exit_code=3).output
        assert valid_by_seat(study) == {"P1": 6, "P2": 0}
