"""Real judges' replies, against the values that their authors read."""

import json
import tomllib
from decimal import Decimal

import msgspec
import pytest

from earmark.ledger.design import Choice, Instrument, Rating
from tests.analysis.instruments.test_clear_verdicts import read
from tests.raw_provider import raw_provider
from tests.support import Study, shared_data

REPLIES = shared_data("judge-replies")
CASES = REPLIES.parents[1] / "cases" / "inputs"

# Model-labelled, by line from 0, where the reply says otherwise than its authors read. None: it states no one verdict.
OVERRIDES = {
    "mt-bench-local": {0: None, 3: None, 31: None, 36: None, 45: 10, 57: 10},
    "llmbar-reasoned": dict.fromkeys((39, 46, 95, 121, 140, 143), "B"),
}


@pytest.mark.parametrize("form", ["Rating: [[{q}]]", "[[{q}]]"])
def test_99_in_100_stated_verdicts_are_read_and_none_wrongly(form):
    graded = Rating(scales={"q": (1, 10)}, step=Decimal("0.5"), form=form)
    instruments = {
        "mt-bench": graded,
        "mt-bench-local": graded,
        "ja-vicuna": Choice(tie="C", form="[[{verdict}]]"),
        "llmbar-rating": Rating(scales={"q": (0, 10)}),  # some judges give 10, though asked for 0 to 9
        "llmbar-reasoned": Choice(labels=("a", "b"), form="Output ({verdict}) is better"),
    }
    stated, missed = 0, []
    for name, instrument in instruments.items():
        for number, line in enumerate((REPLIES / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()):
            row = json.loads(line)
            right, given = OVERRIDES.get(name, {}).get(number, row["authors"]), read(instrument, row["reply"])
            assert given in (right, None), (name, number)
            stated += right is not None
            missed += [(name, number)] * (given != right)
    print(f"{stated - len(missed)} of {stated} read; missed {missed}")
    assert stated > 500 and len(missed) <= stated / 100, missed


@pytest.mark.parametrize(
    ("case", "right"),
    {
        "bare-number": [7],
        "bold-label": ["B", "A"],
        "label-case": ["tie", "tie"],
        "leading-label-not-verdict": [None, None],
        "prose-around-json": [3, 4],
        "quoted-number": [10],
        "raw-text-in-reason": [9, 9],
        "scale-or-range-scored": [None, None],
        "spelled-out-final-ignored": [None],
        "think-draft-scored": [6],
        "think-then-answer": [5, 6],
        "trailing-comma": [5, 5],
        "whole-float": [4],
    }.items(),
)
def test_a_reported_reply_gives_its_right_result(case, right):
    instrument = msgspec.convert(tomllib.loads((CASES / case / "instrument.toml").read_text()), Instrument)
    assert [read(instrument, reply) for reply in json.loads((CASES / case / "replies.json").read_text())] == right


@pytest.mark.parametrize(
    ("case", "right"),
    {
        "think-block": {(4, None), (5, None)},
        "think-block-pattern": {(None, "the pattern does not match")},
        "openai-refusal": {(None, "a refusal: the judge declined to answer")},
    }.items(),
)
def test_a_recorded_response_gives_its_right_result(tmp_path, case, right):
    recorded = json.loads((CASES.parent / "providers" / f"{case}.json").read_text())
    quality = {"scales": {"accuracy": [1, 7]}} | tomllib.loads(recorded.get("instrument", ""))
    with raw_provider(lambda: [json.dumps(recorded["replies"][0]["body"]).encode()]) as server:
        seats = {"P1": {"model": recorded["model"]}}
        study = Study(tmp_path, server, items=1, kind="openai", seats=seats, instruments={"quality": quality})
        study.run()
    assert {(row["value"], row["reason"]) for row in study.scores()} == right
