"""A stage that may stop is read a little at a time, so that a large one holds up no other experiment."""

import pytest

from earmark.analysis.verdicts.stopping import draws, tally
from earmark.dispatcher.commands import Start
from earmark.dispatcher.engine.decisions import control
from tests.stepping import Stepper, reply
from tests.stopping import STAGE, freeze, rated, results, run_out_of_order, stopping_study


def answer(item):
    return reply("No rating.") if item % 17 == 16 else rated(int(item % 5 > 0))


@pytest.mark.parametrize("cells_a_step", [1, 7, 50])
def test_the_size_of_a_step_changes_no_stop_or_result(tmp_path, monkeypatch, cells_a_step):
    found = []
    for name, size in (("whole", 10**6), ("in steps", cells_a_step)):
        monkeypatch.setattr(tally, "CELLS_A_STEP", size)
        (tmp_path / name).mkdir()
        figures = {"quality": {"by": ["pass"]}, "other": {}}
        study = freeze(stopping_study(tmp_path / name, 120, stages=[STAGE | {"passes": 2}], figures=figures))
        assert run_out_of_order(study, answer).status.attempts < 240
        study.audit()
        analysed = results(study)
        rows = {name: [(row.key, row.interval) for row in one.rows] for name, one in analysed.figures.items()}
        found.append(([stop.items_counted for stop in analysed.stops], analysed.outcomes(), rows))
    (stops, outcomes, rows), in_steps = found
    assert (stops, outcomes, rows) == in_steps
    assert outcomes == {"good": "held"}


def test_no_step_of_the_writer_reads_the_whole_stage_even_when_a_run_is_resumed(tmp_path, monkeypatch):
    monkeypatch.setattr(tally, "CELLS_A_STEP", 10)
    study, taken, take = freeze(stopping_study(tmp_path, 200)), [], draws.SomeScores.take
    monkeypatch.setattr(draws.SomeScores, "take", lambda self, rows: take(self, map(counting, rows)))

    def counting(row):
        taken[-1] += 1
        return row

    replies = iter(range(1000))
    for calls in (100, 200):
        with Stepper(study, lambda *_: rated(next(replies) % 2)) as writer:
            control.start(writer.scheduler, Start(study.id))
            while writer.scheduler.runs and len(writer.calls) < calls:
                taken.append(0)
                writer.step()
    assert study.status().cells.valid > 100
    assert 0 < max(taken) <= 20
