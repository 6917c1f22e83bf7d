import json
import random

import pytest

from earmark.analysis.instruments.critique import read_critique
from earmark.analysis.instruments.parsing import Invalid
from earmark.analysis.instruments.table import kind_of
from earmark.dispatcher.simulator import Fault, Marketplace, Model, on_calls
from earmark.ledger.design import Annotation, Choice, Evidence, Measure, Rating
from earmark.ledger.format.cells import UnitFacts
from tests.support import Study, nanos, rates_four

ONE = {"clarity": (1, 7)}
TWO = {"clarity": (1, 7), "tone": (0, 10)}
ARMS = ("left", "right")


def rated(answer, scales=ONE, parser=1, **options):
    try:
        return [score.value for score in kind_of(Rating(scales=scales, **options), parser=parser).read(answer)]
    except Invalid as invalid:
        return str(invalid)


def chosen(answer, parser=1, **options):
    try:
        return kind_of(Choice(**options), "better", ARMS, parser=parser).read(answer)[0].value
    except Invalid:
        return None


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ('{"clarity": 4}', [4]),
        ('\n {"reason": "fine", "clarity": 7} ', [7]),
        ('```json\n{"clarity": 1}\n```', [1]),
        ('{"reason":"x"}', "no score for clarity"),
        ('{"clarity": null}', "no score for clarity"),
        ('{"clarity": 8}', "clarity is outside 1 to 7"),
        ('{"clarity": 4.5}', "clarity is not an integer"),
        ('{"clarity": "4"}', "clarity is not an integer"),
        ('{"clarity": true}', "clarity is not an integer"),
        ('{"clarity": NaN}', "clarity is not an integer"),
        ('{"clarity": 4, "clarity": 5}', "a key appears twice with different values"),
        ('{"clarity": 4', "not one whole JSON object"),
        ('Here you go: {"clarity": 4}', "not one whole JSON object"),
        ('{"clarity": 4} {"clarity": 5}', "not one whole JSON object"),
        ('```{"clarity": 4}``` ```{"clarity": 5}```', "not one whole JSON object"),
        pytest.param("[" * 100_000, "not one whole JSON object", id="deep"),
    ],
)
def test_under_parser_1_a_rating_is_one_whole_object_and_is_never_repaired(answer, expected):
    assert rated(answer) == expected


@pytest.mark.parametrize(
    ("pattern", "scales", "answer", "expected"),
    [
        (r"\[\[(\d+)\]\]", ONE, "It has 3 faults. [[5]]", [5]),
        (r"\[\[(\d+)\]\]", ONE, "[[5]], so again [[5]]", [5]),
        (r"\[\[(\d+)\]\]", ONE, "[[5]] or [[6]]", "conflicting verdicts"),
        (r"Score: (\d)", ONE, "Score: 4.", [4]),
        (r"Score: (\d)", ONE, "Score: 10", "the pattern matches only part of a number"),
        (r"Score: (\d+)", ONE, "Score: 4.5", "the pattern matches only part of a number"),
        (r"(\d)/7", ONE, "5.5/7", "the pattern matches only part of a number"),
        (r"(\d)/7", ONE, "-3/7", "the pattern matches only part of a number"),
        (r"(?P<clarity>\d)(?P<tone>\d)", TWO, "47", [4, 7]),
        (r"clarity=(?P<clarity>\d+)|tone=(?P<tone>\d+)", TWO, "tone=10, clarity=2", [2, 10]),
        (r"clarity=(?P<clarity>\d+)|tone=(?P<tone>\d+)", TWO, "tone=10", "the pattern does not match"),
        (r"(?s)ANSWER:(.*)", TWO, 'I think.\nANSWER: {"clarity": 2, "tone": 0}', [2, 0]),
    ],
)
def test_a_pattern_reads_a_rating_after_reasoning(pattern, scales, answer, expected):
    assert rated(answer, scales, pattern=pattern) == rated(answer, scales, 2, pattern=pattern) == expected


@pytest.mark.parametrize("answer", ["A", " A.\n", "A; it is tighter", "A - B is wordy", "A\nB is wordy", "A)"])
def test_a_choice_is_a_leading_label(answer):
    assert chosen(answer) == chosen(answer, 2) == "left"


@pytest.mark.parametrize(
    "answer",
    ["a", "AB", "A or B", "A, or B", "A (or B)", "A/B", "A\nAnswer: B", "A good one is B", "A's", "Both", "tie"],
)
def test_a_choice_that_is_not_plain_is_invalid(answer):
    assert chosen(answer) is None
    assert chosen(answer, 2) is None or answer == "a"


def test_labels_ties_and_structured_choices_decode_to_arms():
    assert chosen("Output (b)", labels=("Output (a)", "Output (b)")) == "right"
    assert chosen("Equal.", tie="Equal") == "tie"
    assert chosen('{"choice": "B"}', structured=True) == "right"
    assert chosen('{"choice": ["B"]}', structured=True) is None


@pytest.mark.parametrize("pattern", [r"GRADE: ([CI])", r"(?i)GRADE\s*:\s*([CI])", r"GRADE: (\w+)"])
@pytest.mark.parametrize("parser", [1, 2])
def test_prose_never_overrides_a_verdict(pattern, parser):
    options = {"parser": parser, "labels": ("C", "I"), "pattern": pattern}
    assert chosen("GRADE: C. No reason to downgrade: insufficient grounds", **options) == "left"
    assert chosen("GRADE: CI", **options) is None
    assert chosen("GRADE: C\nGRADE: I", **options) is None


UNITS = {UnitFacts("1", 10, False): False, UnitFacts("2", 481, True): True, UnitFacts("3", 5, True): True}


def annotated(changes, evidence=None):
    """Two scored units after one of context; `changes` are to the first row, where ... removes a key."""
    measures = {"heat": Measure(range=(0, 3)), "stance": Measure(range=(0, 2), units=(3,))}
    row = {"unit": 2, "heat": 2, "heat_refs": ["u2s3"], "stance": None, "stance_refs": []} | changes
    rows = [
        {key: value for key, value in row.items() if value is not ...},
        {"unit": "3", "heat": 0, "heat_refs": [], "stance": 1, "stance_refs": ["u3s1"]},
    ]
    instrument = Annotation(units="turns", measures=measures, evidence=evidence or Evidence())
    return [
        (s.unit, s.measure, s.value, s.evidence)
        for s in kind_of(instrument, units=UNITS).read(json.dumps({"rows": rows}))
    ]


def test_an_annotation_gives_a_score_for_each_measure_that_applies():
    assert annotated({}) == [("2", "heat", 2, ("u2s3",)), ("3", "heat", 0, ()), ("3", "stance", 1, ("u3s1",))]


@pytest.mark.parametrize(
    ("changes", "reason", "waiver"),
    [
        ({"unit": 1}, "not exactly the units", None),
        ({"unit": 3}, "two rows", None),
        ({"heat": 4}, "outside 0 to 3", None),
        ({"stance": 0}, "must be null", None),
        ({"heat_refs": []}, "must cite 1 to 2", Evidence(min=0)),
        ({"heat_refs": ["u2s1", "u2s2", "u2s3"]}, "must cite 1 to 2", Evidence(max=3)),
        ({"heat_refs": ["u2s1", "u2s1"]}, "twice", None),
        ({"heat_refs": ["u2s4"]}, "not its own", None),
        ({"heat_refs": ["u1s1"]}, "not its own", Evidence(source="any_unit")),
        ({"heat": 0}, "must cite no span", Evidence(on_zero="allow")),
        ({"stance_refs": ...}, "no list", Evidence(missing_list="empty")),
    ],
)
def test_evidence_rules_hold_unless_waived(changes, reason, waiver):
    with pytest.raises(Invalid, match=reason):
        annotated(changes)
    if waiver is not None:
        assert annotated(changes, waiver)[0][2] == changes.get("heat", 2)


def test_no_waiver_supplies_evidence_for_a_positive_score():
    with pytest.raises(Invalid, match="no list"):
        annotated({"heat_refs": ...}, Evidence(missing_list="empty"))


def test_spans_cover_a_text_exactly():
    instrument = Annotation(units="turns", measures={"heat": Measure(range=(0, 1))})
    assert instrument.spans("2", 481) == {"u2s1": (0, 240), "u2s2": (240, 480), "u2s3": (480, 481)}


def test_a_critique_needs_its_findings():
    given = read_critique('{"verdict": "weak", "findings": [{"blocking": true, "text": "No control."}]}')
    assert [(one.id, one.blocking) for one in given.findings] == [("F1", True)]
    with pytest.raises(Invalid):
        read_critique('{"verdict": "fine"}')


def test_a_damaged_reply_is_invalid_or_in_range_and_never_a_crash():
    chance, valid = random.Random(4), 0
    for _ in range(3000):
        text = list('{"clarity": 4, "tone": 10}')
        for _ in range(chance.randint(1, 3)):
            text[chance.randrange(len(text))] = chance.choice(['"', "{", "}", "-", "e", ".", "9", "1", "", "\\", " "])
        if not isinstance(result := rated("".join(text), TWO, 2), str):
            valid += 1
            assert 1 <= result[0] <= 7 and 0 <= result[1] <= 10
    assert valid > 20


def test_a_reply_from_another_provider_is_kept_and_paid_but_not_scored(tmp_path):
    with Marketplace(judge=rates_four, faults=on_calls({2: Fault.WRONG_PROVIDER})) as market:
        study = Study(tmp_path, market, items=3, seats={"P1": {"pin": "acme"}})
        study.run()
    (flagged,) = [row for row in study.scores() if row["value"] is None]
    assert flagged["provider"] == "Elsewhere" and "wrong provider" in flagged["reason"]
    assert '{"clarity": 4}' in study.cli("log", study.id, "--cell", flagged["cell"]).stdout
    assert study.committed() == market.bill


def test_reasoning_that_uses_the_whole_allowance_is_billed_and_unscored(tmp_path):
    with Marketplace({"acme/judge": Model(reasoning_tokens=199)}, rates_four) as market:
        study = Study(tmp_path, market, items=1, seats={"P1": {"max_tokens": 200}})
        result = study.run()
    assert [(row["value"], row["reason"]) for row in study.scores()] == [(None, "cut off at the token limit")]
    assert nanos(result.status.spend.billed) == market.bill > 200 * 12_000
