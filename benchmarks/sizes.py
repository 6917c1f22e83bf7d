"""Each command, Python call and HTTP route, on small and large experiments."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.designs import write_design
from benchmarks.harness import EARMARK, daemon, marketplace, measure, passages, scratch, show, usage
from earmark.ledger import Log
from earmark.ledger.format.events import Failed, Reserved, Responded

SIZES = (54, 10_000, 100_000)
ITEM_BYTES = 1000
MAX_RATIO = 1.5
STEADY = ("retry", "run, nearly finished", "pause", "resume", "close", "pause, the daemon's first use")
"""These should take at most MAX_RATIO times as long at the largest size as at the smallest."""
MAX_SECONDS = {
    "scores": 2,
    "amend, no prompt or parser": 1,
    "report": 3,
    "report, after amendments": 3,
    "diff, two experiments": 4,
    "diff, against a bundle": 4,
}
_PYTHON_CALL = """
import sys, time, earmark
call, ledger = getattr(earmark, sys.argv[1]), sys.argv[2]
started = time.perf_counter()
call("bench", ledger=ledger)
print(time.perf_counter() - started)
"""


def write_bill(ledger: Path, bill: Path) -> None:
    """A row for every call, each at another cost than the ledger has, so that all of them move money."""
    with Log(ledger) as log:
        ids = [entry.event.request_id for entry in log.entries("bench") if isinstance(entry.event, Responded)]
    bill.write_text("request_id,cost\n" + "".join(f"{request},0.000041\n" for request in ids))


def _a_failed_cell(ledger: Path) -> str:
    with Log(ledger) as log:
        events = [entry.event for entry in log.entries("bench") if isinstance(entry.event, Reserved | Failed)]
    attempt = next(event.attempt for event in events if isinstance(event, Failed))
    return next(event.cell for event in events if isinstance(event, Reserved) and event.attempt == attempt)


def timings(folder: Path, ledger: Path, cells: int) -> Iterator[tuple[str, float, float]]:
    """Each row's name, seconds and megabytes."""

    def command(name: str, *arguments: object, exit_code: int = 0) -> tuple[str, float, float]:
        finished = measure(EARMARK, name.partition(",")[0], *arguments, "--ledger", ledger, exit_codes=(exit_code,))
        return name, finished.seconds, finished.peak_mb

    seats = 3 if cells % 3 == 0 else 5
    texts = passages(cells // (2 * seats), ITEM_BYTES)
    with marketplace("--input", 0) as market:
        command("run", write_design(folder, market.url, texts, name="other", seats=seats, passes=2))
    # Two calls fail: one for `retry` to send, and one for a run that has nothing else left.
    with marketplace("--input", 0, "--fault-every", cells // 2, "billed_504") as market:
        design = write_design(folder, market.url, texts, seats=seats, passes=2)
        yield command("plan", design)
        yield command("freeze", design)
        yield command("run", design, exit_code=3)
        yield command("retry", "bench", "--cell", _a_failed_cell(ledger), exit_code=3)
        command("retry", "bench", "--no-run")
        yield command("run, nearly finished", "bench")
    for name in ("status", "log", "audit", "scores"):
        yield command(name, "bench")
    yield command("report", "bench", "--out", folder / "report")
    write_bill(ledger, folder / "bill.csv")
    yield command("reconcile", "bench", folder / "bill.csv")
    for name, before, after in (
        ("no prompt or parser", "concurrency = 64", "concurrency = 32"),
        ("a scale", "[1, 7]", "[0, 7]"),
    ):
        design.write_text(design.read_text().replace(before, after))
        yield command(f"amend, {name}", design, "--reason=timing")
    yield command("pause", "bench")
    yield command("resume", "bench")
    yield command("report, after amendments", "bench", "--out", folder / "report")
    yield command("export", "bench", "--out", folder / "bundle")
    yield command("verify", folder / "bundle")
    yield command("diff, two experiments", "bench", "other")
    yield command("diff, against a bundle", "bench", folder / "bundle")

    for name in ("status", "audit", "scores", "analyse"):
        finished = measure(sys.executable, "-c", _PYTHON_CALL, name, ledger)
        yield f"earmark.{name}()", finished.reported, finished.peak_mb

    with daemon(ledger) as served:

        def request(path: str, body: object = None) -> tuple[float, float]:
            started = time.perf_counter()
            served.request(path.replace("ID", "bench"), body)
            return time.perf_counter() - started, served.resident_mb()

        yield "serve, until ready", served.ready_seconds, served.resident_mb()
        yield command("pause, the daemon's first use", "bench")
        yield "POST /api/experiments/ID/resume", *request("/api/experiments/ID/resume", {})
        for path in ("experiments", "experiments/ID", "experiments/ID/scores", "page/experiments/ID"):
            yield f"GET /api/{path}", *request(f"/api/{path}")
        yield "GET /metrics", *request("/metrics")
    yield command("close", "bench")


def _target(name: str, seconds: float, ratio: float) -> str:
    if name in STEADY:
        return f"{MAX_RATIO}x: {'met' if ratio <= MAX_RATIO else 'MISSED'}"
    if name in MAX_SECONDS:
        return f"{MAX_SECONDS[name]} s: {'met' if seconds <= MAX_SECONDS[name] else 'MISSED'}"
    return ""


def run(peers: list[str], rounds: int) -> None:
    columns = []
    for cells in SIZES:
        with scratch() as folder:
            columns.append(list(timings(folder, folder / "ledger.sqlite", cells)))
    rows = []
    for row in zip(*columns, strict=True):
        (name, least, _), (_, most, _) = row[0], row[-1]
        figures = (usage(seconds, mb) for _, seconds, mb in row)
        rows.append((name, *figures, f"{most / least:.1f}x", _target(name, most, most / least)))
    header = ("", *(f"{cells:,} cells" for cells in SIZES), f"Ratio to {SIZES[0]}", "Target")
    show("One run each, process start included for commands", header, rows)
