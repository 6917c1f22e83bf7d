"""A cell is asked again only after an invalid reply, only as often as registered, and its first valid reply counts."""

import json
from decimal import Decimal

import pytest

from earmark import analysis, dispatcher
from earmark.dispatcher.simulator import Fault
from tests.support import Study, flat, per_call

FOUR, SIX, UNCLEAR = '{"clarity": 4}', '{"clarity": 6}', "Hard to say."


def says(*replies):
    return lambda question: replies[min(question.times_asked, len(replies)) - 1]


def asking(folder, market, asks=2, items=2, **changes):
    seats = {"P1": per_call("0.01")}
    return Study(folder, market, items=items, seats=seats, failures={"ask_again": asks}, **changes)


def values(study, *options):
    return [row["value"] for row in study.json("scores", study.id, *options)]


def calls(study):
    return len(study.events("dispatched"))


@pytest.mark.parametrize(
    ("replies", "sent", "value"),
    [((FOUR, SIX), 1, 4), ((UNCLEAR, SIX, FOUR), 2, 6), ((UNCLEAR, UNCLEAR, UNCLEAR, FOUR), 3, None)],
)
def test_it_stops_at_the_first_valid_reply_or_the_registered_number(tmp_path, replies, sent, value):
    with flat("0.01", says(*replies)) as market:
        study = asking(tmp_path, market, items=1)
        assert Decimal(study.json("plan", study.path)["worst_case"]) == 3 * Decimal("0.0125")
        study.run()
        study.run()

    assert (calls(study), values(study), study.committed()) == (sent, [value], sent * 10**7)
    assert replies[0] in study.cli("log", "study", "--cell", study.json("scores", "study")[0]["cell"]).output


def test_an_amendment_that_reads_the_first_reply_makes_it_count(tmp_path):
    with flat("0.01", says("Grade=3 it is", SIX)) as market:
        study = asking(tmp_path, market)
        study.run()
        assert values(study) == [6, 6]
        study.amend(instruments={"quality": {"form": "Grade={clarity}"}})
        study.run()

    assert (calls(study), values(study), values(study, "--as-frozen")) == (4, [3, 3], [6, 6])
    rows = list(study.scores(reply=True, cost=True))
    assert [(row["reply"], row["cost"]) for row in rows] == [("Grade=3 it is", Decimal("0.02"))] * 2
    study.audit()


def test_a_failed_further_ask_is_not_retried_once_the_first_reply_is_valid(tmp_path):
    faults = lambda question: Fault.BILLED_504 if question.times_asked == 2 else None  # noqa: E731
    with flat("0.01", says("Grade=3 it is", SIX), faults=faults) as market:
        study = asking(tmp_path, market, items=1)
        study.run()
        assert values(study) == [None]
        study.amend(instruments={"quality": {"form": "Grade={clarity}"}})
        study.cli("retry", "study", exit_code=2)
        assert len(study.events("amended")[0]["body"]["reread"]) == 1

    assert (calls(study), values(study)) == (2, [3])


def test_asks_that_an_amendment_adds_are_not_in_the_frozen_result(tmp_path):
    with flat("0.01", says(UNCLEAR, SIX)) as market:
        study = asking(tmp_path, market, asks=0)
        study.run()
        study.amend(failures={"ask_again": 1})
        study.run()

    assert (values(study), values(study, "--as-frozen")) == ([6, 6], [None, None])


def test_an_ask_that_does_not_fit_the_cap_waits_for_a_later_run(tmp_path):
    with flat("0.01", says(UNCLEAR, SIX)) as market:
        study = asking(tmp_path, market, items=1, budget={"cap": "0.02"})
        study.run()
        [row] = study.json("scores", "study")
        assert (row["state"], calls(study)) == ("pending", 1)
        assert "not yet asked again: the next call did not fit the cap" in row["reason"]
        study.amend(budget={"cap": "1"})
        study.run()

    assert values(study) == [6]


def test_every_invalid_reply_counts_towards_the_pause_across_runs(tmp_path):
    with flat("0.01", says(UNCLEAR)) as market:
        study = asking(tmp_path, market, items=9, budget={"cap": "0.045"})
        study.run()
        assert calls(study) == 4
        study.amend(budget={"cap": "1"})
        study.run()

    assert calls(study) == 5
    assert [event["body"]["cause"] for event in study.events("paused")] == ["invalid_replies"]


@pytest.mark.parametrize("withhold", [(), ("answers",), ("materials",)])
def test_a_gate_waits_for_the_further_ask_and_the_bundle_verifies(tmp_path, withhold):
    gate = {"name": "gate", "kind": "gate", "instrument": "quality", "barrier": True}
    gate |= {"where": {"text": "Passage number 0."}, "checks": [{"item": "i0", "measure": "clarity", "at_least": 5}]}
    rate = {"name": "rate", "instrument": "quality", "where": {"text": "Passage number 1."}}
    with flat("0.01", says(UNCLEAR, SIX)) as market:
        study = asking(tmp_path, market, stages=[gate, rate])
        study.run()
        study.amend(title="Later")

    assert values(study) == [6, 6]
    analysis.export("study", tmp_path / "bundle", ledger=study.ledger, withhold=withhold)
    analysis.verify(tmp_path / "bundle")
    study.cli("report", "study", "--out", tmp_path / "report")
    [seat] = json.loads((tmp_path / "report" / "report.json").read_text())["asked_again"]
    assert (seat["cells"], seat["asks"], seat["made_valid"], len(seat["first_replies"])) == (2, 2, 2, 2)
    assert "Further asks" in (tmp_path / "report" / "report.md").read_text()


def test_a_critic_is_read_as_leniently_as_a_judge_and_never_asked_again(tmp_path):
    critique = '<think>{"verdict": "no", "findings": 1}</think>Here it is: {"verdict": "sound", "findings": []} Done.'
    for parser, sent in ((2, 3), (1, 1)):
        with flat("0.01", lambda question: critique if question.model == "acme/critic" else FOUR) as market:
            study = asking(tmp_path / str(parser), market, parser=parser, critic={"seat": "C"})
            study.edit(seats={"C": per_call("0.01", model="acme/critic", role="critic")})
            dispatcher.run(study.path, ledger=study.ledger)
        assert calls(study) == sent
