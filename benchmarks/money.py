"""Overspend and paying twice, by the simulated marketplace's own bill."""

import subprocess
import time
from pathlib import Path

from benchmarks.harness import Market, contestant, environment, marketplace, measure, passages, scratch, show

CALLS = 200
AT_ONCE = 32
OUTPUT_PRICE = 12_500  # the answer is four tokens, so a call costs $0.05 by the marketplace's sums and by everyone's
_MARKET = ("--input", 0, "--output", OUTPUT_PRICE, "--latency", 0.2)
_CAN_RESUME = ("earmark", "inspect", "curator")


def _command(name: str, market: Market, folder: Path, cap: float | None = None) -> list[str]:
    prompts = passages(CALLS, 200)
    return contestant(name, market, folder, prompts, concurrency=AT_ONCE, output_price=OUTPUT_PRICE, cap=cap)


def under_a_cap(name: str) -> tuple[str, float | None]:
    """The true bill, and what the contestant believes that it spent."""
    with marketplace(*_MARKET, "--fault-every", 10, "billed_504") as market, scratch() as folder:
        spent = measure(*_command(name, market, folder, cap=1.0)).reported["spent"]
        return market.bill()["total"], spent


def paid_twice(name: str) -> int:
    with marketplace(*_MARKET) as market, scratch() as folder:
        command = _command(name, market, folder)
        with subprocess.Popen(
            command, env=environment(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as first:
            while market.bill()["calls"] < CALLS // 2 and first.poll() is None:
                time.sleep(0.005)
            first.kill()
        measure(*command)
        return int(market.bill()["paid_twice"])


def run(peers: list[str], rounds: int) -> None:
    rows = []
    for name in ["earmark", "openai", *(name for name in ("inspect", "litellm", "curator") if name in peers)]:
        bill, spent = under_a_cap(name)
        believed = "no figure" if spent is None else f"${spent:.2f}"
        rows.append((name, f"${float(bill):.2f}", believed, paid_twice(name) if name in _CAN_RESUME else "no resume"))
    show(
        f"{CALLS} calls at $0.05, {AT_ONCE} at once. Under a $1.00 cap every tenth is a billed 504.",
        ("", "True bill", "Its own figure", "Paid twice after kill -9 and resume"),
        rows,
    )
