"""A gateway says when other code than the code that froze it begins to serve it."""

from earmark import dispatcher
from earmark.dispatcher.registration import draft
from earmark.ledger.format.events import Runner
from tests.serving import HELLO, gateway_study, serving
from tests.support import flat


def test_a_changed_runner_is_recorded_once_when_it_first_serves_a_gateway(tmp_path, monkeypatch):
    monkeypatch.setattr(draft, "this_runner", lambda: Runner("0.0.9", "0" * 64))
    with flat("0.002", judge=lambda question: "fine") as market:
        study = gateway_study(tmp_path, market)
        dispatcher.freeze(study.path, ledger=study.ledger)
        assert study.audit().runner_changes == []
        with serving(study.ledger) as daemon:
            client = daemon.client(study.json("gateway", study.path)["api_key"])
            for _ in range(2):
                assert client.post("/v1/chat/completions", json=HELLO).status_code == 200

    assert [change.before.version for change in study.audit().runner_changes] == ["0.0.9"]
    assert study.cli("log", study.id).stdout.count("runner_changed") == 1
