"""Which calls the gateway lets leave, and how many at once."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from dispatcher.simulator import Fault, Marketplace, on_calls
from tests.serving import HELLO, gateway_study, serving

CHAT = "/v1/chat/completions"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("admission") / "ledger.sqlite") as daemon:
        yield daemon


@pytest.fixture
def study_on(daemon, tmp_path):
    return lambda market, **changes: gateway_study(tmp_path, market, ledger=daemon.ledger, id=tmp_path.name, **changes)


def caller(daemon, study, *options):
    return daemon.client(study.json("gateway", study.path, *options)["api_key"])


def test_a_revoked_key_buys_nothing_with_a_call_that_was_waiting_or_still_arriving(daemon, study_on):
    def revoked_midway():
        yield b" "
        fresh.append(caller(daemon, study, "--revoke"))
        yield json.dumps(HELLO).encode()

    with ThreadPoolExecutor(2) as pool, Marketplace(faults=on_calls({1: Fault.STALL})) as market:
        old, fresh = caller(daemon, study := study_on(market)), []
        sent = pool.submit(old.post, CHAT, json=HELLO)
        market.wait_for(1)
        waiting = pool.submit(old.post, CHAT, json=HELLO)  # since a seat's first call goes alone
        with pytest.raises(TimeoutError):
            waiting.result(0.2)
        arriving = old.post(CHAT, content=revoked_midway(), timeout=5)
        assert (arriving.status_code, waiting.result(5).status_code) == (401, 401)
        market.release()
        assert sent.result().status_code == fresh[0].post(CHAT, json=HELLO).status_code == 200
    assert market.arrived == study.audit().attempts == 2
