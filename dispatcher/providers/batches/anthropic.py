"""Anthropic's message batches. They carry no metadata, so only the ids in its results prove whose a batch is."""

from collections.abc import Iterable
from datetime import datetime
from urllib.parse import quote

from earmark.dispatcher.http.messages import Request
from earmark.dispatcher.providers.batches.api import BatchApi, NotFound, Progress, Steps, as_response, joined
from earmark.dispatcher.providers.loose_json import Json, as_count, as_object, as_text
from earmark.dispatcher.providers.outcome import Outcome
from earmark.dispatcher.providers.safe_text import admit_request_id
from earmark.ledger.format.events import BatchEnd, FailureCause

_COUNTS = ("processing", "succeeded", "errored", "canceled", "expired")
_NEVER_RUN: dict[str, FailureCause] = {"expired": "expired", "canceled": "cancelled"}
_ERRORS: dict[str, FailureCause] = {
    "invalid_request_error": "rejected",
    "request_too_large": "rejected",
    "authentication_error": "bad_key",
    "permission_error": "bad_key",
    "billing_error": "no_credit",
    "not_found_error": "no_route",
    "rate_limit_error": "rate_limited",
}


class AnthropicBatches(BatchApi):
    path = "/messages/batches"
    page_size = 1000
    cursor = "after_id"

    def prepare(self, tag: str, bodies: Iterable[tuple[str, bytes]]) -> Steps[Request]:
        yield from ()
        items = (
            b'%b{"custom_id":"%b","params":%b}' % (b"," if number else b"", name.encode(), body)
            for number, (name, body) in enumerate(bodies)
        )
        return self._request("POST", self.path, joined(b'{"requests":[', items, b"]}"), transfer=True)

    def find(self, tag: str, lines: int, opened: float, others: set[str]) -> Steps[str | NotFound]:
        found = NotFound.ABSENT
        for batch in (yield from self._listed(opened)):
            name, counts = as_text(batch.get("id")), as_object(batch.get("request_counts"))
            size = sum(as_count(counts.get(key)) or 0 for key in _COUNTS)
            if name in others or size not in (0, lines):
                continue
            progress = self._progress(batch)
            results = (yield from self.results(progress)) if progress.end else {}
            if any(line.startswith(tag) for line in results):
                return admit_request_id(name, self.adapter.scrubber) or NotFound.UNPROVABLE
            if results:
                others.add(name)
            elif found is not NotFound.NOT_YET:
                found = NotFound.UNPROVABLE if progress.end else NotFound.NOT_YET
        return found

    def succeeded(self, line: Json) -> bool:
        return as_object(line.get("result")).get("type") == "succeeded"

    def outcome(self, attempt: int, line: Json) -> Outcome | None:
        """Only a line that succeeded is billed."""
        result = as_object(line.get("result"))
        kind = as_text(result.get("type"))
        if kind == "succeeded":
            return self.adapter.outcome(attempt, as_response(200, result.get("message"), {}))
        if kind == "errored":
            error = as_object(result.get("error"))
            error = as_object(error.get("error")) or error
            cause = _ERRORS.get(as_text(error.get("type")), "server_error")
            return self.free_failure(attempt, cause, as_text(error.get("message")))
        return self.free_failure(attempt, _NEVER_RUN[kind], "") if kind in _NEVER_RUN else None

    def _progress(self, batch: Json) -> Progress:
        if batch.get("processing_status") != "ended":
            return Progress(None)
        counts = as_object(batch.get("request_counts"))
        end: BatchEnd = "cancelled" if counts.get("canceled") else "expired" if counts.get("expired") else "completed"
        # Not `results_url`: the key goes only to the design's own address.
        results = f"{self.path}/{quote(as_text(batch.get('id')), safe='')}/results"
        return Progress(end, as_count(counts.get("succeeded")), (results,))

    def _created(self, batch: Json) -> float | None:
        try:
            return datetime.fromisoformat(as_text(batch.get("created_at"))).timestamp()
        except (ValueError, OverflowError):
            return None
