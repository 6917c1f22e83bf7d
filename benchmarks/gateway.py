"""The daemon's gateway: the latency it adds, its calls a second beside LiteLLM's proxy, and its memory."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple
from uuid import uuid4

import aiohttp
import uvloop

from benchmarks import proxy, targets
from benchmarks.calls import CALLS, PROMPT_BYTES
from benchmarks.contestants.job import MAX_TOKENS
from benchmarks.harness import daemon, marketplace, open_gateway, passages, scratch, show, sized

LONG_RUN_CALLS, ALONE, PROXY_CALLS = sized(20_000, 400), sized(300, 30), sized(128, 64)
INPUT_PRICE = 2  # at a price of 0 an embedding is free, and the proxy reserves nothing for it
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
    """Calls a second at 64 at once."""
    time.sleep(0.25)  # a proxy goes on logging after its last reply, which would slow whoever is next
    started = time.perf_counter()
    uvloop.run(call(way, count, 64, path, stream))
    return count / (time.perf_counter() - started)


def _problem(way: Way, path: str = CHAT, stream: bool = False, count: int = 32) -> str:
    """Why these calls, which also warm it, were not answered."""
    try:
        uvloop.run(call(way, count, count, path, stream))
    except (RuntimeError, aiohttp.ClientError) as error:
        return str(error) or repr(error)
    return ""


def _reserves(way: Way, path: str, stream: bool) -> bool:
    """A new key has spent nothing, so only a reservation can find its budget too small."""
    return "Estimated request cost" in _problem(way._replace(key=f"sk-{uuid4()}-tiny-budget"), path, stream, 1)


@contextmanager
def _proxy(set_up: str, market_url: str, workers: int = 1) -> Iterator[str]:
    """Its address, which is empty if it could not be run."""
    with scratch() as folder, ExitStack() as stack:
        try:
            redis_port = stack.enter_context(proxy.redis(folder)) if set_up == "reserving" else 0
            settings = {"input_price": INPUT_PRICE, "workers": workers}
            url = stack.enter_context(proxy.proxy(folder, set_up, market_url, redis_port, **settings)).url
        except RuntimeError as error:
            print(f"{proxy.LABELS[set_up]} could not be run: {error}")
            url = ""
        yield url


def _open(folder: Path, url: str, name: str) -> Way:
    return Way(*open_gateway(folder, url, name, max_tokens=LIMIT, input_price=INPUT_PRICE))


def _added_ms(through: Way, direct: Way, path: str, stream: bool, rounds: int) -> float:
    timed = (
        [median(uvloop.run(call(way, ALONE, 1, path, stream))) for way in (through, direct)] for _ in range(rounds)
    )
    return 1000 * median(gateway - plain for gateway, plain in timed)


def _race(through: Way, proxies: dict[str, Way], path: str, stream: bool, rounds: int) -> tuple[float, list[str]]:
    """earmark's calls a second, and the table's text for each proxy. They take turns, to meet the same noise."""
    racers, why_not = {"earmark": (through, CALLS)}, {}
    for set_up, way in proxies.items():
        if problem := _problem(way, path, stream) if way.url else "it did not start":
            print(f"{proxy.LABELS[set_up]} could not serve {path}: {problem}")
            why_not[set_up] = "could not be run"
        elif set_up == "reserving" and not _reserves(way, path, stream):
            why_not[set_up] = "does not reserve on this route"
        else:
            racers[set_up] = way, PROXY_CALLS
    turns = [{name: rate(*racer, path, stream) for name, racer in racers.items()} for _ in range(rounds)]
    rates, texts = {name: median(turn[name] for turn in turns) for name in racers}, []
    for set_up in proxies:
        what = f"{_name(path, stream)}: calls a second over the proxy's, {set_up}"
        if set_up in why_not:
            texts.append(why_not[set_up])
            targets.not_measured(what, f"the proxy {why_not[set_up]}")
        else:
            lead = rates["earmark"] / rates[set_up]
            texts.append(f"{rates[set_up]:,.0f} ({lead:.1f}x)")
            targets.at_least(what, lead, LEADS[set_up], "{:.1f}x")
    return rates["earmark"], texts


def _on_every_core(market_url: str, through: Way, rounds: int) -> None:
    with _proxy("no budget", market_url, os.cpu_count()) as url:
        if not url or _problem(way := Way(url, proxy.KEY, "openai")):
            return targets.not_measured("The proxy with a worker on each core", "it could not be run")
        turns = [(rate(through, CALLS), rate(way, PROXY_CALLS * os.cpu_count())) for _ in range(rounds)]
    ours, theirs = map(median, zip(*turns, strict=True))
    said = f"the proxy passes {theirs:,.0f} chat calls a second ({ours / theirs:.1f}x)"
    return print(f"\nWith a worker on each core and no budget, {said}.")


def run(peers: list[str], rounds: int) -> None:
    set_ups = [name for name in LEADS if "proxy" in peers and (name != "reserving" or proxy.redis_program())]
    if "proxy" in peers and "reserving" not in set_ups:
        targets.not_measured(f"Calls a second over {proxy.LABELS['reserving']}", proxy.NO_REDIS)
    rows, memory = [], []
    with (
        marketplace("--input", INPUT_PRICE) as market,
        scratch() as folder,
        daemon(folder / "ledger.sqlite") as served,
    ):
        with ExitStack() as stack:
            urls = {name: stack.enter_context(_proxy(name, market.url)) for name in set_ups}
            for number, (kind, path, stream) in enumerate(ROUTES):
                url, name = market.url_of(kind), _name(path, stream)
                through = _open(folder, url, f"route-{number}")
                added = _added_ms(through, Way(url, "none"), path, stream, rounds)
                targets.at_most(f"{name}: added to a call", added, 2, "{:.2f} ms")
                proxies = {set_up: Way(urls[set_up], proxy.KEY, kind) for set_up in set_ups}
                ours, theirs = _race(through, proxies, path, stream, rounds)
                rows.append([name, f"{added:.2f}", f"{ours:,.0f}", *theirs])
        header = ("Route", "Added at the median, ms", "earmark, calls/s", *(proxy.LABELS[name] for name in set_ups))
        show("One process each, 64 calls at once. In brackets, earmark's speed over the proxy's.", header, rows)
        through = _open(folder, market.url, "long")
        for _ in range(READINGS):
            uvloop.run(call(through, LONG_RUN_CALLS // READINGS, 64))
            memory.append(served.resident_mb())
        if set_ups:
            _on_every_core(market.url, through, rounds)
    print(f"\nOver {LONG_RUN_CALLS:,} more calls the daemon stays at {min(memory):.0f} to {max(memory):.0f} MB.")
