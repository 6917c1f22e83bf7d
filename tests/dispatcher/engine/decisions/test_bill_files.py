"""A wrong bill file is refused, an honest one goes in, and one that went in can be retracted."""

import random
from decimal import Decimal

import pytest

from earmark import dispatcher
from earmark.dispatcher import commands
from earmark.dispatcher.providers import BillRow
from earmark.dispatcher.simulator import Fault, Marketplace, Model, on_calls
from earmark.ledger.errors import Refused
from earmark.ledger.format.events import Reconciled
from tests.golden.test_old_files import unpacked
from tests.serving import HELLO, gateway_study, serving
from tests.support import Study, flat, nanos, per_call, rates_four

CENT = 10**7


def finished(folder, kind):
    """Twelve calls of under a cent each. The third timed out, and is held."""
    items = [{"id": f"i{n}", "text": "A passage. " * (150 + 17 * n)} for n in range(12)]
    faults = on_calls({3: Fault.BILLED_504})
    with Marketplace({}, rates_four, faults, any_model=Model("2", "12")) as market:
        study = Study(folder, market, kind=kind, items=items)
        study.run()
    return study, market


def bill(study, market, change=lambda cost: cost):
    rows = [f"{one.request_id},{Decimal(change(one.nanos)) / 10**9:f}\n" for one in market.charges]
    path = study.folder / "bill.csv"
    path.write_text("request_id,cost\n" + "".join(rows))
    return path


@pytest.mark.parametrize("kind", ["openrouter", "openai"])
def test_a_file_that_contradicts_the_replies_is_refused_with_its_cause(tmp_path, kind):
    study, market = finished(tmp_path, kind)
    head = study.status().head
    wrong = [
        ("rounded", lambda cost: round(cost, -7)),
        ("rounded", lambda cost: 0),
        ("cents", lambda cost: cost * 100),
        ("cents", lambda cost: round(cost * 100, -7)),
        ("dollar", lambda cost: cost * 10**6),
        ("far too low", lambda cost: cost // 1000),
    ]
    if kind == "openrouter":
        wrong += [("rounded to $0.0001", lambda cost: cost // 10**5 * 10**5), ("1/1,000", lambda cost: cost * 1000)]
    for cause, change in wrong:
        for options in ([], ["--dry-run"]):
            said = study.cli("reconcile", "study", bill(study, market, change), *options, exit_code=2).stderr
            assert cause in said.partition(". For")[0]
            assert "bill.csv" in said
    assert study.status().head == head


@pytest.mark.parametrize("other_work", ["", "other,0.000123\n"])
@pytest.mark.parametrize("kind", ["openrouter", "openai"])
def test_rounding_to_a_cent_that_is_not_zero_frees_nothing(tmp_path, kind, other_work):
    items = [{"id": f"i{n}", "text": "A passage. " * (2200 + 50 * n)} for n in range(6)]
    with Marketplace({}, rates_four, any_model=Model("2", "12")) as market:
        study = Study(tmp_path, market, kind=kind, items=items)
        study.run()
    assert {round(one.nanos, -7) for one in market.charges} == {CENT}
    path = bill(study, market, lambda cost: CENT)
    path.write_text(path.read_text() + other_work)
    with pytest.raises(Refused, match=r"rounded to \$0.01\."):
        dispatcher.reconcile("study", path, ledger=study.ledger)


@pytest.mark.parametrize("kind", ["openrouter", "openai"])
def test_honest_bills_go_in_whatever_single_rows_say(tmp_path, kind):
    study, market = finished(tmp_path, kind)
    draw = random.Random(1)
    for _ in range(40):
        factor, digits = draw.choice([0.5, 1, 1, 1.055, 2, 3, 10]), draw.choice([0, -3])
        costs = {one.request_id: round(int(one.nanos * factor), digits) for one in market.charges}
        for request in draw.sample(sorted(costs), 3):
            costs[request] = int(costs[request] * draw.choice([0, 0.1, 2, 100]))
        result = study.perform(commands.Reconcile("study", [BillRow(*row) for row in costs.items()]))
        assert nanos(result.committed) == sum(costs.values())
        study.perform(commands.Retract("study", "only a trial"))


def test_the_true_bill_for_a_price_typed_per_thousand_tokens_goes_in(tmp_path):
    with Marketplace({}, rates_four, any_model=Model("2", "12")) as market:
        study = Study(tmp_path, market, kind="openai", seats={"P1": {"price": {"input": "0.002", "output": "0.012"}}})
        study.run()
    study.cli("reconcile", "study", bill(study, market))
    assert study.committed() == market.bill


def test_a_refused_file_can_be_trusted_for_a_recorded_reason(tmp_path):
    study, market = finished(tmp_path, "openrouter")
    study.cli("reconcile", "study", bill(study, market, lambda cost: 0), "--trust", "All was refunded")
    assert study.committed() == 0
    assert "All was refunded" in str(study.events("reconciled")[0])


def test_a_dry_run_says_what_the_real_one_does_and_records_nothing(tmp_path):
    study, market = finished(tmp_path, "openai")
    path, head = bill(study, market, lambda cost: cost * 10), study.status().head
    dry = study.json("reconcile", "study", path, "--dry-run")
    assert study.status().head == head
    assert study.json("reconcile", "study", path) == dry | {"dry_run": False, "file": 1}
    assert nanos(dry["committed"]) == study.committed() == 10 * market.bill
    assert dry["overruns"] == study.audit().overruns != []


@pytest.mark.parametrize("kind", ["openrouter", "openai"])
def test_a_retraction_returns_each_attempt_to_its_other_evidence(tmp_path, kind):
    study, market = finished(tmp_path, kind)

    def money():
        return [(line.committed, line.basis, line.evidence) for line in study.audit().lines]

    study.cli("resolve", "study", 1, "--cost", "0.002", "--reason", "seen on the dashboard")
    before = money()
    study.cli("reconcile", "study", bill(study, market, lambda cost: cost * 2))
    after_first = money()
    study.cli("reconcile", "study", bill(study, market, lambda cost: cost * 100), "--trust", "a mistake")
    study.cli("close", "study")

    head = study.status().head
    assert "2 (imported" in study.cli("retract", "study", "--reason", "which?", exit_code=2).stderr
    study.cli("retract", "study", 2, "--reason", " ", exit_code=2)
    dry = study.json("retract", "study", 2, "--reason", "it was in cents", "--dry-run")
    assert study.status().head == head
    study.cli("retract", "study", 2, "--reason", "it was in cents")
    assert (money(), study.committed()) == (after_first, nanos(dry["committed"]))
    study.cli("retract", "study", 2, "--reason", "again", exit_code=2)
    study.cli("retract", "study", "--reason", "wrong too")
    assert money() == before


def test_rows_that_name_no_file_are_retracted_by_the_time_of_their_import(tmp_path, monkeypatch):
    study, market = finished(tmp_path, "openrouter")
    before = study.committed()
    monkeypatch.setattr(
        "earmark.dispatcher.engine.decisions.reconcile.Reconciled", lambda *fields: Reconciled(*fields[:3])
    )
    for change in (lambda cost: 0, lambda cost: cost * 100):
        study.cli("reconcile", "study", bill(study, market, change), "--trust", "as format 1 did")
    study.cli("retract", "study", 2, "--reason", "in cents")
    assert study.committed() == 0
    study.cli("retract", "study", 1, "--reason", "rounded")
    assert study.committed() == before


def test_a_file_that_the_first_release_imported_can_be_retracted(tmp_path):
    study = unpacked("reconciled", tmp_path)
    assert study.audit().lines[0].committed == "0"
    study.cli("retract", study.id, "--reason", "Its first cost was rounded")
    lines = study.audit().lines
    assert [line.basis for line in lines[:4]] == ["billed", "held", "estimated", "billed"]
    assert lines[0].committed == lines[4].committed != "0"


def test_the_provider_is_asked_again_and_its_later_word_stands(tmp_path):
    with flat("0.01") as market:
        study = Study(tmp_path, market, items=2, seats={"P1": per_call("0.02")})
        study.run()
        study.cli("reconcile", "study", bill(study, market))
        study.cli("reconcile", "study")
        study.cli("retract", "study", "--reason", "the provider's own word is enough")
        market.charges[0].nanos, market.charges[1].nanos = 2 * CENT, CENT // 2
        assert study.json("reconcile", "study", "--only-unbilled")["recorded"] == 0
        assert [study.json("reconcile", "study")["recorded"] for _ in range(2)] == [2, 0]
    assert [line.committed for line in study.audit().lines] == ["0.02", "0.005"]


def test_a_gateways_bills_and_holds_are_settled_over_http(tmp_path):
    with flat("0.004", faults=on_calls({2: Fault.BILLED_504})) as market, serving(tmp_path / "ledger.sqlite") as daemon:
        study = gateway_study(tmp_path, market, seats={"P1": per_call("0.008")})
        with daemon.client(dispatcher.open_gateway(study.path, ledger=study.ledger).api_key) as client:
            for _ in range(3):
                client.post("/v1/chat/completions", json=HELLO)

        def post(verb, **body):
            return daemon.api.post(f"/api/experiments/study/{verb}", json=body)

        def rows(cost):
            return [{"request_id": one.request_id, "cost": cost} for one in market.charges]

        assert "rounded" in post("reconcile", rows=rows(0)).text
        assert post("reconcile", rows=rows(6_000_000)).json()["committed"] == "0.018"
        assert post("retract", reason="another account's").json()["attempts"] == [1, 2, 3]
        assert study.status().spend.held == "0.01"
        assert post("resolve", statuses=[504], cost="0.004", reason="as the others").json()["attempts"] == [2]
    assert study.committed() == market.bill
