"""A script started with `earmark gateway` spends through the gateway or not at all."""

import json
import os
import signal
import subprocess
import sys
from contextlib import nullcontext

import pytest

from earmark.dispatcher.simulator import Fault, every
from tests.serving import HELLO, gateway_study, serving
from tests.support import EARMARK, KEY, Study, flat, nanos, per_call

OWN_KEY = "sk-the-shells-own-key"
ASK = f"""
import json, os, sys, urllib.error, urllib.request
def ask():
    url, key = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
    body = {json.dumps(HELLO).encode()}
    request = urllib.request.Request(url + "/chat/completions", body, {{"authorization": "Bearer " + key}})
    try:
        return urllib.request.urlopen(request).status
    except urllib.error.HTTPError as error:
        return error.code
"""


@pytest.fixture(autouse=True)
def _shell_has_keys(monkeypatch):
    for name in ("OPENAI_API_KEY", "GEMINI_API_KEY", "A_COPY"):
        monkeypatch.setenv(name, OWN_KEY)
    monkeypatch.setenv("WANDB_API_KEY", "not-a-providers-key")


def start(study, *command):
    words = [EARMARK, "gateway", study.path, "--ledger", study.ledger, "--", *command]
    return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    "arguments",
    [
        "gateway design.toml",  # it has stages
        "gateway broken.toml",
        "gateway design.toml --no-such-option",
        "gateway design.toml broken.toml",
        "gateway -- design.toml",
        "--ledger elsewhere gateway design.toml",
    ],
)
def test_a_refused_eval_leaves_the_script_no_key_and_no_address(tmp_path, arguments):
    study = Study(tmp_path)
    (tmp_path / "broken.toml").write_text(study.path.read_text() + "[[[")
    script = f'eval "$({EARMARK} {arguments})"; echo "STATUS=$?"; env'
    seen = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True).stdout
    assert "STATUS=1" in seen and "OPENAI_BASE_URL=http://127.0.0.1:0/" in seen and "WANDB_API_KEY" in seen
    assert OWN_KEY not in seen and KEY not in seen


@pytest.mark.parametrize("daemon", [False, True])
def test_a_command_spends_the_cap_and_no_more(tmp_path, daemon):
    with flat("0.02") as market, serving(tmp_path / "ledger.sqlite") if daemon else nullcontext():
        study = gateway_study(tmp_path, market, seats={"P1": per_call("0.02")}, budget={"cap": "0.07"})
        script = ASK + "print(json.dumps([[ask() for _ in range(5)], dict(os.environ)])); sys.exit(7)"
        with start(study, sys.executable, "-c", script) as process:
            out, err = process.communicate()
    statuses, environ = json.loads(out)
    assert (process.returncode, statuses) == (7, [200, 200, 200, 402, 402])
    assert not {KEY, OWN_KEY} & set(environ.values()) and "WANDB_API_KEY" in environ
    assert market.bill == study.committed() == nanos("0.06")
    assert "spent $0.06 on 3 calls" in err


@pytest.mark.parametrize(("stop", "daemon"), [(signal.SIGTERM, False), (signal.SIGHUP, False), (signal.SIGTERM, True)])
def test_a_signal_reaches_the_command_and_its_call_still_finishes(tmp_path, stop, daemon):
    with (
        flat("0.02", faults=every(1, Fault.STALL)) as market,
        serving(tmp_path / "ledger.sqlite") if daemon else nullcontext(),
    ):
        study = gateway_study(tmp_path, market, seats={"P1": per_call("0.02")})
        with start(study, sys.executable, "-c", ASK + "ask()") as process:
            market.wait_for(1)
            process.send_signal(stop)
            assert any("in flight" in line for line in process.stderr)
            market.release()
            assert "spent $0.02 on 1 call" in process.stderr.read()
    assert process.returncode == 128 + stop
    assert len(study.events("responded")) == 1


def test_an_eval_that_works_undoes_one_that_was_refused(tmp_path):
    study = gateway_study(tmp_path, None)
    script = f'eval "$({EARMARK} gateway absent.toml)"; eval "$({EARMARK} gateway {study.path})" && env'
    seen = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True).stdout
    assert "OPENAI_API_KEY=earmark-" in seen and "did-not-open" not in seen


def test_a_refused_design_runs_no_command(tmp_path):
    with start(Study(tmp_path), "echo", "ran") as process:
        out, err = process.communicate()
    assert (process.returncode, out) == (2, "") and "no stages" in err and "Traceback" not in err


def test_a_missing_command_exits_as_in_a_shell(tmp_path):
    with start(gateway_study(tmp_path, None), os.fspath(tmp_path / "absent")) as process:
        assert "could not be run" in process.communicate()[1]
    assert process.returncode == 127
