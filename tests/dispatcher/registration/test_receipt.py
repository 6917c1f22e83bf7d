"""A design's receipt keeps a wrong or incomplete ledger from buying its experiment again."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from earmark import dispatcher
from earmark.dispatcher.simulator import Fault, Marketplace, on_calls
from earmark.ledger.errors import Refused
from tests.serving import gateway_study, serving
from tests.support import EARMARK, Study, rates_four, seat


@pytest.fixture
def market():
    with Marketplace(judge=rates_four) as market:
        yield market


def receipts(study):
    return sorted(path.name for path in study.folder.glob("*.earmark.lock"))


def test_a_forgotten_ledger_is_refused_and_the_right_one_is_named(tmp_path, market):
    study = Study(tmp_path / "design", market, ledger=tmp_path / "mine.sqlite")
    assert f"is frozen, with 6 cells, in {study.ledger}" in study.cli("run", study.path).stderr
    receipt = (study.folder / "study.earmark.lock").read_bytes()
    assert "frozen" not in study.cli("run", study.path).stderr
    assert (study.folder / "study.earmark.lock").read_bytes() == receipt

    for command in (dispatcher.run, dispatcher.freeze):
        with pytest.raises(Refused, match=f"6 calls.*--ledger {study.ledger}.*new id"):
            command(study.path)
    assert str(study.ledger) in dispatcher.plan(study.path).elsewhere
    with serving(os.environ["EARMARK_LEDGER"]), pytest.raises(Refused, match="is frozen in"):
        dispatcher.detach(study.path)
    assert len(market.charges) == 6

    (study.folder / "study.earmark.lock").unlink()
    assert dispatcher.run(study.path).complete


def test_a_refusal_gives_a_ledger_option_only_if_it_would_work(tmp_path, market):
    study = Study(tmp_path / "design", market, ledger=tmp_path / "my ledger.sqlite")
    study.run()
    with pytest.raises(Refused, match=f"`--ledger '{study.ledger}'`"):
        dispatcher.run(study.path)

    study.ledger.unlink()  # as in a colleague's clone
    with pytest.raises(Refused, match="on another machine") as refusal:
        dispatcher.run(study.path)
    assert "`--ledger" not in str(refusal.value)
    assert len(market.charges) == 6


def test_after_a_replication_the_first_ledger_is_told_how_to_go_on(tmp_path, market):
    study = Study(tmp_path / "design", market, ledger=tmp_path / "mine.sqlite")
    study.cli("freeze", study.path)
    (study.folder / "study.earmark.lock").unlink()
    dispatcher.run(study.path)

    assert (
        "separate freeze under that id, which `earmark run study`" in study.cli("run", study.path, exit_code=2).output
    )
    study.cli("run", "study")
    assert len(market.charges) == 12


def test_a_gateway_is_not_opened_again_under_a_fresh_cap(tmp_path, market):
    study = gateway_study(tmp_path, market)
    dispatcher.open_gateway(study.path, ledger=study.ledger)
    with pytest.raises(Refused, match="is frozen in"):
        dispatcher.open_gateway(study.path)
    command = [EARMARK, "gateway", study.path, "--", "touch", tmp_path / "ran"]
    refused = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (refused.returncode, "is frozen in" in refused.stderr, (tmp_path / "ran").exists()) == (2, True, False)


def test_a_crashed_ledger_copied_without_its_wal_is_refused(tmp_path):
    with Marketplace(judge=rates_four, faults=on_calls({4: Fault.STALL})) as market:
        study = Study(tmp_path, market, concurrency=1)
        with study.spawn("run", study.path) as run:
            market.wait_for(4)
            run.kill()
        study.ledger = shutil.copy(study.ledger, tmp_path / "copy.sqlite")
        bill = market.bill
        assert "does not hold that experiment" in study.cli("run", study.path, exit_code=2).output
        assert market.bill == bill


def test_a_ledger_that_holds_less_than_the_receipt_is_refused(tmp_path, market):
    study = Study(tmp_path, market)
    study.cli("freeze", study.path)
    original, study.ledger = study.ledger, shutil.copy(study.ledger, tmp_path / "copy.sqlite")
    study.cli("resume", "study")
    study.run()

    study.ledger = original  # no copy, but it has fallen behind one
    assert "older or different state of it, with 0 calls" in study.cli("run", study.path, exit_code=2).output
    assert len(market.charges) == 6


def test_resuming_a_copy_also_settles_its_receipt(tmp_path, market):
    study = Study(tmp_path, market)
    study.cli("freeze", study.path)
    study.cli("backup", tmp_path / "copy.sqlite")
    study.run()
    study.ledger = tmp_path / "copy.sqlite"
    assert "`earmark resume study`" in study.cli("run", study.path, exit_code=2).output
    study.cli("resume", "study")
    assert study.run().complete


def test_a_rehearsal_leaves_no_receipt_and_heeds_none(tmp_path, market):
    study = Study(tmp_path, market)
    study.cli("run", study.path, "--simulate")
    assert receipts(study) == []
    study.run()
    assert dispatcher.rehearse(study.path).result.complete


def test_a_read_only_folder_is_protected_too(tmp_path, market, monkeypatch):
    study = Study(tmp_path / "design", market, ledger=tmp_path / "mine.sqlite")
    access = os.access  # the superuser can write anywhere, so the mode of the folder would prove nothing
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path) != study.folder and access(path, mode))
    study.run()
    assert receipts(study) == []
    with pytest.raises(Refused, match="is frozen in"):
        dispatcher.run(study.path)


def test_a_receipt_with_a_merge_conflict_is_not_ignored(tmp_path, market):
    study = Study(tmp_path, market)
    (tmp_path / "study.earmark.lock").write_text("<<<<<<< HEAD\n")
    assert "cannot be read" in study.cli("run", study.path, exit_code=2).output


def test_a_new_id_starts_afresh_and_plan_says_what_was_bought_before(tmp_path, market):
    study = Study(tmp_path, market)
    study.run()
    study.edit(id="again", seats={"P2": seat(temperature=1.0)})
    study.write_items([{"id": f"new{n}", "text": f"Passage number {n}."} for n in range(2, 10)])

    assert "study, in this ledger, already holds answers to 4 of" in study.cli("plan", study.path).output
    assert study.run().complete
    assert receipts(study) == ["again.earmark.lock", "study.earmark.lock"]
    assert study.json("plan", study.path)["answered_before"] == {}
