"""What a batch API supplies. A step is a generator, which yields each request and is sent its reply."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from enum import Enum, auto
from hashlib import sha256
from io import BytesIO
from typing import ClassVar, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct

from earmark.dispatcher.http.messages import Request, Response
from earmark.dispatcher.providers.adapter import Adapter
from earmark.dispatcher.providers.loose_json import Json, as_objects, parse
from earmark.dispatcher.providers.outcome import Outcome, one_line
from earmark.dispatcher.providers.safe_text import admit_request_id
from earmark.ledger.design import Seat
from earmark.ledger.format.content import Content
from earmark.ledger.format.events import BatchEnd, Failed, FailureCause

Result = TypeVar("Result")
Steps = Generator[Request, Response, Result]

TRANSFER_SECONDS = 1800.0
MOST_RESULT_BYTES = 2_000_000_000
SEARCHED_SECONDS = 7 * 86_400  # before a batch was opened, in case this machine's clock was wrong


class NoAnswer(Exception):
    """A request was refused, or its reply was lost or cannot be read."""

    def __init__(self, response: Response) -> None:
        self.response = response

    @property
    def may_pass(self) -> bool:
        status = self.response.status or 0
        return bool(self.response.broke) or not 300 <= status < 500 or status in (408, 409, 429)

    @property
    def nothing_was_done(self) -> bool:
        status = self.response.status or 0
        return self.response.broke == "unsent" or (400 <= status < 500 and status not in (408, 409, 499))


class NotFound(Enum):
    ABSENT = auto()  # the provider has no such batch
    NOT_YET = auto()  # one that is still running may be it
    UNPROVABLE = auto()  # one that has ended may be it, and names no line


class Progress(Struct, frozen=True):
    """A batch as its provider describes it."""

    end: BatchEnd | None  # None while it runs
    succeeded: int | None = None
    files: tuple[str, ...] = ()  # the paths of its results
    words: str = ""  # why it failed
    failed: int = 0  # lines with no reply, if they may be billed


class BatchApi(ABC):
    path: ClassVar[str]
    page_size: ClassVar[int]
    cursor: ClassVar[str]

    def __init__(self, adapter: Adapter, seat: Seat) -> None:
        self.adapter = adapter
        self._headers = adapter.chat(seat, adapter.parameters(seat, seat.max_tokens, None), b"[]").headers

    @property
    def account(self) -> bytes:
        """Tells one key from another, since a batch can be seen only with a key of its own project."""
        key = self._headers.get("x-api-key") or self._headers.get("authorization", "")
        return sha256(key.encode()).hexdigest().encode()

    @abstractmethod
    def prepare(self, tag: str, bodies: Iterable[tuple[str, bytes]]) -> Steps[Request]:
        """Does what is free and may be repeated, and gives the one request that creates the batch."""

    @abstractmethod
    def find(self, tag: str, lines: int, opened: float, others: set[str]) -> Steps[str | NotFound]:
        """Its id. `others` are batches known not to be it, and gains those that are ruled out."""

    @abstractmethod
    def outcome(self, attempt: int, line: Json) -> Outcome | None:
        """What the log should record of a line of results. None if it says nothing."""

    @abstractmethod
    def succeeded(self, line: Json) -> bool: ...

    @abstractmethod
    def _progress(self, batch: Json) -> Progress: ...

    def id_in(self, response: Response) -> str:
        if (found := admit_request_id(self._object(response).get("id"), self.adapter.scrubber)) is None:
            raise NoAnswer(response)
        return found

    def look(self, provider_id: str) -> Steps[Progress]:
        response = yield self._request("GET", f"{self.path}/{quote(provider_id)}")
        if self.id_in(response) != provider_id:
            raise NoAnswer(response)
        return self._progress(self._object(response))

    def cancel(self, provider_id: str) -> Request:
        return self._request("POST", f"{self.path}/{quote(provider_id)}/cancel")

    def results(self, progress: Progress) -> Steps[dict[str, bytes]]:
        """By `custom_id`. If one comes twice, a line that succeeded stands."""
        found: dict[str, bytes] = {}
        for path in progress.files:
            response = yield self._request("GET", path, transfer=True)
            if response.broke or response.status != 200:
                raise NoAnswer(response)
            for text in response.body.split(b"\n"):
                line = parse(text)
                if type(name := line.get("custom_id")) is str and (name not in found or self.succeeded(line)):
                    found[name] = text
        return found

    def free_failure(self, attempt: int, cause: FailureCause, words: str, status: int | None = None) -> Outcome:
        detail = Content.of(one_line(words or cause, self.adapter.scrubber))
        return Outcome(Failed(attempt, cause, free=True, status=status, detail=detail.ref), [detail])

    def describe(self, response: Response) -> str:
        words = response.detail or response.body[:8000].decode(errors="replace")
        return one_line(f"HTTP {response.status}: {words}" if response.status else words, self.adapter.scrubber)

    def _listed(self, opened: float) -> Steps[list[Json]]:
        """Newest first, back to well before `opened`."""
        listed: list[Json] = []
        after = ""
        while True:
            response = yield self._request("GET", f"{self.path}?limit={self.page_size}{after}")
            page = self._object(response)
            if type(page.get("data")) is not list:
                raise NoAnswer(response)
            batches = as_objects(page["data"])
            recent = list(self._since(batches, opened - SEARCHED_SECONDS))
            listed += recent
            if not page.get("has_more") or len(recent) < len(batches):
                return listed
            if not batches or after == (after := f"&{self.cursor}={quote(str(batches[-1].get('id')))}"):
                raise NoAnswer(response)

    def _since(self, batches: list[Json], earliest: float) -> Iterator[Json]:
        return (batch for batch in batches if (at := self._created(batch)) is None or at >= earliest)

    @abstractmethod
    def _created(self, batch: Json) -> float | None: ...

    def _request(self, method: str, path: str, body: bytes = b"", *, transfer: bool = False) -> Request:
        request = Request(
            method, self.adapter.base_url + path, self._headers, body, self.adapter.provider.timeout or 60
        )
        if transfer:
            timeout = self.adapter.provider.timeout if body else None
            return msgspec.structs.replace(
                request, timeout=timeout or TRANSFER_SECONDS, max_reply_bytes=MOST_RESULT_BYTES
            )
        return request

    def _object(self, response: Response) -> Json:
        if response.broke or not 200 <= (response.status or 0) < 300 or not (body := parse(response.body)):
            raise NoAnswer(response)
        return body


def joined(opening: bytes, parts: Iterable[bytes], closing: bytes) -> bytes:
    """Unlike `bytes.join`, this never holds the parts beside the whole."""
    whole = BytesIO()
    whole.write(opening)
    whole.writelines(parts)
    whole.write(closing)
    return whole.getvalue()


def as_response(status: int, body: object, headers: dict[str, str]) -> Response:
    """A line's reply, as it would have come from an ordinary call."""
    encoded = msgspec.json.Encoder(decimal_format="number").encode(body)
    return Response(status, {"content-type": "application/json", **headers}, encoded)
