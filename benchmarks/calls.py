"""Calls a second, memory, start-up and log size, beside the peers."""

import sys
from statistics import median

from benchmarks.contestants.job import WARM_UP_CALLS
from benchmarks.harness import EARMARK, contestant, marketplace, measure, passages, python_for, scratch, show

CALLS = 2000
PROMPT_BYTES = 2048
IMPORTS = {"openai": "openai", "curator": "bespokelabs.curator", "litellm": "litellm", "inspect": "inspect_ai"}


def race(name: str, concurrency: int, seats: int = 1, passes: int = 1) -> tuple[float, float, float]:
    """Calls a second, peak megabytes, and log bytes a call."""
    prompts = passages(CALLS // (seats * passes), PROMPT_BYTES)
    calls = len(prompts) * seats * passes
    with marketplace("--input", 0) as market, scratch() as folder:
        settings = {"concurrency": concurrency, "seats": seats, "passes": passes, "warm_up": True}
        finished = measure(*contestant(name, market, folder, prompts, **settings))
        if market.bill()["calls"] < calls + WARM_UP_CALLS:
            raise RuntimeError(f"{name} made only {market.bill()['calls']} calls")
        kept = [file for file in (folder / "timed").rglob("*") if file.is_file() and file.stem != "bench"]
        return calls / finished.reported["seconds"], finished.peak_mb, sum(f.stat().st_size for f in kept) / calls


def start_seconds(*command: str) -> float:
    return median(measure(*command).seconds for _ in range(3))


def run(peers: list[str], rounds: int) -> None:
    names = ["earmark", "openai", *(name for name in IMPORTS if name in peers)]
    # Contestants take turns within a round, so that a slow spell of the machine falls on all of them.
    raced = [{(name, at_once): race(name, at_once) for at_once in (1, 64) for name in names} for _ in range(rounds)]
    result = {key: [median(one[key][part] for one in raced) for part in range(3)] for key in raced[0]}
    rows = []
    for name in names:
        start = (EARMARK, "--help") if name == "earmark" else (python_for(name), "-c", f"import {IMPORTS[name]}")
        speeds = [f"{result[name, n][0]:,.0f} ({result['earmark', n][0] / result[name, n][0]:.1f}x)" for n in (1, 64)]
        _, peak_mb, log_bytes = result[name, 64]
        rows.append(
            (name, *speeds, f"{peak_mb:.0f}", f"{start_seconds(*start):.2f}", f"{log_bytes:,.0f}" if log_bytes else "")
        )
    show(
        f"{CALLS:,} calls with 2 KB prompts, median of {rounds}. In brackets, earmark's speed over that contestant's.",
        ("", "calls/s, 1 at once", "calls/s, 64 at once", "Peak MB", "Start, s", "Log bytes a call"),
        rows,
    )
    print(f"\nearmark's log with 3 seats x 2 passes: {race('earmark', 64, 3, 2)[2]:,.0f} bytes a call")
    loaded = start_seconds(sys.executable, "-c", "import earmark.dispatcher.api, earmark.dispatcher.http.transport")
    print(
        f"Start is `earmark --help`, or a peer's import. Importing all that `earmark run` needs takes {loaded:.2f} s."
    )
