"""A ledger of a million events: publishing it, restarting on it, and small work beside it."""

import time
from pathlib import Path

from benchmarks import sizes
from benchmarks.designs import write_design
from benchmarks.harness import EARMARK, daemon, marketplace, measure, passages, scratch, show, usage

CELLS = 250_000  # four events each
MAX_SECONDS, MAX_MB = 40, 250  # to audit, to export and to verify


def _published(folder: Path, design: Path) -> dict[str, str]:
    """Run it, then time each command that reads it whole."""
    figures = {}
    for arguments in (
        ("run", design),
        ("status", "big"),
        ("audit", "big", "--totals"),
        ("export", "big", "--out", folder / "big"),
        ("verify", folder / "big"),
    ):
        finished = measure(EARMARK, *arguments, "--ledger", folder / "ledger.sqlite")
        figures[arguments[0]] = usage(finished.seconds, finished.peak_mb)
        if arguments[0] in ("audit", "export", "verify"):
            figures[arguments[0]] += (
                ": met" if finished.seconds <= MAX_SECONDS and finished.peak_mb <= MAX_MB else ": MISSED"
            )
    return figures


def run(peers: list[str], rounds: int) -> None:
    with marketplace("--input", 0) as market, scratch() as folder:
        design = write_design(folder, market.url, passages(CELLS, sizes.ITEM_BYTES), name="big")
        one_cell_an_item = _published(folder, design)
    with marketplace("--input", 0) as market, scratch() as folder:
        ledger = folder / "ledger.sqlite"
        design = write_design(
            folder, market.url, passages(CELLS // 10, sizes.ITEM_BYTES), name="big", seats=5, passes=2
        )
        rows = [(name, figure, one_cell_an_item[name]) for name, figure in _published(folder, design).items()]
        beside = [(name, usage(*figures)) for name, *figures in sizes.timings(folder, ledger, sizes.SIZES[0])]

        design.write_text(design.read_text().replace("passes = 2", "passes = 3"))
        measure(EARMARK, "amend", design, "--reason=more", "--ledger", ledger)
        with daemon(ledger) as served:
            rows.append(("serve, until ready", usage(served.ready_seconds, served.resident_mb()), ""))
            served.request("/api/experiments/big/start", {})
            time.sleep(1)
            served.process.kill()
        with daemon(ledger) as served:
            rows.append(("the same, after kill -9 in its run", usage(served.ready_seconds, served.resident_mb()), ""))
            served.process.kill()
    header = ("", "5 seats, 2 passes", "1 seat, 1 pass")
    show(f"One experiment of {CELLS:,} cells and a million events (target: {MAX_SECONDS} s, {MAX_MB} MB)", header, rows)
    show(f"{sizes.SIZES[0]} cells in that same ledger", ("", "Measured"), beside)
