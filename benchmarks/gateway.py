"""The daemon's gateway: the latency it adds, its calls a second beside LiteLLM's Router, and its memory."""

import asyncio
import json
import time
from pathlib import Path
from statistics import median

import aiohttp
import uvloop

from benchmarks.calls import CALLS, PROMPT_BYTES, race
from benchmarks.contestants.job import MAX_TOKENS
from benchmarks.designs import write_design
from benchmarks.harness import EARMARK, daemon, marketplace, measure, passages, scratch, show

LONG_RUN_CALLS = 200_000
READINGS = 4
LIMIT = max(MAX_TOKENS, 16)  # the Responses API takes no lower one
CHAT = "chat/completions"
# The kind of provider, the path, and whether the reply is streamed.
ROUTES = [
    *(("openrouter", CHAT, stream) for stream in (False, True)),
    *(("openai", "responses", stream) for stream in (False, True)),
    *(("anthropic", "messages", stream) for stream in (False, True)),
    ("openai", "embeddings", False),
]


def body_for(path: str, prompt: str, stream: bool) -> dict[str, object]:
    if path == "embeddings":
        return {"model": "judge-1", "input": prompt, "encoding_format": "base64"}
    turns, limit = ("input", "max_output_tokens") if path == "responses" else ("messages", "max_tokens")
    return {"model": "judge-1", turns: [{"role": "user", "content": prompt}], limit: LIMIT, "stream": stream}


async def call(url: str, key: str, count: int, at_once: int, path: str = CHAT, stream: bool = False) -> list[float]:
    """Each call's seconds. The client is a light one, so that it is the gateway that is measured."""
    prompts, numbers, seconds = passages(CALLS, PROMPT_BYTES), iter(range(count)), []

    async def lane(session: aiohttp.ClientSession) -> None:
        for number in numbers:
            started = time.perf_counter()
            body = body_for(path, prompts[number % CALLS], stream)
            async with session.post(f"{url}/{path}", json=body) as reply:
                await reply.read()
            seconds.append(time.perf_counter() - started)

    async with aiohttp.ClientSession(headers={"authorization": f"Bearer {key}"}, raise_for_status=True) as session:
        await asyncio.gather(*(lane(session) for _ in range(at_once)))
    return seconds


def open_gateway(folder: Path, url: str, name: str) -> tuple[str, str]:
    design = write_design(folder, url, [], name=name, gateway=True, max_tokens=LIMIT)
    opened = json.loads(measure(EARMARK, "gateway", design, "--json", "--ledger", folder / "ledger.sqlite").output)
    return opened["base_url"], opened["api_key"]


def added_latency(folder: Path, market_url: str, rounds: int, count: int = CALLS) -> list[tuple[str, str]]:
    """A row for each route. A stream is timed to its end."""
    rows = []
    for number, (kind, path, stream) in enumerate(ROUTES):
        url = f"{market_url.rsplit('/', 2)[0]}/{kind}/v1"
        ways = open_gateway(folder, url, f"route-{number}"), (url, "none")
        timed = ([median(uvloop.run(call(*way, count, 1, path, stream))) for way in ways] for _ in range(rounds))
        added = median(through - direct for through, direct in timed)
        rows.append((f"Added at the median, 1 at once: /v1/{path}{', streamed' * stream}", f"{added * 1000:.2f} ms"))
    return rows


def run(peers: list[str], rounds: int) -> None:
    with marketplace("--input", 0) as market, scratch() as folder, daemon(folder / "ledger.sqlite") as served:
        added = added_latency(folder, market.url, rounds)
        through = open_gateway(folder, market.url, "bench")
        started, memory = time.perf_counter(), []
        for _ in range(READINGS):
            uvloop.run(call(*through, LONG_RUN_CALLS // READINGS, 64))
            memory.append(served.resident_mb())
        rate = LONG_RUN_CALLS / (time.perf_counter() - started)
    rows = [
        *added,
        (f"Calls/s, 64 at once, over {LONG_RUN_CALLS:,}", f"{rate:,.0f}"),
        (f"MB after each {LONG_RUN_CALLS // READINGS:,}", ", ".join(f"{mb:.0f}" for mb in memory)),
    ]
    if "litellm" in peers:
        router = median(race("litellm", 64)[0] for _ in range(rounds))
        rows.append(("Calls/s of LiteLLM's Router, in process", f"{router:,.0f} ({rate / router:.1f}x)"))
    show("The gateway", ("", "Measured"), rows)
