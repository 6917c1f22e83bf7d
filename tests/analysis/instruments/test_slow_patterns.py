"""A pattern that runs out of time says nothing about the reply, loses nothing and stops nothing else."""

import pytest

from earmark import analysis
from earmark.analysis.instruments import parsing
from earmark.ledger.errors import Refused
from tests.support import Study, flat

SLOW = r"(?:(?:a|aa)+$)?Score: (\d)"
ENDLESS = "a" * 60 + "! Score: 6"
GATE = {
    "name": "check",
    "kind": "gate",
    "instrument": "quality",
    "checks": [{"item": "i0", "measure": "clarity", "above": 4}],
}
RATE = {"name": "rate", "instrument": "quality"}


@pytest.fixture(autouse=True)
def _short_limit(monkeypatch):
    monkeypatch.setattr(parsing, "PATTERN_SECONDS", 0.05)


@pytest.fixture
def market():
    with flat("0.001", lambda question: ENDLESS if question.number == 1 else "Score: 5") as market:
        yield market


def slow_study(folder, market, **changes):
    return Study(folder, market, items=3, instruments={"quality": {"pattern": SLOW}}, **changes)


def test_the_reply_is_kept_unread_and_an_amendment_reads_it_for_free(tmp_path, market):
    figures = {"high": {"statistic": "share", "at_least": 5, "invalid": "count"}}
    study = slow_study(tmp_path, market, figures=figures)

    said = study.cli("run", study.path, exit_code=3)
    assert "cannot be checked here" in said.output and "simplify the `pattern`" in said.output
    cells = study.audit().cells
    assert (cells.valid, cells.unread, cells.invalid) == (2, 1, 0)
    (row,) = analysis.analyse(study.id, ledger=study.ledger).figures["high"].rows
    assert (row.n, row.missing) == (2, 1)  # an invalid reply would count as a miss

    assert len(study.amend(instruments={"quality": {"pattern": r"Score: (\d)"}}).reread) == 1
    assert (study.run().status.cells.valid, market.account.calls) == (3, 3)
    assert sorted(row["state"] for row in study.scores(as_frozen=True)) == ["unread", "valid", "valid"]


def test_a_gate_is_not_failed_by_it(tmp_path, market):
    study = slow_study(tmp_path, market, stages=[GATE | {"where": {"id": "i0"}}, RATE])

    assert study.run().status.cells.pending == 3
    assert study.events("gate_judged") == []
    study.amend(instruments={"quality": {"pattern": r"Score: (\d)"}})
    assert (study.run().status.cells.valid, market.account.calls) == (4, 4)


@pytest.mark.parametrize("stages", [[RATE], [GATE, RATE]], ids=["scores", "gate"])
def test_a_slower_machine_cannot_check_and_does_not_call_it_broken(tmp_path, monkeypatch, stages):
    with flat("0.001", lambda question: "Score: 5") as market:
        study = slow_study(tmp_path, market, stages=stages)
        study.run()
    analysis.export(study.id, tmp_path / "bundle", ledger=study.ledger)
    monkeypatch.setattr(parsing, "PATTERN_SECONDS", 0)

    with pytest.raises(Refused, match="cannot be checked here"):
        analysis.verify(tmp_path / "bundle")
    study.cli("audit", study.id, exit_code=2 if GATE in stages else 0)
    study.cli("close", study.id)


def test_a_bundle_with_an_unread_reply_verifies_where_it_is_unread_too(tmp_path, market):
    study = slow_study(tmp_path, market)
    study.run()
    analysis.export(study.id, tmp_path / "bundle.zip", ledger=study.ledger)

    found = analysis.verify(tmp_path / "bundle.zip")
    assert found.cells.unread == 1
    assert any("ran out of time" in line for line in found.unchecked)


def test_a_faster_machine_does_not_call_the_bundle_broken(tmp_path, monkeypatch):
    with flat("0.001", lambda question: "Score: 5") as market, monkeypatch.context() as slower:
        slower.setattr(parsing, "PATTERN_SECONDS", 0)
        (study := slow_study(tmp_path, market)).run()
        analysis.export(study.id, tmp_path / "bundle", ledger=study.ledger)

    with pytest.raises(Refused, match="cannot be checked here"):
        analysis.verify(tmp_path / "bundle")


def test_a_seat_whose_replies_are_all_unread_pauses_and_goes_on_once_they_can_be_read(tmp_path):
    with flat("0.001", lambda question: ENDLESS) as market:
        study = Study(tmp_path, market, items=8, instruments={"quality": {"pattern": SLOW}})
        assert study.run().status.cells.unread == market.account.calls == 5
        assert "simplify the `pattern`" in study.events("paused")[0]["body"]["reason"]

        study.amend(instruments={"quality": {"pattern": r"Score: (\d)"}})
        assert study.run().status.cells.valid == market.account.calls == 8
