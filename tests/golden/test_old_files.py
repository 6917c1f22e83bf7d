"""Whatever release 0.1.0 wrote opens whole, gives the same figures, verifies, and can be carried on."""

import json
import tomllib
import zipfile
from pathlib import Path

import pytest

from earmark import analysis, dispatcher
from earmark.dispatcher import commands
from tests.serving import HELLO, serving
from tests.support import Study, flat, nanos

OLD = Path(__file__).parent / "0.1.0"
STUDIES = sorted(path.stem for path in OLD.glob("*.json"))
BUNDLES = sorted(path.name for path in OLD.glob("*.bundle*.zip"))


def recorded(name):
    return json.loads((OLD / f"{name}.json").read_bytes())


def unpacked(name, folder):
    study = Study(folder)
    with zipfile.ZipFile(OLD / f"{name}.zip") as archive:
        archive.extractall(folder)
    study.design = tomllib.loads(study.path.read_text())
    return study


def assert_same_spend(spend, name):
    then = recorded(name)["spend"]
    assert {key: getattr(spend, key) for key in then} == then


def values(scores):
    fixed = ("stage", "condition", "item", "unit", "seat", "pass", "order", "measure", "value", "state", "attempt")
    return [[row[column] for column in fixed] for row in scores]


def assert_same_figures(source, name, ledger=None):
    then, audit = recorded(name), analysis.audit(source, ledger=ledger)
    assert audit.head == then["head"]
    assert_same_spend(audit.spend, name)
    assert [[line.committed, line.basis] for line in audit.lines] == then["committed"]
    assert values(analysis.scores(source, ledger=ledger)) == values(then["scores"])
    if name != "choice":  # 0.1.0 counted matches that an arm was not in as its losses
        verdicts = analysis.analyse(source, ledger=ledger).verdicts
        assert [(one.name, one.verdict) for one in verdicts] == [(v["name"], v["verdict"]) for v in then["verdicts"]]


def test_no_file_is_missing():
    assert (len(STUDIES), len(BUNDLES)) == (10, 15)


@pytest.mark.parametrize("name", STUDIES)
def test_an_old_ledger_gives_its_figures_and_a_bundle_that_verifies(tmp_path, name):
    study = unpacked(name, tmp_path)
    before = study.ledger.read_bytes()

    assert_same_figures(name, name, study.ledger)
    assert {key: getattr(study.status().cells, key) for key in recorded(name)["cells"]} == recorded(name)["cells"]
    assert study.events()[0]["kind"] == "frozen"
    analysis.export(name, tmp_path / "again", ledger=study.ledger)
    assert analysis.verify(tmp_path / "again").head == recorded(name)["head"]
    assert study.ledger.read_bytes() == before


@pytest.mark.parametrize("bundle", BUNDLES)
def test_an_old_bundle_verifies_and_so_does_its_export(tmp_path, bundle):
    name = bundle.partition(".")[0]

    found = analysis.verify(OLD / bundle, expect=[recorded(name)["head"]])
    assert_same_spend(found.spend, name)
    if "answers" not in found.withheld:
        assert_same_figures(OLD / bundle, name)
    analysis.export(OLD / bundle, tmp_path / "again", withhold=bundle.removesuffix(".zip").split("-without-")[1:])
    assert analysis.verify(tmp_path / "again").head == found.head


def moved_to(market, study):
    """The marketplace that it was frozen with is gone, so an amendment names this one."""
    study.perform(commands.Resume(study.id, "Carried on from a copy."))
    dispatcher.freeze(study.path, ledger=study.ledger)  # the old design file is still the design in force
    study.amend("Another port.", providers={"market": {"base_url": market.url("openrouter")}})


@pytest.mark.parametrize("name", sorted(set(STUDIES) - {"withheld", "gateway"}))
def test_an_old_ledger_is_carried_on_without_buying_an_answer_again(tmp_path, name):
    study, then = unpacked(name, tmp_path), recorded(name)
    with flat("0.000001") as market:
        moved_to(market, study)
        cells = study.run().status.cells

    assert (market.account.calls, cells.pending) == (then["cells"]["pending"], 0)
    assert cells.valid == then["cells"]["valid"] + then["cells"]["pending"]
    assert cells.in_doubt == then["cells"]["in_doubt"]
    assert study.committed() == nanos(then["spend"]["committed"]) + market.bill
    answered = [row for row in values(then["scores"]) if row[-2] == "valid"]
    assert [row for row in values(study.scores()) if row in answered] == answered
    study.perform(commands.Close(name))
    analysis.export(name, tmp_path / "finished", ledger=study.ledger)
    assert analysis.verify(tmp_path / "finished").closed


def test_an_old_gateway_goes_on_under_its_cap(tmp_path):
    study = unpacked("gateway", tmp_path)
    with flat("0.001") as market:
        moved_to(market, study)
        with serving(study.ledger) as daemon:
            access = dispatcher.open_gateway(study.path, ledger=study.ledger)
            with daemon.client(access.api_key) as client:
                assert client.post("/v1/chat/completions", json=HELLO).status_code == 200

    assert study.committed() == nanos(recorded("gateway")["spend"]["committed"]) + nanos("0.001")
