"""Calls a second, memory, time to the first request and log size, beside the peers."""

import subprocess
import time
from statistics import median

from benchmarks import targets
from benchmarks.contestants.job import WARM_UP_CALLS
from benchmarks.designs import write_design
from benchmarks.harness import (
    ANSWER,
    EARMARK,
    Market,
    contestant,
    environment,
    marketplace,
    measure,
    passages,
    scratch,
    show,
    sized,
)
from earmark.dispatcher.simulator import Marketplace, Model

CALLS = sized(2000, 120)
PROMPT_BYTES = 2048
LABELS = {
    "earmark": "earmark",
    "released": "earmark 0.1.0",
    "tuned": "The SDK on aiohttp and uvloop, with no log",
    "openai": "The SDK as it comes, with no log",
    "curator": "Curator",
    "litellm": "LiteLLM's Router",
    "inspect": "Inspect",
}
SLOW = ("curator", "litellm", "inspect")  # these take one turn only
TURNS_A_ROUND = 3  # of the others, whose races last only a second or two


def race(name: str, concurrency: int, seats: int = 1, passes: int = 1) -> tuple[float, float, float]:
    """Calls a second, peak megabytes, and log bytes a call."""
    prompts = passages(CALLS // (seats * passes), PROMPT_BYTES)
    calls = len(prompts) * seats * passes
    with marketplace("--input", 0) as market, scratch() as folder:
        settings = {"concurrency": concurrency, "seats": seats, "passes": passes, "warm_up": True}
        finished = measure(*contestant(name, market, folder, prompts, **settings))
        if market.bill()["calls"] < calls + WARM_UP_CALLS or finished.reported["answers"] != calls:
            raise RuntimeError(f"{name} made {market.bill()['calls']} calls, and reports {finished.reported}")
        kept = [file for file in (folder / "timed").rglob("*") if file.is_file() and file.stem != "bench"]
        return calls / finished.reported["seconds"], finished.peak_mb, sum(f.stat().st_size for f in kept) / calls


def first_request_seconds(name: str) -> float:
    """From before the process starts until the provider has its first request. earmark's is `earmark run DESIGN`."""
    arrivals, prompts = [], passages(1, PROMPT_BYTES)

    def judge(_: object) -> str:
        arrivals.append(time.perf_counter())
        return ANSWER

    with Marketplace({}, judge=judge, any_model=Model("0", "12")) as market, scratch() as folder:
        if name == "earmark":
            command = [EARMARK, "run", write_design(folder, market.url(), prompts), "--ledger", folder / "new.sqlite"]
        else:
            command = contestant(name, Market(market.url()), folder, prompts, concurrency=1)
        started = time.perf_counter()
        subprocess.run(command, env=environment(), capture_output=True, check=True)
    return arrivals[0] - started


def run(peers: list[str], rounds: int) -> None:
    names = [name for name in LABELS if name in ("earmark", "tuned", "openai", *peers)]
    raced = {(name, at_once): [] for name in names for at_once in (1, 64)}
    starts = {name: [] for name in names}
    # Contestants take turns, so that a slow spell of the machine falls on all of them.
    for number in range(rounds * TURNS_A_ROUND):
        running = [name for name in names if number == 0 or name not in SLOW]
        for at_once in (1, 64):
            for name in running:
                raced[name, at_once].append(race(name, at_once))
        for name in running:
            starts[name].append(first_request_seconds(name))
    result = {key: [median(part) for part in zip(*own, strict=True)] for key, own in raced.items()}
    lead = {(name, n): result["earmark", n][0] / result[name, n][0] for name, n in result}
    start = {name: median(own) for name, own in starts.items()}
    rows = []
    for name in names:
        speeds = [f"{result[name, n][0]:,.0f}" + f" ({lead[name, n]:.2f}x)" * (name != "earmark") for n in (1, 64)]
        _, peak_mb, log_bytes = result[name, 64]
        rows.append(
            (LABELS[name], *speeds, f"{peak_mb:.0f}", f"{start[name]:.2f}", f"{log_bytes:,.0f}" if log_bytes else "")
        )
    show(
        f"{CALLS:,} calls with 2 KB prompts. In brackets, earmark's speed over that contestant's.",
        ("", "Calls/s, 1 at once", "Calls/s, 64 at once", "Peak MB", "Start to first request, s", "Log bytes a call"),
        rows,
    )
    print(f"\nWith 3 seats and 2 passes, earmark's log takes {race('earmark', 64, 3, 2)[2]:,.0f} bytes a call.")
    targets.at_least("Calls a second at 64 at once, over the tuned SDK's", lead["tuned", 64], 2, "{:.2f}x")
    targets.at_least("Calls a second one at a time, over the bare SDK's", lead["openai", 1], 1, "{:.2f}x")
    for at_once in (1, 64) if "released" in names else ():
        targets.at_least(
            f"Calls a second at {at_once} at once, over 0.1.0's", lead["released", at_once], 0.9, "{:.2f}x"
        )
    targets.at_most("Start to first request, against the bare SDK's", start["earmark"], start["openai"], "{:.2f} s")
    targets.at_most("Peak memory of a run", result["earmark", 64][1], 100, "{:.0f} MB")
