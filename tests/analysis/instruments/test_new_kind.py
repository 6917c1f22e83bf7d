"""A kind is its design struct, one module and a line in the table. Two are added to a copy of the source here."""

import json
import os
import re
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import pytest

import earmark
from earmark.ledger.design import Scale, exact
from tests.support import EARMARK, Study

SOURCE = Path(earmark.__file__).parent

STRUCTS = """
from fractions import Fraction

class Mood(Prompted, frozen=True, kw_only=True, tag="mood"):
    gold: str | None = None
    pattern: str | None = None
    structured: bool = False

    def scales_of(self, name, arms):
        return {"mood": Scale("nominal", categories=("sad", "calm", "glad"))}

class Tenths(Prompted, frozen=True, kw_only=True, tag="tenths"):
    pattern: str | None = None
    structured: bool = False

    def scales_of(self, name, arms):
        return {"share": Scale("interval", (0, 1), step=Fraction(1, 10))}

Instrument = Mood | Tenths | """

MODULE = """
import json
from earmark.analysis.instruments.kind import Kind, object_schema
from earmark.analysis.instruments.parsing import Score

class ToyKind(Kind):
    def read(self, answer):
        return tuple(Score(*pair) for pair in json.loads(answer).items())

    def write(self, scores):
        return json.dumps({score.measure: score.value for score in scores})

    def schema(self):
        return object_schema({measure: {} for _, measure in self.expected()})
"""

LINES = """
from earmark.analysis.instruments.toy import ToyKind
from earmark.ledger.design.instruments import Mood, Tenths
KINDS |= {Mood: ToyKind, Tenths: ToyKind}
"""


@pytest.fixture
def run(tmp_path):
    copy = shutil.copytree(SOURCE, tmp_path / "source" / "earmark")
    structs, table = copy / "ledger/design/instruments.py", copy / "analysis/instruments/table.py"
    structs.write_text(structs.read_text().replace("\nInstrument = ", STRUCTS))
    table.with_name("toy.py").write_text(MODULE)
    table.write_text(table.read_text() + LINES)
    environment = os.environ | {"PYTHONPATH": str(copy.parent)}

    def run(*arguments, exit_code=0, ledger="ledger.rehearsal-study.sqlite"):
        environment["EARMARK_LEDGER"] = str(tmp_path / ledger)
        done = subprocess.run([EARMARK, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == exit_code, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def test_a_new_kind_is_gated_rehearsed_imported_reported_and_verified(tmp_path, run):
    asked = {"prompt": "Judge: {{ text }}", "structured": True}
    Study(
        tmp_path,
        items=[{"id": f"i{n}", "text": f"Passage {n}", "truth": "glad"} for n in range(3)],
        instruments={"quality": None, "m": {"kind": "mood", "gold": "truth"} | asked, "t": {"kind": "tenths"} | asked},
        stages=[
            {"name": "gate", "kind": "gate", "instrument": "m", "checks": [{"item": "i0", "chooses": "sad"}]},
            {"name": "moods", "instrument": "m"},
            {"name": "shares", "instrument": "t"},
            {"name": "given_moods", "instrument": "m", "imported": True},
            {"name": "given_shares", "instrument": "t", "imported": True},
        ],
        figures={
            "right": {"statistic": "accuracy", "where": {"stage": "given_moods"}},
            "mean": {"where": {"stage": "given_shares"}},
            "high": {"statistic": "count", "at_least": 0.2, "where": {"stage": "given_shares"}},
        },
        predictions={"exactly": {"figure": "mean", "equals": 0.2}},  # in floats, (0.1 + 0.2 + 0.3) / 3 is not 0.2
    )
    run("run", "design.toml", "--simulate", ledger="ledger.sqlite")

    header = "stage,item,judge,score\n"
    (tmp_path / "bad.csv").write_text(header + "given_shares,i0,J,0.25\n")
    assert "in steps of 0.1" in run("import", "study", "bad.csv", "--source", "a test", exit_code=2)
    given = {"given_moods": ["Glad", "sad", "glad"], "given_shares": [0.1, 0.2, 0.3]}
    rows = (f"{stage},i{n},J,{value}\n" for stage, values in given.items() for n, value in enumerate(values))
    (tmp_path / "given.csv").write_text(header + "".join(rows))
    run("import", "study", "given.csv", "--source", "a test")

    scores = json.loads(run("scores", "study", "--json"))
    assert [row["state"] for row in scores] == ["valid"] * 15
    assert [row["value"] for row in scores if row["imported"]] == ["glad", "sad", "glad", 0.1, 0.2, 0.3]
    run("report", "study", "--out", "report")
    registered = json.loads((tmp_path / "report/report.json").read_text())["registered"]
    found = {name: figure["rows"][0]["value"] for name, figure in registered["figures"].items()}
    assert found == {"right": pytest.approx(2 / 3), "mean": 0.2, "high": 2}
    assert [one["verdict"] for one in registered["verdicts"]] == ["held"]
    run("export", "study", "--out", "bundle")
    run("verify", "bundle")


def test_only_a_kinds_own_files_name_its_class():
    own = re.compile(r"ledger/design/(instruments|__init__|written)\.py|analysis/instruments/.*")
    named = re.compile(r"(?<![\w.\"])(Rating|Choice|Annotation)\b(?! [a-z])")
    files = [path for layer in ("ledger", "analysis", "dispatcher") for path in (SOURCE / layer).rglob("*.py")]
    naming = {path.relative_to(SOURCE).as_posix() for path in files if named.search(path.read_text())}
    assert "analysis/instruments/table.py" in naming
    assert [name for name in naming if not own.fullmatch(name)] == []


@pytest.mark.parametrize(("value", "whole", "halves"), [(4, 1, 1), (4.5, 0, 1), (4.25, 0, 0), (4.0, 0, 0), (8, 0, 0)])
def test_a_scale_admits_only_its_steps(value, whole, halves):
    scales = Scale("interval", (1, 7)), Scale("interval", (1, 7), step=Fraction(1, 2))
    assert [scale.admits(value) for scale in scales] == [whole, halves]
    assert not any(scale.admits(other) for scale in scales for other in (True, "4", float("nan"), float("inf")))


def test_a_decimal_is_exact():
    assert exact(0.1) + exact(0.2) == exact(0.3) == Fraction(3, 10)
