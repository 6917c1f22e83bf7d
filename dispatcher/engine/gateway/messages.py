"""A caller's request to Anthropic's Messages API."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from earmark.dispatcher.engine.gateway.fields import TokenLimit, convert, require_fields, typed_parts, unbounded
from earmark.dispatcher.engine.gateway.relayed import EarlierReplies, Relayed, only
from earmark.dispatcher.engine.gateway.request import longest_reply, require_bounded_reasoning
from earmark.dispatcher.http.messages import Request
from earmark.dispatcher.providers import Adapter
from earmark.dispatcher.providers.loose_json import Json, as_count, as_object
from earmark.dispatcher.providers.relayed import read_messages_reply
from earmark.ledger.design import Seat
from earmark.ledger.errors import Refused

_TEXT = {"text": ("text", "cache_control", "citations", "parsed_output")}  # the last is the SDK's, and is taken out
_BLOCKS = _TEXT | {
    "tool_use": ("id", "name", "input", "caller", "cache_control"),
    "tool_result": ("tool_use_id", "content", "is_error", "cache_control"),
    "thinking": ("thinking", "signature"),
    "redacted_thinking": ("data",),
}
_TOOLS = {  # Anthropic's own tools have fees, or prompts that the request does not hold
    "custom": (
        "name",
        "description",
        "input_schema",
        "input_examples",
        "strict",
        "eager_input_streaming",
        "cache_control",
    )
}
# Other betas are dropped, since one may change the price.
_BETAS = (
    *("structured-outputs-", "fine-grained-tool-streaming-", "interleaved-thinking-", "token-counting-"),
    *("prompt-caching-", "extended-cache-ttl-", "effort-"),
)
_COUNTED = ("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config", "cache_control")


class _Fields(Struct, forbid_unknown_fields=True):
    model: str
    messages: Annotated[list[Any], Meta(min_length=1)]
    max_tokens: TokenLimit | None = None
    system: str | list[Any] = ""
    stream: bool = False
    tools: list[Any] = []
    tool_choice: Json = {}
    thinking: Json = {}
    output_config: Json = {}
    output_format: Json = {}
    cache_control: Json | None = None
    stop_sequences: list[str] = []
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    metadata: Json = {}
    # Accepted only at values that change nothing.
    service_tier: Literal["auto", "standard_only"] = "auto"
    speed: Literal["standard"] = "standard"
    inference_geo: Literal["global"] = "global"


class Messages(Relayed):
    path = "/messages"
    kinds = ("anthropic",)
    shown = ("messages", "system", "tools", "tool_choice", "output_config", "output_format")
    read_reply = staticmethod(read_messages_reply)

    def _check(self) -> None:
        fields = convert(self.given, _Fields)
        self.model, self.stream, self.limit = fields.model, fields.stream, fields.max_tokens
        self._betas = ""
        require_fields(fields.thinking, ("type", "budget_tokens", "display"), "thinking")
        require_fields(fields.output_config, ("effort", "format"), "output_config")
        tools = [tool for _, tool, _ in typed_parts(fields.tools, _TOOLS, "tools", untyped="custom")]
        formats = fields.output_format, as_object(fields.output_config.get("format"))
        self.schemas = [*(tool.get("input_schema") for tool in tools), *(one.get("schema") for one in formats)]
        blocks = [block for _, block, _ in typed_parts(fields.system, _TEXT, "system")]
        for number, turn in enumerate(fields.messages):
            content = require_fields(turn, ("role", "content"), f"messages[{number}]").get("content")
            for _, block, place in typed_parts(content, _BLOCKS, f"messages[{number}].content"):
                blocks += [block, *(one for _, one, _ in typed_parts(block.get("content"), _TEXT, f"{place}.content"))]
        for holder in (self.given, *tools, *blocks):
            holder.pop("parsed_output", None)
            if holder.get("cache_control") is not None:
                self._note_cache_write(holder["cache_control"])
        self._thoughts = [one.get("signature") or one.get("data") for one in blocks if one["type"].endswith("thinking")]

    def _note_cache_write(self, control: object) -> None:
        lifetime = require_fields(control, ("type", "ttl"), "cache_control").get("ttl")
        if lifetime not in (None, "5m", "1h"):
            raise unbounded("`cache_control.ttl` may only be 5m or 1h")
        self.pricing = "cache_1h" if lifetime == "1h" or self.pricing == "cache_1h" else "cache_5m"

    def ask_for_betas(self, header: str) -> None:
        names = (name.strip() for name in header.split(","))
        self._betas = ",".join(name for name in names if name.startswith(_BETAS) and name.isascii())

    def _fields(self, own: Json, seat: Seat) -> Json:
        given = self.given
        if (effort := given.get("output_config", {}).get("effort")) is not None:
            require_bounded_reasoning(seat, effort)
        if given.keys() & {"temperature", "top_p"}:  # several models reject the two together
            own = own | {"temperature": None, "top_p": None}
        output = own.get("output_config", {}) | given.get("output_config", {})
        bounds = only(own, ("model", "max_tokens", "service_tier")) | {"output_config": output or None}
        fields = own | given | bounds
        budget = as_count(as_object(fields.get("thinking")).get("budget_tokens"))
        if budget is not None and budget >= seat.max_tokens:
            raise Refused(
                f"a thinking budget of {budget:,} tokens does not fit in the limit of {seat.max_tokens:,}, which is "
                "the lower of the request's and the seat's `max_tokens`. Lower the budget, or raise that limit"
            )
        return fields

    def _unspelt_tokens(self, seat: Seat, earlier: EarlierReplies) -> int:
        return sum(earlier.tokens_of(thought) or longest_reply(seat) for thought in self._thoughts)

    def _finish(self, request: Request, adapter: Adapter) -> Request:
        betas = {"anthropic-beta": self._betas} if self._betas else {}
        return structs.replace(request, headers=request.headers | betas)


class MessagesCount(Messages):
    path = "/messages/count_tokens"
    only_counts = True

    def _fields(self, own: Json, seat: Seat) -> Json:
        return only(own | self.given | {"model": seat.model}, _COUNTED)
