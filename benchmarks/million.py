"""A ledger of a million events: publishing it, restarting on it, and small work beside it."""

import time

from benchmarks import sizes
from benchmarks.designs import write_design
from benchmarks.harness import EARMARK, daemon, marketplace, measure, passages, scratch, show

CELLS = 250_000  # four events each


def run(peers: list[str], rounds: int) -> None:
    with marketplace("--input", 0) as market, scratch() as folder:
        ledger = folder / "ledger.sqlite"
        design = write_design(
            folder, market.url, passages(CELLS // 10, sizes.ITEM_BYTES), name="big", seats=5, passes=2
        )
        rows = []
        for arguments in (
            ("run", design),
            ("status", "big"),
            ("audit", "big", "--totals"),
            ("export", "big", "--out", folder / "big"),
            ("verify", folder / "big"),
        ):
            finished = measure(EARMARK, *arguments, "--ledger", ledger)
            rows.append((arguments[0], f"{finished.seconds:.2f} s {finished.peak_mb:4.0f} MB"))
        beside = list(sizes.timings(folder, ledger, market.url, sizes.SIZES[0]))

        design.write_text(design.read_text().replace("passes = 2", "passes = 3"))
        measure(EARMARK, "amend", design, "--reason=more", "--ledger", ledger)
        with daemon(ledger) as served:
            rows.append(("serve, until ready", f"{served.ready_seconds:.2f} s {served.resident_mb():4.0f} MB"))
            served.request("/api/experiments/big/start", {})
            time.sleep(1)
            served.process.kill()
        with daemon(ledger) as served:
            rows.append(
                ("the same, after kill -9 in its run", f"{served.ready_seconds:.2f} s {served.resident_mb():4.0f} MB")
            )
            served.process.kill()
    show(f"One experiment of {CELLS:,} cells and a million events", ("", "Measured"), rows)
    show(f"{sizes.SIZES[0]} cells in that same ledger", ("", "Measured"), beside)
