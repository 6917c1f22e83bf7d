"""OpenAI's chat completions, whole and streamed, on which OpenRouter and Surplus build."""

import re
from math import log
from typing import ClassVar

from earmark.dispatcher.simulator.dialects.base import Dialect, Problem, Sale
from earmark.dispatcher.simulator.question import Question
from earmark.dispatcher.simulator.wire import Json, Reply, Writer

CHARACTERS_A_CHUNK = 8

_TOKEN = re.compile(r"[0-9]{1,3}| ?[^\W0-9]{1,6}|.", re.DOTALL)
_NOT_RANKED = -9999.0


def in_chunks(text: str) -> list[str]:
    return [text[at : at + CHARACTERS_A_CHUNK] for at in range(0, len(text), CHARACTERS_A_CHUNK)]


class OpenAIDialect(Dialect):
    keep_alive: ClassVar[bytes] = b""
    errors = {
        Problem.BAD_REQUEST: (400, "invalid_request"),
        Problem.NO_KEY: (401, "invalid_api_key"),
        Problem.BAD_KEY: (401, "invalid_api_key"),
        Problem.NO_CREDIT: (429, "insufficient_quota"),
        Problem.NO_MODEL: (404, "model_not_found"),
        Problem.NOT_FOUND: (404, "not_found"),
        Problem.RATE_LIMIT: (429, "rate_limit_exceeded"),
        Problem.UPSTREAM: (502, "server_error"),
        Problem.TIMEOUT: (504, "timeout"),
    }

    def error_body(self, status: int, code: str, message: str, request_id: str | None) -> Json:
        kind = "server_error" if status >= 500 else code if status == 429 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def answer(self, sale: Sale, writer: Writer) -> Reply:
        if sale.question.body.get("stream"):
            return self._stream(sale, writer)
        generation = sale.generation
        message = {"role": "assistant", "content": generation.text}
        if generation.reasoning:
            message["reasoning"] = generation.reasoning
        body = self.envelope(sale, "chat.completion")
        body["choices"] = [{"index": i, "message": message, **self.finish(sale)} for i in range(generation.choices)]
        for choice in body["choices"] if sale.question.body.get("logprobs") else ():
            choice["logprobs"] = logprobs_of(sale.question, generation.text)
        if sale.reports_usage:
            body["usage"] = self.usage(sale)
        return writer.json(200, body, self.headers(sale))

    def error_in_200(self, sale: Sale, writer: Writer) -> Reply:
        if not sale.question.body.get("stream"):
            return super().error_in_200(sale, writer)
        error = self.error_body(*self.errors[Problem.UPSTREAM], Problem.UPSTREAM.value, sale.charge.request_id)
        events = [self._chunk(sale, {"role": "assistant", "content": ""}), self._chunk(sale, {}) | error]
        return writer.events(events, {self.id_header: sale.charge.request_id}, self.keep_alive)

    def envelope(self, sale: Sale, kind: str) -> Json:
        return {
            "id": f"chatcmpl-{sale.charge.request_id[-16:]}",
            "object": kind,
            "created": int(sale.charge.created),
            "model": sale.reported_model,
            "service_tier": "priority" if sale.route.priority else "default",
        }

    def finish(self, sale: Sale) -> Json:
        return {"finish_reason": "length" if sale.generation.truncated else "stop"}

    def usage(self, sale: Sale) -> Json:
        generation = sale.generation
        return {
            "prompt_tokens": generation.prompt_tokens,
            "completion_tokens": generation.output_tokens - generation.hidden_tokens,
            "total_tokens": generation.prompt_tokens + generation.output_tokens,
            "prompt_tokens_details": {"cached_tokens": sale.route.cached_tokens, "cache_write_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": generation.reasoning_tokens},
        }

    def streams_usage(self, sale: Sale) -> bool:
        options = sale.question.body.get("stream_options")
        return isinstance(options, dict) and bool(options.get("include_usage"))

    def _stream(self, sale: Sale, writer: Writer) -> Reply:
        text = sale.generation.text
        deltas = [{"role": "assistant", "content": ""}]
        if sale.generation.reasoning:
            deltas.append({"reasoning": sale.generation.reasoning})
        deltas += [{"content": piece} for piece in in_chunks(text)]
        events = [*(self._chunk(sale, delta) for delta in deltas), self._chunk(sale, {}, self.finish(sale))]
        if sale.reports_usage and self.streams_usage(sale):
            events.append(self._chunk(sale, {}) | {"choices": [], "usage": self.usage(sale)})
        return writer.events(events, self.headers(sale), self.keep_alive)

    def _chunk(self, sale: Sale, delta: Json, finish: Json | None = None) -> Json:
        choice = {"delta": delta, **(finish or {"finish_reason": None})}
        choices = [{"index": index, **choice} for index in range(sale.generation.choices)]
        return self.envelope(sale, "chat.completion.chunk") | {"choices": choices}


def logprobs_of(question: Question, text: str) -> Json:
    """A number was the likeliest choice, and its neighbours share most of the rest."""
    random, most = question.random_for("logprobs"), question.body.get("top_logprobs") or 0
    content = []
    for token in _TOKEN.findall(text):
        choices = {token: 0.0}
        if token.isascii() and token.isdigit():
            number, below, above = int(token), random.uniform(0.01, 0.15), random.uniform(0.01, 0.15)
            choices = {token: log(0.99 - below - above), str(number + 1): log(above), str(number - 1): log(below)}
            choices |= {str(number + 10): log(1e-7), "The": _NOT_RANKED}
        entries = [{"token": one, "logprob": value, "bytes": list(one.encode())} for one, value in choices.items()]
        content.append(entries[0] | {"top_logprobs": entries[:most]})
    return {"content": content}
