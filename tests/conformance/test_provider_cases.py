"""Replies as real providers give them, each served on loopback to a new user's first run."""

import csv
import json
import threading
import tomllib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from rfc3161_client import decode_timestamp_response

from earmark.analysis.bundle.certificate_order import with_sorted_certificates
from earmark.dispatcher.engine.seats import outages
from earmark.ledger.errors import Refused
from earmark.ledger.rules.names import snapshot_of
from tests.support import Study, nanos, shared_data

NAMES = shared_data("model-names") / "names.csv"
CASES = shared_data("../cases/providers")
ITEMS = 10


@contextmanager
def serving(case):
    """The replies come in order, and the last one repeats."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer({"status": 200, "body": case["catalogue"]} if "catalogue" in case else {"status": 404})

        def do_POST(self):
            server.asked.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.answer(case["replies"][min(len(server.asked), len(case["replies"])) - 1])

        def answer(self, reply):
            self.send_response(reply["status"])
            for name, value in reply.get("headers", {}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(reply.get("body")).replace('_N"', f'_{len(server.asked)}"').encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], lambda kind: f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def first_run(folder, case):
    with serving(case) as server:
        scales = {"scales": {"accuracy": [1, 7]}} | tomllib.loads(case.get("instrument", ""))
        study = Study(folder, server, items=ITEMS, kind=case["kind"], instruments={"quality": scales})
        seat = {"provider": "market", "model": case["model"], "max_tokens": case.get("max_tokens", 200)}
        study.design["seats"] = {"P1": seat | tomllib.loads(case["seat"])}
        try:
            study.edit(budget={"cap": case.get("cap", "1.00")}).run()
        except Refused as refusal:
            return SimpleNamespace(asked=server.asked, refusal=str(refusal), study=study)
    scored = sum(row["value"] is not None for row in study.scores() if row["measure"] == "clarity")
    pauses = [event["body"] for event in study.events("paused")]
    return SimpleNamespace(asked=server.asked, scored=scored, pauses=pauses, study=study)


def answers_all(run):
    assert (run.scored, run.pauses) == (ITEMS, [])


def scores_nothing(run):
    assert (run.scored, [pause["cause"] for pause in run.pauses]) == (0, ["invalid_replies"])
    assert run.study.committed() > 0


def stops_for_free(cause, setting=""):
    def check(run):
        assert (len(run.asked), run.study.committed(), [pause["cause"] for pause in run.pauses]) == (1, 0, [cause])
        assert not setting or f"`{setting}`" in run.pauses[0]["reason"]

    return check


def waits_out_the_overload(run):
    assert (run.scored, len(run.asked), run.pauses) == (ITEMS - 6, ITEMS, [])
    assert nanos(run.study.audit().spend.held) > 0  # nothing says that a 529 is free


def hides_the_path(run):
    answers_all(run)
    assert "Q4_K_M" not in json.dumps(run.study.events())


def stops_at_the_dearer_tier(run):
    assert [body["service_tier"] for body in run.asked] == ["default"]
    assert 80 * 3500 + 1900 * 14_000 <= run.study.committed() <= nanos("0.20")
    assert [pause["cause"] for pause in run.pauses] == ["overrun"]


def is_refused_unfrozen(run):
    assert "seats.P1.temperature" in run.refusal
    assert not run.asked


def is_priced_at_the_standard_tier(run):
    answers_all(run)
    assert run.asked[0]["provider"]["max_price"] == {
        "prompt": "5.000000001",
        "completion": "30.000000001",
        "request": "0",
    }


ENDINGS = {
    "anthropic-529": waits_out_the_overload,
    "anthropic-adaptive-haiku": stops_for_free("refusals", "reasoning"),
    "anthropic-refusal-scored": scores_nothing,
    "anthropic-spend-limit": stops_for_free("no_credit"),
    "anthropic-temperature": stops_for_free("refusals", "temperature"),
    "gemini-bad-key": stops_for_free("bad_key"),
    "gemini-seed": stops_for_free("refusals", "seed"),
    "llamacpp-path": hides_the_path,
    "openai-credit-exhausted": stops_for_free("no_credit"),
    "openai-dated-model": answers_all,
    "openai-priority-tier": stops_at_the_dearer_tier,
    "openai-reasoning-starved": scores_nothing,
    "openai-refusal": scores_nothing,
    "openrouter-budget-403": stops_for_free("no_credit"),
    "openrouter-inflight-402": answers_all,
    "openrouter-nitro": answers_all,
    "openrouter-permaslug": answers_all,
    "openrouter-pin-with-price": answers_all,
    "openrouter-temperature-404": is_refused_unfrozen,
    "openrouter-tier-price": is_priced_at_the_standard_tier,
    "surplus-pin-venice": answers_all,
    "think-block": answers_all,
    "think-block-pattern": scores_nothing,
}


@pytest.mark.parametrize("path", sorted(CASES.glob("*.json")), ids=lambda path: path.stem)
def test_each_case_ends_rightly(tmp_path, monkeypatch, path):
    monkeypatch.setattr(outages, "FIRST_DELAY_SECONDS", 0.01)
    ENDINGS[path.stem](first_run(tmp_path, json.loads(path.read_text())))


def test_with_a_written_price_a_setting_is_refused_by_the_catalogue_or_one_free_call(tmp_path, monkeypatch):
    monkeypatch.delenv("EARMARK_NO_PRICE_CHECK", raising=False)
    case = json.loads((CASES / "openrouter-temperature-404.json").read_text())
    case["seat"] += "\nprice = { input = 2, output = 10 }"
    is_refused_unfrozen(first_run(tmp_path / "listed", case))
    del case["catalogue"]
    stops_for_free("refusals", "temperature")(first_run(tmp_path, case))


def test_a_timestamp_with_a_certificate_chain_is_read():
    response = (CASES / "rfc3161-chain.tsr").read_bytes()
    assert len(decode_timestamp_response(with_sorted_certificates(response)).signed_data.certificates) == 2


def test_recorded_replies_of_the_same_model_need_no_alias_and_no_other_model_passes():
    replies = {(same, passes): 0 for same in ("yes", "no") for passes in (True, False)}
    for row in csv.DictReader(NAMES.read_text().splitlines()):
        replies[row["same_model"], snapshot_of(row["asked_for"], row["answered_as"]) is not None] += int(row["replies"])
    assert replies == {("yes", True): 749, ("yes", False): 1, ("no", True): 0, ("no", False): 8}
