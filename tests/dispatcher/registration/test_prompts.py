"""A judge is shown the item's own content, in the messages that the design gives."""

from decimal import Decimal

import pytest
from msgspec import structs

import earmark
from earmark.dispatcher.registration import draft
from earmark.ledger.design.templates import refuse_placeholders, render
from earmark.ledger.format.version import this_runner
from tests.support import Study, flat, seat

FIELDS = {"o": {"z": True, "a": Decimal("9.50"), "t": "<é'>", "n": None}, "l": [False, Decimal("0.0000001")], "b": True}
OBJECT = '{"z": true, "a": 9.50, "t": "<é\'>", "n": null}'


@pytest.mark.parametrize(
    "shown",
    [
        "o",
        "o | tojson",
        "o | string",
        "o | trim",
        "'' ~ o",
        "'%s' % o",
        "'{}'.format(o)",
        "'%s' | format(o)",
        "[o] | join",
    ],
)
def test_every_way_of_showing_an_object_gives_its_json(shown):
    assert render("{{ " + shown + " }}", FIELDS) == OBJECT


def test_numbers_booleans_and_lists_are_shown_as_written():
    assert (
        render("{{ b }} {{ l }} {{ l | join('/') }} {{ o.a }}", FIELDS)
        == "true [false, 0.0000001] false/0.0000001 9.50"
    )
    assert render("{{ l | tojson(indent=1) }}", FIELDS) == "[\n false,\n 0.0000001\n]"
    with pytest.raises(ValueError, match="no field 'absent'"):
        render("{{ absent | tojson }}", FIELDS)


@pytest.mark.parametrize("left", ["{question}", "${question}", "{ Question }", "{question[0]}", "{question.text!r}"])
def test_a_leftover_placeholder_is_refused_unless_it_is_meant(left):
    with pytest.raises(ValueError, match="line 2 of the template"):
        refuse_placeholders(f"{{{{ a }}}}\n{left}", ["question"])
    meant = f"{{% raw %}}{left}{{% endraw %}} {{other}} \\boxed{{question}}"
    refuse_placeholders(meant, ["question"])
    assert render(meant, {}).startswith(left)


def test_a_leftover_that_names_a_writer_is_refused(tmp_path):
    instruments = {
        "answer": {"kind": "generation", "prompt": "{{ text }}"},
        "quality": {"prompt": "{{ text }} {alpha}"},
    }
    stages = [{"name": "write", "instrument": "answer"}, {"name": "rate", "instrument": "quality"}]
    study = Study(
        tmp_path, seats={"alpha": seat("other/writer", role="writer")}, instruments=instruments, stages=stages
    )
    with pytest.raises(earmark.Refused, match=r"has \{alpha\}"):
        earmark.plan(study.path, ledger=study.ledger)


def test_what_the_first_release_froze_is_not_bought_again(tmp_path, monkeypatch):
    old = "{{ o | tojson }} {o}"
    items = [{"id": "a", "o": {"z": True, "a": 9.5}}]
    with flat("0.0001") as market:
        study = Study(tmp_path, market, items=items, instruments={"quality": {"prompt": old}})
        with monkeypatch.context() as patch:
            patch.setattr(draft, "this_runner", lambda: structs.replace(this_runner(), version="0.1.0"))
            patch.setattr(draft, "first_release_templates", lambda _: {old})
            study.run()
    study.write_items([*items, {"id": "b", "o": 1}])
    planned = earmark.plan(study.path, ledger=study.ledger)
    assert (planned.to_send, planned.prompts["rate"][0].content) == (1, '{"a": "9.5", "z": true} {o}')
    study.edit(instruments={"quality": {"prompt": "{{ o | tojson }}"}})
    assert earmark.plan(study.path, ledger=study.ledger).prompts["rate"][0].content == '{"z": true, "a": 9.5}'


def test_a_prompt_can_be_a_list_of_messages(tmp_path):
    turns = [("system", "Be fair."), ("user", "A SECRET example"), ("assistant", "2"), ("user", "Rate: {{ text }}")]
    prompt = [{"role": role, "content": content} for role, content in turns]
    asked = []
    with flat("0.0001", lambda question: asked.append(question.text) or '{"clarity": 4}') as market:
        study = Study(tmp_path, market, items=1, instruments={"quality": {"prompt": prompt}})
        sent = earmark.plan(study.path, ledger=study.ledger).prompts["rate"]
        assert study.run().complete
    assert [(one.role, one.content) for one in sent] == [*turns[:3], ("user", "Rate: Passage number 0.")]
    assert "SECRET" in asked[0] and "SECRET" not in str(study.events("frozen"))
    prompt[1]["content"] = "Another"
    study.amend(instruments={"quality": {"prompt": prompt}})
    assert study.status().cells.pending == 1
    with pytest.raises(earmark.Refused, match="last message"):
        earmark.read_design(study.edit(instruments={"quality": {"prompt": prompt[:3]}}).path)


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"seats": {"P1": {"temperatur": 0}}}, "; did you mean `temperature`\\?"),
        ({"seats": {"P1": {"passe": 2}}}, "`passe`$"),
        ({"instruments": {"quality": {"arm": ["a"]}}}, "`arm`(?!.*`arms`)"),
        ({"budget": {"concurrency": 2}}, "belongs at the top"),
    ],
)
def test_only_a_key_that_is_allowed_there_is_offered(tmp_path, changes, advice):
    with pytest.raises(earmark.Refused, match=advice):
        earmark.read_design(Study(tmp_path, **changes).path)
