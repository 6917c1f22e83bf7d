"""A ledger of a million events: publishing it, restarting on it, and small work beside it."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import targets
from benchmarks.designs import write_design
from benchmarks.harness import EARMARK, Finished, daemon, marketplace, measure, passages, scratch, show, sized, usage

CELLS = sized(250_000, 1000)  # four events each
ITEM_BYTES = 1000
MAX_SECONDS, MAX_MB = 40, 250
SHAPES = {f"{CELLS // 10:,} items, 5 seats, 2 passes": (5, 2), f"{CELLS:,} items, 1 seat, 1 pass": (1, 1)}


def _earmark(folder: Path, *arguments: object) -> Finished:
    return measure(EARMARK, *arguments, "--ledger", folder / "ledger.sqlite")


def _published(folder: Path, shape: str, ran: Finished) -> dict[str, str]:
    targets.at_most(f"`run`, {shape}: peak memory", ran.peak_mb, MAX_MB, "{:.0f} MB")
    figures = {"`run`, both shapes at once": usage(ran.seconds, ran.peak_mb)}
    for name, *arguments in (
        ("status", "big"),
        ("audit", "big", "--totals"),
        ("export", "big", "--out", folder / "big"),
        ("verify", folder / "big"),
    ):
        finished = _earmark(folder, name, *arguments)
        figures[f"`{name}`"] = usage(finished.seconds, finished.peak_mb)
        if name != "status":
            is_met = finished.seconds <= MAX_SECONDS and finished.peak_mb <= MAX_MB
            targets.record(f"`{name}`, {shape}", f"at most {MAX_SECONDS} s, {MAX_MB} MB", figures[f"`{name}`"], is_met)
    return figures


def _beside_it(folder: Path, url: str) -> list[tuple[str, str, str]]:
    small = _earmark(folder, "run", write_design(folder, url, passages(9, ITEM_BYTES), seats=3, passes=2))
    rows = [("`run` of 54 other cells in that ledger", usage(small.seconds, small.peak_mb), "")]
    design = folder / "big.toml"
    design.write_text(design.read_text().replace("passes = 2", "passes = 3"))
    amended = _earmark(folder, "amend", design, "--reason=more")
    rows.append(("`amend`, adding a pass", usage(amended.seconds, amended.peak_mb), ""))
    with daemon(folder / "ledger.sqlite") as served:
        rows.append(("`serve`, until ready", usage(served.ready_seconds, served.resident_mb()), ""))
        served.request("/api/experiments/big/start", {})
        time.sleep(1)
        served.process.kill()
    with daemon(folder / "ledger.sqlite") as served:
        rows.append(("The same, after `kill -9` in its run", usage(served.ready_seconds, served.resident_mb()), ""))
        served.process.kill()
    return rows


def run(peers: list[str], rounds: int) -> None:
    with marketplace("--input", 0) as market, scratch() as deep, scratch() as wide:
        folders = deep, wide
        for folder, (seats, passes) in zip(folders, SHAPES.values(), strict=True):
            texts = passages(CELLS // (seats * passes), ITEM_BYTES)
            write_design(folder, market.url, texts, name="big", seats=seats, passes=passes)
        with ThreadPoolExecutor() as pool:  # only their memory has a target
            runs = list(pool.map(lambda folder: _earmark(folder, "run", folder / "big.toml"), folders))
        first, second = map(_published, folders, SHAPES, runs)
        rows = [*((name, first[name], second[name]) for name in first), *_beside_it(deep, market.url)]
    show(f"One experiment of {CELLS:,} cells, four events each: seconds and peak memory", ("", *SHAPES), rows)
