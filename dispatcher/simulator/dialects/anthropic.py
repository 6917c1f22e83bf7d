"""Anthropic's messages, without streaming."""

from collections.abc import Mapping
from typing import ClassVar

from earmark.dispatcher.simulator.dialects.base import Declined, Dialect, Problem, Sale
from earmark.dispatcher.simulator.models import Model
from earmark.dispatcher.simulator.question import Question
from earmark.dispatcher.simulator.wire import Json, Reply, Writer


class AnthropicDialect(Dialect):
    chat_path = "/v1/messages"
    id_header = "request-id"
    errors: ClassVar[Mapping[Problem, tuple[int, str]]] = {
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
        if question.body.get("stream"):
            raise Declined(Problem.BAD_REQUEST, "The simulated Anthropic API does not stream.")
        if any(message["role"] == "system" for message in question.body["messages"]):
            raise Declined(Problem.BAD_REQUEST, "A system prompt goes in `system`, not in `messages`.")
        return limit

    def answer(self, sale: Sale, writer: Writer) -> Reply:
        generation = sale.generation
        content = [{"type": "text", "text": generation.text}]
        if generation.reasoning:
            content.insert(0, {"type": "thinking", "thinking": generation.reasoning, "signature": "simulated"})
        body: Json = {
            "id": f"msg_{sale.charge.request_id[-16:]}",
            "type": "message",
            "role": "assistant",
            "model": sale.reported_model,
            "content": content,
            "stop_reason": "max_tokens" if generation.truncated else "end_turn",
            "stop_sequence": None,
        }
        if self.reports_usage(sale):
            body["usage"] = {
                "input_tokens": generation.prompt_tokens,
                "cache_creation_input_tokens": 0,
                "cache_read_input_tokens": 0,
                "output_tokens": generation.output_tokens,
                "service_tier": "priority" if sale.route.priority else "standard",
                "output_tokens_details": {"thinking_tokens": generation.reasoning_tokens + generation.hidden_tokens},
            }
        return writer.json(200, body, {self.id_header: sale.charge.request_id})
