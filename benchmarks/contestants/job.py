"""The one job that every contestant does: send each prompt once. It runs in the peers' environments too."""

import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

MAX_TOKENS = 8
WARM_UP_CALLS = 4


@dataclass(frozen=True)
class Job:
    url: str
    prompts: list[str]
    concurrency: int
    folder: Path
    cap: float | None = None
    output_price: float = 12.0  # dollars a million tokens; input is free
    seats: int = 1
    passes: int = 1


class Outcome(NamedTuple):
    """By the contestant's own account."""

    spent: float | None = None
    answers: int | None = None


def compete(work: Callable[[Job], Outcome]) -> None:
    """A few calls go first, so that lazy imports are not timed."""
    settings = json.loads(sys.argv[1])
    prompts, folder = json.loads(Path(settings.pop("prompts")).read_text()), Path(settings.pop("folder"))
    warm_up = settings.pop("warm_up", False)
    job = Job(prompts=prompts, folder=folder / "timed", **settings)
    job.folder.mkdir(parents=True, exist_ok=True)
    if warm_up:
        (folder / "warm").mkdir()
        work(replace(job, prompts=[f"warm {n}" for n in range(WARM_UP_CALLS)], folder=folder / "warm"))
    started = time.perf_counter()
    outcome = work(job)
    print("\n" + json.dumps({"seconds": time.perf_counter() - started} | outcome._asdict()))


async def in_lanes(job: Job, call: Callable[[str], Awaitable[object]]) -> None:
    prompts = iter(job.prompts)

    async def lane() -> None:
        for prompt in prompts:
            await call(prompt)

    await asyncio.gather(*(lane() for _ in range(job.concurrency)))
