import json

import pytest

from earmark import dispatcher
from earmark.analysis.state.replay import Replay
from earmark.dispatcher.simulator import Marketplace, Model
from earmark.ledger.errors import Refused
from earmark.ledger.format.cells import required
from earmark.ledger.store.reader import Log
from tests.support import Study, nanos, rates_four, seat

RATE = {"name": "rate", "instrument": "quality"}


@pytest.fixture(scope="module")
def open_market():
    with Marketplace(any_model=Model()) as market:
        yield market


@pytest.fixture
def market(open_market):
    open_market.reset()
    open_market.judge = rates_four
    return open_market


@pytest.fixture
def study(tmp_path, market):
    study = Study(tmp_path, market, items=3)
    study.run()
    return study


def prompt(text):
    return {"instruments": {"quality": {"prompt": text}}}


@pytest.mark.parametrize(
    ("changes", "kind", "new_cells", "visible"),
    [
        ({"seats": {"P1": {"aliases": ["acme/judge-2"], "max_tokens": 80}}}, "transport", 0, False),
        ({"stages": [RATE | {"order_by": ["item"]}], "failures": {"retries": 2}}, "transport", 0, False),
        ({"instruments": {"quality": {"scales": {"clarity": [0, 9]}}}}, "parser", 0, False),
        ({"seats": {"P1": {"accounting": "usage"}}}, "accounting", 0, False),
        ({"budget": {"cap": "2"}, "seats": {"P1": {"price": {"input": "3"}}}}, "budget", 0, False),
        ({"seats": {"P2": seat("acme/other")}}, "panel", 3, False),
        ({"stages": [RATE | {"passes": 2}]}, "panel", 3, False),
        ({"seats": {"P1": {"temperature": 0.5}}}, "panel", 3, True),
        (prompt("Rate now: {{ text }}"), "prompt", 3, True),
        (prompt("Rate: {{text}}{# the same bytes #}"), "prompt", 0, False),
        ({"figures": {"means": {"by": ["seat"]}}, "limits": ["Few items."]}, "analysis", 0, False),
    ],
)
def test_earmark_works_out_what_an_amendment_is(study, market, changes, kind, new_cells, visible):
    amendment = study.amend(**changes)
    assert (amendment.kinds, amendment.new_cells, amendment.judge_visible) == ([kind], new_cells, visible)
    assert amendment.seen.describe() == "3 scored replies"
    assert amendment.adaptive_seats == (["P2"] if "P2" in changes.get("seats", {}) else [])
    assert study.run().complete
    assert market.arrived == 3 + new_cells
    assert study.committed() >= market.bill


def test_answers_to_an_old_prompt_are_kept_apart_and_never_bought_again(study, market):
    market.judge = lambda question: '{"clarity": 6}'
    study.edit(**prompt("Rate now: {{ text }}"))
    shown = study.cli("amend", study.path, "--reason", "clearer").stdout
    assert "-Rate: {{ text }}\n  +Rate now: {{ text }}" in shown and "New: 3 cells, at a worst case of $0.0" in shown
    assert "Rate now" not in json.dumps(study.events("amended"))
    cells = study.run().status.cells
    assert (cells.total, cells.valid, cells.dropped, cells.superseded) == (3, 3, 0, 3)
    assert [[row["value"] for row in study.scores(as_frozen=old)] for old in (False, True)] == [[6] * 3, [4] * 3]

    study.amend(**prompt("Rate: {{ text }}"))
    assert study.run().complete
    assert ([row["value"] for row in study.scores()], market.arrived) == ([4] * 3, 6)


def test_an_edited_item_makes_new_cells_for_that_item_alone(study):
    study.write_items([{"id": f"i{n}", "text": f"Passage number {n}{'.!.'[n]}"} for n in range(3)])
    assert "the items" in study.cli("run", study.path, exit_code=2).stderr
    amendment = study.amend()
    assert (amendment.kinds, amendment.new_cells, amendment.superseded_cells) == (["prompt"], 1, 1)


def test_a_parser_amendment_rereads_for_free_and_lists_what_changed(tmp_path, market):
    market.judge = lambda question: ['{"clarity": 4}', 'Well: {"clarity": 5}', "No."][int(question.text[-2])]
    study = Study(tmp_path, market, items=3, parser=1)
    study.run()
    amendment = study.amend(instruments={"quality": {"pattern": r"(\{.*\})"}})
    changed = {one.cell.split("/")[1]: (one.was_valid, one.is_valid) for one in amendment.reread}
    assert changed == {"i1": (False, True), "i2": (False, False)}  # the last is now invalid for another reason
    assert {row["item"]: row["value"] for row in study.scores()} == {"i0": 4, "i1": 5, "i2": None}
    assert {row["item"]: row["value"] for row in study.scores(as_frozen=True)} == {"i0": 4, "i1": None, "i2": None}
    assert market.arrived == 3


def test_a_seat_added_before_any_reply_is_not_adaptive(tmp_path):
    study = Study(tmp_path)
    dispatcher.freeze(study.path, ledger=study.ledger)
    amendment = study.amend(seats={"P2": seat("acme/other")})
    assert (amendment.seen.describe(), amendment.adaptive_seats) == ("nothing", [])


def test_a_spare_seat_brought_in_after_replies_is_adaptive(tmp_path, market):
    study = Study(tmp_path, market, items=1, seats={"P2": seat("acme/other")}, stages=[RATE | {"seats": ["P1"]}])
    study.run()
    assert study.amend(stages=[RATE]).adaptive_seats == ["P2"]


def test_stricter_accounting_may_pass_the_cap_and_stops_the_run(tmp_path, market):
    study = Study(tmp_path, market, items=40, budget={"cap": "0.016"}, seats={"P1": {"max_tokens": 800}})
    assert study.run().stop == "cap"
    sent = market.arrived
    study.edit(seats={"P1": {"accounting": "allowance"}})
    foreseen = study.json("amend", study.path, "--reason", "hidden reasoning", "--dry-run")
    assert (study.committed(), study.events("amended")) == (market.bill, [])
    assert nanos(study.amend().committed) == nanos(foreseen["committed"]) == study.committed() > nanos("0.016")
    assert (study.run().stop, market.arrived) == ("cap", sent)

    study.amend(seats={"P1": {"accounting": "bill"}})
    assert study.committed() == nanos(foreseen["committed"])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({}, "nothing to amend"),
        ({"reason": " ", "concurrency": 2}, "give a reason"),
        ({"id": "another"}, "has no experiment 'another'"),
        ({"seats": {"P1": None, "P2": seat()}}, "seat P1 has recorded calls"),
        ({"stages": [RATE | {"name": "judge"}]}, "would orphan"),
        ({"stages": [RATE | {"where": {"id": "i0"}}]}, "would orphan"),
        ({"budget": {"cap": "0.0001"}}, "is already committed"),
        ({"seats": {"P1": {"cap": "0"}}}, "is already committed"),
        ({"blinding": {"banned": ["passage"]}}, "banned string"),
    ],
)
def test_an_amendment_that_would_lose_or_contradict_the_record_is_refused(study, changes, cause):
    with Log(study.ledger) as log:
        head = log.head("study")
    with pytest.raises(Refused, match=cause):
        study.amend(**changes)
    with Log(study.ledger) as log:
        assert log.head("study") == head


def later(study, market, **changes):
    reuse = {"experiment": "study"} | changes.pop("reuse", {})
    return Study(study.folder / "later", market, ledger=study.ledger, id="later", reuse=reuse, **changes)


def test_reuse_copies_the_earlier_scores_as_they_stood_at_the_freeze(study, market):
    (second := later(study, market, items=4, reuse={"scores": True})).run()
    study.amend(instruments={"quality": {"scales": {"clarity": [1, 3]}}})
    second.amend(labels=["provisional"])
    with Log(study.ledger) as log:
        experiment = Replay.of(log.chain("later")).experiment
        copied = json.loads(required(experiment.chain, experiment.registration.earlier_scores).data)
    assert sorted((row["item"], row["value"]) for row in copied) == [("i0", 4), ("i1", 4), ("i2", 4)]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"items": [{"id": "i0", "text": "Passage  number 0."}]}, "field 'text' of item 'i0' differs"),
        (prompt("Rate: {{ text }} "), "a prompt for item 'i0' differs"),
        ({"items": [{"id": "new", "text": "New."}]}, "no item has the id"),
        ({"reuse": {"items": ["i0", "i5"]}}, "item 'i5' is not in both"),
        ({"reuse": {"experiment": "absent"}}, "no experiment 'absent'"),
    ],
)
def test_reuse_refuses_a_single_differing_byte(study, market, changes, cause):
    with pytest.raises(Refused, match=cause):
        later(study, market, **changes).run()
    assert market.arrived == 3


def test_reuse_can_ask_for_the_items_alone(study, market):
    assert later(study, market, items=1, reuse={"prompts": False}, **prompt("Judge: {{ text }}")).run().complete
