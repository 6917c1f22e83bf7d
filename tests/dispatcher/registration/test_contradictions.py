import pytest

from tests.support import Study, seat

ITEMS = [
    {"id": n, "text": "Words.", "a": "x", "b": "y", "by": "acme", "turns": ["Hi", {"text": "Yo", "user": None}]}
    for n in "pq"
]
CHOICE = {"kind": "choice", "scales": None, "prompt": "{{ A }} {{ B }}", "arms": ["a", "b"]}
CODING = {
    "kind": "annotation",
    "scales": None,
    "prompt": "{{ units }}",
    "units": "turns",
    "measures": {"heat": {"range": [0, 3]}},
}


def stage(**more):
    return {"stages": [{"name": "rate", "instrument": "quality"} | more]}


def gate(**check):
    return stage(kind="gate", checks=[{"item": "p", "measure": "clarity"} | check])


def asks(base=None, **more):
    return {"instruments": {"quality": (base or {}) | more}}


CASES = {
    "there is no provider 'shop'": {"seats": {"P1": {"provider": "shop"}}},
    "there is no instrument 'taste'": stage(instrument="taste"),
    "there is no seat 'P9'": stage(seats=["P9"]),
    "there is no condition 'warm'": stage(conditions=["warm"]),
    "two are called rate": {"stages": stage()["stages"] * 2},
    "kept for earmark's own use": stage(name="critic"),
    "takes no judging cell": stage(seats=["P1", "P2"]) | {"seats": {"P2": seat(role="parity")}},
    'give seat P1 role = "critic"': {"critic": {"seat": "P1"}},
    "a critic is required above": {"critic": {"required_above": "0.001"}},
    "it has no seat to judge it": {"seats": {"P1": {"role": "critic"}}},
    "is of the family acme": {"blinding": {"barred_families": ["ACME"]}},
    "say which `family`": {"blinding": {"barred_families": ["elm"]}, "seats": {"P1": {"model": "judge"}}},
    "none may judge it": {"blinding": {"author_field": "by"}},
    "never both": {"seats": {"P1": {"reasoning": {"effort": "low", "max_tokens": 9}}}},
    "must be larger than `max_tokens`": {"failures": {"length_retry_tokens": 50}},
    "could never bind": {"budget": {"stop_at": "2"}},
    "needs `passes` above 1": stage(at_cap="drop_unfinished_pass"),
    "a gate needs `checks`": stage(kind="gate"),
    "belong to a stage of kind": stage(checks=gate(equals=1)["stages"][0]["checks"]),
    "there is no measure 'tone'": gate(measure="tone", equals=1),
    "names item 'z'": gate(item="z", equals=1),
    "nothing from 1 to 7 is above 7": gate(above=7),
    "nothing from 1 to 7 is at least 5 and at most 3": gate(at_least=5, at_most=3),
    "nothing from -6 to 6": gate(minus={"item": "q"}, at_least=7),
    "names a `unit` if": gate(minus={"unit": 1}, above=0),
    "has by = 'elm'": stage(where={"by": "elm"}),
    "no item has the field 'length'": {"covariates": ["length"]},
    "not a regular expression": asks(pattern="("),
    "must be the scales": asks(pattern=r"(?P<tone>\d)"),
    "keep one": asks(pattern=r"\d", form="{clarity}"),
    "names no field of the item": asks(prompt="Rate it."),
    "line 1 of the template": asks(prompt="{{ text "),
    "is unsafe": asks(prompt="{{ text.__class__.__mro__ }}"),
    "builds more than the limit": asks(prompt="{{ text * 10**9 }}"),
    "never shows {{ B }}": asks(CHOICE, prompt="{{ A }}"),
    "would unblind the choice": asks(CHOICE, prompt="{{ A }} {{ B }} {{ a }}"),
    "two different item fields": asks(CHOICE, arms=["a", "a"]),
    "no arm can have that name": asks(CHOICE, arms=["a", "tie"], tie="Same"),
    "a gold label is the name of an arm": asks(CHOICE, gold="by"),
    "is not an annotation": stage(scored=[1]),
    "`scored` names unit 9": asks(CODING) | stage(scored=[1, 9]),
    "no item has a unit 9": asks(CODING, measures={"heat": {"range": [0, 3], "units": [9]}}),
    "the key 'heat' for two things": asks(CODING, unit_key="heat"),
    "must be a list of units": asks(CODING, units="text"),
    "would show a null value": asks(CODING, prompt="{{ units[1].user }}"),
    "cannot reuse itself": {"reuse": {"experiment": "study"}},
}


@pytest.mark.parametrize("cause", CASES)
def test_a_contradictory_design_is_refused_with_its_cause(tmp_path, cause):
    study = Study(tmp_path, items=ITEMS, **CASES[cause])
    assert cause in study.cli("plan", study.path, exit_code=2).stderr


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"text": "Words.", "tone": "Warm "}, "the tone of item 'q' is 'Warm ', and that of 'p' is 'warm'"),
        ({"text": " ", "tone": "warm"}, "nothing to judge: its text is empty"),
    ],
)
def test_a_slip_in_the_items_is_not_passed_over(tmp_path, second, cause):
    items = [{"id": "p", "text": "Words.", "tone": "warm"}, {"id": "q"} | second]
    study = Study(tmp_path, items=items, **stage(where={"tone": "warm"}))
    assert cause in study.cli("plan", study.path, exit_code=2).stderr


def test_an_item_that_lacks_a_field_is_not_taken_for_one_that_says_none(tmp_path):
    items = [{"id": "p", "text": "Words.", "damage": "None"}, {"id": "q", "text": "More words."}]
    study = Study(tmp_path, items=items, **stage(where={"damage": "None"}))
    assert study.json("plan", study.path)["cells"] == 1


@pytest.mark.parametrize("options", [(), ("--simulate",)])
def test_a_design_without_stages_is_not_run(tmp_path, options):
    study = Study(tmp_path, stages=None)
    assert "no [[stages]]" in study.cli("run", study.path, *options, exit_code=2).stderr
    assert not list(tmp_path.glob("*.sqlite"))
