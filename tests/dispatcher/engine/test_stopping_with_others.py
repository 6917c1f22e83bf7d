"""An early stop together with further asks and amendments."""

import pytest

import earmark
from earmark.dispatcher.commands import Start
from earmark.dispatcher.engine.decisions import control
from tests.stepping import Stepper, reply
from tests.stopping import freeze, rated, results, run_out_of_order, stopping_study
from tests.support import flat, per_call


def check_it_can_be_published(study, folder):
    earmark.export(study.id, folder, ledger=study.ledger)
    earmark.verify(folder)


def test_an_invalid_reply_that_comes_after_the_stop_stays_invalid(tmp_path):
    study = freeze(stopping_study(tmp_path, failures={"ask_again": 2}))
    with Stepper(study, None) as writer:
        scheduler, flying = writer.scheduler, []
        control.start(scheduler, Start(study.id))
        experiment, late = scheduler.runs[study.id].experiment, 0
        while scheduler.runs:
            flying += scheduler.step()
            if flying:
                late += bool(experiment.settled)
                flying.pop(0).on_response(reply("No rating.") if experiment.settled else rated(1))
    assert study.status().cells.invalid == late > 0
    assert results(study).outcomes() == {"good": "held"}
    check_it_can_be_published(study, tmp_path / "bundle")


@pytest.mark.parametrize("invalid", ["count", None])
def test_allowing_further_asks_after_the_stop_changes_no_score_or_verdict(tmp_path, invalid):
    study = stopping_study(tmp_path, figures={"quality": {"statistic": "share", "at_least": 1, "invalid": invalid}})
    run_out_of_order(freeze(study), lambda item: rated(1) if item % 4 else reply("No rating."))
    scores, verdicts = study.scores(), results(study).verdicts
    assert study.status().cells.invalid
    study.amend(failures={"ask_again": 1})
    assert (study.scores(), results(study).verdicts) == (scores, verdicts)
    check_it_can_be_published(study, tmp_path / "bundle")


@pytest.mark.parametrize(("cap", "stops_as_frozen"), [("0.04", False), ("5", True)])
def test_a_stop_counts_as_frozen_only_if_the_frozen_cap_paid_for_it(tmp_path, cap, stops_as_frozen):
    with flat("0.01", lambda _: '{"clarity": 1}') as market:
        study = freeze(stopping_study(tmp_path, market=market, seats={"P1": per_call("0.01")}, budget={"cap": cap}))
        study.amend(budget={"cap": "10"})
        study.run()
    as_frozen = results(study, as_frozen=True)
    assert results(study).stops and bool(as_frozen.stops) == stops_as_frozen
    assert as_frozen.outcomes() == {"good": "held" if stops_as_frozen else "indeterminate"}
    assert stops_as_frozen or "after 3 of 200 items" in as_frozen.verdicts[0].evidence[0]
