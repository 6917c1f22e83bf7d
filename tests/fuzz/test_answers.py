"""A damaged answer is invalid, or scored as an independent reading of it would be."""

import json
from contextlib import suppress

import pytest

from analysis.reading.annotation import read_annotation
from analysis.reading.choice import read_choice
from analysis.reading.critique import read_critique
from analysis.reading.grammar import Invalid
from analysis.reading.rating import read_rating
from ledger.design import Annotation, Choice, Evidence, Measure, Rating
from ledger.plan import UnitFacts
from tests.fuzz.mutation import damaged_text, damaged_value, rounds


def answers(value, count=600):
    for chance in rounds(count):
        yield (
            damaged_text(json.dumps(value), chance)
            if chance.random() < 0.5
            else json.dumps(damaged_value(value, chance))
        )


def test_a_rating_is_the_number_that_the_answer_gives():
    for answer in answers({"clarity": 4, "why": "clear"}):
        with suppress(Invalid):
            (score,) = read_rating(Rating(scales={"clarity": (1, 7)}), answer)
            assert repr(json.loads(answer.strip())["clarity"]) == repr(score.value)


def test_a_pattern_never_takes_part_of_a_number():
    for chance in rounds(600):
        answer = damaged_text("Score: 4", chance)
        with suppress(Invalid):
            (score,) = read_rating(Rating(scales={"clarity": (1, 7)}, pattern=r"Score: (\d)"), answer)
            before, found, after = answer.partition(f"Score: {score.value}")
            assert found and not after[:1].isdecimal(), (before, after)


@pytest.mark.parametrize(
    ("options", "answer"),
    [({}, "B. It is clearer."), ({"structured": True}, '{"choice": "B"}'), ({"pattern": r"\[(\w)\]"}, "So: [B]")],
)
def test_damage_never_turns_one_choice_into_the_other(options, answer):
    chosen = set()
    for chance in rounds(400):
        with suppress(Invalid):
            chosen.add(
                read_choice(Choice(**options), "better", ("left", "right"), damaged_text(answer, chance))[0].value
            )
    assert chosen == {"right"}


def test_an_annotation_gives_what_its_rows_say():
    instrument = Annotation(units="turns", measures={"heat": Measure(range=(0, 3))}, evidence=Evidence())
    units = {UnitFacts("1", 300, True): True, UnitFacts("2", 5, True): True}
    rows = [{"unit": 1, "heat": 2, "heat_refs": ["u1s2"]}, {"unit": "2", "heat": 0, "heat_refs": []}]
    for answer in answers({"rows": rows, "note": "none"}):
        with suppress(Invalid):
            scores = read_annotation(instrument, units, answer)
            said = [
                (str(row["unit"]), row["heat"], tuple(row["heat_refs"])) for row in json.loads(answer.strip())["rows"]
            ]
            assert [(score.unit, score.value, score.evidence) for score in scores] == sorted(said)


def test_a_critique_keeps_every_blocking_finding():
    for answer in answers({"verdict": "weak", "findings": [{"blocking": True, "text": "No control."}]}):
        with suppress(Invalid):
            read = [finding.blocking for finding in read_critique(answer).findings]
            assert read == [finding["blocking"] for finding in json.loads(answer.strip())["findings"]]
