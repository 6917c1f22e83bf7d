"""Inspect AI, with its logging tuned for speed. Its cost limit is a sample's, so under a cap all calls share one."""

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelCost, ModelInfo, get_model, set_model_info
from inspect_ai.solver import generate, solver
from inspect_ai.util import collect

from benchmarks.contestants.job import MAX_TOKENS, Job, Outcome, compete

MODEL = "openai/judge-1"


@solver
def every_prompt(prompts):
    async def solve(state, _):
        await collect(*(get_model().generate(prompt) for prompt in prompts))
        return state

    return solve


def work(job: Job) -> Outcome:
    cost = ModelCost(input=0, output=job.output_price, input_cache_write=0, input_cache_read=0)
    set_model_info(MODEL, ModelInfo(cost=cost))
    samples = [Sample("all")] if job.cap else [Sample(prompt, id=n) for n, prompt in enumerate(job.prompts, 1)]
    task = inspect_ai.Task(samples, solver=every_prompt(job.prompts) if job.cap else generate(), name="bench")
    _, (log,) = inspect_ai.eval_set(
        task,
        log_dir=str(job.folder),
        model=MODEL,
        model_base_url=job.url,
        model_args={"responses_api": False},
        max_tokens=MAX_TOKENS,
        max_connections=job.concurrency,
        cost_limit=job.cap,
        display="none",
        log_realtime=False,
        # A large buffer is faster, and loses more in a crash, so it is used only where speed is measured.
        log_buffer=500 if len(job.prompts) > 1000 else None,
    )
    spent = sum(usage.total_cost or 0 for usage in log.stats.model_usage.values())
    return Outcome(spent, None if job.cap else log.results.completed_samples)


compete(work)
