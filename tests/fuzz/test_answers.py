"""A damaged answer is invalid, or scored as an independent reading of it would be."""

import json
import re
from functools import partial

import pytest

from earmark.analysis.instruments.critique import read_critique
from earmark.analysis.instruments.parsing import Invalid
from earmark.analysis.instruments.table import kind_of
from earmark.ledger.design import Annotation, Choice, Evidence, Measure, Rating
from earmark.ledger.format.cells import UnitFacts
from tests.fuzz.mutation import accepted, damaged_text, damaged_value, rounds


def answers(value, count=600):
    for chance in rounds(count):
        yield (
            damaged_text(json.dumps(value), chance)
            if chance.random() < 0.5
            else json.dumps(damaged_value(value, chance))
        )


def test_a_rating_is_the_number_that_the_answer_gives():
    read = kind_of(Rating(scales={"clarity": (1, 7)}), parser=1).read
    for answer, (score,) in accepted(read, answers({"clarity": 4, "why": "clear"}), Invalid, at_least=50):
        assert repr(json.loads(answer.strip())["clarity"]) == repr(score.value)


def test_a_pattern_never_takes_part_of_a_number():
    read = kind_of(Rating(scales={"clarity": (1, 7)}, pattern=r"Score: (\d)")).read
    damaged = (damaged_text("Score: 4", chance) for chance in rounds(1200))
    for answer, (score,) in accepted(read, damaged, Invalid, at_least=30):
        before, found, after = answer.partition(f"Score: {score.value}")
        assert found and not after[:1].isdecimal(), (before, after)


@pytest.mark.parametrize(
    ("options", "answer"),
    [({}, "B. It is clearer."), ({"structured": True}, '{"choice": "B"}'), ({"pattern": r"\[(\w)\]"}, "So: [B]")],
)
def test_damage_never_turns_one_choice_into_the_other(options, answer):
    read = kind_of(Choice(**options), "better", ("left", "right")).read
    damaged = (damaged_text(answer, chance) for chance in rounds(400))
    assert {scores[0].value for _, scores in accepted(read, damaged, Invalid, at_least=3)} == {"right"}


def test_an_annotation_gives_what_its_rows_say():
    instrument = Annotation(units="turns", measures={"heat": Measure(range=(0, 3))}, evidence=Evidence())
    units = {UnitFacts("1", 300, True): True, UnitFacts("2", 5, True): True}
    rows = [{"unit": 1, "heat": 2, "heat_refs": ["u1s2"]}, {"unit": "2", "heat": 0, "heat_refs": []}]
    read = kind_of(instrument, units=units, parser=1).read
    for answer, scores in accepted(read, answers({"rows": rows, "note": "none"}), Invalid, at_least=15):
        said = [(str(row["unit"]), row["heat"], tuple(row["heat_refs"])) for row in json.loads(answer.strip())["rows"]]
        assert [(score.unit, score.value, score.evidence) for score in scores] == sorted(said)


def test_a_critique_keeps_every_blocking_finding():
    damaged = answers({"verdict": "weak", "findings": [{"blocking": True, "text": "No control."}]})
    for answer, critique in accepted(partial(read_critique, parser=1), damaged, Invalid, at_least=15):
        read = [finding.blocking for finding in critique.findings]
        assert read == [finding["blocking"] for finding in json.loads(answer.strip())["findings"]]


def written_after(key, answer):
    """Parser 2 forgives slips that `json` does not, so its readings are held against the text itself."""
    return re.findall(rf'"{key}"\s*:\s*"?\s*([\w.+-]+)', answer)


def test_a_forgiven_slip_leaves_a_rating_as_it_is_written():
    read = kind_of(Rating(scales={"clarity": (1, 7)})).read
    for answer, (score,) in accepted(read, answers({"clarity": 4, "why": "clear"}), Invalid, at_least=50):
        assert set(map(float, written_after("clarity", answer))) == {score.value}, answer


def test_a_forgiven_slip_leaves_an_annotation_as_it_is_written():
    instrument = Annotation(units="turns", measures={"heat": Measure(range=(0, 3))})
    read = kind_of(instrument, units={UnitFacts("1", 300, True): True, UnitFacts("2", 5, True): True}).read
    damaged = answers({"rows": [{"unit": 1, "heat": 2}, {"unit": "2", "heat": 0}], "note": "none"})
    for answer, scores in accepted(read, damaged, Invalid, at_least=15):
        rows = answer.partition('"note"')[0]  # damage can copy a row into the note
        said = zip(written_after("unit", rows), map(float, written_after("heat", rows)), strict=True)
        assert [(score.unit, score.value) for score in scores] == sorted(said), answer


def test_a_forgiven_slip_loses_no_blocking_finding():
    damaged = answers({"verdict": "weak", "findings": [{"blocking": True, "text": "No control."}]})
    for answer, critique in accepted(read_critique, damaged, Invalid, at_least=15):
        read = [json.dumps(finding.blocking) for finding in critique.findings]
        assert read == written_after("blocking", answer), answer
