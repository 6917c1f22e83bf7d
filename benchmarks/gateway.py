"""The daemon's gateway: the latency it adds, its calls a second beside LiteLLM's proxy, and its memory."""

import asyncio
import os
import time
from contextlib import ExitStack
from statistics import median
from typing import NamedTuple

import aiohttp
import uvloop

from benchmarks import proxy, targets
from benchmarks.calls import CALLS, PROMPT_BYTES
from benchmarks.contestants.job import MAX_TOKENS
from benchmarks.harness import daemon, marketplace, open_gateway, passages, scratch, show, sized

LONG_RUN_CALLS, ALONE, PROXY_CALLS = sized(20_000, 400), sized(300, 30), sized(256, 64)
LEADS = {"no budget": 15, "reserving": 23}
PROMPTS = passages(CALLS, PROMPT_BYTES)
READINGS = 4
LIMIT = max(MAX_TOKENS, 16)  # the Responses API takes no lower one
CHAT = "chat/completions"
# The kind of provider, the path, and whether the reply is streamed.
ROUTES = [
    *(("openai", CHAT, stream) for stream in (False, True)),
    *(("openai", "responses", stream) for stream in (False, True)),
    *(("anthropic", "messages", stream) for stream in (False, True)),
    ("openai", "embeddings", False),
]


class Way(NamedTuple):
    url: str
    key: str
    model: str = "judge-1"


def body_for(model: str, path: str, prompt: str, stream: bool) -> dict[str, object]:
    if path == "embeddings":
        return {"model": model, "input": prompt, "encoding_format": "base64"}
    turns, limit = ("input", "max_output_tokens") if path == "responses" else ("messages", "max_tokens")
    return {"model": model, turns: [{"role": "user", "content": prompt}], limit: LIMIT, "stream": stream}


async def call(way: Way, count: int, at_once: int, path: str = CHAT, stream: bool = False) -> list[float]:
    """Each call's seconds. The client is a light one, so that it is the gateway that is measured."""
    numbers, seconds = iter(range(count)), []

    async def lane(session: aiohttp.ClientSession) -> None:
        for number in numbers:
            started = time.perf_counter()
            body = body_for(way.model, path, PROMPTS[number % CALLS], stream)
            async with session.post(f"{way.url}/{path}", json=body) as reply:
                text = await reply.read()
            if reply.status != 200:
                raise RuntimeError(f"{reply.status}: {text[:300]!r}")
            seconds.append(time.perf_counter() - started)

    async with aiohttp.ClientSession(headers={"authorization": f"Bearer {way.key}"}) as session:
        await asyncio.gather(*(lane(session) for _ in range(at_once)))
    return seconds


def _name(path: str, stream: bool) -> str:
    return f"`/v1/{path}`{', streamed' * stream}"


def rate(way: Way, count: int, path: str = CHAT, stream: bool = False) -> float:
    """Calls a second at 64 at once, after some calls to warm it."""
    uvloop.run(call(way, 32, 32, path, stream))
    started = time.perf_counter()
    uvloop.run(call(way, count, 64, path, stream))
    return count / (time.perf_counter() - started)


def _earmark(market_url: str, rounds: int) -> tuple[list[float], list[float], list[float]]:
    """Each route's added seconds and calls a second, then the megabytes during a long run."""
    added, rates, memory = [], [], []
    with scratch() as folder, daemon(folder / "ledger.sqlite") as served:
        for number, (kind, path, stream) in enumerate(ROUTES):
            url = f"{market_url.rsplit('/', 2)[0]}/{kind}/v1"
            through = Way(*open_gateway(folder, url, f"route-{number}", max_tokens=LIMIT))
            ways = through, Way(url, "none")
            timed = ([median(uvloop.run(call(way, ALONE, 1, path, stream))) for way in ways] for _ in range(rounds))
            added.append(median(gateway - direct for gateway, direct in timed))
            rates.append(rate(through, CALLS, path, stream))
        through = Way(*open_gateway(folder, market_url, "long", max_tokens=LIMIT))
        for _ in range(READINGS):
            uvloop.run(call(through, LONG_RUN_CALLS // READINGS, 64))
            memory.append(served.resident_mb())
    return added, rates, memory


def _proxy(set_up: str, market_url: str, routes: list[tuple[str, str, bool]], workers: int = 1) -> list[float | None]:
    """Each route's calls a second, or None where it does not answer."""
    rates = []
    with scratch() as folder, ExitStack() as stack:
        try:
            redis_port = stack.enter_context(proxy.redis(folder)) if set_up == "reserving" else 0
            served = stack.enter_context(proxy.proxy(folder, set_up, market_url, redis_port, workers=workers))
        except RuntimeError as error:
            print(f"{proxy.LABELS[set_up]} could not be run: {error}")
            return [None] * len(routes)
        for kind, path, stream in routes:
            try:
                rates.append(rate(Way(served.url, proxy.KEY, kind), PROXY_CALLS * workers**2, path, stream))
            except (RuntimeError, aiohttp.ClientError) as error:
                print(f"{proxy.LABELS[set_up]} could not serve {path}: {error}")
                rates.append(None)
    return rates


def run(peers: list[str], rounds: int) -> None:
    set_ups = [name for name in LEADS if "proxy" in peers and (name != "reserving" or proxy.redis_program())]
    if "proxy" in peers and "reserving" not in set_ups:
        targets.not_measured(f"Calls a second over {proxy.LABELS['reserving']}", proxy.NO_REDIS)
    with marketplace("--input", 0) as market:
        added, ours, memory = _earmark(market.url, rounds)
        theirs = {name: _proxy(name, market.url, ROUTES) for name in set_ups}
        (spread,) = _proxy("no budget", market.url, ROUTES[:1], os.cpu_count()) if set_ups else (None,)
    if set_ups and spread is None:
        targets.not_measured("The proxy with a worker on each core", "it could not be run")
    rows = []
    for at, name in enumerate(_name(*route[1:]) for route in ROUTES):
        rows.append([name, f"{added[at] * 1000:.2f}", f"{ours[at]:,.0f}"])
        targets.at_most(f"{name}: added to a call", added[at] * 1000, 2, "{:.2f} ms")
        for set_up, rates in theirs.items():
            what = f"{name}: calls a second over the proxy's, {set_up}"
            if rates[at] is None:
                rows[-1].append("could not be run")
                targets.not_measured(what, "the proxy did not answer")
            else:
                rows[-1].append(f"{rates[at]:,.0f} ({ours[at] / rates[at]:.1f}x)")
                targets.at_least(what, ours[at] / rates[at], LEADS[set_up], "{:.1f}x")
    header = ("Route", "Added at the median, ms", "earmark, calls/s", *(proxy.LABELS[name] for name in theirs))
    show("One process each, 64 calls at once. In brackets, earmark's speed over the proxy's.", header, rows)
    if spread:
        print(
            f"\nWith a worker on each core and no budget, the proxy passes {spread:,.0f} chat calls a second ", end=""
        )
        print(f"({ours[0] / spread:.1f}x).")
    print(f"\nOver {LONG_RUN_CALLS:,} more calls the daemon stays at {min(memory):.0f} to {max(memory):.0f} MB.")
