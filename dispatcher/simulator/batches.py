"""OpenAI's and Anthropic's batch APIs. A batch's lines are sold, at half price, when it is first seen to have ended."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Literal

import msgspec

from earmark.dispatcher.simulator.dialects.base import Declined, Problem
from earmark.dispatcher.simulator.wire import Delivery, Json, Reply, Request, Writer, encode

End = Literal["completed", "expired", "cancelled", "failed"]
MOST_LINES = {"openai": 50_000, "anthropic": 100_000}
MOST_BYTES = {"openai": 200_000_000, "anthropic": 256_000_000}

_CUSTOM_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True)
class BatchFate:
    """What becomes of one batch."""

    seconds: float = 0.0  # until it ends
    end: End = "completed"  # only OpenAI's can fail
    share_run: float = 0.5  # of its lines, if it expires or is cancelled
    lost_lines: int = 0  # that are billed, and missing from its results
    error_code: str = "invalid_request"  # if it fails
    create: Delivery = Delivery.WHOLE  # of the reply to the request that creates it
    unlisted_seconds: float = 0.0


@dataclass
class SimulatedBatch:
    id: str
    kind: str
    key: str
    lines: dict[str, Json]  # request bodies by custom id
    fate: BatchFate
    created: float
    metadata: Json | None = None
    cancelling: bool = False
    end: End | None = None
    results: dict[str, tuple[int, str, Json]] = field(default_factory=dict)  # status, request id and body of those run
    bill: int = 0


SellLine = Callable[[SimulatedBatch, str, Writer], Reply]


class Batches:
    def __init__(self, sell: SellLine, fate: Callable[[int], BatchFate], clock: Callable[[], float]) -> None:
        """`fate` is given the batch's number, from 1."""
        self.created: list[SimulatedBatch] = []
        self._files: dict[str, bytes] = {}
        self._sell, self._fate, self._clock = sell, fate, clock

    def handle(self, request: Request, kind: str, path: str, writer: Writer, unique: str) -> Reply:
        parts = path.removeprefix("/v1/messages" if kind == "anthropic" else "/v1").split("/")[1:]
        match request.method, kind, parts:
            case "POST", "openai", ["files"]:
                self._files[name := f"file-{unique}"] = _uploaded(request)
                return writer.json(200, {"id": name, "object": "file", "purpose": "batch"})
            case "POST", _, ["batches"]:
                batch = self._create(request, kind, unique)
                return replace(writer.json(200, _described(batch)), delivery=batch.fate.create)
            case "GET", _, ["batches"]:
                return writer.json(200, self._page(request, kind, writer))
            case "GET", _, ["batches", name]:
                return writer.json(200, _described(self._find(request, name, writer)))
            case "POST", _, ["batches", name, "cancel"]:
                batch = self._find(request, name, writer)
                batch.cancelling = batch.end is None
                return writer.json(200, _described(batch))
            case "GET", "anthropic", ["batches", name, "results"] if (batch := self._find(request, name, writer)).end:
                return _lines(writer, [_anthropic_line(batch, line) for line in _delivered(batch)])
            case "GET", "openai", ["files", name, "content"] if name.startswith(("file-output-", "file-errors-")):
                _, file, name = name.split("-", 2)
                batch = self._find(request, name, writer)
                wanted = (line for line in _delivered(batch) if _succeeded(batch, line) == (file == "output"))
                return _lines(writer, [_openai_line(batch, line) for line in wanted])
        raise Declined(Problem.NOT_FOUND)

    def end_all(self) -> None:
        """As a day's wait would, so that the bill is whole."""
        for batch in self.created:
            if batch.end is None:
                self._end(batch, Writer())

    def _create(self, request: Request, kind: str, unique: str) -> SimulatedBatch:
        try:
            body = msgspec.json.decode(request.body)
            if kind == "openai":
                data = self._files[body["input_file_id"]]
                items = [msgspec.json.decode(line) for line in data.splitlines()]
                valid = body["completion_window"] == "24h" and all(one["url"] == body["endpoint"] for one in items)
            else:
                data, items = request.body, body["requests"]
                valid = not any({"stream", "speed"} & one["params"].keys() for one in items)
            lines = {one["custom_id"]: one["body" if kind == "openai" else "params"] for one in items}
            valid = valid and len(lines) == len(items) and all(map(_CUSTOM_ID.fullmatch, lines))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Declined(Problem.BAD_REQUEST, f"The batch is not valid: {error!r}") from error
        if not valid or not 0 < len(lines) <= MOST_LINES[kind] or len(data) > MOST_BYTES[kind]:
            raise Declined(Problem.BAD_REQUEST, "The batch is not valid, or is too large.")
        name, fate = f"{'batch' if kind == 'openai' else 'msgbatch'}_{unique}", self._fate(len(self.created) + 1)
        self.created.append(SimulatedBatch(name, kind, request.key, lines, fate, self._clock(), body.get("metadata")))
        return self.created[-1]

    def _find(self, request: Request, name: str, writer: Writer) -> SimulatedBatch:
        """Each key is a project of its own."""
        for batch in self.created:
            if (batch.id, batch.key) == (name, request.key):
                return self._brought_up_to_date(batch, writer)
        raise Declined(Problem.NOT_FOUND)

    def _page(self, request: Request, kind: str, writer: Writer) -> Json:
        own = (one for one in reversed(self.created) if (one.kind, one.key) == (kind, request.key))
        listed = [one for one in own if self._clock() >= one.created + one.fate.unlisted_seconds]
        if after := request.query.get("after" if kind == "openai" else "after_id"):
            listed = listed[[one.id for one in listed].index(after) + 1 :]
        page = listed[: int(request.query.get("limit", 20))]
        described = [_described(self._brought_up_to_date(one, writer)) for one in page]
        return {"data": described, "has_more": len(listed) > len(page), "last_id": page[-1].id if page else None}

    def _brought_up_to_date(self, batch: SimulatedBatch, writer: Writer) -> SimulatedBatch:
        if batch.end is None and (batch.cancelling or self._clock() >= batch.created + batch.fate.seconds):
            self._end(batch, writer)
        return batch

    def _end(self, batch: SimulatedBatch, writer: Writer) -> None:
        end = "cancelled" if batch.cancelling else batch.fate.end
        batch.end = "completed" if end == "failed" and batch.kind == "anthropic" else end
        share = {"completed": 1, "failed": 0}.get(batch.end, batch.fate.share_run)
        for line in list(batch.lines)[: int(len(batch.lines) * share)]:
            reply = self._sell(batch, line, writer)
            request_id = reply.headers.get("x-request-id", "")
            batch.results[line] = reply.status, request_id, msgspec.json.decode(reply.body)
            batch.bill += reply.charge.nanos if reply.charge else 0


def _uploaded(request: Request) -> bytes:
    boundary = request.headers.get("content-type", "").partition("boundary=")[2].strip('"').encode()
    parts = (part.partition(b"\r\n\r\n") for part in (b"\r\n" + request.body).split(b"\r\n--" + boundary))
    fields = {name[1]: value for head, _, value in parts if (name := re.search(rb' name="(\w+)"', head))}
    if not boundary or fields.get(b"purpose") != b"batch" or b"file" not in fields:
        raise Declined(Problem.BAD_REQUEST, "Upload a `file` with the `purpose` batch.")
    return fields[b"file"]


def _succeeded(batch: SimulatedBatch, line: str) -> bool:
    return line in batch.results and batch.results[line][0] == 200


def _delivered(batch: SimulatedBatch) -> list[str]:
    """In another order than they were sent in."""
    lost = list(batch.results)[: batch.fate.lost_lines]
    return [] if batch.end in (None, "failed") else [line for line in reversed(batch.lines) if line not in lost]


def _lines(writer: Writer, lines: list[Json]) -> Reply:
    return writer.raw(200, "application/jsonl", b"".join(encode(line) + b"\n" for line in lines))


def _openai_line(batch: SimulatedBatch, line: str) -> Json:
    if line not in batch.results:
        error = {"code": f"batch_{batch.end}", "message": "This request was not run before the batch ended."}
        return {"custom_id": line, "response": None, "error": error}
    status, request_id, body = batch.results[line]
    response = {"status_code": status, "request_id": request_id, "body": body}
    return {"custom_id": line, "response": response, "error": None}


def _anthropic_line(batch: SimulatedBatch, line: str) -> Json:
    if line not in batch.results:
        return {"custom_id": line, "result": {"type": "expired" if batch.end == "expired" else "canceled"}}
    status, _, body = batch.results[line]
    result = {"type": "succeeded", "message": body} if status == 200 else {"type": "errored", "error": body}
    return {"custom_id": line, "result": result}


def _described(batch: SimulatedBatch) -> Json:
    total, end = len(batch.lines), batch.end
    succeeded = sum(_succeeded(batch, line) for line in batch.results)
    if batch.kind == "anthropic":
        counts = {"processing": 0 if end else total, "succeeded": succeeded, "errored": len(batch.results) - succeeded}
        for name, cause in (("canceled", "cancelled"), ("expired", "expired")):
            counts[name] = total - len(batch.results) if end == cause else 0
        return {
            "id": batch.id,
            "type": "message_batch",
            "processing_status": "ended" if end else "canceling" if batch.cancelling else "in_progress",
            "request_counts": counts,
            "created_at": datetime.fromtimestamp(batch.created, UTC).isoformat().replace("+00:00", "Z"),
        }
    failure = {"data": [{"code": batch.fate.error_code, "message": "The batch did not pass validation."}]}
    return {
        "id": batch.id,
        "object": "batch",
        "status": end or ("cancelling" if batch.cancelling else "in_progress"),
        "created_at": int(batch.created),
        "metadata": batch.metadata,
        "errors": failure if end == "failed" else None,
        "request_counts": {"total": total, "completed": succeeded, "failed": total - succeeded if end else 0},
        "output_file_id": f"file-output-{batch.id}" if succeeded else None,
        "error_file_id": f"file-errors-{batch.id}" if end not in (None, "failed") and succeeded < total else None,
    }
