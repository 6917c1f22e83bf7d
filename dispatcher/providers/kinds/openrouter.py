"""OpenRouter: it enforces a price ceiling, reports the bill in each reply, and can look a bill up later."""

import re
from collections.abc import Sequence
from decimal import Decimal
from urllib.parse import quote

import msgspec

from earmark.dispatcher.http.messages import Request, Response, Send
from earmark.dispatcher.providers.address import ProviderDefaults
from earmark.dispatcher.providers.bills import BillRow, looked_up
from earmark.dispatcher.providers.completions import REFUSAL_STATUSES, ChatCompletions
from earmark.dispatcher.providers.kinds.anthropic import check_thinking_budget
from earmark.dispatcher.providers.lookups import find_each
from earmark.dispatcher.providers.loose_json import Json, as_nanos, as_object, parse
from earmark.dispatcher.providers.outcome import ProviderReply
from earmark.dispatcher.providers.pricing.bounds import Bound
from earmark.dispatcher.providers.pricing.openrouter import endpoints_bound
from earmark.dispatcher.providers.rejections import ANY_SETTING
from earmark.ledger.design import Seat
from earmark.ledger.errors import Refused

_ROUTING = re.compile(r":(?:nitro|floor)$")  # these sort the model's own endpoints
_OVER_BUDGET = re.compile(r"(?:budget|key limit) exceeded")
_NO_ENDPOINT_TAKES_IT = re.compile(r"no endpoints found that (?:can handle|support) the (?:requested|provided) param")
_NONE_CHEAP_ENOUGH = "no endpoints found that satisfy the max price"
# OpenRouter has been seen to refuse a ceiling that equals the listed price. This is a nano-dollar a million tokens.
_JUST_ABOVE = Decimal("1e-9")

# An account's defaults can turn these on unasked. They add fees, or rewrite the prompt or the reply.
_PLUGINS_OFF = [{"id": plugin, "enabled": False} for plugin in ("web", "response-healing", "context-compression")]


class OpenRouter(ChatCompletions):
    defaults = ProviderDefaults("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY")
    is_marketplace = True
    has_bills = True
    lists_settings = True
    unsupported = ("min_discount",)

    def _check_parameters(self, name: str, seat: Seat) -> None:
        if "online" in seat.model.split(":")[1:]:
            raise Refused(f"seats.{name}.model: web search has fees that no price bounds. Take :online off the name.")
        if seat.model.startswith("anthropic/"):
            check_thinking_budget(name, seat)
        elif seat.reasoning and (seat.reasoning.max_tokens or 0) >= seat.max_tokens + (seat.reasoning_allowance or 0):
            raise Refused(
                f"seats.{name}.reasoning: a budget of {seat.reasoning.max_tokens:,} tokens leaves nothing of "
                f"`max_tokens` ({seat.max_tokens:,}) for the answer. Raise `max_tokens`, or lower the budget."
            )

    def _parameters(self, seat: Seat, max_tokens: int, schema: Json | None) -> Json:
        if seat.price is None:
            raise ValueError("a request to OpenRouter needs the seat's price")
        routing: Json = {"only": [seat.pin]} if seat.pin else {}
        routing |= {
            "allow_fallbacks": False,
            "require_parameters": True,
            "max_price": _ceilings(seat.price.input, seat.price.output, seat.price.request),
        }
        fields = super()._parameters(seat, max_tokens, schema)
        fields |= {"reasoning_effort": None, "provider": routing, "plugins": _PLUGINS_OFF}
        if reasoning := seat.reasoning:
            fields["reasoning"] = (
                {"effort": reasoning.effort} if reasoning.effort else {"max_tokens": reasoning.max_tokens}
            )
        return fields

    def with_ceiling(self, request: Request, seat: Seat, prompt_bytes: int) -> Request:
        """The frozen ceiling is for a short prompt, and a long one may be tested against its own tier."""
        assert seat.price is not None
        price = seat.price
        prompt, completion = price.input, price.output
        frozen = _encoded(_ceilings(prompt, completion, price.request))
        for tier in price.rates:
            if prompt_bytes > tier.above:
                prompt, completion = max(prompt, tier.input), max(completion, tier.output)
        prompt, completion = (rate and rate + _JUST_ABOVE for rate in (prompt, completion))
        fitted = _encoded(_ceilings(prompt, completion, price.request))
        return msgspec.structs.replace(request, body=request.body.replace(frozen, fitted, 1))

    def _read_dialect(self, response: Response, body: Json, reading: ProviderReply) -> None:
        reading.request_id = response.headers.get("x-generation-id") or body.get("id")
        usage = as_object(body.get("usage"))
        upstream = as_object(usage.get("cost_details")).get("upstream_inference_cost")
        reading.cost = _bill(usage.get("cost"), usage.get("is_byok"), upstream)
        # A 400 can follow generation, and nothing documents a 404 as free.
        reading.before_inference = response.status in REFUSAL_STATUSES and reading.error is not None
        error, words = as_object(body.get("error")), (reading.error or "").lower()
        if response.status == 402 and as_object(error.get("metadata")).get("reason") == "in_flight_budget_exhausted":
            reading.cause = "rate_limited"  # it passes as the calls in flight end
        elif response.status == 403 and _OVER_BUDGET.search(words):
            reading.cause, reading.before_inference = "no_credit", True
        elif response.status == 404 and _NO_ENDPOINT_TAKES_IT.match(words):
            reading.cause, reading.before_inference, reading.setting = "rejected", True, ANY_SETTING
        elif response.status == 404 and words.startswith(_NONE_CHEAP_ENOUGH):
            reading.before_inference = True

    def _may_hide_reasoning(self, model: object) -> bool:
        return False  # it is inside the completion count

    async def _bound(self, seat: Seat, send: Send) -> Bound:
        url = f"{self.base_url}/models/{quote(_ROUTING.sub('', seat.model), safe='/:')}/endpoints"
        return endpoints_bound(seat, await self._fetch_catalogue(url, send))

    async def fetch_bills(self, request_ids: Sequence[str], first_day: str, last_day: str, send: Send) -> list[BillRow]:
        async def find(request_id: str) -> BillRow | None:
            response = await self._ask_account(f"{self.base_url}/generation?id={quote(request_id, safe='')}", send)
            record = as_object(parse(response.body).get("data"))
            if response.status != 200 or not record or record.get("id", request_id) != request_id:
                return None
            cost = _bill(record.get("total_cost"), record.get("is_byok"), record.get("upstream_inference_cost"))
            facts = record.get("model"), record.get("created_at"), record.get("native_tokens_prompt")
            return looked_up(request_id, cost, *facts, "OpenRouter's generation lookup")

        return await find_each(request_ids, find)


def _ceilings(prompt: Decimal, completion: Decimal, request: Decimal) -> Json:
    return {"prompt": f"{prompt:f}", "completion": f"{completion:f}", "request": f"{request:f}"}


def _encoded(ceilings: Json) -> bytes:
    return b'"max_price":' + msgspec.json.encode(ceilings)


def _bill(charge: object, own_key: object, upstream: object) -> int | None:
    """With the buyer's own provider key OpenRouter charges only its fee, which may be 0."""
    nanos = as_nanos(charge)
    if nanos is None or own_key is False:
        return nanos
    if own_key is None:
        return nanos or None
    upstream_nanos = as_nanos(upstream)
    return nanos + upstream_nanos if own_key is True and upstream_nanos else None


ADAPTER = OpenRouter
