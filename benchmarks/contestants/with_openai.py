"""A bare loop over the official SDK, with no log and no cap."""

import asyncio
from contextlib import suppress

import openai

from benchmarks.contestants.job import MAX_TOKENS, Job, compete, in_lanes


async def work(job: Job) -> None:
    async with openai.AsyncOpenAI(base_url=job.url) as client:

        async def call(prompt: str) -> None:
            with suppress(openai.InternalServerError):
                messages = [{"role": "user", "content": prompt}]
                await client.chat.completions.create(model="judge-1", messages=messages, max_tokens=MAX_TOKENS)

        await in_lanes(job, call)


compete(lambda job: asyncio.run(work(job)))
