"""A request that goes to its provider in the caller's own API, untranslated, within the seat's bounds."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from hashlib import blake2b
from typing import ClassVar

import msgspec
from msgspec import structs

from earmark.dispatcher.engine.gateway.denial import NOT_TO_BE_RETRIED, Denial
from earmark.dispatcher.engine.gateway.fields import NOT_SHOWN_OF_ITEMS, read_json, shown_text
from earmark.dispatcher.engine.gateway.request import Purchase
from earmark.dispatcher.engine.gateway.schemas import referenced_bytes
from earmark.dispatcher.http.messages import Request, Response
from earmark.dispatcher.providers import Adapter
from earmark.dispatcher.providers.loose_json import Json, as_count, parse
from earmark.dispatcher.providers.outcome import one_line
from earmark.dispatcher.providers.relayed import RelayedReply
from earmark.ledger.design import Seat
from earmark.ledger.errors import Refused
from earmark.ledger.format.events import Pricing

MAX_REMEMBERED = 50_000

_CHAT_PATHS = ("/chat/completions", "/messages")


class EarlierReplies:
    """How many tokens an id or a piece of encrypted reasoning stands for, going by the reply that it came in."""

    def __init__(self) -> None:
        self._tokens: OrderedDict[bytes, int] = OrderedDict()

    def remember(self, reply: RelayedReply, past_reasoning: int = 0) -> None:
        """A provider may leave earlier turns' reasoning out of one prompt, and bill it in the next."""
        if (usage := reply.reading.usage) is None or usage.prompt <= 0 or usage.completion <= 0:
            return
        output = max(usage.completion, usage.total - usage.prompt, usage.reasoning)
        sizes = [(name, output) for name in reply.reasoning_ids]
        if reply.response_id:
            sizes.append((reply.response_id, usage.prompt + output + past_reasoning))
            sizes.append((f"reasoning up to {reply.response_id}", past_reasoning + usage.reasoning))
        for name, tokens in sizes:
            if name and type(name) is str:
                self._tokens[_digest(name)] = max(tokens, self.tokens_of(name) or 0)
        while len(self._tokens) > MAX_REMEMBERED:
            self._tokens.popitem(last=False)

    def reasoning_up_to(self, response_id: object) -> int:
        return self.tokens_of(f"reasoning up to {response_id}") or 0

    def tokens_of(self, name: object) -> int | None:
        return self._tokens.get(_digest(name)) if type(name) is str else None


def _digest(name: str) -> bytes:
    return blake2b(name.encode(errors="surrogatepass"), digest_size=16).digest()


class Relayed(ABC):
    """Making one checks the caller's body, and raises Denial."""

    path: ClassVar[str]
    kinds: ClassVar[tuple[str, ...]]  # of the providers that speak it
    shown: ClassVar[tuple[str, ...]]  # the fields that the model may see
    read_reply: ClassVar["staticmethod[[Adapter, Response], RelayedReply]"]
    only_counts: ClassVar[bool] = False  # it asks for a count of tokens, and buys nothing

    def __init__(self, body: bytes | bytearray) -> None:
        self.given = read_json(body)
        self.model = ""
        self.stream = False
        self.limit: int | None = None  # the caller's, on output tokens
        self.pricing: Pricing = "standard"
        self.past_reasoning = 0  # tokens in the conversation that it continues, which its usage may leave out
        self.schemas: list[object] = []
        self._check()

    @abstractmethod
    def _check(self) -> None:
        """Refuse what cannot be bounded, and fill in the attributes."""

    @abstractmethod
    def _fields(self, own: Json, seat: Seat) -> Json:
        """What to send. `own` is a chat as the adapter words it, with the seat's model, tier, pin and ceilings."""

    def _unspelt_tokens(self, seat: Seat, earlier: EarlierReplies) -> int:
        """Input that the request stands for and does not spell out."""
        return 0

    def _finish(self, request: Request, adapter: Adapter) -> Request:
        return request

    def shown_text(self) -> str:
        return shown_text((self.given.get(name) for name in self.shown), NOT_SHOWN_OF_ITEMS)

    def purchase(self, name: str, seat: Seat, adapter: Adapter, earlier: EarlierReplies) -> Purchase:
        if (kind := adapter.provider.kind) not in self.kinds:
            instead = "/v1/messages" if kind == "anthropic" else "/v1/chat/completions"
            raise Denial(
                400,
                "wrong_api",
                f"seat {name} is at a provider of kind {kind}, and the gateway relays /v1{self.path} only to "
                f"{' or '.join(self.kinds)}. It does not translate between APIs: call {instead}, or name another seat",
            )
        held = structs.replace(seat, max_tokens=min(self.limit or seat.max_tokens, seat.max_tokens))
        try:
            chat = adapter.chat(held, adapter.parameters(held, held.max_tokens, None), b"[]")
            fields = self._fields(msgspec.json.decode(chat.body), held)
            body = msgspec.json.encode({field: value for field, value in fields.items() if value is not None})
            prompt_bytes = len(body) + referenced_bytes(self.schemas) + self._unspelt_tokens(seat, earlier)
        except (Refused, RecursionError) as error:
            raise Denial(400, "unsupported_parameter", str(error)) from None
        read_id = None if self.only_counts else chat.read_id
        request = structs.replace(chat, url=self._url(chat.url), body=body, read_id=read_id)
        request = adapter.with_ceiling(request, seat, prompt_bytes)
        return Purchase(name, self._finish(request, adapter), prompt_bytes, held.max_tokens, self.pricing)

    def _url(self, chat_url: str) -> str:
        address, mark, query = chat_url.partition("?")
        base = next(address.removesuffix(path) for path in _CHAT_PATHS if address.endswith(path))
        return f"{base}{self.path}{mark}{query}"


def only(fields: Json, names: tuple[str, ...]) -> Json:
    return {name: value for name, value in fields.items() if name in names}


def token_count(adapter: Adapter, response: Response) -> bytes | Denial:
    """What the caller is told of the provider's count."""
    status = None if response.broke else response.status
    if status == 200 and as_count(parse(response.body).get("input_tokens")) is not None:
        return adapter.scrubber.scrub(response.body)
    if status in (400, 413, 422):  # its other errors may hold account data
        said = one_line(adapter.read(response).error or "", adapter.scrubber)
        return Denial(400, "count_failed", f"the provider would not count the tokens ({said})")
    passing = status is None or status == 429 or status >= 500
    why = f"the provider gave no token count ({response.broke or f'HTTP {status}'})"
    return Denial(502 if passing else NOT_TO_BE_RETRIED, "count_failed", why, retry=passing)
