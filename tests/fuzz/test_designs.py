"""A damaged design is planned or refused, and a template gives what plain Jinja2 gives."""

import shutil
import tomllib

import pytest
import tomli_w
from jinja2 import Environment, StrictUndefined

from earmark.dispatcher.registration.draft import make_draft
from earmark.ledger.design import templates
from earmark.ledger.design.load import read_design
from earmark.ledger.errors import Refused
from tests.fuzz.mutation import accepted, damaged_text, damaged_value, rounds
from tests.support import ROOT

FIELDS = {"text": "One two\nthree", "n": 3, "tags": ["b", "a"], "turns": [{"id": 1, "say": "x"}, {"id": 2, "say": "y"}]}
TEMPLATES = [
    "{% for t in turns if t.id %}{{ loop.index }}/{{ loop.length }} {{ t.say | upper }}{% else %}-{% endfor %}",
    "{{ turns | map(attribute='say') | join(',') }} {{ '-'.join(tags) }} {{ tags | sort | first }} {{ tags | tojson }}",
    "{% set a = text ~ n %}{{ a | replace('o', '00') | indent(2) | center(30) }} {{ n * 1000 + 2 ** n % 5 }}",
    "{% macro m(x) %}<{{ x }}>{% endmacro %}{% set b %}{{ m(text[:3]) }}{% endset %}{{ b * 2 }} {{ text.split() }}",
    "{{ '%5s %d' % (text, n) }} {{ '{:>9}'.format(n) }} {{ text | wordwrap(5) | truncate(9) }} {{ n | round(1) }}",
    "{% for row in tags | batch(3, '_') %}{{ row }}{% endfor %}{% if gone is defined %}{{ gone }}{% endif %}",
    "{% for t in [tags] recursive %}{{ t if t is string else loop(t) }}{% endfor %}{{ gone | default('none') }}",
]


@pytest.mark.parametrize(
    "folder", ["dispatcher/starter/grading", "examples/forced-choice", "examples/rating-panel", "examples/turn-coding"]
)
def test_a_damaged_design_is_drafted_or_refused(tmp_path, folder):
    path = shutil.copytree(ROOT / folder, tmp_path / "study") / "design.toml"
    table = tomllib.loads(path.read_text())
    text = tomli_w.dumps(table)
    make_draft(read_design(path), {})

    def cells_after_damage(chance):
        damaged = damaged_text(text, chance) if chance.random() < 0.2 else tomli_w.dumps(damaged_value(table, chance))
        path.write_text(damaged)
        submission = read_design(path)
        return make_draft(submission, {}).cells if all(seat.price for seat in submission.design.seats.values()) else []

    for _, cells in accepted(cells_after_damage, rounds(25), Refused, at_least=1):
        assert len({cell.id for cell in cells}) == len(cells)


def in_json_words(text):
    """Plain Jinja prints lists and booleans as Python does."""
    return text.translate(str.maketrans("'()", '"[]')).replace("True", "true").replace("False", "false")


@pytest.mark.parametrize("source", TEMPLATES)
def test_a_template_is_refused_or_renders_as_plain_jinja_does(source):
    plain = Environment(undefined=StrictUndefined, keep_trailing_newline=True)
    assert templates.render(source, FIELDS, as_first_release=True) == plain.from_string(source).render(FIELDS)
    assert in_json_words(templates.render(source, FIELDS)) == in_json_words(plain.from_string(source).render(FIELDS))
    for chance in rounds(40):
        damaged = damaged_text(source, chance)
        try:
            rendered = templates.render(damaged, FIELDS)
        except ValueError as error:
            assert str(error)
        else:
            assert in_json_words(rendered) == in_json_words(plain.from_string(damaged).render(FIELDS)), damaged
