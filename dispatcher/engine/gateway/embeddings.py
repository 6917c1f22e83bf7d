"""A caller's request for embeddings, of which only the input is billed."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from earmark.dispatcher.engine.gateway.denial import Denial
from earmark.dispatcher.engine.gateway.fields import convert, unbounded
from earmark.dispatcher.engine.gateway.relayed import Relayed, only
from earmark.dispatcher.http.messages import Request
from earmark.dispatcher.providers import Adapter
from earmark.dispatcher.providers.adapter import BASE_BYTES
from earmark.dispatcher.providers.loose_json import Json
from earmark.dispatcher.providers.relayed import read_embeddings_reply
from earmark.ledger.design import Seat

MAX_INPUTS = 2048
BYTES_PER_VECTOR = 4096 * 32  # the longest on sale, as indented decimal numbers


class _Fields(Struct, forbid_unknown_fields=True):
    model: str
    input: str | Annotated[list[Any], Meta(min_length=1)]
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None
    user: str = ""


class Embeddings(Relayed):
    path = "/embeddings"
    kinds = ("openai", "openrouter")
    shown = ("input",)
    read_reply = staticmethod(read_embeddings_reply)

    def _check(self) -> None:
        fields = convert(self.given, _Fields)
        self.model, self.limit, self.pricing = fields.model, 1, "input_only"
        self._inputs = [fields.input] if type(fields.input) is str or _is_token_ids(fields.input) else fields.input
        if len(self._inputs) > MAX_INPUTS:
            raise Denial(
                400, "request_too_large", f"`input` has {len(self._inputs):,} entries; send at most {MAX_INPUTS:,}"
            )
        if not all(type(one) is str or _is_token_ids(one) for one in self._inputs):
            raise unbounded("`input` must be texts or token ids")

    def shown_text(self) -> str:
        """It is asked for only where strings are banned."""
        if not all(type(one) is str for one in self._inputs):
            raise Denial(
                400, "banned_string", "token ids cannot be searched for the design's banned strings; send text"
            )
        return super().shown_text()

    def _fields(self, own: Json, seat: Seat) -> Json:
        return self.given | only(own, ("model", "provider"))

    def _finish(self, request: Request, adapter: Adapter) -> Request:
        room = adapter.provider.max_reply_bytes or BASE_BYTES + BYTES_PER_VECTOR * len(self._inputs)
        return structs.replace(request, max_reply_bytes=room)


def _is_token_ids(value: object) -> bool:
    return type(value) is list and all(type(one) is int for one in value)
