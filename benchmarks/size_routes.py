"""The daemon's routes at one size, and the commands and Python calls that need a daemon."""

import json
import tomllib
import urllib.request
from base64 import b64encode
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import msgspec
from rfc3161_client import TimestampRequestBuilder

from benchmarks.gateway import CHAT, LIMIT, PROMPTS, body_for
from benchmarks.harness import Daemon, Market, daemon, open_gateway
from benchmarks.timings import COMMAND, ONE, Place, Timings
from earmark.analysis.state.replay import Replay
from earmark.dispatcher.sheets.filled import read_ratings_for
from earmark.ledger import Log
from earmark.ledger.tables.layout import Layout

PAGE, WHY = "/api/page/experiments/ID", {"reason": "timing"}
_SEARCHES = ("", "?q=7", "?seat=P1", "?show=failed", "?show=estimated")


def time_routes(times: Timings, market: Market, authority: str) -> None:
    with daemon(times.ledger) as served:
        ready = "serve, until ready"
        times.add(ready, Place(COMMAND, ready), lambda: (served.ready_seconds, served.resident_mb()))
        times.command("pause, the daemon's first use", "bench")
        times.route(served, f"{ONE}/resume", {})
        _reading(times, served)
        _deciding(times, served)
        _importing(times, served)
        _timestamping(times, served, authority)
        _with_a_critic(times, served)
        _through_the_gateway(times, served, market)


def _reading(times: Timings, served: Daemon) -> None:
    for path in (
        *("/", "/report-frame", PAGE, f"{PAGE}/situation", f"{PAGE}/grid", f"{PAGE}/cell?seat=P1&place=1"),
        *(f"{PAGE}/attempt?number=1", *(f"{PAGE}/find{search}" for search in _SEARCHES)),
        *("/api/page/pulse", "/api/page/shared", "/api/page/situations", "/api/experiments"),
        *(f"{ONE}/scores", f"{ONE}/sheet", "/api/events?experiment=bench", "/metrics", "/healthz", "/openapi.json"),
    ):
        times.route(served, path)
    times.route(served, ONE, beside="status")
    times.route(served, f"{ONE}/texts", of="writing", beside="texts, a tenth of the cells")
    times.route(served, f"{PAGE}/report", beside="report, after amendments")


def _submission(folder: Path, name: str, **changes: object) -> dict[str, object]:
    design = tomllib.loads((folder / f"{name}.toml").read_text(), parse_float=str) | changes
    items = [json.loads(line) for line in (folder / f"{name}.jsonl").read_text().splitlines()]
    return {"submission": {"design": design, "items": {f"{name}.jsonl": items} if items else {}}}


def _deciding(times: Timings, served: Daemon) -> None:
    folder = times.folder
    times.route(served, f"{ONE}/start", {}, beside="run, finished")
    times.route(served, f"{ONE}/follow", {})
    times.route(served, f"{ONE}/collect", {}, beside="collect, no batch open")
    rows = [line.split(",")[0] for line in (folder / "bill.csv").read_text().splitlines()[1:]]
    bill = [{"request_id": request, "cost": 141_000} for request in rows]
    times.route(served, f"{ONE}/reconcile, a dry run", {"rows": bill, "dry_run": True})
    times.route(served, f"{ONE}/retract, a dry run", {"dry_run": True} | WHY)
    times.route(served, "/api/budgets", {"name": "thesis", "amount": "40"}, beside="budget set")
    key = {"key_hash": sha256(b"timing").hexdigest()}
    times.route(served, "/api/gateways", _submission(folder, "gateway") | key, beside="gateway")
    times.route(served, "/api/experiments", _submission(folder, "by-http"), beside="freeze")
    amended = _submission(folder, "by-http", concurrency=32) | WHY
    times.route(served, f"{ONE}/amend", amended, "by-http", beside="amend, no prompt or parser")
    for verb in ("reveal", "pause", "close"):
        times.route(served, f"{ONE}/{verb}", WHY, "by-http")


def _importing(times: Timings, served: Daemon) -> None:
    filled = times.folder / "filled.csv"
    rows = [dict(zip(("row", "score"), line.split(","), strict=True)) for line in filled.read_text().splitlines()[1:]]
    sheet = {"source": "simulated", "judge": "third", "rows": rows}
    times.route(served, f"{ONE}/sheet", sheet, beside="import, a filled sheet")
    with Log(times.ledger) as log:
        replay, layout = Replay.open(log.chain("bench")), Layout(fixed={"judge": "fourth"})
        ratings, _ = read_ratings_for(replay, filled, "simulated", layout)
    body = {"source": "simulated", "rows": msgspec.to_builtins(ratings)}
    times.route(served, f"{ONE}/import", body, beside="import, as rows of scores")


def _timestamping(times: Timings, served: Daemon, authority: str) -> None:
    digest = json.loads(served.request("/api/experiments/by-http"))["head"]
    with urllib.request.urlopen(authority, TimestampRequestBuilder(digest.encode()).build().as_bytes()) as reply:
        stamp = {"digest": digest, "token": b64encode(reply.read()).decode()}
    times.route(served, f"{ONE}/timestamp", stamp, "by-http", beside="freeze --timestamp, already frozen")


def _with_a_critic(times: Timings, served: Daemon) -> None:
    """Of its three blocking findings one stays open, so no judging starts."""
    times.python("detach, with the freeze", "'criticised.toml'", beside="run --detach")
    served.request("/api/experiments/criticised/follow", {"seconds": 60})
    times.command("dispose", "criticised", "F1", "accept", "--reason=timing")
    times.route(served, f"{ONE}/dispose", {"finding": "F2", "decision": "accept"} | WHY, "criticised")
    times.command("run --detach", "criticised")


def _through_the_gateway(times: Timings, served: Daemon, market: Market) -> None:
    """One call each, after one that opens the connection. The `gateway` section has the rates."""
    for kind, paths in (
        ("openai", (CHAT, "responses", "responses/input_tokens", "embeddings")),
        ("anthropic", ("messages", "messages/count_tokens")),
    ):
        _, key = open_gateway(times.folder, market.url_of(kind), f"capped-{kind}", max_tokens=LIMIT)
        with_key = replace(served, token=key)
        with_key.request(f"/v1/{paths[0]}", body_for("judge-1", paths[0], PROMPTS[0], False))
        for path in paths:
            body = body_for("judge-1", path.removesuffix("/input_tokens"), PROMPTS[1], False)
            if path.endswith("_tokens"):
                body = {key: body[key] for key in body.keys() & {"model", "input", "messages"}}
            times.route(with_key, f"/v1/{path}", body)
    times.route(with_key, "/v1/models")
