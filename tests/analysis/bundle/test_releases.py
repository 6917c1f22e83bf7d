"""A bundle outlives the wording of the release that wrote it, and no claim about that release excuses a number."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from earmark import analysis
from earmark.analysis.bundle import compare, verify
from earmark.analysis.figures.score_set import STATISTICS_VERSION
from earmark.analysis.instruments import parsing
from earmark.dispatcher.simulator import Marketplace
from earmark.ledger.errors import BrokenLog
from tests.analysis.bundle.forging import claim_software, edit_manifest, mend_descriptions, mend_sums
from tests.analysis.bundle.test_verify import replace
from tests.support import ROOT, Study

GOLDEN = ROOT / "tests/golden"


def change_database(folder, script):
    with closing(sqlite3.connect(folder / "projections.sqlite")) as connection:
        connection.executescript(script)
    mend_descriptions(folder)


def test_another_release_may_reword_restyle_and_add(harbour, copy, tmp_path):
    replace(copy / "report/report.html", b"<style>", b"<style>/* restyled */")
    replace(copy / "report/report.json", b"Test: clarity", b"Tested: clarity")
    replace(copy / "results.json", b'"n":5', b'"n":5,"novelty":1')
    replace(copy / "spend.csv", b"the provider's bill", b"a bill")
    (copy / "scores.csv").write_bytes((copy / "scores.csv").read_bytes().replace(b"\r\n", b",more\r\n"))
    (copy / "report/figure.svg").write_text("<svg/>")
    change_database(copy, "ALTER TABLE cells ADD more; UPDATE scores SET reason = 'reworded'")
    harbour.cli("verify", copy, exit_code=1)
    claim_software(copy, source="0")

    output = harbour.cli("verify", copy, "--report", tmp_path / "fresh").output
    assert "presentation was NOT checked" in output.splitlines()[0]
    assert ["superb", "failed", "failed"] in map(str.split, output.splitlines())
    assert {"report/report.html", "report/figure.svg", "spend.csv"} <= set(analysis.verify(copy).not_reproduced)
    assert (tmp_path / "fresh/report.html").read_bytes() == (harbour.bundle / "report/report.html").read_bytes()
    harbour.cli("verify", copy, "--report", copy / "report", exit_code=2)


EDITS = [
    ("spend.csv", b",0.002,", b",0.001,"),
    ("scores.csv", b"clarity,2,", b"clarity,5,"),
    ("verdicts.csv", b"failed", b"held"),
    ("report/report.json", b'"verdict":"failed"', b'"verdict":"held"'),
    ("report/report.json", b'"value":4.66666', b'"value":4.66667'),
    ("report/report.json", b'"n":5', b'"n":6'),
    ("report/report.json", b'"committed":"0.018"', b'"committed":"0.017"'),
    ("report/report.html", b"failed</p>", b"held</p>"),
    ("report/report.md", b"superb: failed", b"superb: held"),
    ("design/frozen.json", b'"cap": "0.05"', b'"cap": "0.5"'),
]


@pytest.mark.parametrize(("name", "old", "new"), [*EDITS, ("results.json", b'"14/3"', b'"15/3"')])
def test_claiming_another_release_changes_no_result(copy, name, old, new):
    replace(copy / name, old, new)
    claim_software(copy, source="0", earmark="9.0.0")

    with pytest.raises(BrokenLog, match=f"{name}, .*differs from a fresh replay"):
        analysis.verify(copy)


@pytest.mark.parametrize(("name", "old", "new"), EDITS)
def test_an_edited_result_of_the_first_release_fails(tmp_path, name, old, new):
    copy = shutil.copytree(GOLDEN / "bundle", tmp_path / "copy")
    replace(copy / name, old, new)
    mend_sums(copy)

    with pytest.raises(BrokenLog, match=f"{name}, .*differs from a fresh replay"):
        analysis.verify(copy)


@pytest.mark.parametrize("source", [{}, {"source": "0"}])
@pytest.mark.parametrize(
    "script",
    [
        "UPDATE scores SET value = 7 WHERE value = 2",
        "DELETE FROM attempts WHERE attempt = 9",
        "ALTER TABLE gates RENAME TO kept; CREATE VIEW gates AS SELECT * FROM kept",
        "ALTER TABLE gates ADD large AS (zeroblob(1000))",
    ],
)
def test_the_databases_rows_are_checked_and_none_of_its_sql_runs(copy, script, source):
    change_database(copy, script)
    claim_software(copy, **source)

    with pytest.raises(BrokenLog, match=r"projections\.sqlite, "):
        analysis.verify(copy)


def test_this_release_is_allowed_other_last_digits_and_no_other_words(copy):
    for name in ("results.json", "report/report.json"):
        replace(copy / name, b"4.666666666666667", b"4.666666666666")
    mend_descriptions(copy)
    assert analysis.verify(copy).not_reproduced == []

    replace(copy / "report/report.json", b"Found 4.667", b"Found 6.667")
    claim_software(copy, numpy="1.0.0")
    with pytest.raises(BrokenLog, match=r"report\.json differs .* written with numpy 1\.0\.0"):
        analysis.verify(copy)


def test_the_version_of_the_statistics_cannot_be_chosen_freely(harbour, copy):
    edit_manifest(copy, statistics=STATISTICS_VERSION + 1)
    assert "upgrade earmark" in harbour.cli("verify", copy, exit_code=2).output

    edit_manifest(copy, statistics=1)
    mend_descriptions(copy)
    assert "bundle.json was altered" in harbour.cli("verify", copy, exit_code=1).output


@pytest.mark.parametrize("name", ["choice", "loosened-gate"])
def test_an_old_verdict_verifies_and_todays_is_said(name):
    found = analysis.verify(GOLDEN / f"0.1.0/{name}.bundle.zip")

    assert found.statistics == 1
    assert any((one.verdict, one.as_frozen) != (one.today, one.today_as_frozen) for one in found.verdicts)
    assert any("another verdict" in note for note in found.notes)
    assert any("intervals, which were not recomputed" in line for line in found.unchecked)


def test_intervals_are_compared_only_under_todays_statistics(copy, monkeypatch):
    replace(copy / "results.json", b'"exact":"14/3"', b'"exact":"14/3","interval":[4.0,5.0]')
    claim_software(copy, source="0")
    with pytest.raises(BrokenLog, match=r"clarity\.rows\[0\]\.interval"):
        analysis.verify(copy)

    for module in (compare, verify):
        monkeypatch.setattr(module, "STATISTICS_VERSION", STATISTICS_VERSION + 1)
    assert analysis.verify(copy).statistics == json.loads((copy / "bundle.json").read_bytes())["statistics"]


def test_a_pattern_that_runs_out_of_time_on_one_machine_is_no_fault(tmp_path, monkeypatch):
    with Marketplace(judge=lambda _: "Score: 4") as market:
        study = Study(tmp_path, market, items=2, instruments={"quality": {"pattern": r"Score: (\d)"}})
        study.run()
    study.cli("export", study.id, "--out", tmp_path / "fast")
    with monkeypatch.context() as slow:
        slow.setattr(parsing, "PATTERN_SECONDS", 0)
        study.cli("export", study.id, "--out", tmp_path / "slow")
        study.cli("verify", tmp_path / "slow")
        assert "cannot be checked here" in study.cli("verify", tmp_path / "fast", exit_code=2).output
    assert "cannot be checked here" in study.cli("verify", tmp_path / "slow", exit_code=2).output
