import json
from decimal import Decimal

import pytest

from earmark.analysis.instruments.form_matches import suggested_form
from earmark.analysis.instruments.reader import is_whole_answer
from earmark.analysis.instruments.table import kind_of
from earmark.dispatcher.simulator import Marketplace
from earmark.ledger.design import Choice, Classification, Rating
from tests.raw_provider import raw_provider
from tests.support import Study


def quality(**keys):
    return {"instruments": {"quality": keys}}


def values(study, **options):
    return [row["value"] for row in study.scores(**options)]


def test_status_says_when_the_current_parser_would_read_otherwise_and_moving_up_is_free(tmp_path):
    replies = iter(["<think>Score: 2</think>**Score:** 6", "Score: 5", "Score: 3-4"])
    with Marketplace(judge=lambda question: next(replies)) as market:
        study = Study(tmp_path, market, items=3, parser=1, **quality(pattern=r"Score: (\d)"))
        study.run()
        assert sorted(values(study)) == [2, 3, 5]
        shown = study.cli("status", study.id).stdout
        assert "read 2 of its replies otherwise" in shown and "`parser = 2`" in shown
        study.amend(parser=None, title="Another title")
        assert study.status().read_otherwise == 2
        assert len(study.amend(parser=2).reread) == 2
        assert (study.status().read_otherwise, set(values(study)), market.account.calls) == (0, {None, 5, 6}, 3)
    assert sorted(values(study, as_frozen=True)) == [2, 3, 5]
    study.cli("audit", study.id)


@pytest.mark.parametrize("parser", [{"form": "Score: {clarity}"}, {"pattern": r"Score: (\d)"}])
def test_a_server_that_ignores_structured_is_read_again_for_free(tmp_path, parser):
    with Marketplace(judge=lambda question: "Score: 5") as market:
        study = Study(tmp_path, market, items=3, **quality(structured=True))
        assert 'form = "Score: {clarity}"' in " ".join(study.run().next_steps)
        assert study.amend(**quality(**parser)).kinds == ["parser"]
        study.run()
        assert (values(study), market.account.calls) == ([5, 5, 5], 3)


def test_reasoning_in_an_answer_is_logged_and_withheld_as_reasoning(tmp_path):
    with Marketplace(judge=lambda question: "<scratchpad>Privately, 2.</scratchpad>\n4") as market:
        study = Study(tmp_path, market, items=1)
        study.run()
    (row,) = study.scores()
    shown = " ".join(study.cli("log", study.id, "--cell", row["cell"]).stdout.split())
    assert row["value"] == 4 and "answer: | 4 reasoning: | <scratchpad>Privately" in shown
    study.cli("export", study.id, "--out", tmp_path / "bundle", "--withhold", "reasoning")
    assert not any(b"Privately" in path.read_bytes() for path in (tmp_path / "bundle").rglob("*") if path.is_file())


def answering(**choice):
    body = json.dumps(
        {"model": "acme/judge", "choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
    )
    return raw_provider(lambda: [body.encode()])


@pytest.mark.parametrize("parser", [1, 2])
def test_a_refusal_is_named_and_its_words_are_kept_but_never_scored(tmp_path, parser):
    with answering(finish_reason="stop", message={"content": None, "refusal": "I will not give 5."}) as market:
        study = Study(tmp_path, market, items=1, kind="openai", parser=parser, **quality(pattern=r"\d"))
        study.run()
    (row,) = study.scores()
    assert row["value"] is None and "refusal" in row["reason"]
    assert "I will not give 5." in study.cli("log", study.id, "--cell", row["cell"]).stdout


def test_a_whole_answer_in_one_token_counts_and_is_never_bought_again(tmp_path):
    with answering(finish_reason="length", message={"content": "4"}) as market:
        study = Study(
            tmp_path, market, items=2, kind="openai", seats={"P1": {"max_tokens": 1, "length_retry_tokens": 5}}
        )
        study.run()
        study.amend(seats={"P1": {"max_tokens": 3}})
        study.cli("retry", study.id, exit_code=2)
        study.run()
        assert (values(study), study.status().attempts) == ([4, 4], 2)
    study.cli("audit", study.id)


@pytest.mark.parametrize(
    ("instrument", "whole", "cut"),
    [
        (Rating(scales={"q": (0, 10)}), ["0", " 2", "10"], ["1", "{", "", "4."]),
        (Rating(scales={"q": (1, 5)}, step=Decimal("0.5")), ["5"], ["4"]),
        (Choice(tie="About equal"), ["B"], ["A", "About"]),
        (Classification(labels=("yes", "no", "not sure")), ["Yes"], ["no", "y"]),
    ],
)
def test_one_token_counts_only_if_no_other_answer_begins_that_way(instrument, whole, cut):
    assert [token for token in whole + cut if is_whole_answer(kind_of(instrument, "it", ("x", "y")), token)] == whole


def test_the_suggested_form_is_one_that_reads_the_reply():
    one, two = Rating(scales={"q": (1, 9)}), Rating(scales={"a": (1, 9), "b": (1, 9)})
    assert suggested_form(kind_of(one), "It has 3 faults.\n**Rating:** [[4]]") == "Rating: [[{q}]]"
    assert suggested_form(kind_of(two), "Well.\nb: 4\na: 5") == "b: {b} a: {a}"
    assert suggested_form(kind_of(Choice(), "it", ("x", "y")), "So. Verdict: B") == "Verdict: {verdict}"
    assert suggested_form(kind_of(one), "Score: 3-4") is None


@pytest.mark.parametrize(
    "keys",
    [
        {"form": "Rating: [[{clarity}]]", "step": 0.5},
        {"form": "{clarity}/7", "strict": True, "structured": True},
        {"kind": "label", "scales": None, "labels": ["yes", "no"], "form": "CLASS: {label}", "structured": True},
        {"kind": "choice", "scales": None, "arms": ["x", "y"], "prompt": "{{ A }} {{ B }}", "form": "[[{verdict}]]"},
    ],
)
def test_a_rehearsal_answers_in_the_form(tmp_path, keys):
    study = Study(
        tmp_path, items=[{"id": n, "text": f"t{n}", "x": f"x{n}", "y": f"y{n}"} for n in "abcd"], **quality(**keys)
    )
    study.ledger = study.json("run", study.path, "--simulate")["ledger"]
    assert study.status().cells.valid == study.status().cells.total > 0


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("Score: {score}", "slots are {clarity}"),
        ("Score", "each of these slots once"),
        ("{{clarity}}", "single braces"),
    ],
)
def test_a_form_that_cannot_be_read_is_refused_at_the_freeze(tmp_path, form, cause):
    study = Study(tmp_path, **quality(form=form))
    assert cause in study.cli("freeze", study.path, exit_code=2).stderr
