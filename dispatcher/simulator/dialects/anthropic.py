"""Anthropic's messages, whole and streamed, with tool calls and cache writes."""

import json
from collections.abc import Iterator
from decimal import Decimal

from earmark.dispatcher.simulator.dialects.base import SHORTEST_CACHED_PROMPT, Declined, Dialect, Problem, Route, Sale
from earmark.dispatcher.simulator.dialects.openai import in_chunks
from earmark.dispatcher.simulator.generation import Generation
from earmark.dispatcher.simulator.models import Model
from earmark.dispatcher.simulator.question import Question
from earmark.dispatcher.simulator.wire import Json, Reply, Writer

_WRITE_FACTORS = {"5m": "1.25", "1h": "2"}


class AnthropicDialect(Dialect):
    chat_path = "/v1/messages"
    id_header = "request-id"
    errors = {
        Problem.BAD_REQUEST: (400, "invalid_request_error"),
        Problem.NO_KEY: (401, "authentication_error"),
        Problem.BAD_KEY: (401, "authentication_error"),
        Problem.NO_CREDIT: (402, "billing_error"),
        Problem.NO_MODEL: (404, "not_found_error"),
        Problem.NOT_FOUND: (404, "not_found_error"),
        Problem.RATE_LIMIT: (429, "rate_limit_error"),
        Problem.UPSTREAM: (500, "api_error"),
        Problem.TIMEOUT: (504, "timeout_error"),
    }

    def error_body(self, status: int, code: str, message: str, request_id: str | None) -> Json:
        return {"type": "error", "error": {"type": code, "message": message}, "request_id": request_id}

    def limit(self, question: Question, model: Model) -> int:
        limit: int | None = question.body.get("max_tokens")
        if limit is None:
            raise Declined(Problem.BAD_REQUEST, "max_tokens is required.")
        if any(message["role"] == "system" for message in question.body["messages"]):
            raise Declined(Problem.BAD_REQUEST, "A system prompt goes in `system`, not in `messages`.")
        return limit

    def route(self, question: Question, model: Model, generation: Generation, floor: int, now: float) -> Route:
        route = super().route(question, model, generation, floor, now)
        if generation.prompt_tokens >= SHORTEST_CACHED_PROMPT and (factors := list(_write_factors(question.body))):
            route.input, route.cache_written = str(Decimal(route.input) * max(factors)), True
        return route

    def error_in_200(self, sale: Sale, writer: Writer) -> Reply:
        if not sale.question.body.get("stream"):
            return super().error_in_200(sale, writer)
        error = self.error_body(529, "overloaded_error", Problem.UPSTREAM.value, sale.charge.request_id)
        return writer.named_events([next(_events(self._message(sale))), error], self.headers(sale))

    def answer(self, sale: Sale, writer: Writer) -> Reply:
        message, headers = self._message(sale), self.headers(sale)
        if sale.question.body.get("stream"):
            return writer.named_events(list(_events(message)), headers)
        return writer.json(200, message, headers)

    def _message(self, sale: Sale) -> Json:
        generation = sale.generation
        content: list[Json] = [{"type": "text", "text": generation.text}]
        unique, written = sale.charge.request_id[-16:], generation.prompt_tokens * sale.route.cache_written
        if tool := sale.question.tool_for(generation.text):
            content = [
                {"type": "tool_use", "id": f"toolu_{unique}", "name": tool, "input": json.loads(generation.text)}
            ]
        if generation.reasoning:
            content.insert(
                0, {"type": "thinking", "thinking": generation.reasoning, "signature": f"simulated-{unique}"}
            )
        body: Json = {
            "id": f"msg_{unique}",
            "type": "message",
            "role": "assistant",
            "model": sale.reported_model,
            "content": content,
            "stop_reason": "max_tokens" if generation.truncated else "tool_use" if tool else "end_turn",
            "stop_sequence": None,
        }
        if sale.reports_usage:
            body["usage"] = {
                "input_tokens": generation.prompt_tokens - written,
                "cache_creation_input_tokens": written,
                "cache_read_input_tokens": 0,
                "output_tokens": generation.output_tokens,
                "service_tier": "priority" if sale.route.priority else "standard",
                "output_tokens_details": {"thinking_tokens": generation.reasoning_tokens + generation.hidden_tokens},
            }
        return body


def _write_factors(value: object) -> Iterator[Decimal]:
    if isinstance(value, dict) and isinstance(control := value.get("cache_control"), dict):
        yield Decimal(_WRITE_FACTORS[control.get("ttl") or "5m"])
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _write_factors(member)


def _events(message: Json) -> Iterator[Json]:
    usage = message.get("usage")
    begun: Json = (
        message | {"content": [], "stop_reason": None} | ({"usage": usage | {"output_tokens": 1}} if usage else {})
    )
    yield {"type": "message_start", "message": begun}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        if block["type"] == "tool_use":
            empty: Json = {"input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": one} for one in in_chunks(json.dumps(block["input"]))
            ]
        else:
            empty = {name: "" for name in block if name != "type"}
            pieces = {name: [block[name]] if name == "signature" else in_chunks(block[name]) for name in empty}
            deltas = [{"type": f"{name}_delta", name: one} for name in empty for one in pieces[name]]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    totals = {"usage": {name: value for name, value in usage.items() if name.startswith("output")}} if usage else {}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None}} | totals
    yield {"type": "message_stop"}
