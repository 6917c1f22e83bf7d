"""A key with a budget for LiteLLM's proxy, in place of one from its database.

Only with Postgres does the proxy register the callback that settles reservations, so that is done here.
"""

import os

import litellm
from fastapi import Request
from litellm.proxy._types import UserAPIKeyAuth
from litellm.proxy.hooks.proxy_track_cost_callback import ProxyDBLogger

litellm.logging_callback_manager.add_litellm_callback(ProxyDBLogger())
litellm.logging_callback_manager.add_litellm_async_success_callback(ProxyDBLogger())


async def authorise(request: Request, api_key: str) -> UserAPIKeyAuth:
    budget = 1e-9 if api_key.endswith("-tiny-budget") else float(os.environ["BENCH_CAP"])
    return UserAPIKeyAuth(api_key=api_key, max_budget=budget)
