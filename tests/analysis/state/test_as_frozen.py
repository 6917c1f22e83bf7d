"""The result as frozen is the one that the same replies would have given with no amendment."""

import hashlib
import json
import random

import pytest

from earmark import analysis, dispatcher
from earmark.dispatcher.simulator import Fault, Marketplace, Model, on_calls
from tests.analysis.imported import Imported, figure, outcomes
from tests.support import Study, flat, per_call, rates_four, seat

RATE = {"name": "rate", "instrument": "quality"}
REGISTERED = {
    "figures": {
        "mean": {"by": ["seat"]},
        "share": {"statistic": "share", "at_least": 4, "invalid": "count"},
        "calls": {"statistic": "sql", "query": "SELECT count(*) + sum(committed) FROM attempts"},
        "passed": {"statistic": "sql", "query": "SELECT sum(passed) FROM gates"},
    },
    "predictions": {"high": {"figure": "mean", "at_least": 3}, "sound": {"not": {"failed_gate": "fixtures"}}},
}


def gate(at_least):
    checks = [{"item": name, "measure": "clarity", "at_least": at_least} for name in ("f0", "f1")]
    return {"name": "fixtures", "kind": "gate", "instrument": "quality", "items": "fixtures.jsonl", "checks": checks}


def gated(folder, market, at_least, rate=RATE, **changes):
    seats = {"P1": per_call("0.01"), "P2": per_call("0.01", model="acme/other")}
    study = Study(folder, market, items=3, seats=seats, stages=[gate(at_least), rate], **REGISTERED | changes)
    study.write_items([{"id": name, "text": f"Fixture {name}."} for name in ("f0", "f1")], "fixtures.jsonl")
    return study


def as_frozen(study):
    scores = [(row["cell"], row["value"], row["state"]) for row in study.scores(as_frozen=True)]
    return scores, analysis.analyse(study.id, ledger=study.ledger, as_frozen=True)


def test_a_loosened_gate_leaves_the_frozen_verdict_failed(tmp_path):
    with flat("0.01") as market:
        study = gated(tmp_path, market, 5)
        study.run()
        before = as_frozen(study)
        study.amend(stages=[gate(4), RATE])
        assert study.run().complete
    assert outcomes(study) == {"high": "held", "sound": "held"}
    assert outcomes(study, as_frozen=True) == {"high": "indeterminate", "sound": "failed"}
    assert as_frozen(study) == before


def test_an_amendment_of_the_analysis_alone_needs_no_second_replay(tmp_path, monkeypatch):
    with flat("0.01") as market:
        study = gated(tmp_path, market, 4)
        study.run()
    before = as_frozen(study)
    study.amend(concurrency=3, predictions={"high": {"figure": "mean", "at_least": 5}})
    monkeypatch.delattr("earmark.analysis.state.as_frozen.FrozenReplay")
    assert as_frozen(study) == before
    assert (outcomes(study)["high"], outcomes(study, as_frozen=True)["high"]) == ("failed", "held")


READINGS = [{"scales": {"clarity": [1, 5]}}, {"scales": {"clarity": [0, 9]}}, {"pattern": r"Well: (\{.*\})"}]


@pytest.mark.parametrize("change", READINGS)
@pytest.mark.parametrize("amends_first", [False, True])
def test_replies_read_again_give_what_a_second_replay_would(tmp_path, monkeypatch, change, amends_first):
    with flat("0.01", judge_of(1), faults=on_calls({3: Fault.BILLED_504})) as market:
        stages = [RATE | {"passes": 2}, RATE | {"name": "people", "imported": True}]
        figures = REGISTERED["figures"] | {
            "why": {"statistic": "sql", "query": "SELECT sum(length(state) + length(reason)) FROM cells"}
        }
        study = Study(tmp_path, market, items=2, seats={"P1": per_call("0.01")}, stages=stages, figures=figures)
        study.edit(instruments={"quality": {"scales": {"clarity": [3, 7]}}})
        dispatcher.freeze(study.path, ledger=study.ledger) if amends_first else study.run()
        study.amend(instruments={"quality": change})
        study.run()
    (table := tmp_path / "people.csv").write_text("item,judge,score\ni0,a,4\n")
    study.cli("import", study.id, table, "--source", "a test", "--set", "stage=people")
    with monkeypatch.context() as patch:
        patch.setattr("earmark.analysis.state.as_frozen.instruments_read_otherwise", lambda replay: None)
        replayed = study.scores(as_frozen=True), as_frozen(study)
    monkeypatch.delattr("earmark.analysis.state.as_frozen.FrozenReplay")
    assert (study.scores(as_frozen=True), as_frozen(study)) == replayed
    assert replayed[0] != study.scores()


@pytest.mark.parametrize(
    ("frozen", "states"),
    [({"stages": [gate(4), RATE]}, {"invalid", "dropped"}), ({"failures": {"ask_again": 1}}, {"pending"})],
)
def test_calls_that_depend_on_the_reading_follow_the_frozen_one(tmp_path, frozen, states):
    with flat("0.01") as market:
        study = Study(tmp_path, market, items=2, seats={"P1": per_call("0.01")}, **frozen)
        study.write_items([{"id": name, "text": f"Fixture {name}."} for name in ("f0", "f1")], "fixtures.jsonl")
        dispatcher.freeze(
            study.edit(instruments={"quality": {"scales": {"clarity": [5, 7]}}}).path, ledger=study.ledger
        )
        study.amend(instruments={"quality": {"scales": {"clarity": [1, 7]}}})
        assert study.run().complete
    assert {row["state"] for row in study.scores(as_frozen=True)} == states


def judge_of(seed):
    def judge(question):
        draw = hashlib.sha256(f"{seed} {question.model} {question.text}".encode()).digest()
        return f'{"Well: " * (draw[1] < 30)}{{"clarity": {1 + draw[0] % 7}}}'

    return judge


def amendments(rate):
    """Each lets through at least the calls of the frozen design, so all the replies that it wants exist."""
    return [
        {"stages": [gate(1), rate]},
        {"stages": [gate(1) | {"kind": "control"}, rate | {"at_cap": "keep"}]},
        {"stages": [gate(1), rate | {"passes": 3}, RATE | {"name": "more"}]},
        {"seats": {"P3": per_call("0.01", model="acme/third")}},
        {"seats": {"P1": {"cap": None, "aliases": ["acme/judge-2"]}}},
        {"instruments": {"quality": {"pattern": r"(\{.*\})"}}},
        {"criteria": {"out": {"each": "seat", "figure": "mean", "below": 4, "excludes_from": "all"}}},
        {"budget": {"headroom": "0.5"}},
        {"seats": {"P2": {"price": {"request": "0.02"}}}},
    ]


@pytest.mark.parametrize("seed", range(12))
def test_no_amendment_changes_the_result_as_frozen(tmp_path, seed):
    draw = random.Random(seed)
    rate = RATE | {"passes": 2, "at_cap": draw.choice(["keep", "drop_unfinished_pass"])}
    at_least, cap, seat_cap = draw.randint(1, 3), draw.choice(["0.07", "0.13", "1"]), draw.choice(["0.05", "1"])
    with flat("0.01", judge_of(seed)) as market:
        plain, amended = (gated(tmp_path / name, market, at_least, rate, budget={"cap": cap}) for name in "ab")
        for study in (plain, amended):
            dispatcher.freeze(study.edit(seats={"P1": {"cap": seat_cap}}).path, ledger=study.ledger)
        plain.run()
        if draw.random() < 0.4:
            amended.run()
        chosen = draw.sample(amendments(rate), 3)
        if more_stages := [one for one in chosen if "stages" in one][1:]:  # a second would orphan the first's cells
            chosen = [one for one in chosen if one not in more_stages]
        for number, changes in enumerate(chosen):
            amended.edit(title=f"Amended {number}", budget={"cap": "9"}).amend(**changes)
            amended.run()
    assert as_frozen(amended) == as_frozen(plain)


def test_the_frozen_cap_waits_for_calls_in_flight_as_a_run_does(tmp_path):
    with flat("0.01") as market:
        study = Study(tmp_path, market, items=12, seats={"P1": per_call("0.01")}, budget={"cap": "0.085"})
        dispatcher.freeze(study.path, ledger=study.ledger)
        study.amend(budget={"cap": "1"}, concurrency=12)
        assert study.run().complete
    assert sum(row["value"] is not None for row in study.scores(as_frozen=True)) == 8


@pytest.mark.parametrize(
    ("frozen", "change", "counts"),
    [
        ({}, {"title": "Renamed"}, True),
        ({}, {"seats": {"P1": {"max_tokens": 500}}}, False),
        ({"failures": {"retries": 0}}, {"failures": {"retries": 1}}, False),
    ],
)
def test_a_retry_counts_only_if_the_frozen_design_could_have_sent_it(tmp_path, frozen, change, counts):
    with flat("0.01", faults=on_calls({1: Fault.BILLED_504})) as market:
        study = Study(tmp_path, market, items=1, seats={"P1": per_call("0.01")}, **frozen)
        study.run()
        study.amend(**change)
        study.cli("retry", study.id)
    assert study.scores()[0]["state"] == "valid"
    assert study.scores(as_frozen=True)[0]["state"] == ("valid" if counts else "failed")


def test_a_route_that_only_a_higher_price_opens_is_left_out(tmp_path):
    with Marketplace(judge=rates_four, any_model=Model()) as market:
        study = Study(tmp_path, market, items=2, seats={"P1": seat(price={"input": "0.0001", "output": "0.0001"})})
        assert not study.run().status.cells.valid
        study.amend(seats={"P1": seat()})
        study.cli("retry", study.id)
    assert [row["value"] for row in study.scores(as_frozen=True)] == [None, None]


def test_imports_that_only_an_amendment_allows_are_left_out(tmp_path):
    study = Imported(tmp_path, items=2, figures={"mean": {}})
    study.write_items([{"id": f"i{n}", "text": f"Passage number {n}."} for n in range(3)])
    study.amend(stages=[RATE | {"imported": True, "passes": 2}])
    study.add("item,judge,pass,score", [("i0", "a", 1, 2), ("i0", "a", 2, 7), ("i2", "a", 1, 7)])
    study.amend(instruments={"quality": {"scales": {"clarity": [1, 100]}}})
    study.add("item,judge,pass,score", [("i1", "a", 1, 5)])
    row = figure(study, "mean", as_frozen=True)[()]
    assert (row.value, row.n) == (2, 1)


@pytest.mark.parametrize("options", [(), ("--withhold", "materials")])
def test_a_bundle_gives_the_same_result_as_frozen(tmp_path, options):
    with flat("0.01") as market:
        study = gated(tmp_path, market, 5)
        study.run()
        study.amend(stages=[gate(4), RATE])
        study.run()
    study.cli("export", study.id, "--out", tmp_path / "bundle", *options)
    study.cli("verify", tmp_path / "bundle")
    report = json.loads((tmp_path / "bundle" / "report" / "report.json").read_text())
    assert [one["verdict"] for one in report["as_frozen"]["verdicts"]] == ["indeterminate", "failed"]
    assert analysis.analyse(tmp_path / "bundle", as_frozen=True) == as_frozen(study)[1]
