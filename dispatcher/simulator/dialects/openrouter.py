"""OpenRouter: routing among endpoints, a cost in every reply, and a catalogue."""

from collections.abc import Mapping
from decimal import Decimal

import msgspec

from earmark.dispatcher.simulator.dialects.base import (
    SHORTEST_CACHED_PROMPT,
    Declined,
    Problem,
    Route,
    Sale,
    rejected_fields,
)
from earmark.dispatcher.simulator.dialects.openai import OpenAIDialect
from earmark.dispatcher.simulator.faults import Fault
from earmark.dispatcher.simulator.generation import Generation
from earmark.dispatcher.simulator.models import Endpoint, Model, slug
from earmark.dispatcher.simulator.question import Question
from earmark.dispatcher.simulator.records import Charge, dollars
from earmark.dispatcher.simulator.wire import Json, Reply, Writer

PARAMETERS = ["max_tokens", "temperature", "top_p", "seed", "stop", "reasoning", "response_format"]


class _Preferences(msgspec.Struct):
    only: list[str] | None = None
    order: list[str] = []
    allow_fallbacks: bool = True
    require_parameters: bool = False
    max_price: dict[str, Decimal] = {}


class OpenRouterDialect(OpenAIDialect):
    id_header = "x-generation-id"
    keep_alive = b": OPENROUTER PROCESSING\n\n"
    errors = {
        **OpenAIDialect.errors,
        Problem.NO_CREDIT: (402, "payment_required"),
        Problem.NO_ROUTE: (404, "not_found"),
    }

    def request_id(self, now: float, unique: str) -> str:
        return f"gen-{int(now)}-{unique}"

    def error_body(self, status: int, code: str, message: str, request_id: str | None) -> Json:
        return {"error": {"code": status, "message": message, "metadata": {"error_type": code}}}

    def refusal(self, declined: Declined, writer: Writer, request_id: str) -> Reply:
        # Nothing was generated, so there is no generation id.
        return self.error(declined.problem, writer, None, str(declined))

    def route(self, question: Question, model: Model, generation: Generation, floor: int, now: float) -> Route:
        wanted = msgspec.convert(question.body.get("provider") or {}, _Preferences)
        if wanted.require_parameters and any(name in question.body for name in rejected_fields(question.model, model)):
            raise Declined(Problem.NO_ROUTE, "No endpoints found that can handle the requested parameters.")
        allowed = [
            endpoint
            for endpoint in model.all_endpoints()
            if (wanted.only is None or slug(endpoint.provider) in map(slug, wanted.only))
            and (model.flat is not None or _within(endpoint, wanted.max_price, now))
        ]
        preferred = [one for name in wanted.order for one in allowed if slug(one.provider) == slug(name)]
        if preferred or (wanted.order and not wanted.allow_fallbacks):
            allowed = preferred[:1]
        if not allowed:
            raise Declined(Problem.NO_ROUTE, "No endpoints found that meet the request's provider preferences.")
        endpoint = question.random_for("route").choice(allowed) if model.spread else allowed[0]
        input_price, output_price = endpoint.prices(now, generation.prompt_tokens)
        # A reply names the provider without the region or variant that a pin may add.
        route = Route(endpoint.provider.partition("/")[0], input_price, output_price, endpoint.request_fee)
        writes = "claude" not in question.model or "cache_control" in question.body
        if writes and endpoint.cache_write and generation.prompt_tokens >= SHORTEST_CACHED_PROMPT:
            route.input, route.cache_written = max(input_price, endpoint.cache_write, key=Decimal), True
        return route

    def error_in_200(self, sale: Sale, writer: Writer) -> Reply:
        if sale.question.body.get("stream"):
            return super().error_in_200(sale, writer)
        choice = {
            "index": 0,
            "finish_reason": "error",
            "message": {"role": "assistant", "content": sale.generation.text},
            "error": {"code": 502, "message": Problem.UPSTREAM.value},
        }
        return writer.json(200, self.envelope(sale, "chat.completion") | {"choices": [choice]}, self.headers(sale))

    def envelope(self, sale: Sale, kind: str) -> Json:
        return super().envelope(sale, kind) | {"id": sale.charge.request_id, "provider": sale.charge.provider}

    def finish(self, sale: Sale) -> Json:
        native = "max_tokens" if sale.generation.truncated else "end_turn"
        return super().finish(sale) | {"native_finish_reason": native}

    def streams_usage(self, sale: Sale) -> bool:
        return True

    def usage(self, sale: Sale) -> Json:
        generation, charge = sale.generation, sale.charge
        usage = super().usage(sale)
        usage["completion_tokens"] = generation.output_tokens
        usage["completion_tokens_details"]["reasoning_tokens"] += generation.hidden_tokens
        usage["prompt_tokens_details"]["cache_write_tokens"] = generation.prompt_tokens * sale.route.cache_written
        if sale.reports_cost:
            cost, own_key = Decimal(dollars(charge.nanos)), charge.fault is Fault.OWN_KEY
            usage["cost"] = 0 if own_key else cost
            usage["is_byok"] = own_key
            usage["cost_details"] = {"upstream_inference_cost": cost}
        return usage


def _within(endpoint: Endpoint, ceilings: Mapping[str, Decimal], now: float) -> bool:
    """Only the listed prices are tested: a long-prompt tier or a cache write can still cost more."""
    if not ceilings:
        return True
    prices = zip(("prompt", "completion", "request"), (*endpoint.prices(now), endpoint.request_fee), strict=True)
    return all(Decimal(price) <= ceilings[name] for name, price in prices if name in ceilings)


def catalogue(models: Mapping[str, Model], now: float) -> Json:
    """Each model at the prices of its first endpoint, which need not be its dearest."""
    return {
        "data": [
            {
                "id": name,
                "canonical_slug": model.reports_as or name,
                "name": name,
                "description": "A simulated model.",
                "pricing": _pricing(model.all_endpoints()[0], now),
                "top_provider": {"max_completion_tokens": model.max_output},
                "supported_parameters": _supported(name, model),
            }
            for name, model in models.items()
        ]
    }


def endpoints(name: str, model: Model, now: float) -> Json:
    listed = [
        {
            "name": f"{endpoint.provider} | {model.reports_as or name}",
            "tag": slug(endpoint.provider),
            "provider_name": endpoint.provider,
            "pricing": _pricing(endpoint, now),
            "max_completion_tokens": model.max_output,
            "supported_parameters": _supported(name, model),
            "status": 0,
        }
        for endpoint in model.all_endpoints()
    ]
    return {"data": {"id": name, "name": name, "description": "A simulated model.", "endpoints": listed}}


def _supported(name: str, model: Model) -> list[str]:
    return [parameter for parameter in PARAMETERS if parameter not in rejected_fields(name, model)]


def generation_record(charge: Charge) -> Json:
    cost, own_key = Decimal(dollars(charge.nanos)), charge.fault is Fault.OWN_KEY
    return {
        "data": {
            "id": charge.request_id,
            "created_at": charge.created_at,
            "model": charge.model,
            "provider_name": charge.provider,
            "total_cost": 0 if own_key else cost,
            "usage": 0 if own_key else cost,
            "is_byok": own_key,
            "upstream_inference_cost": cost if own_key else None,
            "cancelled": False,
            "native_tokens_prompt": charge.prompt_tokens,
            "native_tokens_completion": charge.output_tokens,
        }
    }


def _pricing(endpoint: Endpoint, now: float) -> Json:
    pricing: Json = _per_token(*endpoint.prices(now), endpoint.cache_write)
    pricing |= {"request": endpoint.request_fee, "discount": 0}
    overrides = [{"utc_start": w.start, "utc_end": w.end, **_per_token(w.input, w.output)} for w in endpoint.windows]
    # The top level shows the current window, so the prices outside it need an entry of their own.
    if current := next((window for window in endpoint.windows if window.covers(now)), None):
        usual = _per_token(endpoint.input, endpoint.output)
        overrides.insert(0, {"utc_start": current.end, "utc_end": current.start, **usual})
    overrides += [{"min_prompt_tokens": t.above, **_per_token(t.input, t.output)} for t in endpoint.tiers]
    return pricing | {"overrides": overrides} if overrides else pricing


def _per_token(prompt: str | None, completion: str | None, cache_write: str | None = None) -> Json:
    prices = {"prompt": prompt, "completion": completion, "input_cache_write": cache_write}
    return {name: f"{Decimal(price).scaleb(-6).normalize():f}" for name, price in prices.items() if price is not None}
