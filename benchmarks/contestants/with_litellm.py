"""LiteLLM's Router, with a provider budget when there is a cap."""

import asyncio

import litellm

from benchmarks.contestants.job import MAX_TOKENS, Job, Outcome, compete, in_lanes

litellm.suppress_debug_info = True


async def work(job: Job) -> Outcome:
    prices = {"input_cost_per_token": 0, "output_cost_per_token": job.output_price / 1e6}
    router = litellm.Router(
        [{"model_name": "judge", "litellm_params": {"model": "openai/judge-1", "api_base": job.url} | prices}],
        provider_budget_config={"openai": {"budget_limit": job.cap, "time_period": "1d"}} if job.cap else None,
    )
    costs = []

    async def call(prompt: str) -> None:
        try:
            reply = await router.acompletion("judge", [{"role": "user", "content": prompt}], max_tokens=MAX_TOKENS)
        except Exception:  # it refuses at the budget with a plain ValueError
            if job.cap is None:
                raise
        else:
            costs.append(reply._hidden_params["response_cost"] or 0)

    await in_lanes(job, call)
    return Outcome(sum(costs), len(costs))


with asyncio.Runner() as runner:  # its background logger stays bound to the first loop
    compete(lambda job: runner.run(work(job)))
