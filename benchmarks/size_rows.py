"""One pass through the commands, Python calls and HTTP routes, at one size. A row that fails does not stop the rest."""

import csv
import json
import shutil
import sys
import time
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from benchmarks.designs import write_design
from benchmarks.harness import EARMARK, Daemon, daemon, measure, passages, varied_marketplace
from earmark.ledger import Log
from earmark.ledger.format.events import Failed, Reserved, Responded

ITEM_BYTES = 4000
ONE, PAGE, WHY = "/api/experiments/ID", "/api/page/experiments/ID", {"reason": "timing"}
_PYTHON_CALL = """
import os, sys, time, earmark
os.chdir(sys.argv[1])
os.environ["EARMARK_LEDGER"] = os.path.abspath("ledger.sqlite")
getattr(earmark, sys.argv[2])
started = time.perf_counter()
eval(f"earmark.{sys.argv[2]}({sys.argv[3]})")
print(f"\\n{time.perf_counter() - started}")
"""


@dataclass
class Timings:
    folder: Path
    rows: dict[str, tuple[float, float] | None] = field(default_factory=dict)  # seconds and MB; None if it failed

    @property
    def ledger(self) -> Path:
        return self.folder / "ledger.sqlite"

    def add(self, name: str, timed: Callable[[], tuple[float, float]]) -> None:
        try:
            self.rows[name] = timed()
        except (RuntimeError, OSError) as error:
            print(f"{name} FAILED: {error}", file=sys.stderr)
            self.rows[name] = None

    def untimed(self, *arguments: object) -> None:
        measure(EARMARK, *arguments, "--ledger", self.ledger)

    def command(self, name: str, *arguments: object, exit_codes: tuple[int, ...] = (0,)) -> None:
        def timed() -> tuple[float, float]:
            words = name.partition(",")[0].split()
            finished = measure(EARMARK, *words, *arguments, "--ledger", self.ledger, exit_codes=exit_codes)
            return finished.seconds, finished.peak_mb

        self.add(name, timed)

    def python(self, name: str, arguments: str = "'bench'", note: str = "") -> None:
        def timed() -> tuple[float, float]:
            finished = measure(sys.executable, "-c", _PYTHON_CALL, self.folder, name, arguments)
            return finished.reported, finished.peak_mb

        self.add(f"earmark.{name}(){note}", timed)

    def route(self, served: Daemon, path: str, body: object = None, name: str = "bench") -> None:
        data = None if body is None else json.dumps(body).encode()

        def timed() -> tuple[float, float]:
            started = time.perf_counter()
            served.request(path.replace("ID", name), data)
            return time.perf_counter() - started, served.resident_mb()

        self.add(f"{'GET' if body is None else 'POST'} {path.partition('?')[0]}", timed)


def time_everything(folder: Path, cells: int) -> Timings:
    times, seats = Timings(folder), 3 if cells % 3 == 0 else 5
    texts = passages(cells // (2 * seats), ITEM_BYTES)

    def design(url: str, name: str, **changes: object) -> Path:
        settings = {"seats": seats, "passes": 2, "study": "analysed", "max_tokens": 32} | changes
        return write_design(folder, url, settings.pop("texts", texts), name=name, **settings)

    with varied_marketplace() as market:
        times.command("run, in batches", design(market.url, "other", batch=True))
        writing = design(market.url, "writing", study="writing", texts=texts[: max(2, len(texts) // 5)])
        times.command("run, writers with a tenth of the cells", writing)
        times.command("run, a pilot of 5 items", design(market.url, "piloted"), "--pilot", 5)
        for name in ("by-python", "by-http"):
            design(market.url, name)
        design(market.url, "gateway", gateway=True, texts=[])
    # Four calls fail: one for each way to retry, and one for a run that has nothing else left.
    with varied_marketplace(fail_every=cells // 4) as market:
        bench = design(market.url, "bench")
        times.command("plan", bench)
        times.command("freeze", bench)
        times.command("run", bench, exit_codes=(3,))
        failed = _read_the_log(times)
        times.command("retry", "bench", "--cell", failed[0], exit_codes=(3,))
        times.python("retry", f"'bench', cells=({failed[1]!r},)")
        with daemon(times.ledger) as served:
            times.route(served, f"{ONE}/retry", {"cells": [failed[2]]})
            served.request("/api/experiments/bench/follow", {"seconds": 60})
            times.route(served, f"{ONE}/interrupt", {})
            times.route(served, f"{ONE}/resolve", {"all_held": True, "cost": "0", "dry_run": True} | WHY)
        times.untimed("retry", "bench", "--no-run")
        times.command("run, nearly finished", "bench")
    for part in (_reading, _python, _deciding, _publishing, _routes):
        part(times)
    times.command("retract", "bench", "--reason=timing")
    times.command("close", "bench")
    return times


def _read_the_log(times: Timings) -> list[str]:
    """Gives the failed cells, and writes a bill whose every row moves money, since its cost is not the ledger's."""
    cells, failed = {}, []
    with Log(times.ledger) as log, (times.folder / "bill.csv").open("w") as bill:
        bill.write("request_id,cost\n")
        for entry in log.entries("bench"):
            match entry.event:
                case Reserved() as event:
                    cells[event.attempt] = event.cell
                case Responded() as event:
                    bill.write(f"{event.request_id},0.000141\n")
                case Failed() as event:
                    failed.append(event.attempt)
    return [cells[attempt] for attempt in failed]


def _reading(times: Timings) -> None:
    folder = times.folder
    times.command("sheet", "bench", "--out", folder / "sheet.csv")
    if (folder / "sheet.csv").exists():
        with (folder / "sheet.csv").open(newline="", encoding="utf-8-sig") as sheet:
            codes = [row["row"] for row in csv.DictReader(sheet)]
        (folder / "filled.csv").write_text("row,score\n" + "".join(f"{c},{2 + n % 5}\n" for n, c in enumerate(codes)))
    times.command("import, a filled sheet", "bench", folder / "filled.csv", "--source=simulated", "--set=judge=first")
    for name in ("status", "log", "audit", "scores"):
        times.command(name, "bench")
    times.command("texts, a tenth of the cells", "writing")
    times.command("report", "bench", "--out", folder / "report")
    times.command("collect, no batch open", "other")
    times.command("budget")
    times.command("init", folder / "starter")
    times.command("schema")
    times.command("backup", folder / "backup.sqlite")
    (folder / "backup.sqlite").unlink(missing_ok=True)
    items = range(len((folder / "bench.jsonl").read_text().splitlines()))
    lines = (f"{item},j{judge},{2 + item % 5 + item * judge % 3 - 1}\n" for item in items for judge in range(10))
    (folder / "ratings.csv").write_text("item,judge,score\n" + "".join(lines))
    times.command("agreement, 10 judges an item", folder / "ratings.csv")


def _python(times: Timings) -> None:
    for name in ("status", "audit", "scores", "analyse", "sheet"):
        times.python(name)
    times.python("figure", "'bench', 'means'")
    times.python("report", "'bench', 'report-by-python'")
    times.python("texts", "'writing'", ", a tenth of the cells")
    times.python("diff", "'bench', 'other'")
    times.python("import_ratings", "'bench', 'filled.csv', source='simulated', judge='second'")
    times.python("plan", "'by-python.toml'")
    times.python("freeze", "'by-python.toml'")
    _edit(times.folder / "by-python.toml", "concurrency = 64", "concurrency = 32")
    times.python("amend", "'by-python.toml', reason='timing'")
    times.python("run", note=", finished")
    times.python("collect", "'other'", ", no batch open")
    times.python("perform", "earmark.commands.Pause('by-python')")
    times.python("reconcile", "'bench', 'bill.csv', dry_run=True", ", a dry run")
    times.python("open_gateway", "'gateway.toml'")


def _edit(design: Path, before: str, after: str) -> None:
    design.write_text(design.read_text().replace(before, after))


def _deciding(times: Timings) -> None:
    design = times.folder / "bench.toml"
    times.command("resolve", "bench", "--all-held", "--cost=0.0001", "--reason=timing")
    times.command("reconcile", "bench", times.folder / "bill.csv")
    _edit(design, "concurrency = 64", "concurrency = 32")
    times.command("amend, no prompt or parser", design, "--reason=timing")
    _edit(design, "style = [1, 7]", "style = [0, 7]")
    times.command("amend, a scale", design, "--reason=timing")
    times.command("pause", "bench")
    times.command("resume", "bench")
    times.command("gateway", times.folder / "gateway.toml")


def _publishing(times: Timings) -> None:
    bundle = times.folder / "bundle"
    times.command("report, after amendments", "bench", "--out", times.folder / "report")
    times.command("export", "bench", "--out", bundle)
    times.command("verify", bundle)
    times.command("diff, two experiments", "bench", "other")
    times.command("diff, against a bundle", "bench", bundle)
    times.python("export", "'bench', 'bundle-by-python'")
    times.python("verify", "'bundle-by-python'")
    shutil.rmtree(times.folder / "bundle-by-python", ignore_errors=True)


def _submission(folder: Path, name: str, **changes: object) -> dict[str, object]:
    design = tomllib.loads((folder / f"{name}.toml").read_text(), parse_float=str) | changes
    items = [json.loads(line) for line in (folder / f"{name}.jsonl").read_text().splitlines()]
    return {"submission": {"design": design, "items": {f"{name}.jsonl": items} if items else {}}}


def _routes(times: Timings) -> None:
    with daemon(times.ledger) as served:
        times.rows["serve, until ready"] = served.ready_seconds, served.resident_mb()
        times.command("pause, the daemon's first use", "bench")
        times.route(served, f"{ONE}/resume", {})
        for path in (
            *("/", PAGE, f"{PAGE}/grid", f"{PAGE}/cell?seat=P1&place=1", f"{PAGE}/attempt?number=1", f"{PAGE}/report"),
            *("/api/page/pulse", "/api/page/shared", "/api/experiments", ONE, f"{ONE}/scores", f"{ONE}/sheet"),
            *("/api/events?experiment=bench", "/metrics", "/healthz", "/openapi.json"),
        ):
            times.route(served, path)
        for verb in ("start", "follow", "collect"):
            times.route(served, f"{ONE}/{verb}", {})
        rows = [line.split(",")[0] for line in (times.folder / "bill.csv").read_text().splitlines()[1:]]
        bill = [{"request_id": request, "cost": 141_000} for request in rows]
        times.route(served, f"{ONE}/reconcile", {"rows": bill, "dry_run": True})
        times.route(served, f"{ONE}/retract", {"dry_run": True} | WHY)
        times.route(served, "/api/budgets", {"name": "thesis", "amount": "40"})
        key = {"key_hash": sha256(b"timing").hexdigest()}
        times.route(served, "/api/gateways", _submission(times.folder, "gateway") | key)
        times.route(served, "/api/experiments", _submission(times.folder, "by-http"))
        times.route(served, f"{ONE}/amend", _submission(times.folder, "by-http", concurrency=32) | WHY, "by-http")
        for verb in ("reveal", "pause", "close"):
            times.route(served, f"{ONE}/{verb}", WHY, "by-http")
