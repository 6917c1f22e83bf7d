"""The daemon's gateway: the latency it adds, its calls a second beside LiteLLM's Router, and its memory."""

import asyncio
import json
import time
from statistics import median

import aiohttp
import uvloop

from benchmarks.calls import CALLS, PROMPT_BYTES, race
from benchmarks.contestants.job import MAX_TOKENS
from benchmarks.designs import write_design
from benchmarks.harness import EARMARK, daemon, marketplace, measure, passages, scratch, show

LONG_RUN_CALLS = 200_000
READINGS = 4


async def call(url: str, key: str, count: int, at_once: int) -> list[float]:
    """Each call's seconds. The client is a light one, so that it is the gateway that is measured."""
    prompts, numbers, seconds = passages(CALLS, PROMPT_BYTES), iter(range(count)), []

    async def lane(session: aiohttp.ClientSession) -> None:
        for number in numbers:
            messages = [{"role": "user", "content": prompts[number % CALLS]}]
            started = time.perf_counter()
            body = {"model": "judge-1", "messages": messages, "max_tokens": MAX_TOKENS}
            async with session.post(f"{url}/chat/completions", json=body) as reply:
                await reply.read()
            seconds.append(time.perf_counter() - started)

    async with aiohttp.ClientSession(headers={"authorization": f"Bearer {key}"}, raise_for_status=True) as session:
        await asyncio.gather(*(lane(session) for _ in range(at_once)))
    return seconds


def run(peers: list[str], rounds: int) -> None:
    with marketplace("--input", 0) as market, scratch() as folder, daemon(folder / "ledger.sqlite") as served:
        design = write_design(folder, market.url, [], gateway=True)
        opened = json.loads(measure(EARMARK, "gateway", design, "--json", "--ledger", folder / "ledger.sqlite").output)
        through = (opened["base_url"], opened["api_key"])
        added = median(
            median(uvloop.run(call(*through, CALLS, 1))) - median(uvloop.run(call(market.url, "none", CALLS, 1)))
            for _ in range(rounds)
        )
        started, memory = time.perf_counter(), []
        for _ in range(READINGS):
            uvloop.run(call(*through, LONG_RUN_CALLS // READINGS, 64))
            memory.append(served.resident_mb())
        rate = LONG_RUN_CALLS / (time.perf_counter() - started)
    rows = [
        ("Added at the median, 1 at once", f"{added * 1000:.2f} ms"),
        (f"Calls/s, 64 at once, over {LONG_RUN_CALLS:,}", f"{rate:,.0f}"),
        (f"MB after each {LONG_RUN_CALLS // READINGS:,}", ", ".join(f"{mb:.0f}" for mb in memory)),
    ]
    if "litellm" in peers:
        router = median(race("litellm", 64)[0] for _ in range(rounds))
        rows.append(("Calls/s of LiteLLM's Router, in process", f"{router:,.0f} ({rate / router:.1f}x)"))
    show("The gateway", ("", "Measured"), rows)
