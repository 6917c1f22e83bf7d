"""A caller's request to OpenAI's Responses API."""

from typing import Any, ClassVar, Literal

from msgspec import Struct, structs

from earmark.dispatcher.engine.gateway.fields import (
    IDENTIFYING,
    TokenLimit,
    convert,
    require_fields,
    typed_parts,
    unbounded,
)
from earmark.dispatcher.engine.gateway.relayed import EarlierReplies, Relayed, only
from earmark.dispatcher.engine.gateway.request import longest_reply, require_bounded_reasoning
from earmark.dispatcher.http.messages import Request
from earmark.dispatcher.providers import Adapter
from earmark.dispatcher.providers.adapter import MAX_BYTES
from earmark.dispatcher.providers.loose_json import Json, as_object
from earmark.dispatcher.providers.relayed import read_responses_reply
from earmark.ledger.design import Seat

# `parsed` and `parsed_arguments` are the SDK's own additions to a reply, and are taken out.
_ITEMS = {
    "message": ("role", "content", "id", "status", "phase"),
    "function_call": ("name", "arguments", "call_id", "id", "status", "namespace", "parsed_arguments"),
    "function_call_output": ("output", "call_id", "id", "status", "name"),
    "reasoning": ("id", "summary", "content", "encrypted_content", "status", "format", "signature"),
}
_PARTS = {
    "input_text": ("text", "prompt_cache_breakpoint"),
    "output_text": ("text", "annotations", "logprobs", "parsed"),
    "refusal": ("refusal",),
    "summary_text": ("text",),
    "reasoning_text": ("text",),
}
_TOOLS = {"function": ("name", "description", "parameters", "strict")}  # the provider's own tools have fees
_FROM_THE_SEAT = ("temperature", "top_p", "service_tier", "provider", "plugins")
_COUNTED = (
    *("model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls"),
    *("text", "reasoning", "truncation", "previous_response_id"),
)


class _Fields(Struct, forbid_unknown_fields=True):
    model: str
    input: str | list[Any]
    instructions: str = ""
    max_output_tokens: TokenLimit | None = None
    stream: bool = False
    stream_options: Json = {}
    previous_response_id: str | None = None
    tools: list[Any] = []
    tool_choice: str | Json = ""
    parallel_tool_calls: bool = True
    text: Json = {}
    reasoning: Json = {}
    include: list[Literal["reasoning.encrypted_content", "message.output_text.logprobs"]] = []
    temperature: float | None = None
    top_p: float | None = None
    top_logprobs: int = 0
    truncation: str = ""
    prompt_cache_options: Json = {}
    store: bool = True
    # Accepted only at values that change nothing.
    background: bool = False
    service_tier: Literal["auto", "default"] = "auto"


class Responses(Relayed):
    path = "/responses"
    kinds: ClassVar[tuple[str, ...]] = ("openai", "openrouter")
    shown = ("input", "instructions", "tools", "tool_choice", "text")
    read_reply = staticmethod(read_responses_reply)

    def _check(self) -> None:
        fields = convert({name: value for name, value in self.given.items() if name not in IDENTIFYING}, _Fields)
        self.model, self.stream, self.limit = fields.model, fields.stream, fields.max_output_tokens
        if fields.background:
            raise unbounded("a `background` response is billed after the call has ended")
        require_fields(fields.text, ("format", "verbosity"), "text")
        require_fields(fields.reasoning, ("effort", "summary", "context", "mode"), "reasoning")
        if fields.reasoning.get("mode") not in (None, "standard"):
            raise unbounded("`reasoning.mode` may only be standard")
        self.schemas = [tool.get("parameters") for _, tool, _ in typed_parts(fields.tools, _TOOLS, "tools")]
        self.schemas.append(as_object(fields.text.get("format")).get("schema"))
        self._note_caching(fields.prompt_cache_options, "prompt_cache_options")
        self._thoughts: list[Json] = []
        for kind, item, place in typed_parts(fields.input, _ITEMS, "input", untyped="message"):
            item.pop("parsed_arguments", None)
            for name in ("content", "output", "summary"):
                for _, part, inner in typed_parts(item.get(name), _PARTS, f"{place}.{name}"):
                    part.pop("parsed", None)
                    if (point := part.get("prompt_cache_breakpoint")) is not None:
                        self._note_caching(point, f"{inner}.prompt_cache_breakpoint")
                        self.pricing = "cache_5m"  # whatever its mode
            if kind == "reasoning":
                self._thoughts.append(item)
            elif all(item.get(name) is None for name in ("content", "arguments", "output")):
                raise unbounded(f"`{place}` has no content, so it stands for an item that the provider keeps")

    def _note_caching(self, given: object, place: str) -> None:
        options = require_fields(given, ("mode", "ttl", "comparison_response_id"), place)  # the last is a diagnosis
        if options.get("ttl") not in (None, "30m"):
            raise unbounded(f"`{place}.ttl` may only be 30m, since the price of a longer one is not known")
        if options.get("mode") == "explicit":
            self.pricing = "cache_5m"  # the provider's ordinary write price

    def _fields(self, own: Json, seat: Seat) -> Json:
        reasoning = self.given.get("reasoning", {})
        if reasoning.get("effort") is not None:
            require_bounded_reasoning(seat, reasoning["effort"])
        else:
            reasoning = reasoning | ({"effort": own["reasoning_effort"]} if "reasoning_effort" in own else {})
            reasoning |= own.get("reasoning", {})
        given = {name: value for name, value in self.given.items() if (name, value) != ("service_tier", "auto")}
        bounds = {"model": seat.model, "max_output_tokens": seat.max_tokens, "reasoning": reasoning or None}
        return only(own, _FROM_THE_SEAT) | given | bounds

    def _unspelt_tokens(self, seat: Seat, earlier: EarlierReplies) -> int:
        tokens = 0
        previous = self.given.get("previous_response_id")
        if previous is not None and (tokens := earlier.tokens_of(previous) or 0) == 0:
            raise unbounded("`previous_response_id` names no recent reply of this gateway; send the whole input")
        thought = 0
        for item in self._thoughts:
            encrypted = item.get("encrypted_content")
            known = earlier.tokens_of(encrypted or item.get("id"))
            if known is None and not encrypted and item.get("id"):
                raise unbounded(
                    "a reasoning item names no recent reply of this gateway; send it with its `encrypted_content`"
                )
            thought += longest_reply(seat) if known is None else known
        self.past_reasoning = earlier.reasoning_up_to(previous) + thought
        return tokens + thought

    def _finish(self, request: Request, adapter: Adapter) -> Request:
        """A stream repeats the tools and instructions in three events, and the text in four."""
        if adapter.provider.max_reply_bytes:
            return request
        repeats = 5 if self.given.get("top_logprobs") else 1
        return structs.replace(
            request, max_reply_bytes=min(repeats * request.max_reply_bytes + 3 * len(request.body), MAX_BYTES)
        )


class ResponsesCount(Responses):
    path = "/responses/input_tokens"
    kinds = ("openai",)
    only_counts = True

    def _fields(self, own: Json, seat: Seat) -> Json:
        return only(super()._fields(own, seat), _COUNTED)
