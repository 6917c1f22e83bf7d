import json
from hashlib import sha256

import pytest

from earmark import dispatcher
from earmark.dispatcher.simulator import Marketplace, Model
from earmark.ledger.errors import Refused
from tests.support import Study, rates_four, seat

TWO_SEATS = {"P2": seat("acme/other")}
PAIRS = [{"id": f"i{n}", "plain": f"plain {n}", "ornate": f"fancy {n}", "long": f"long {n}"} for n in range(8)]
CHOICE = {"kind": "choice", "prompt": "A: {{ A }}\nB: {{ B }}", "arms": ["plain", "ornate"]}


def market_of(judge=rates_four, **options):
    return Marketplace(judge=judge, any_model=Model(), **options)


def frozen_rows(study):
    dispatcher.freeze(study.path, ledger=study.ledger)
    return study.scores()


def by_hash(items, text_of):
    return sorted(items, key=lambda item: sha256(text_of(item).encode()).hexdigest())


def test_each_pass_goes_out_in_the_order_of_its_declared_hash(tmp_path):
    stage = {"name": "rate", "instrument": "quality", "passes": 2, "order_by": ["id", "pass", "item"], "separator": "/"}
    with market_of() as market:
        Study(tmp_path, market, items=8, stages=[stage]).run()
    expected = [by_hash(range(8), lambda n, p=p: f"study/{p}/i{n}") for p in (1, 2)]
    assert expected[0] != expected[1]
    assert [one.question.text for one in market.requests] == [f"Rate: Passage number {n}." for o in expected for n in o]


@pytest.mark.parametrize("seat_by_seat", [False, True])
def test_seats_share_one_shuffle_unless_the_seat_is_hashed(tmp_path, seat_by_seat):
    stage = {"name": "rate", "instrument": "quality", "seat_by_seat": seat_by_seat}
    rows = frozen_rows(Study(tmp_path / "shared", seats=TWO_SEATS, stages=[stage]))
    items, seats = by_hash([f"i{n}" for n in range(6)], lambda item: f"study|rate|1||{item}"), ("P1", "P2")
    expected = [(i, s) for s in seats for i in items] if seat_by_seat else [(i, s) for i in items for s in seats]
    assert [(row["item"], row["seat"]) for row in rows] == expected

    rows = frozen_rows(Study(tmp_path / "own", seats=TWO_SEATS, stages=[stage | {"order_by": ["seat", "item"]}]))
    for name in seats:
        assert [r["item"] for r in rows if r["seat"] == name] == by_hash(items, lambda i, name=name: f"{name}|{i}")


def test_hashed_slots_follow_the_hash_and_decode_back_to_arms(tmp_path):
    conditions = {"AB": {}, "AC": {"arms": ["plain", "long"]}}
    stage = {"name": "pick", "instrument": "better", "conditions": list(conditions)}
    with market_of(lambda question: "A") as market:
        study = Study(
            tmp_path,
            market,
            items=PAIRS,
            seats=TWO_SEATS,
            instruments={"better": CHOICE | {"order": "hashed"}},
            conditions=conditions,
            stages=[stage | {"slot_by": ["id", "condition", "item", "seat"]}],
        )
        study.run()
    rows = study.scores()
    assert len(rows) == 32 and {row["order"] for row in rows} == {"AB", "BA"}
    for row, sent in zip(rows, market.requests, strict=True):
        swapped = int(sha256(f"study|{row['condition']}|{row['item']}|{row['seat']}".encode()).hexdigest(), 16) % 2
        first = {"AB": "ornate", "AC": "long"}[row["condition"]] if swapped else "plain"
        assert (row["order"], row["value"], row["slot"]) == ("BA" if swapped else "AB", first, "A")
        assert sent.question.text.startswith(f"A: {PAIRS[int(row['item'][1])][first]}\n")


def test_system_prompts_condition_values_and_schemas_reach_the_provider(tmp_path):
    quality = {"system": "You are {{ manner }}.", "structured": True}
    conditions = {manner: {"values": {"manner": manner}} for manner in ("kind", "stern")}
    stages = [{"name": "rate", "instrument": "quality", "conditions": list(conditions)}]
    with market_of() as market:
        Study(tmp_path, market, items=1, instruments={"quality": quality}, conditions=conditions, stages=stages).run()
    asked = [one.question for one in market.requests]
    assert {(q.messages[0]["role"], q.messages[0]["content"]) for q in asked} == {
        ("system", "You are kind."),
        ("system", "You are stern."),
    }
    assert asked[0].body["response_format"]["json_schema"]["schema"]["required"] == ["clarity"]


def branches(opening="Hello"):
    return [
        {"id": f"{topic}{n}", "topic": topic, "turns": [f"{opening if n else 'Hello'} {topic}", f"Branch {n}"]}
        for topic in "ab"
        for n in range(3)
    ]


CODING = {
    "instruments": {
        "code": {
            "kind": "annotation",
            "units": "turns",
            "measures": {"heat": {"range": [0, 3]}},
            "prompt": "{% for unit in units %}{{ unit.id }} {{ unit.scored }} {{ unit.text }}\n{% endfor %}",
        }
    },
    "stages": [
        {"name": "openings", "instrument": "code", "once_per": ["topic"], "shown": [1]},
        {"name": "rest", "instrument": "code", "scored": [2]},
    ],
}


def test_a_shared_opening_is_scored_once_and_is_context_for_its_branches(tmp_path):
    study = Study(tmp_path, items=branches(), **CODING)
    scored = sorted((row["unit"], row["item"]) for row in frozen_rows(study))
    assert scored == [("1", "a"), ("1", "b"), *(("2", f"{topic}{n}") for topic in "ab" for n in range(3))]
    prompts = study.json("plan", study.path)["prompts"]
    assert prompts["openings"][0]["content"] == "1 true Hello a\n"
    assert prompts["rest"][0]["content"] == "1 false Hello a\n2 true Branch 0\n"


def test_branches_whose_openings_differ_cannot_share_them(tmp_path):
    with pytest.raises(Refused, match="`once_per` joins 'a0' and 'a1', whose prompts differ"):
        frozen_rows(Study(tmp_path, items=branches("Goodbye"), **CODING))


def test_a_judge_sees_only_the_fields_that_the_prompt_names(tmp_path):
    with market_of() as market:
        Study(
            tmp_path, market, items=[{"id": "hidden-id", "text": "Words.", "arm": "hidden"}], covariates=["arm"]
        ).run()
    assert "hidden" not in json.dumps(market.requests[0].question.body)


@pytest.mark.parametrize(
    "text",
    [
        "CAFÉ NOIR",
        "cafe\u0301 noir",
        "\uff43\uff41\uff46é noir",
        "ca\u200bf\u00adé noir",
        "café\n\u00a0noir",
        "c\ufe0fafé noir",
    ],
)
def test_a_banned_string_is_found_in_any_case_or_form(tmp_path, text):
    study = Study(tmp_path, items=[{"id": "x", "text": f"A {text}."}], blinding={"banned": ["Café noir"]})
    assert "item 'x'" in study.cli("freeze", study.path, exit_code=2).stderr
    assert not study.ledger.exists()


def test_a_banned_string_in_a_system_prompt_is_found(tmp_path):
    with pytest.raises(Refused, match="banned string 'ornate'"):
        frozen_rows(Study(tmp_path, instruments={"quality": {"system": "Be Ornate."}}, blinding={"banned": ["ornate"]}))


def test_banned_strings_are_looked_for_again_before_dispatch(tmp_path, monkeypatch):
    with market_of() as market:
        study = Study(tmp_path, market, blinding={"banned": ["passage"]})
        with monkeypatch.context() as patched:  # as if frozen by a release that missed it
            patched.setattr(
                "earmark.dispatcher.registration.blinding.BannedStrings.found_in", lambda self, messages: None
            )
            frozen_rows(study)
        result = study.run()
    assert (result.stop, market.arrived) == ("blocked", 0) and "'passage'" in result.note


def test_no_seat_judges_its_own_work_or_its_familys(tmp_path):
    authors = {"a": "P1", "b": "Birch", "c": "judge", "d": "someone; birch/other", "e": "someone", "f": None}
    items = [{"id": name, "text": name, "by": author} for name, author in authors.items()]
    study = Study(tmp_path, items=items, seats={"P2": seat("birch/other")}, blinding={"author_field": "by"})
    judged = sorted(f"{row['item']} {row['seat']}" for row in frozen_rows(study))
    assert judged == ["a P2", "b P1", "c P2", "d P1", "e P1", "e P2", "f P1", "f P2"]
