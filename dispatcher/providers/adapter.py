"""What every kind of provider supplies, and what they all share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import ClassVar

import msgspec

from earmark.dispatcher.http.messages import Request, Response, Send
from earmark.dispatcher.providers.address import ProviderAddress, ProviderDefaults, is_within
from earmark.dispatcher.providers.bills import BillRow
from earmark.dispatcher.providers.logprobs import REQUEST_FIELDS
from earmark.dispatcher.providers.lookups import look_up
from earmark.dispatcher.providers.loose_json import Json, parse
from earmark.dispatcher.providers.outcome import Outcome, ProviderReply, make_outcome, one_line
from earmark.dispatcher.providers.pricing.bounds import Bound, NoPrice
from earmark.dispatcher.providers.safe_text import Scrubber, admit_request_id
from earmark.ledger.design import Provider, Seat
from earmark.ledger.design.seats import SAMPLING
from earmark.ledger.errors import Refused
from earmark.ledger.format.events import Offer, PriceSnapshot

_HEADER_VALUE = re.compile(r"[!-~]{1,8192}")
_OPENING_ID = re.compile(rb'\s*\{\s*"id"\s*:\s*"[^"\\]*"')
_HOSTS_WITH_UNBOUNDED_REASONING = ("x.ai", "siliconflow.com", "siliconflow.cn")
_VENDORS_WITH_UNBOUNDED_REASONING = re.compile(r"\b(?:x-?ai|grok|siliconflow)(?![a-z])", re.IGNORECASE)


# The default time and size of a reply leave room for every token that may be billed.
BASE_SECONDS = 600.0  # for the provider's queue and the prompt
SECONDS_PER_TOKEN = 0.5
MAX_SECONDS = 86_400.0

BASE_BYTES = 8_000_000
BYTES_PER_TOKEN = 1_000  # a stream wraps each token in an event of a few hundred bytes
BYTES_PER_TOKEN_WITH_LOGPROBS = 4_000  # up to 20 alternatives, each spelt out byte by byte
MAX_BYTES = 900_000_000  # SQLite stores no value above 1 GB


class Adapter(ABC):
    defaults: ClassVar[ProviderDefaults]
    is_marketplace: ClassVar[bool] = False
    has_bills: ClassVar[bool] = False
    lists_settings: ClassVar[bool] = False  # its catalogue says which settings a model takes
    unsupported: ClassVar[tuple[str, ...]] = ()  # fields of a seat that this kind cannot honour

    def __init__(self, name: str, provider: Provider, address: ProviderAddress) -> None:
        self.name, self.provider = name, provider
        self.base_url, self.host, self.key_variable, self.query = address
        self.scrubber = Scrubber()
        self._credentials: dict[str, str] = {}
        self._declared_models: set[str] = set()

    def unlock(self, environ: Mapping[str, str]) -> None:
        """Read the key, if this provider has one."""
        if self.key_variable is None:
            return
        key = environ.get(self.key_variable, "").strip()
        if not key:
            raise Refused(
                f"providers.{self.name}: the environment variable {self.key_variable} is not set, or is empty. "
                f"Set it to your API key for {self.host}."
            )
        if not _HEADER_VALUE.fullmatch(key):
            raise Refused(
                f"providers.{self.name}: {self.key_variable} holds a space, a line break or another character that "
                "no API key has. Set it to the key alone."
            )
        self.scrubber, self._credentials = Scrubber(key), self._authorise(key)

    def check_seat(self, name: str, seat: Seat) -> None:
        """Refuse a seat that this provider would not run as written, or whose cost it would not bound."""
        for field in self.unsupported:
            if getattr(seat, field) not in (None, ()):
                raise Refused(f"seats.{name}.{field}: a provider of kind {self.provider.kind} has no such setting.")
        self._check_parameters(name, seat)
        unbounded = is_within(self.host, *_HOSTS_WITH_UNBOUNDED_REASONING) or (
            self.is_marketplace and _VENDORS_WITH_UNBOUNDED_REASONING.search(f"{seat.model} {seat.pin or ''}")
        )
        if unbounded and seat.reasoning_allowance is None:
            raise Refused(
                f"seats.{name}.reasoning_allowance: `max_tokens` is not known to limit the reasoning of {seat.model} "
                f"at {self.host}, and reasoning is billed. Give the most reasoning tokens to reserve for a call, or 0 "
                "for a model that does not reason."
            )

    def parameters(self, seat: Seat, max_tokens: int, schema: Json | None, logprobs: bool = False) -> bytes:
        """The JSON of a request, less its messages. A schema keeps its order, which a model follows in its answer."""
        fields = self._parameters(seat, max_tokens, schema) | (REQUEST_FIELDS if logprobs else {})
        return msgspec.json.encode({name: value for name, value in fields.items() if value is not None})

    def chat(self, seat: Seat, parameters: bytes, messages: bytes, *, in_batch: bool = False) -> Request:
        """A limit on time or size that the design gives is kept exactly."""
        self._declared_models.update((seat.model,), seat.aliases)
        thinking = seat.reasoning.max_tokens if seat.reasoning else None
        tokens = seat.max_tokens + (seat.reasoning_allowance or 0) + (thinking or 0)
        bytes_per_token = BYTES_PER_TOKEN_WITH_LOGPROBS if b'"top_logprobs"' in parameters else BYTES_PER_TOKEN
        if not in_batch and (tier := self.standard_tier(seat)) and b'"service_tier":' not in parameters:
            # It shapes no answer, so it is no part of what is frozen.
            parameters = b'%b,"service_tier":"%b"}' % (parameters[:-1], tier.encode())
        return Request(
            "POST",
            self._chat_url(seat),
            self._headers(),
            self._body(parameters, messages),
            timeout=self.provider.timeout or min(BASE_SECONDS + SECONDS_PER_TOKEN * tokens, MAX_SECONDS),
            max_reply_bytes=self.provider.max_reply_bytes or min(BASE_BYTES + bytes_per_token * tokens, MAX_BYTES),
            stream_grace=0.0 if self.provider.timeout else BASE_SECONDS,
            read_id=self._read_id,
        )

    def with_ceiling(self, request: Request, seat: Seat, prompt_bytes: int) -> Request:
        """Fits the price ceiling, if the provider enforces one, to the prompt that the call is reserved for."""
        return request

    def standard_tier(self, seat: Seat) -> str | None:
        """The `service_tier` to ask for, where an account's default could be a dearer one."""
        return None

    def _read_id(self, start: Response) -> str | None:
        """From the headers and as much of the body as has arrived."""
        if opening := _OPENING_ID.match(start.body):
            start = msgspec.structs.replace(start, body=opening[0] + b"}")
        return admit_request_id(self._read(start).request_id, self.scrubber)

    def read(self, response: Response) -> ProviderReply:
        return self._read(response)

    def outcome(self, attempt: int, response: Response, reading: ProviderReply | None = None) -> Outcome:
        """What the log should record of this response. It does not raise, whatever arrived."""
        return make_outcome(attempt, response, reading or self._read(response), self.scrubber, self._declared_models)

    def offer_request(self, seat: Seat) -> Request | None:
        """The request to make before a call, if this kind has offers to check."""
        return None

    def read_offer(self, seat: Seat, response: Response) -> Offer | None:
        """The offer that would serve a call within the seat's bounds. None means that no call may leave."""
        return None

    async def price(self, name: str, seat: Seat, send: Send) -> PriceSnapshot:
        """The highest prices that a call from this seat could meet. It needs no key."""
        try:
            bound = await self._bound(seat, send)
        except NoPrice as reason:
            raise Refused(
                f"seats.{name}.price: no price was found for {seat.model}: {reason}. Write its upper bounds in dollars "
                'a million tokens, like `price = { input = "2.00", output = "12.00" }`. A free seat says 0.'
            ) from None
        self._refuse_rejected(name, seat, bound)
        kind = self.provider.kind
        return PriceSnapshot(kind, seat.model, bound.price, bound.source, bound.pin_aliases, bound.aliases)

    async def check_in_catalogue(self, name: str, seat: Seat, send: Send) -> None:
        """For a seat with a written price, which may be frozen even if the catalogue cannot be read."""
        if self.lists_settings and any(getattr(seat, one) not in (None, ()) for one in SAMPLING):
            with suppress(NoPrice):
                self._refuse_rejected(name, seat, await self._bound(seat, send))

    def _refuse_rejected(self, name: str, seat: Seat, bound: Bound) -> None:
        if bound.rejected:
            raise Refused(
                f"seats.{name}.{bound.rejected[0]}: the catalogue at {self.host} lists no endpoint of {seat.model} "
                f"that takes {' with '.join(f'`{one}`' for one in bound.rejected)}. Take it out, or change the model."
            )

    async def fetch_bills(self, request_ids: Sequence[str], first_day: str, last_day: str, send: Send) -> list[BillRow]:
        """The rows that the provider has so far for requests made on these UTC days, perhaps among others."""
        raise Refused(
            f"providers.{self.name}: a provider of kind {self.provider.kind} has no bill for single requests. "
            "Reconcile from a file with the columns request_id and cost."
        )

    async def _bound(self, seat: Seat, send: Send) -> Bound:
        from earmark.dispatcher.providers.pricing.catalogue import library_bound

        return library_bound(self.base_url, self.host, seat.model, datetime.now(UTC).date())

    async def _fetch_catalogue(self, url: str, send: Send) -> Json:
        response = await look_up(Request("GET", url, {}), send)
        if response.broke:
            raise NoPrice(f"{self.host} could not be reached ({one_line(response.detail, self.scrubber)})")
        if response.status == 404:
            raise NoPrice(f"{self.host} lists no such model")
        if response.status != 200:
            raise NoPrice(f"the catalogue at {self.host} answered HTTP {response.status}")
        return parse(response.body)

    async def _ask_account(self, url: str, send: Send, key_is_good: bool = False) -> Response:
        """`key_is_good` says that the key has worked elsewhere, so a denial here is about its scope."""
        response = await look_up(Request("GET", url, dict(self._credentials)), send)
        if response.broke:
            raise Refused(
                f"providers.{self.name}: {self.host} could not be reached for the bill "
                f"({one_line(response.detail, self.scrubber)}). Try again later, or reconcile from a saved export."
            )
        if response.status in (401, 402, 403) and not key_is_good:
            raise Refused(
                f"providers.{self.name}: {self.host} would not show the bill (HTTP {response.status}). Check the key "
                f"in {self.key_variable or 'the variable that `api_key_env` names'}, or reconcile from a saved export."
            )
        return response

    def _authorise(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def _headers(self) -> dict[str, str]:
        return {"content-type": "application/json", **self._credentials}

    @abstractmethod
    def _check_parameters(self, name: str, seat: Seat) -> None: ...

    @abstractmethod
    def _parameters(self, seat: Seat, max_tokens: int, schema: Json | None) -> Json:
        """Fields that are None are left out."""

    @abstractmethod
    def _chat_url(self, seat: Seat) -> str: ...

    @abstractmethod
    def _body(self, parameters: bytes, messages: bytes) -> bytes: ...

    @abstractmethod
    def _read(self, response: Response) -> ProviderReply: ...
