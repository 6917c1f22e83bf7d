"""A bare loop over the official SDK as it comes, with no log and no cap."""

import asyncio
from contextlib import suppress

import openai

from benchmarks.contestants.job import MAX_TOKENS, Job, Outcome, compete, in_lanes


async def work(job: Job, **settings: object) -> Outcome:
    replies = 0
    async with openai.AsyncOpenAI(base_url=job.url, **settings) as client:

        async def call(prompt: str) -> None:
            nonlocal replies
            with suppress(openai.InternalServerError):
                messages = [{"role": "user", "content": prompt}]
                await client.chat.completions.create(model="judge-1", messages=messages, max_tokens=MAX_TOKENS)
                replies += 1

        await in_lanes(job, call)
    return Outcome(answers=replies)


if __name__ == "__main__":
    compete(lambda job: asyncio.run(work(job)))
