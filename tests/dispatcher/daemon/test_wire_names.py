"""Paths, operation ids, schema names and request hashes come from class names, so a rename must fail here."""

from hashlib import sha256

from earmark.dispatcher.daemon import openapi
from earmark.ledger.format.events import LEDGER_STREAM, RequestServed
from earmark.ledger.store.reader import Log
from tests.serving import serving
from tests.support import Study

ON_AN_EXPERIMENT = """Amend Close Dispose Follow Import Interrupt Pause Reconcile Resolve Resume Retract Retry Reveal
Start Timestamp"""
ANSWERS = "Amendment Done Error Progress Reconciliation RunResult ScoreRow Settlement Status"


def test_commands_and_answers_keep_their_published_names():
    description = openapi.description()
    posts = {one["post"]["operationId"]: path for path, one in description["paths"].items() if "post" in one}
    published = {name: f"/api/experiments/{{id}}/{name.lower()}" for name in ON_AN_EXPERIMENT.split()}
    published |= {"Freeze": "/api/experiments", "OpenGateway": "/api/gateways", "SetBudget": "/api/budgets"}

    assert posts.items() >= published.items()
    assert description["components"]["schemas"].keys() >= {*published, *ANSWERS.split()}


def test_a_request_keeps_the_hash_that_earlier_ledgers_know_it_by(tmp_path):
    study = Study(tmp_path)
    study.cli("freeze", study.path)
    with serving(study.ledger) as daemon:
        path, headers = f"/api/experiments/{study.id}/close", {"idempotency-key": "once"}
        daemon.api.post(path, json={"reason": "done"}, headers=headers).raise_for_status()

    with Log(study.ledger) as log:
        hashes = [entry.event.request for entry in log.entries(LEDGER_STREAM) if isinstance(entry.event, RequestServed)]
    assert hashes == [sha256(b'Close{"id":"study","reason":"done"}').hexdigest()]
