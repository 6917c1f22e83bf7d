"""OpenAI's chat completions, which most providers speak with differences of their own."""

import json
from abc import abstractmethod

from msgspec import structs

from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.providers.adapter import Adapter
from earmark.dispatcher.providers.address import is_within
from earmark.dispatcher.providers.loose_json import Json, as_count, as_counts, as_object, as_objects, as_text, parse
from earmark.dispatcher.providers.outcome import ProviderReply, stated_cost
from earmark.dispatcher.providers.rejections import note_rejected_setting
from earmark.dispatcher.providers.stream import join_stream
from earmark.dispatcher.providers.tiers import served
from earmark.ledger.design import Seat
from earmark.ledger.errors import Refused
from earmark.ledger.format.events import Usage

REFUSAL_STATUSES = (401, 402, 429)
SHORTEST_CACHED_PROMPT = 1024


class ChatCompletions(Adapter):
    def _check_parameters(self, name: str, seat: Seat) -> None:
        if seat.reasoning and seat.reasoning.max_tokens:
            raise Refused(
                f"seats.{name}.reasoning: a provider of kind {self.provider.kind} takes no token budget for "
                'reasoning. Write `reasoning = { effort = "low" }`, or another effort.'
            )

    def _parameters(self, seat: Seat, max_tokens: int, schema: Json | None) -> Json:
        structured = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}
        return {
            "model": seat.model,
            self.provider.limit_field or self._limit_field(): max_tokens,
            "temperature": seat.temperature,
            "top_p": seat.top_p,
            "seed": seat.seed,
            "stop": seat.stop or None,
            "reasoning_effort": seat.reasoning.effort if seat.reasoning else None,
            "response_format": None if schema is None else structured,
        }

    def _limit_field(self) -> str:
        """Servers that ignore the newer name would run with no limit, while the few that reject the older say so."""
        return "max_tokens"

    def _chat_url(self, seat: Seat) -> str:
        return f"{self.base_url}/chat/completions{self.query}"

    def _body(self, parameters: bytes, messages: bytes) -> bytes:
        return b'%b,"messages":%b}' % (parameters[:-1], messages)

    def _read(self, response: Response) -> ProviderReply:
        streamed = response.headers.get("content-type", "").lower().startswith("text/event-stream")
        if streamed and not response.body.lstrip().startswith(b"{"):
            body, finished = join_stream(response.body)
            reading = _read_completion(body, response)
            reading.joined_stream = _encode_stream(body)
            if not finished and reading.error is None and response.status == 200:
                reading.cause = "cut"
                body.pop("usage", None)  # a running total is not the bill
        else:
            body = parse(response.body)
            reading = _read_completion(body, response)
        usage = reading.usage
        if usage and not _counts_reasoning(usage) and (reading.reasoning or self._may_hide_reasoning(reading.model)):
            reading.usage = structs.replace(usage, uncounted_reasoning=True)
        self._read_dialect(response, body, reading)
        if reading.error is not None:
            note_rejected_setting(response.status, reading)
        return reading

    def _may_hide_reasoning(self, model: object) -> bool:
        """Gemini reasons by default, and through a reseller that can leave no text and no count. Google shows it."""
        names = as_text(model) or " ".join(self._declared_models)
        return "gemini" in names.lower() and not is_within(self.host, "googleapis.com")

    @abstractmethod
    def _read_dialect(self, response: Response, body: Json, reading: ProviderReply) -> None:
        """Fill in the request id and the cost, and recognise refusals."""


def error_code(body: Json) -> str:
    error = as_object(body.get("error"))
    return as_text(error.get("code")) or as_text(error.get("type"))


def _read_completion(body: Json, response: Response) -> ProviderReply:
    choices = body.get("choices")
    choice = as_object(choices[0]) if type(choices) is list and choices else {}
    reading = ProviderReply(
        finish=choice.get("finish_reason") or choice.get("native_finish_reason"),
        model=body.get("model"),
        provider=body.get("provider"),
        stated_cost=stated_cost(body, response.headers),
    )
    if logprobs := choice.get("logprobs"):
        reading.logprobs = as_objects(as_object(logprobs).get("content"))
    message = choice.get("message")
    if type(message) is dict:
        reading.reasoning = as_text(message.get("reasoning")) or as_text(message.get("reasoning_content"))
        content = message.get("content")
        if content is None or type(content) is str:
            reading.answer = content or ""
        elif type(content) is list:
            reading.answer = "".join(
                as_text(part.get("text")) for part in as_objects(content) if part.get("type") == "text"
            )
        if not reading.answer and (words := _refusal(message)):
            reading.answer, reading.finish = words, "refused"
    usage = as_object(body.get("usage"))
    reading.usage = _read_usage(usage)
    tier = body.get("service_tier") or usage.get("service_tier")
    reading.tier = served(tier, usage.get("speed"), usage.get("inference_geo"))
    error = body.get("error") or choice.get("error")
    if not error and response.status in (400, 422):  # Mistral and vLLM have no `error` object
        error = body.get("message") or body.get("detail")
        error = error and (as_text(error) or repr(error))
    if error or reading.finish == "error":
        reading.error = _error_words(error)
    return reading


def _refusal(message: Json) -> str:
    parts = (as_text(part.get("refusal")) for part in as_objects(message.get("content")))
    return as_text(message.get("refusal")) or "".join(parts)


def _read_usage(usage: Json) -> Usage | None:
    prompt, completion = as_count(usage.get("prompt_tokens")), as_count(usage.get("completion_tokens"))
    of_prompt = as_object(usage.get("prompt_tokens_details"))
    details = as_counts(
        usage.get("total_tokens"),
        as_object(usage.get("completion_tokens_details")).get("reasoning_tokens", usage.get("reasoning_tokens")),
        of_prompt.get("cached_tokens", usage.get("prompt_cache_hit_tokens")),
        of_prompt.get("cache_write_tokens"),
    )
    if prompt is None or completion is None or details is None:
        return None
    total, reasoning, cached, cache_written = details
    unsaid = prompt >= SHORTEST_CACHED_PROMPT and of_prompt.get("cache_write_tokens") is None
    return Usage(prompt, completion, total, reasoning, cached, cache_written, uncounted_cache_writes=unsaid)


def _counts_reasoning(usage: Usage) -> bool:
    return bool(usage.reasoning) or usage.total > usage.prompt + usage.completion


def _error_words(error: object) -> str:
    fields = as_object(error)
    # OpenRouter's own message may only say that the provider failed, with the provider's words beside it.
    words = (as_text(error), as_text(fields.get("message")), as_text(as_object(fields.get("metadata")).get("raw")))
    return ": ".join(filter(None, words))


def _encode_stream(completion: Json) -> bytes:
    try:
        return json.dumps(completion, default=str).encode()
    except (RecursionError, ValueError):
        return json.dumps(completion["choices"][0]["message"]).encode()
