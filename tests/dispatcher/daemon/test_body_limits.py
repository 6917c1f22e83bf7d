"""The limits on a request's size, at their edges, against a real daemon."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from earmark.dispatcher.simulator import Marketplace
from tests.serving import HELLO, gateway_study, serving

CHAT = "/v1/chat/completions"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("limits") / "ledger.sqlite") as daemon:
        yield daemon


@pytest.fixture
def study(daemon, tmp_path):
    with Marketplace() as market:
        study = gateway_study(tmp_path, market, ledger=daemon.ledger, id=tmp_path.name)
        study.key = study.json("gateway", study.path)["api_key"]
        yield study


def status_of(daemon, key, path, body=None, headers=()):
    """This client sends all of its body before it reads. Given a list, it sends chunks and no Content-Length."""
    with closing(HTTPConnection("127.0.0.1", daemon.api.base_url.port, timeout=30)) as connection:
        connection.request("POST", path, body, {"authorization": f"Bearer {key}", **dict(headers)})
        return connection.getresponse().status


@pytest.mark.parametrize("framed", [bytes, lambda body: [body[:-1], body[-1:]]], ids=["with a length", "in chunks"])
def test_a_body_at_the_limit_is_taken_and_a_larger_one_gets_its_refusal(daemon, study, framed):
    for key, path, body, limit in (
        (daemon.token, f"/api/experiments/{study.id}/resume", b"{}", 1_000_000),
        (study.key, CHAT, json.dumps(HELLO).encode(), 8_000_000),
    ):
        for connection in ("keep-alive", "close"):
            bodies = (framed(body.ljust(limit + over)) for over in (-1, 0, 1, 20_000_000))
            statuses = [status_of(daemon, key, path, one, {"connection": connection}) for one in bodies]
            assert statuses == [200, 200, 413, 413], (path, connection)
    assert study.status().attempts == 4


def test_materials_have_a_larger_limit_and_a_length_past_it_is_refused_unread(daemon, study):
    path = f"/api/experiments/{study.id}/reconcile"
    assert status_of(daemon, daemon.token, path, b'{"rows": []}'.ljust(1_000_001)) == 200
    assert status_of(daemon, daemon.token, path, headers={"content-length": "256000001"}) == 413


def test_a_length_may_have_any_number_of_digits(daemon, study):
    path = f"/api/experiments/{study.id}/resume"
    assert status_of(daemon, daemon.token, path, b"{}", {"content-length": "2".zfill(5000)}) == 200
