"""Inspect, pydantic-ai and LangChain, unchanged, under `earmark gateway DESIGN -- COMMAND`. They are opt-in."""

import os
import subprocess
from pathlib import Path

import pytest

from earmark.dispatcher.simulator import Marketplace, Model
from tests.serving import gateway_study
from tests.support import EARMARK, KEY, nanos, per_call

MODELS = ["openai/gpt-4o", "openai/gpt-5.6-sol", "anthropic/claude-sonnet-5"]


def judge(question):
    return '{"n": 1}' if question.messages[-1]["content"].startswith("JSON") else "Fine"


@pytest.mark.skipif("EARMARK_CLIENTS" not in os.environ, reason="set EARMARK_CLIENTS to a Python that has them")
@pytest.mark.parametrize("client", ["inspect", "pydantic_ai", "langchain"])
def test_a_client_works_with_its_defaults_and_cannot_pass_the_cap(client, tmp_path):
    seats = {
        f"P{number}": per_call("0.02") | dict(zip(("provider", "model"), name.split("/"), strict=True))
        for number, name in enumerate([*MODELS, "openai/text-embedding-3-small"], 1)
    }
    models = {"gpt-4o": Model(flat="0.02")}
    with Marketplace(models, judge, any_model=Model(flat="0.02", reasoning_tokens=5), key=KEY) as market:
        providers = {
            kind: {"kind": kind, "base_url": market.url(kind), "api_key_env": "MARKET_KEY"}
            for kind in ("openai", "anthropic")
        }
        study = gateway_study(tmp_path, market, providers=providers | {"market": None}, seats=seats)
        script = Path(__file__).with_name("clients") / f"with_{client}.py"
        command = [Path(os.environ["EARMARK_CLIENTS"]).absolute(), script, *MODELS]
        environ = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "MARKET_KEY": KEY, "DO_NOT_TRACK": "1"}
        ran = subprocess.run(
            [EARMARK, "gateway", study.path, "--ledger", study.ledger, "--", *command],
            cwd=tmp_path,
            env=environ,
            capture_output=True,
            text=True,
        )
    assert ran.returncode == 0 and "refused 402" in ran.stdout, ran.stderr
    assert "The gateway refused" in ran.stderr and list(study.status().refused) == ["insufficient_quota"]
    assert {"responses", "messages"} <= {arrival.path.rpartition("/")[2] for arrival in market.requests}
    assert nanos("0.75") < market.bill <= study.committed() <= nanos("1.00")
