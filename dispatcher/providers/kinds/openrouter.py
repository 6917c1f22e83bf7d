"""OpenRouter: it enforces a price ceiling, reports the bill in each reply, and can look a bill up later."""

from dispatcher.providers.address import Home
from dispatcher.providers.completions import REFUSAL_STATUSES, ChatCompletions
from dispatcher.providers.kinds.anthropic import check_thinking_budget
from dispatcher.providers.outcome import Reading
from dispatcher.providers.values import Json, as_nanos, as_object
from dispatcher.wire import Response
from ledger.design import Seat
from ledger.errors import Refused


class OpenRouter(ChatCompletions):
    home = Home("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY")
    is_marketplace = True
    unsupported = ("min_discount",)

    def _check_parameters(self, name: str, seat: Seat) -> None:
        if "online" in seat.model.split(":")[1:] and not (seat.price and seat.price.request):
            raise Refused(
                f"seats.{name}.model: an :online model adds search fees that token prices do not bound. "
                "Write `price` with a `request` amount that covers them."
            )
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
        ceilings = {"prompt": seat.price.input, "completion": seat.price.output, "request": seat.price.request}
        routing: Json = {"only": [seat.pin]} if seat.pin else {}
        routing |= {
            "allow_fallbacks": False,
            "require_parameters": True,
            "max_price": {name: f"{amount:f}" for name, amount in ceilings.items()},
        }
        fields = super()._parameters(seat, max_tokens, schema) | {"reasoning_effort": None, "provider": routing}
        if reasoning := seat.reasoning:
            fields["reasoning"] = (
                {"effort": reasoning.effort} if reasoning.effort else {"max_tokens": reasoning.max_tokens}
            )
        return fields

    def _read_dialect(self, response: Response, body: Json, reading: Reading) -> None:
        reading.request_id = response.headers.get("x-generation-id") or body.get("id")
        usage = as_object(body.get("usage"))
        upstream = as_object(usage.get("cost_details")).get("upstream_inference_cost")
        reading.cost = _bill(usage.get("cost"), usage.get("is_byok"), upstream)
        # A 400 can follow generation, and nothing documents a 404 as free.
        reading.before_inference = response.status in REFUSAL_STATUSES and reading.error is not None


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
