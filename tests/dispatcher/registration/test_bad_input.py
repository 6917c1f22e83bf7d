"""Bad input exits 2 with its cause. Nothing is sent and nothing is written."""

import pytest

from earmark.dispatcher.simulator import Marketplace
from tests.support import Study, rates_four

CASES = {
    "unknown key": (
        {"seats": {"P1": {"max_token": 5}}},
        "seats.P1: unknown key `max_token`; did you mean `max_tokens`",
    ),
    "unknown top key": ({"concurency": 4}, "unknown key `concurency`"),
    "no budget": ({"budget": None}, "there is no cap"),
    "no cap": ({"budget": {"cap": None}}, "there is no cap"),
    "negative cap": ({"budget": {"cap": "-1"}}, "`cap` must be a number"),
    "endless cap": ({"budget": {"cap": float("inf")}}, "`cap` must be a number"),
    "dynamic price": ({"seats": {"P1": {"price": {"input": "-1"}}}}, "seats.P1.price: `input` must be"),
    "no price": ({"seats": {"P1": {"price": None}}, "providers": {"market": {"kind": "openai"}}}, "price"),
    "missing key": ({"providers": {"market": {"api_key_env": "UNSET_KEY"}}}, "UNSET_KEY"),
    "borrowed key": ({"providers": {"market": {"api_key_env": "OPENAI_API_KEY"}}}, "OPENAI_API_KEY"),
    "missing field": ({"instruments": {"quality": {"prompt": "{{ txt }}"}}}, "has no field 'txt'"),
    "broken template": ({"instruments": {"quality": {"prompt": "\n{{ text"}}}, "line 2 of the template"),
    "duplicate id": ({"items": [{"id": 7, "text": "a"}, {"id": "7", "text": "b"}]}, "line 2: duplicate item id '7'"),
    "no items": ({"items": []}, "items.jsonl"),
}


@pytest.mark.parametrize("case", CASES)
def test_bad_input_is_refused_with_its_cause(tmp_path, case):
    changes, cause = CASES[case]
    with Marketplace() as market:
        study = Study(tmp_path, market, **changes)
        assert cause in study.cli("run", study.path, exit_code=2).stderr

    assert market.requests == []
    assert not study.ledger.exists()


def test_plain_http_is_for_loopback_unless_the_design_says_otherwise(tmp_path):
    study = Study(tmp_path, providers={"market": {"base_url": "http://judge.example/v1"}})
    assert "allow_http" in study.cli("plan", study.path, exit_code=2).stderr
    study.edit(providers={"market": {"allow_http": True}})
    assert study.json("plan", study.path)["providers"]["market"]["host"] == "judge.example"


def test_a_design_or_items_edited_after_the_freeze_are_refused_but_a_comment_is_not(tmp_path):
    with Marketplace(judge=rates_four) as market:
        study = Study(tmp_path, market, items=1)
        digest = study.json("freeze", study.path)["digest"]

        study.edit(budget={"cap": "9"})
        assert "budget.cap" in study.cli("run", study.path, exit_code=2).stderr
        study.edit(budget={"cap": 1}).write_items([{"id": "i0", "text": "Another passage."}])
        assert "the items" in study.cli("run", study.path, exit_code=2).stderr
        assert (market.requests, study.status().head) == ([], digest)

        study.write_items([{"text": "Passage number 0.", "id": "i0"}])
        study.path.write_text(f"# a note\n{study.path.read_text()}")
        assert study.json("freeze", study.path)["digest"] == digest
        assert study.run().complete


def test_the_ledger_alone_is_enough_to_resume(tmp_path):
    with Marketplace(judge=rates_four) as market:
        study = Study(tmp_path, market)
        study.cli("freeze", study.path)
        study.path.unlink()
        (tmp_path / "items.jsonl").unlink()
        assert study.json("run", "study")["cells"]["valid"] == 6


def test_an_unknown_experiment_or_ledger_is_named(tmp_path):
    study = Study(tmp_path)
    assert "no ledger at" in study.cli("status", "study", exit_code=2).stderr
    study.cli("freeze", study.path)
    for command in ("status", "audit", "scores", "log", "run", "retry", "close", "reconcile"):
        assert "no experiment 'stdy' (it has: study)" in study.cli(command, "stdy", exit_code=2).stderr
