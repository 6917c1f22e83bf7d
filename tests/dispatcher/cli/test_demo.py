import json
import os
from pathlib import Path

from click.testing import CliRunner

from earmark import analysis, dispatcher
from earmark.dispatcher.cli import earmark
from tests.support import Study


def test_the_demo_is_repeatable_in_a_ledger_of_its_own_and_ends_with_the_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    told = CliRunner().invoke(earmark, ["demo"], catch_exceptions=False)
    assert told.exit_code == 0 and "HTTP 504" in told.stdout
    first = analysis.scores("demo", ledger="earmark-demo/ledger.sqlite")

    again = json.loads(CliRunner().invoke(earmark, ["demo", "--json"], catch_exceptions=False).stdout)
    assert [row["value"] for row in analysis.scores("demo", ledger=again["ledger"])] == [row["value"] for row in first]
    assert again["spend"]["billed"] == again["spend"]["committed"] == again["simulated_bill"]
    assert (again["cells"]["valid"], again["attempts"]) == (144, 147)  # a refusal, a cut-off reply and a 504
    assert "Do judges reward padding?" in Path(again["report"]).read_text()
    assert not Path(os.environ["EARMARK_LEDGER"]).parent.exists()


def test_the_demo_takes_a_new_ledger_but_not_one_with_real_work(tmp_path):
    study = Study(tmp_path)
    assert Path(study.json("demo", "--out", tmp_path / "out")["report"]).parent == tmp_path / "out"
    assert study.json("audit", "demo")["cells"]["valid"] == 144
    dispatcher.freeze(study.path, ledger=study.ledger)
    assert "left alone" in study.cli("demo", exit_code=2).stderr
    assert study.status().cells.pending == 6
