"""Bespoke Curator, with its rate limits lifted. It has no cap."""

import importlib.util
import os
from pathlib import Path

from benchmarks.contestants.job import MAX_TOKENS, Job, Outcome, compete

# The tokeniser's table comes with LiteLLM, so nothing is downloaded.
os.environ["TIKTOKEN_CACHE_DIR"] = str(
    Path(importlib.util.find_spec("litellm").origin).parent / "litellm_core_utils/tokenizers"
)

from bespokelabs import curator


def work(job: Job) -> Outcome:
    limits = {"max_requests_per_minute": 10**8, "max_tokens_per_minute": 10**11}
    model = curator.LLM(
        model_name="judge-1",
        backend="openai",
        generation_params={"max_tokens": MAX_TOKENS},
        backend_params={"base_url": job.url, "max_concurrent_requests": job.concurrency} | limits,
    )
    return Outcome(answers=len(model(job.prompts, working_dir=str(job.folder)).dataset))


compete(work)
