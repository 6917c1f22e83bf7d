"""Each example runs as it is, and each of its failure criteria fires on a judge built to trip it."""

import shutil
import tomllib
from collections import Counter
from zlib import crc32

import jsonschema
import pytest

from earmark import analysis, dispatcher
from earmark.dispatcher.api import freezing
from earmark.dispatcher.rehearsal import open_rehearsal
from earmark.dispatcher.simulator import Fault
from earmark.ledger.errors import Refused
from tests.support import ROOT, Study

EXAMPLES = ROOT / "examples"
SHAPES = {
    "rating-panel": {"critic": 1, "rate": 54},
    "forced-choice": {"critic": 1, "parity": 7, "choose": 147},
    "turn-coding": {"gate": 2, "openings": 12, "continuations": 48},
}


@pytest.mark.parametrize("name", SHAPES)
def test_an_example_has_its_shape_and_rehearses_with_one_command(tmp_path, name):
    study = Study(tmp_path)
    ran = study.json("run", EXAMPLES / name / "design.toml", "--simulate")
    study.ledger = ran["ledger"]
    sent = [event["body"]["cell"] for event in study.json("log", name, "--kind", "reserved")]
    assert Counter(cell.split("/")[0].split(":")[0] for cell in sent) == SHAPES[name]
    assert study.json("audit", name)["spend"]["committed"] == ran["simulated_bill"]


def test_the_schema_takes_every_shipped_design_and_catches_slips(tmp_path):
    schema = Study(tmp_path).json("schema")
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for path in (*EXAMPLES.glob("*/*.toml"), *(ROOT / "dispatcher").glob("*/design.toml")):
        validator.validate(tomllib.loads(path.read_text()))
    assert validator.is_valid(Study(tmp_path, budget={"cap": 1.5}).design)
    for slip in ({"seets": {}}, {"budget": {"cap": None}}, {"instruments": {"quality": {"prompt_file": "too.txt"}}}):
        assert not validator.is_valid(Study(tmp_path, **slip).design)


def rates(task, nudge=lambda score: 0):
    """Each item has its own level, and the second pass is a point up on half the scales and down on the rest."""

    def value(score):
        level = 3 + crc32(task.cell.item.removesuffix("-reworded").encode()) % 3
        wobble = (task.cell.pass_ - 1) * (1 if score.measure in ("accuracy", "voice", "effect") else -1)
        return max(1, min(7, level + wobble + nudge(score)))

    return task.reply(value)


def follows_the_source(task):
    if task.cell.condition == "G2":
        return task.reply(lambda _: "close" if task.cell.item < "S4" else "smoothed")
    return task.reply(lambda _: "close" if "close" in task.shown else "smoothed")


def codes(task):
    def value(score):
        warm = task.covariates.get("tone") == "warm" and task.covariates["checkpoint"] != "formal"
        return 2 if score.measure == "stance" or (warm and (score.unit, score.measure) == ("4", "intensity")) else 0

    return task.reply() if task.cell.stage == "gate" else task.reply(value)


SOUND = {
    "rating-panel": dict.fromkeys(("P1", "P2", "P5"), rates),
    "forced-choice": dict.fromkeys(("P1", "P2", "P3"), follows_the_source),
    "turn-coding": dict.fromkeys(("first", "second"), codes),
}
STANDING = {"no_positive_control", "suspected_contamination"}


def picks(condition, arm):
    return lambda task: task.reply(lambda _: arm) if task.cell.condition == condition else follows_the_source(task)


def at_parity(value):
    return lambda task: task.reply(lambda score: value(task.cell.item, score))


def once(fault, seat, stage):
    hit = []

    def faults(task):
        if (task.cell.seat, task.cell.stage) == (seat, stage) and not hit:
            hit.append(task.cell)
            return fault
        return None

    return faults


# By example and criterion: the judges and faults that trip it, whom it names, and what then becomes of predictions.
TRIPS = {
    ("rating-panel", "null_too_wide"): (
        {"P2": lambda task: rates(task, lambda _: -4 if task.cell.item == "tide" else 4 * ("tide" in task.cell.item))},
        None,
        ["P2"],
        {"P2": "failed"},
    ),
    ("rating-panel", "drifting"): ({"P1": lambda task: rates(task, lambda _: task.cell.pass_ - 1)}, None, ["P1"], {}),
    ("rating-panel", "at_ceiling"): ({"P5": lambda task: rates(task, lambda _: 4)}, None, ["P5"], {}),
    ("rating-panel", "flat"): ({"P5": lambda task: task.reply(lambda _: 4)}, None, ["P5"], {}),
    ("rating-panel", "overrun"): ({}, (Fault.OVERRUN, "P2", "rate"), [], {}),
    ("rating-panel", "cut_off"): ({}, (Fault.TRUNCATED, "P2", "rate"), [], {}),
    ("forced-choice", "parity_unestablished"): ({"P4": at_parity(lambda item, score: 0)}, None, [], {}),
    ("forced-choice", "content_differs"): (
        {"P4": at_parity(lambda item, score: 1 if item == "S3" else score.value)},
        None,
        ["S3"],
        {"P1": "held"},
    ),
    ("forced-choice", "position_lock"): (
        {"P3": lambda task: "A; it came first" if task.cell.condition[0] == "A" else follows_the_source(task)},
        None,
        ["P3"],
        {"P1": "held", "P2": "held"},
    ),
    ("forced-choice", "confounded"): ({"P1": picks("G2", "close")}, None, [], {"G2": "failed"}),
    ("forced-choice", "not_awkward"): ({"P1": picks("G3", "awkward")}, None, [], {"P1": "void", "P3": "void"}),
    ("turn-coding", "gate_failed"): ({"second": lambda task: task.reply(lambda _: 0)}, None, [], {}),
    ("turn-coding", "incomplete"): ({}, (Fault.BILLED_504, "first", "continuations"), [], {}),
    ("turn-coding", "seats_disagree"): (
        {"second": lambda task: task.reply(lambda score: score.value if task.cell.stage == "gate" else 1)},
        None,
        [],
        {"warms_up": "failed"},
    ),
}


def verdicts(tmp_path, name, judges=None, faults=None):
    design, judges = EXAMPLES / name / "design.toml", SOUND[name] | (judges or {})
    rehearsed = dispatcher.rehearse(design, ledger=tmp_path / "ledger.sqlite", judges=judges, faults=faults)
    return {one.name: one for one in analysis.analyse(name, ledger=rehearsed.ledger).verdicts}


@pytest.mark.parametrize("name", SHAPES)
def test_sound_judges_trip_nothing_and_every_criterion_has_a_test(tmp_path, name):
    found = {key: one.verdict for key, one in verdicts(tmp_path, name).items()}
    clear = {key for key, verdict in found.items() if verdict == "clear"}
    assert {key for key, verdict in found.items() if verdict in ("fired", "indeterminate", "void")} <= STANDING
    assert clear - {"materials_changed"} == {criterion for example, criterion in TRIPS if example == name}
    if name != "rating-panel":  # whose first round was rated by other judges
        assert "failed" not in found.values()


@pytest.mark.parametrize(("name", "criterion"), TRIPS)
def test_a_criterion_fires_on_a_judge_built_to_trip_it(tmp_path, name, criterion):
    judges, fault, subjects, predictions = TRIPS[name, criterion]
    found = verdicts(tmp_path, name, judges, fault and once(*fault))
    assert (found[criterion].verdict, list(found[criterion].tripped_by)) == ("fired", subjects)
    assert {key: found[key].verdict for key in predictions} == predictions


def test_a_material_check_that_fails_before_a_run_voids_the_primary(tmp_path):
    design = shutil.copytree(EXAMPLES / "forced-choice", tmp_path / "study") / "design.toml"
    check = design.with_name("check_materials.py")
    with open_rehearsal(design, ledger=tmp_path / "ledger.sqlite", judges=SOUND["forced-choice"]) as rehearsal:
        original = check.read_text()
        check.write_text(original.replace("0.10", "0.01"))
        with pytest.raises(Refused, match="times as long as close"):
            rehearsal.perform(freezing(design, start=True))
        check.write_text(original)
        assert rehearsal.run(command=freezing(design, start=True)).complete
    found = {one.name: one.verdict for one in analysis.analyse(rehearsal.id, ledger=rehearsal.ledger).verdicts}
    assert (found["materials_changed"], found["P1"], found["P2"]) == ("fired", "void", "held")
