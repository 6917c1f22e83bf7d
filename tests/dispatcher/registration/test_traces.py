"""What surrounds a frozen design shows when it changes: check scripts, reused requests, the runner, prices, labels."""

import csv
import io
import sys

import pytest

from earmark import dispatcher
from earmark.dispatcher.simulator import Marketplace, Model
from earmark.ledger.format.events import Runner
from tests.support import Study, flat, seat


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ([sys.executable, "check.py"], "check.py"),
        (["sh", "-c", f"'{sys.executable}' check.py && true"], "check.py"),
        ([sys.executable, "-m", "own.check"], "own/check.py"),
        ([sys.executable, "own"], "own/__main__.py"),
    ],
)
def test_an_emptied_check_needs_an_amendment(tmp_path, command, script):
    (tmp_path / "own").mkdir()
    (tmp_path / script).write_text("assert open('items.jsonl').read()")
    with flat("0.0001") as market:
        study = Study(tmp_path, market, items=1, checks=[{"name": "mine", "command": command}])
        study.cli("freeze", study.path)
        (tmp_path / script).write_text("")
        assert "named by the check mine" in study.cli("run", study.path, exit_code=2).stderr
        assert dispatcher.plan(study.path, ledger=study.ledger).departures and market.arrived == 0
        assert [change.place for change in study.amend().changes] == ["checks.mine.files"]
        assert study.run().complete


def test_a_file_that_a_check_writes_needs_no_amendment(tmp_path):
    (tmp_path / "out.txt").write_text("")
    study = Study(tmp_path, checks=[{"name": "mine", "command": ["sh", "-c", "echo ran >> out.txt"]}])
    for _ in range(2):
        study.cli("freeze", study.path)
    assert (tmp_path / "out.txt").read_text() == "ran\nran\n"


@pytest.mark.parametrize(
    "change", [{"temperature": 1.0}, {"max_tokens": 60}, {"model": "acme/other"}, {"seed": 1}, {"stop": ["x"]}]
)
def test_reuse_refuses_any_other_request(tmp_path, change):
    study = Study(tmp_path, seats={"P1": {"temperature": 0.0}})
    study.cli("freeze", study.path)
    study.edit(id="again", reuse={"experiment": "study"}, seats={"P1": change})
    assert f"{next(iter(change))} was" in study.cli("freeze", study.path, exit_code=2).stderr
    study.cli("freeze", study.edit(reuse={"requests": False}).path)


def test_reuse_allows_another_name_and_price_and_binds_amendments(tmp_path):
    study = Study(tmp_path)
    study.cli("freeze", study.path)
    renamed = {"P1": None, "Q": seat(price={"input": "3", "output": "13"})}
    study.cli("freeze", study.edit(id="again", reuse={"experiment": "study"}, seats=renamed).path)
    study.edit(seats={"Q": {"top_p": 0.5}})
    assert "top_p was not set" in study.cli("amend", study.path, "--reason", "x", exit_code=2).stderr


def test_a_changed_runner_shows_in_the_audit_and_the_report(tmp_path, monkeypatch):
    with flat("0.0001") as market:
        study = Study(tmp_path, market, items=1)
        study.cli("freeze", study.path)
        assert study.audit().runner_changes == []
        monkeypatch.setattr("earmark.dispatcher.engine.scheduler.this_runner", lambda: Runner("9.9", "ab" * 32))
        study.run()
    study.cli("report", study.id, "--out", tmp_path / "out")
    pages = [(tmp_path / "out" / name).read_text() for name in ("report.md", "report.html")]
    assert all("runner changed after the freeze" in text for text in (study.cli("audit", study.id).stdout, *pages))
    assert [change.after.version for change in study.audit().runner_changes] == ["9.9"]


def test_standing_labels_reach_every_table_of_results(tmp_path):
    study = Study(tmp_path, labels=["provisional"], predictions={"P": {"sql": "SELECT 1", "equals": 1}})
    study.cli("freeze", study.path)
    for command in (["status"], ["status", study.id], ["scores", study.id], ["audit", study.id]):
        assert all("provisional" in study.cli(*command, *flags).stdout for flags in ([], ["--json"]))
    study.cli("export", study.id, "--out", tmp_path / "bundle")
    tables = study.cli("scores", study.id, "--csv").stdout, (tmp_path / "bundle" / "verdicts.csv").read_text()
    for rows in (study.scores(), *(csv.DictReader(io.StringIO(text)) for text in tables)):
        assert {row["labels"] for row in rows} == {"provisional"}


def test_a_written_price_shows_its_drift_from_the_catalogue(tmp_path, monkeypatch):
    monkeypatch.delenv("EARMARK_NO_PRICE_CHECK")
    with Marketplace(models={"acme/judge": Model()}) as market:
        seats = {"P1": seat(price={"input": "0.000001", "output": "12"}), "P2": seat("acme/unlisted")}
        study = Study(tmp_path, market, seats=seats)
        shown, planned = study.cli("plan", study.path).stdout, study.json("plan", study.path)["seats"]
    assert "Drift: the catalogue lists P1" in shown and "too low" in shown
    assert planned["P1"]["catalogue_price"] and planned["P2"]["catalogue_price"] is None
