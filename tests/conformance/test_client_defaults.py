"""Every request that real clients were seen to send by default is served by the gateway, within the seat's limit."""

import json

from earmark.dispatcher.simulator import Marketplace, Model
from tests.serving import gateway_study, serving
from tests.support import seat, shared_data

CASES = json.loads((shared_data("../cases") / "client-defaults.json").read_text())
LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def test_every_recorded_default_is_served(tmp_path):
    kinds = {case["body"]["model"]: "anthropic" if "messages" in case["path"] else "openai" for case in CASES}
    seats = {f"P{number}": seat(model, provider=kind) for number, (model, kind) in enumerate(kinds.items())}
    with Marketplace(any_model=Model()) as market, serving(tmp_path / "ledger.sqlite") as daemon:
        providers = {kind: {"kind": kind, "base_url": market.url(kind)} for kind in kinds.values()}
        study = gateway_study(tmp_path, market, providers=providers | {"market": None}, seats=seats)
        with daemon.client(study.json("gateway", study.path)["api_key"]) as client:
            replies = [(case["client"], client.post(case["path"], json=case["body"])) for case in CASES]
    assert [(name, reply.text) for name, reply in replies if reply.status_code != 200] == []
    assert max(arrival.question.body.get(name, 0) for arrival in market.requests for name in LIMITS) == 50
    assert study.audit().spend.held == "0" and study.committed() >= market.bill > 0
