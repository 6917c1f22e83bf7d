"""Nothing withheld reaches a bundle by way of an answer, a finding or a later request."""

import json
import random

import pytest

from earmark import analysis
from earmark.analysis.bundle.trusted_answers import is_bare
from earmark.analysis.instruments.parsing import Score
from earmark.analysis.instruments.reader import ParsedAnswer
from earmark.dispatcher.simulator import Marketplace
from earmark.ledger.design.instruments import Annotation, Choice, Evidence, Measure, Rating
from earmark.ledger.errors import BrokenLog, Refused
from tests.analysis.bundle.forging import mend_sums
from tests.analysis.bundle.test_export import holding
from tests.serving import gateway_study, serving
from tests.support import Study

SECRET = "quillwort"
ANSWERS = [
    '{"clarity": 4}',
    f'{{"clarity": 6, "why": "{SECRET}"}}',
    f"I cannot rate {SECRET}.",
    f'```{SECRET}\n{{"clarity": 5}}\n```',
    f'{{"clarity": "{SECRET}"}}',
    '```json\n{\n  "clarity": 2\n}\n```',
]
RULES = {"figures": {"mean": {}}, "predictions": {"clear": {"figure": "mean", "above": 4}}}


@pytest.fixture
def study(tmp_path):
    items = [{"id": f"i{n}", "text": f"Passage {n}."} for n in range(len(ANSWERS))]
    with Marketplace(judge=lambda question: ANSWERS[int(question.text[-2])]) as market:
        study = Study(tmp_path / "study", market, items=items, **RULES)
        study.run()
    return study


@pytest.mark.parametrize("withhold", ["materials", "prompts", "protocol"])
def test_only_bare_answers_are_published_and_the_rest_are_taken_on_trust(study, tmp_path, withhold):
    study.cli("export", study.id, "--out", out := tmp_path / "out", "--sqlite", "--withhold", withhold)

    assert holding(out, SECRET) == []
    lines = (out / "contents/answers.jsonl").read_text().splitlines()
    assert {json.loads(line)["text"] for line in lines} == {ANSWERS[0], ANSWERS[-1]}
    assert analysis.scores(out) == study.scores()
    assert analysis.audit(out).cells == study.audit().cells
    assert "2 scores taken on trust" in study.cli("verify", out).output.splitlines()[0]
    assert [one.verdict for one in analysis.verify(out).verdicts] == ["held"]
    assert "(withheld)" in study.cli("log", out, "--attempt", study.scores()[1]["attempt"]).output


def test_the_author_may_publish_every_answer(study, tmp_path):
    study.cli("export", study.id, "--out", tmp_path / "all", "--withhold", "materials", "--all-answers")
    analysis.export(tmp_path / "all", tmp_path / "less")
    analysis.export(tmp_path / "less", tmp_path / "again.zip")

    assert "contents/answers.jsonl" in holding(tmp_path / "all", SECRET)
    assert holding(tmp_path / "less", SECRET) == []
    assert [analysis.verify(tmp_path / name).scores_on_trust for name in ("all", "less", "again.zip")] == [0, 2, 2]
    with pytest.raises(Refused, match="export from the ledger"):
        analysis.export(tmp_path / "less", tmp_path / "more", all_answers=True)


def test_a_reading_is_stated_for_each_design(study, tmp_path):
    study.amend(instruments={"quality": {"pattern": r'"clarity": ([245])'}})
    analysis.export(study.id, out := tmp_path / "out", ledger=study.ledger, withhold="materials")

    assert study.scores() != study.scores(as_frozen=True)
    for as_frozen in (False, True):
        assert analysis.scores(out, as_frozen=as_frozen) == study.scores(as_frozen=as_frozen)
    assert analysis.verify(out).scores_on_trust == 1


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('"value":6', '"value":7', "scores.csv, row"),
        ('"value":6', '"value":70', "no reply could give"),
        ('"clarity","value":6', '"charm","value":6', "no reply could give"),
        ('"since":0', '"since":1', "has no reading"),
        ("}\n", "}\n \n", "not well formed"),
    ],
)
def test_an_edited_reading_fails(study, tmp_path, old, new, fault):
    analysis.export(study.id, out := tmp_path / "out", ledger=study.ledger, withhold="materials")
    (path := out / "readings.jsonl").write_text(path.read_text().replace(old, new, 1))
    mend_sums(out)

    with pytest.raises(BrokenLog, match=fault):
        analysis.verify(out)


def test_the_critics_words_go_and_its_findings_still_block(harbour, tmp_path):
    analysis.export(harbour.id, tmp_path, ledger=harbour.ledger, withhold="protocol", sqlite=True)

    assert holding(tmp_path, "Three notices are few") == holding(tmp_path, '"thin"') == []
    ((finding, disposal),) = json.loads((tmp_path / "report/report.json").read_bytes())["critic"][0]["findings"]
    assert (finding["blocking"], disposal["decision"]) == (True, "accept")


def test_a_seat_that_pauses_on_invalid_replies_publishes_none_of_them(tmp_path):
    with Marketplace(judge=lambda _: f"No comment on {SECRET}.") as market:
        study = Study(tmp_path / "study", market, items=40)
        study.run()
    analysis.export(study.id, tmp_path / "out", ledger=study.ledger, withhold="materials", sqlite=True)

    assert study.audit().cells.invalid and holding(tmp_path / "out", SECRET) == []


def test_reasoning_that_was_left_in_an_answer_is_withheld(tmp_path):
    answers = [f"<think>{SECRET}</think> Score: 3", "Plain enough. Score: 5"]
    with Marketplace(judge=lambda question: answers[question.number - 1]) as market:
        study = Study(tmp_path / "study", market, items=2, instruments={"quality": {"pattern": r"Score: (\d)"}})
        study.run()
    analysis.export(study.id, out := tmp_path / "out", ledger=study.ledger, withhold="reasoning")

    assert holding(out, SECRET) == [] != holding(out, "Plain enough")
    assert analysis.verify(out).scores_on_trust == 1


def test_a_gateways_later_requests_publish_no_earlier_answer(tmp_path):
    asked = [{"role": "user", "content": "Name a plant."}]
    with Marketplace(judge=lambda _: SECRET) as market, serving(tmp_path / "ledger.sqlite") as daemon:
        study = gateway_study(tmp_path, market)
        with daemon.client(study.json("gateway", study.path)["api_key"]) as client:
            earlier = {"role": "assistant", "content": SECRET, "reasoning": "bladderwrack"}
            for messages in (asked, [*asked, earlier, *asked], [{"role": "user", "content": f"Judge: {SECRET}"}]):
                client.post("/v1/chat/completions", json={"model": "acme/judge", "messages": messages})
    for withhold in ("answers", "materials", "reasoning", ""):
        analysis.export(study.id, out := tmp_path / f"no-{withhold}", ledger=study.ledger, withhold=withhold.split())

        assert bool(holding(out, SECRET)) == (withhold in ("reasoning", ""))
        assert bool(holding(out, "bladderwrack")) == (withhold == "")
        assert analysis.verify(out).spend == study.status().spend


RATING = Rating(scales={"clarity": (1, 7)})
FOUR = (Score("clarity", 4),)
BARE = [
    ('{"clarity": 4}', RATING, FOUR),
    ("Rating: [[4]]", Rating(scales={"clarity": (1, 7)}, pattern=r"(?s).*\bRating:\s*\[\[([1-7])\]\]"), FOUR),
    ("**B**", Choice(), (Score("better", "new", slot="B"),)),
    ('{"choice": "B"}', Choice(structured=True), (Score("better", "new", slot="B"),)),
    (
        '{"rows": [{"unit": "1", "menace": 2, "menace_refs": ["u1s1"]}]}',
        Annotation(units="scenes", measures={"menace": Measure(range=(0, 3))}, evidence=Evidence()),
        (Score("menace", 2, "1", ("u1s1",)),),
    ),
]


@pytest.mark.parametrize(("answer", "instrument", "scores"), BARE)
def test_an_answer_with_any_more_in_it_is_not_bare(answer, instrument, scores):
    assert is_bare(answer.encode(), ParsedAnswer(scores), instrument)
    chance = random.Random(7)
    for more in ("fog", "7", "1984", "\u6e2f", "\U0001f511", "... --- ...", "4 4 4", "\u2003"):
        for place in chance.choices(range(len(answer) + 1), k=8):
            assert not is_bare(f"{answer[:place]} {more} {answer[place:]}".encode(), ParsedAnswer(scores), instrument)


def test_a_bundle_without_answers_does_not_call_them_invalid(tmp_path):
    with Marketplace(judge=lambda _: ANSWERS[0]) as market:
        study = Study(tmp_path / "study", market)
        study.run()
    analysis.export(study.id, out := tmp_path / "out", ledger=study.ledger, withhold="answers")

    found = study.json("audit", out)
    assert found["state"] == study.status().state == "complete"
    for cells in (found["cells"], found["seats"]["P1"]["cells"], study.json("verify", out)["cells"]):
        assert (cells["total"], cells["withheld"], cells["invalid"]) == (6, 6, 0)
    assert "6 of 6 cells have an answer that is withheld" in study.cli("audit", out).output
    assert "0 valid" not in (out / "report/report.md").read_text()
