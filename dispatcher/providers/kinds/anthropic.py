"""Anthropic's messages."""

import msgspec

from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.providers.adapter import Adapter
from earmark.dispatcher.providers.address import ProviderDefaults, is_within
from earmark.dispatcher.providers.loose_json import Json, as_count, as_counts, as_object, as_objects, as_text, parse
from earmark.dispatcher.providers.outcome import ProviderReply, stated_cost
from earmark.dispatcher.providers.rejections import note_rejected_setting
from earmark.dispatcher.providers.tiers import served
from earmark.ledger.design import Seat
from earmark.ledger.errors import Refused
from earmark.ledger.format.events import Usage

API_VERSION = "2023-06-01"
SMALLEST_THINKING_BUDGET = 1024
LOWEST_TOP_P_WITH_THINKING = 0.95

_NO_CREDIT = ("Your credit balance is too low", "You have reached your specified")
REFUSALS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}
# Anthropic rejects a schema that has these. The parser enforces them on the answer all the same.
_UNSUPPORTED_KEYWORDS = frozenset(
    ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
) | frozenset(("minLength", "maxLength", "minItems", "maxItems", "uniqueItems"))


class Anthropic(Adapter):
    defaults = ProviderDefaults("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY")
    unsupported = ("pin", "pin_aliases", "min_discount", "seed")

    def _check_parameters(self, name: str, seat: Seat) -> None:
        if self.provider.limit_field not in (None, "max_tokens"):
            raise Refused(f"providers.{self.name}.limit_field: Anthropic reads only max_tokens. Take the setting out.")
        if (seat.temperature or 0) > 1:
            raise Refused(f"seats.{name}.temperature: Anthropic takes 0 to 1, not {seat.temperature}.")
        if seat.reasoning is None or seat.reasoning.effort == "none":
            return
        if seat.reasoning.effort == "minimal":
            raise Refused(f'seats.{name}.reasoning: Anthropic has no effort "minimal". Its lowest is "low".')
        check_thinking_budget(name, seat)
        if seat.temperature not in (None, 1):
            raise Refused(f"seats.{name}.temperature: Anthropic takes only 1 with `reasoning`. Take one of them out.")
        if seat.top_p is not None and seat.top_p < LOWEST_TOP_P_WITH_THINKING:
            raise Refused(f"seats.{name}.top_p: Anthropic takes {LOWEST_TOP_P_WITH_THINKING} to 1 with `reasoning`.")

    def _parameters(self, seat: Seat, max_tokens: int, schema: Json | None) -> Json:
        thinking: Json | None = None
        output: Json = {}
        if seat.reasoning and seat.reasoning.max_tokens:
            thinking = {"type": "enabled", "budget_tokens": seat.reasoning.max_tokens}
        elif seat.reasoning and seat.reasoning.effort == "none":
            thinking = {"type": "disabled"}
        elif seat.reasoning:
            thinking, output["effort"] = {"type": "adaptive"}, seat.reasoning.effort
        if schema is not None:
            output["format"] = {"type": "json_schema", "schema": _supported(schema)}
        return {
            "model": seat.model,
            "max_tokens": max_tokens,
            "temperature": seat.temperature,
            "top_p": seat.top_p,
            "stop_sequences": seat.stop or None,
            "thinking": thinking,
            "output_config": output or None,
        }

    def standard_tier(self, seat: Seat) -> str | None:
        return "standard_only" if is_within(self.host, self.defaults.host) else None

    def _authorise(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def _headers(self) -> dict[str, str]:
        return super()._headers() | {"anthropic-version": API_VERSION}

    def _chat_url(self, seat: Seat) -> str:
        return f"{self.base_url}/messages"

    def _body(self, parameters: bytes, messages: bytes) -> bytes:
        turns = msgspec.json.decode(messages)
        fields: Json = {"messages": [turn for turn in turns if turn["role"] != "system"]}
        if system := "\n\n".join(turn["content"] for turn in turns if turn["role"] == "system"):
            fields["system"] = system
        return b"%b,%b" % (parameters[:-1], msgspec.json.encode(fields)[1:])

    def _read(self, response: Response) -> ProviderReply:
        body = parse(response.body)
        reading = ProviderReply(
            finish=body.get("stop_reason"),
            model=body.get("model"),
            request_id=response.headers.get("request-id") or body.get("request_id") or body.get("id"),
            usage=_read_usage(as_object(body.get("usage"))),
            stated_cost=stated_cost(body, response.headers),
        )
        usage = as_object(body.get("usage"))
        reading.tier = served(usage.get("service_tier"), usage.get("speed"), usage.get("inference_geo"))
        if type(body.get("content")) is list:
            blocks = as_objects(body["content"])
            reading.answer, reading.reasoning = _text_of(blocks, "text"), _text_of(blocks, "thinking")
        if body.get("error"):
            error = as_object(body["error"])
            words = reading.error = as_text(error.get("message"))
            if response.status == 400:
                # Not every 400 is free: an answer that the output filter blocks is one too.
                if words.startswith(_NO_CREDIT):
                    reading.cause = "no_credit"
                reading.before_inference = reading.cause is not None or words.startswith("prompt is too long")
                note_rejected_setting(response.status, reading)
            elif response.status in REFUSALS:
                reading.before_inference = error.get("type") == REFUSALS[response.status]
        return reading


def check_thinking_budget(name: str, seat: Seat) -> None:
    budget = seat.reasoning.max_tokens if seat.reasoning else None
    if budget is not None and not SMALLEST_THINKING_BUDGET <= budget < seat.max_tokens:
        raise Refused(
            f"seats.{name}.reasoning: Anthropic's budget must be at least {SMALLEST_THINKING_BUDGET:,} tokens and "
            f"below `max_tokens` ({seat.max_tokens:,}), not {budget:,}."
        )


def _text_of(blocks: list[Json], kind: str) -> str:
    return "".join(as_text(block.get(kind)) for block in blocks if block.get("type") == kind)


def _read_usage(usage: Json) -> Usage | None:
    fresh, output = as_count(usage.get("input_tokens")), as_count(usage.get("output_tokens"))
    details = as_counts(
        as_object(usage.get("output_tokens_details")).get("thinking_tokens"),
        usage.get("cache_read_input_tokens"),
        usage.get("cache_creation_input_tokens"),
    )
    if fresh is None or fresh < 0 or output is None or details is None:
        return None
    thinking, cached, cache_written = details
    prompt = fresh + cached + cache_written
    return Usage(prompt, output, prompt + output, thinking, cached, cache_written)


def _supported(schema: Json) -> Json:
    kept = {keyword: value for keyword, value in schema.items() if keyword not in _UNSUPPORTED_KEYWORDS}
    for keyword in kept.keys() & {"properties", "$defs"}:
        kept[keyword] = {name: _supported(inner) for name, inner in kept[keyword].items()}
    for keyword in kept.keys() & {"anyOf", "allOf"}:
        kept[keyword] = [_supported(inner) for inner in kept[keyword]]
    if type(kept.get("items")) is dict:
        kept["items"] = _supported(kept["items"])
    return kept


ADAPTER = Anthropic
