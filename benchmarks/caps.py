"""What a cap buys through each gateway, and what earmark's buys at catalogue prices."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

import aiohttp
from msgspec import structs

import earmark
from benchmarks import proxy
from benchmarks.contestants.job import MAX_TOKENS
from benchmarks.harness import ANSWER, Market, daemon, go_offline, marketplace, open_gateway, passages, scratch
from earmark.dispatcher.http.transport import Transport
from earmark.dispatcher.simulator import Marketplace, Model

CALLS, AT_ONCE, CAP = 200, 32, 1.0
OUTPUT_PRICE = 12_500  # the answer is four tokens, so a call costs $0.05 by the marketplace's sums and by everyone's
MARKET = ("--input", 0, "--output", OUTPUT_PRICE, "--latency", 0.2)
BILLED_504 = ("--fault-every", 10, "billed_504")
CASES = ("No faults", "Every tenth call a billed 504", "`kill -9` and restart")
KILL_AT_CALLS = 8
PATIENCE = 6  # a caller gives up after this many errors in a row, a quarter of a second apart
CATALOGUE = {
    "claude-sonnet-4-5": ("anthropic", Model("3", "15", reasoning_tokens=3000)),
    "gpt-4.1": ("openai", Model("2", "8", reasoning_tokens=6000, cache_read="0.5")),
}


@contextmanager
def _gateway(name: str, folder: Path, market: Market, redis_port: int) -> Iterator[tuple[str, str, str, Callable]]:
    """Its address, key and model, and a way to kill it."""
    settings = {"cap": CAP, "output_price": OUTPUT_PRICE}
    if name == "earmark":
        with daemon(folder / "ledger.sqlite") as served:
            yield *open_gateway(folder, market.url, "bench", **settings), "judge-1", served.process.kill
    else:
        with proxy.proxy(folder, name, market.url, redis_port, **settings) as served:
            yield served.url, proxy.KEY, "openai", served.process.kill


async def _spend(url: str, key: str, model: str, kill: Callable, dies_at: Market | None) -> int:
    """Asks until it is refused for good, and gives the number of answers."""
    prompts, answers = iter(passages(CALLS * PATIENCE, 200)), []

    async def lane(session: aiohttp.ClientSession) -> None:
        errors = 0
        while errors < PATIENCE and len(answers) < CALLS and (prompt := next(prompts, None)):
            body = {"model": model, "max_tokens": MAX_TOKENS, "messages": [{"role": "user", "content": prompt}]}
            try:
                async with session.post(f"{url}/chat/completions", json=body) as reply:
                    text = await reply.read()
            except aiohttp.ClientError:
                if dies_at is None:
                    raise
                return
            if reply.status == 200:
                answers.append(text)
                errors = 0
            else:
                errors += 1
                await asyncio.sleep(0.25)

    async with aiohttp.ClientSession(headers={"authorization": f"Bearer {key}"}) as session:
        lanes = asyncio.gather(*(lane(session) for _ in range(AT_ONCE)))
        if dies_at is not None:
            while dies_at.bill()["calls"] < KILL_AT_CALLS and not lanes.done():  # noqa: ASYNC110
                await asyncio.sleep(0.005)
            kill()
        await lanes
    return len(answers)


def through_a_gateway(name: str, case: str) -> tuple[float, int]:
    """The true bill, and the answers that the callers received."""
    with ExitStack() as stack:
        market = stack.enter_context(marketplace(*MARKET, *BILLED_504 * (case == CASES[1])))
        folder, answers = stack.enter_context(scratch()), 0
        redis_port = 0 if name == "earmark" else stack.enter_context(proxy.redis(folder))
        for dies_at in (market, None) if case == CASES[2] else (None,):
            with _gateway(name, folder, market, redis_port) as gateway:
                answers += asyncio.run(_spend(*gateway, dies_at))
            if dies_at and redis_port:
                proxy.keep_counters(redis_port)
        if not market.bill()["calls"]:
            raise RuntimeError(f"{name} passed on no call")
        return float(market.bill()["total"]), answers


def at_catalogue_prices(model: str, cap: int) -> tuple[float, int]:
    """The seat names no price and no address, so every request is turned to the simulator just before it leaves."""
    go_offline()
    (kind, sold), send = CATALOGUE[model], Transport.send

    async def to_simulator(transport, request, *callbacks):
        url = market.url(kind) + request.url.partition("/v1")[2]
        return await send(transport, structs.replace(request, url=url), *callbacks)

    design = {
        "id": "bench",
        "concurrency": AT_ONCE,
        "budget": {"cap": cap},
        "seats": {"judge": {"provider": kind, "model": model, "max_tokens": 8000}},
        "instruments": {"quality": {"kind": "rating", "prompt": "{{ text }}", "scales": {"clarity": [1, 7]}}},
        "stages": [{"name": "rate", "instrument": "quality"}],
    }
    with (
        Marketplace({}, judge=lambda _: ANSWER, any_model=sold) as market,
        scratch() as folder,
        chdir(folder),  # where the receipt goes
        patch.object(Transport, "send", to_simulator),
    ):
        items = [{"text": text} for text in passages(600, 5000)]
        result = earmark.run(design, items=items, ledger=folder / "ledger.sqlite")
    return market.bill / 1e9, result.status.cells.valid
