"""A caller's chat request. Only fields that are known not to raise the price per byte or token get through."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, structs

from earmark.dispatcher.engine.gateway.denial import Denial
from earmark.dispatcher.engine.gateway.fields import IDENTIFYING, NOT_SHOWN, TokenLimit, convert, read_json, shown_text
from earmark.dispatcher.engine.gateway.schemas import chat_schemas, referenced_bytes
from earmark.dispatcher.http.messages import Request
from earmark.dispatcher.providers import Adapter
from earmark.dispatcher.providers.completions import ChatCompletions
from earmark.dispatcher.providers.loose_json import Json, as_object
from earmark.ledger.design import Design, Reasoning, Seat
from earmark.ledger.errors import Refused
from earmark.ledger.format.events import Pricing

# Passed on as they are. Whatever of them the model is shown is counted with the prompt's bytes.
_PASSED_ON = frozenset(
    (
        *("tool_choice", "parallel_tool_calls", "functions", "function_call", "response_format", "verbosity"),
        *("frequency_penalty", "presence_penalty", "repetition_penalty", "top_k", "min_p", "logit_bias"),
        *("logprobs", "top_logprobs", "store", *IDENTIFYING),
    )
)


class _Strict(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class _TextPart(_Strict, frozen=True):
    type: Literal["text"]  # an image, a sound or a file can cost far more than its bytes
    text: str


class _Function(_Strict, frozen=True):
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None


class _Tool(_Strict, frozen=True):
    type: Literal["function"]  # the provider's own tools have fees
    function: _Function


class Turn(_Strict, frozen=True):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[_TextPart] | None = None
    name: str | None = None
    tool_calls: list[Json] | None = None
    tool_call_id: str | None = None
    # What a script sends back when it appends a reply to its conversation.
    function_call: Json | None = None
    refusal: str | None = None
    annotations: list[Json] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Json] | None = None
    audio: None = None
    parsed: Any = None

    @property
    def text(self) -> str:
        return self.content if isinstance(self.content, str) else "".join(part.text for part in self.content or ())

    @property
    def hides_reasoning(self) -> bool:
        """Encrypted or signed reasoning stands for tokens that its bytes are not known to bound."""
        return any(detail.get("data") or detail.get("signature") for detail in self.reasoning_details or ())


class _StreamOptions(Struct, frozen=True):
    include_usage: bool | None = None


class _Fields(_Strict, frozen=True):
    model: str
    messages: Annotated[list[Turn], Meta(min_length=1)]
    max_tokens: TokenLimit | None = None
    max_completion_tokens: TokenLimit | None = None
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: str | tuple[str, ...] = ()
    reasoning_effort: str | None = None
    tools: list[_Tool] | None = None
    # Accepted only at values that change nothing.
    n: Literal[1] = 1
    modalities: tuple[Literal["text"], ...] = ()
    service_tier: Literal["auto", "default"] = "auto"


class Chat(Struct, frozen=True):
    fields: _Fields
    passed_on: Json

    @property
    def model(self) -> str:
        return self.fields.model

    @property
    def stream(self) -> bool:
        return self.fields.stream

    def shown_text(self) -> str:
        turns = (structs.asdict(turn) | {"content": turn.text} for turn in self.fields.messages)
        others = (value for name, value in self.passed_on.items() if name not in IDENTIFYING)
        return shown_text([*others, *turns], NOT_SHOWN)


class Purchase(Struct, frozen=True):
    """A request made concrete under the design in force."""

    seat: str
    request: Request
    prompt_bytes: int
    max_tokens: int
    pricing: Pricing = "standard"


def read_chat(body: bytes | bytearray) -> Chat:
    given = read_json(body)
    fields = convert({name: value for name, value in given.items() if name not in _PASSED_ON}, _Fields)
    # The SDK adds `parsed` and `parsed_arguments` to a reply that it parses. No provider takes them back.
    for place, turn in enumerate(fields.messages):
        if turn.parsed is not None:
            fields.messages[place] = structs.replace(turn, parsed=None)
        for call in turn.tool_calls or ():
            as_object(call.get("function")).pop("parsed_arguments", None)
    passed_on = {name: value for name, value in given.items() if name in _PASSED_ON}
    return Chat(fields, passed_on | ({"tools": given["tools"]} if fields.tools else {}))


def publishable(body: bytes) -> bytes:
    """A request as the log keeps it. Exports hold it, so it lacks the fields that name a user or an account."""
    fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    kept = {name: value for name, value in fields.items() if name not in IDENTIFYING}
    return body if len(kept) == len(fields) else msgspec.json.encode(kept)


def seat_for(design: Design, model: str) -> str:
    """A seat answers to its own name too, which tells two seats of one model apart."""
    if model in design.seats:
        return model
    for name, seat in design.seats.items():
        if model == seat.model or model in seat.aliases:
            return name
    listed = ", ".join(design.models())
    raise Denial(404, "model_not_found", f"{design.id} has no seat for the model {model[:200]!r} (it has: {listed})")


def purchase(chat: Chat, name: str, seat: Seat, adapter: Adapter) -> Purchase:
    """The adapter words the request, so the seat's model, pin and price ceiling hold whatever the caller sent."""
    fields = chat.fields
    max_tokens = min(filter(None, (fields.max_tokens, fields.max_completion_tokens, seat.max_tokens)))
    hidden_tokens = longest_reply(seat) * sum(turn.hides_reasoning for turn in fields.messages)
    try:
        seat = _with_sampling(seat, fields, max_tokens)
        adapter.check_seat(name, seat)
        parameters = adapter.parameters(seat, max_tokens, None)
        if isinstance(adapter, ChatCompletions):
            streaming = {"stream": True, "stream_options": {"include_usage": True}} if fields.stream else {}
            asks_tier = fields.service_tier == "default" and not (adapter.standard_tier(seat) or adapter.is_marketplace)
            tier = {"service_tier": "default"} if asks_tier else {}  # otherwise the adapter sends it, or has no tiers
            messages = msgspec.json.encode(fields.messages)
            more = msgspec.json.encode(chat.passed_on | streaming | tier)
            parameters = parameters if more == b"{}" else b"%b,%b" % (parameters[:-1], more[1:])
        else:
            messages, more = _plain_turns(chat, adapter), b""
        referenced = referenced_bytes(chat_schemas(chat.passed_on)) if chat.passed_on else 0
    except (Refused, msgspec.ValidationError, RecursionError) as error:
        raise Denial(400, "unsupported_parameter", str(error)) from None
    prompt_bytes = len(messages) + len(more) + referenced + hidden_tokens
    request = adapter.with_ceiling(adapter.chat(seat, parameters, messages), seat, prompt_bytes)
    return Purchase(name, request, prompt_bytes, max_tokens)


def longest_reply(seat: Seat) -> int:
    """Bounds the reasoning of a reply that this gateway does not remember."""
    return seat.max_tokens + (seat.reasoning_allowance or 0)


def _with_sampling(seat: Seat, fields: _Fields, max_tokens: int) -> Seat:
    """The seat's settings stand where the caller gives none."""
    stop = (fields.stop,) if isinstance(fields.stop, str) else fields.stop
    given: dict[str, Any] = {"temperature": fields.temperature, "top_p": fields.top_p, "seed": fields.seed}
    given["stop"] = stop or None
    if fields.reasoning_effort is not None:
        given["reasoning"] = msgspec.convert({"effort": fields.reasoning_effort}, Reasoning)
        require_bounded_reasoning(seat, fields.reasoning_effort)
    return structs.replace(seat, max_tokens=max_tokens, **{k: v for k, v in given.items() if v is not None})


def require_bounded_reasoning(seat: Seat, effort: object) -> None:
    if seat.reasoning_allowance is not None and effort != (seat.reasoning.effort if seat.reasoning else None):
        raise Refused(
            "the seat's `reasoning_allowance` bounds only its own `reasoning`; leave the reasoning effort out"
        )


def _plain_turns(chat: Chat, adapter: Adapter) -> bytes:
    """For a provider with a dialect of its own, into which only a conversation of text is translated."""
    turns = chat.fields.messages
    tools = any(turn.tool_calls or turn.function_call or turn.role in ("tool", "function") for turn in turns)
    if tools or chat.passed_on:
        what = "tool calls" if tools else f"`{min(chat.passed_on)}`"
        raise Refused(f"the gateway cannot pass {what} to a provider of kind {adapter.provider.kind}; use /v1/messages")
    return msgspec.json.encode(
        [{"role": "system" if turn.role == "developer" else turn.role, "content": turn.text} for turn in turns]
    )
