"""Each command, Python call and HTTP route, on small and large experiments."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.designs import write_design
from benchmarks.harness import EARMARK, daemon, marketplace, measure, passages, scratch, show, usage
from earmark.ledger import Log
from earmark.ledger.format.events import Responded

SIZES = (54, 10_000, 100_000)
ITEM_BYTES = 1000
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


def timings(folder: Path, ledger: Path, url: str, cells: int) -> Iterator[tuple[str, str]]:
    def command(*arguments: object) -> tuple[str, str]:
        finished = measure(EARMARK, *arguments, "--ledger", ledger)
        name = " ".join(word for word in arguments if isinstance(word, str) and word != "bench")
        return name, usage(finished.seconds, finished.peak_mb)

    seats = 3 if cells % 3 == 0 else 5
    design = write_design(folder, url, passages(cells // (2 * seats), ITEM_BYTES), seats=seats, passes=2)
    for name in ("plan", "freeze", "run"):
        yield command(name, design)
    for name in ("status", "log", "audit", "scores"):
        yield command(name, "bench")
    write_bill(ledger, folder / "bill.csv")
    yield command("reconcile", "bench", folder / "bill.csv")
    design.write_text(design.read_text().replace("[1, 7]", "[0, 7]"))
    yield command("amend", design, "--reason=wider")
    yield command("pause", "bench")
    yield command("report", "bench", "--out", folder / "report")
    yield command("export", "bench", "--out", folder / "bundle")
    yield command("verify", folder / "bundle")
    yield command("diff", "bench", folder / "bundle")

    for name in ("status", "audit", "scores", "analyse"):
        finished = measure(sys.executable, "-c", _PYTHON_CALL, name, ledger)
        yield f"earmark.{name}()", usage(finished.reported, finished.peak_mb)

    with daemon(ledger) as served:
        yield "serve, until ready", usage(served.ready_seconds, served.resident_mb())
        for path, body in (
            ("/metrics", None),
            ("/api/experiments", None),
            ("/api/experiments/bench", None),
            ("/api/experiments/bench/scores", None),
            ("/api/page/experiments/bench", None),
            ("/api/experiments/bench/resume", {}),
            ("/api/experiments/bench/close", {}),
        ):
            started = time.perf_counter()
            served.request(path, body)
            name = f"{'GET' if body is None else 'POST'} {path.replace('bench', 'ID')}"
            yield name, usage(time.perf_counter() - started, served.resident_mb())


def run(peers: list[str], rounds: int) -> None:
    columns = []
    for cells in SIZES:
        with marketplace("--input", 0) as market, scratch() as folder:
            columns.append(dict(timings(folder, folder / "ledger.sqlite", market.url, cells)))
    rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
    show("One run each, process start included for commands", ("", *(f"{cells:,} cells" for cells in SIZES)), rows)
