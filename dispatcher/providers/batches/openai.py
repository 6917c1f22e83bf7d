"""OpenAI's batches: a file of requests in, files of replies and errors out. A batch is found by its metadata."""

from collections.abc import Iterable
from urllib.parse import quote

import msgspec

from earmark.dispatcher.http.messages import Request
from earmark.dispatcher.providers.batches.api import BatchApi, NotFound, Progress, Steps, as_response, joined
from earmark.dispatcher.providers.loose_json import Json, as_count, as_object, as_objects, as_text
from earmark.dispatcher.providers.outcome import Outcome
from earmark.dispatcher.providers.safe_text import admit_request_id
from earmark.ledger.format.events import BatchEnd, FailureCause

_ENDPOINT = "/v1/chat/completions"
_ENDS: dict[str, BatchEnd] = {
    "completed": "completed",
    "failed": "refused",
    "expired": "expired",
    "cancelled": "cancelled",
}
_NEVER_RUN: dict[str, FailureCause] = {"batch_expired": "expired", "batch_cancelled": "cancelled"}


class OpenAIBatches(BatchApi):
    path = "/batches"
    page_size = 100
    cursor = "after"

    def prepare(self, tag: str, bodies: Iterable[tuple[str, bytes]]) -> Steps[Request]:
        lines = (
            b'{"custom_id":"%b","method":"POST","url":"%b","body":%b}\n' % (name.encode(), _ENDPOINT.encode(), body)
            for name, body in bodies
        )
        # No line of JSON starts with two hyphens, so none can be taken for the boundary.
        part = f"--{tag}\r\nContent-Disposition: form-data; name="
        opening = (
            f'{part}"purpose"\r\n\r\nbatch\r\n'
            f'{part}"file"; filename="earmark-{tag}.jsonl"\r\nContent-Type: application/jsonl\r\n\r\n'
        )
        upload = self._request(
            "POST", "/files", joined(opening.encode(), lines, f"\r\n--{tag}--\r\n".encode()), transfer=True
        )
        headers = upload.headers | {"content-type": f"multipart/form-data; boundary={tag}"}
        file = self.id_in((yield msgspec.structs.replace(upload, headers=headers)))
        batch = {"input_file_id": file, "endpoint": _ENDPOINT, "completion_window": "24h", "metadata": {"earmark": tag}}
        return self._request("POST", self.path, msgspec.json.encode(batch))

    def find(self, tag: str, lines: int, opened: float, others: set[str]) -> Steps[str | NotFound]:
        for batch in (yield from self._listed(opened)):
            if as_object(batch.get("metadata")).get("earmark") == tag:
                return admit_request_id(batch.get("id"), self.adapter.scrubber) or NotFound.UNPROVABLE
        return NotFound.ABSENT

    def succeeded(self, line: Json) -> bool:
        return as_object(line.get("response")).get("status_code") == 200

    def outcome(self, attempt: int, line: Json) -> Outcome | None:
        response, error = as_object(line.get("response")), as_object(line.get("error"))
        if (cause := _NEVER_RUN.get(as_text(error.get("code")))) and not self.succeeded(line):
            return self.free_failure(attempt, cause, as_text(error.get("message")))
        if status := as_count(response.get("status_code")):
            headers = {"x-request-id": name} if (name := as_text(response.get("request_id"))) else {}
            return self.adapter.outcome(attempt, as_response(status, response.get("body"), headers))
        return self.adapter.outcome(attempt, as_response(200, {"error": error}, {})) if error else None

    def _progress(self, batch: Json) -> Progress:
        errors = as_objects(as_object(batch.get("errors")).get("data"))
        end = _ENDS.get(as_text(batch.get("status")))
        if end == "refused" and any(error.get("code") == "token_limit_exceeded" for error in errors):
            end = "over_quota"
        counts = as_object(batch.get("request_counts"))
        files = (as_text(batch.get(key)) for key in ("output_file_id", "error_file_id"))
        return Progress(
            end,
            as_count(counts.get("completed")),
            tuple(f"/files/{quote(file, safe='')}/content" for file in files if file),
            "; ".join(as_text(error.get("message")) for error in errors[:3]),
            as_count(counts.get("failed")) or 0,
        )

    def _created(self, batch: Json) -> float | None:
        return as_count(batch.get("created_at"))
