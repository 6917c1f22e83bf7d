"""Why a caller gets no answer, in the shape that its client reads, and the count of such calls."""

import math
from collections import Counter

import msgspec

from earmark.analysis.state.missing import describe_failure
from earmark.dispatcher.providers.kinds.anthropic import REFUSALS
from earmark.ledger.format.events import Failed
from earmark.ledger.money import usd
from earmark.ledger.rules.spend import Limit

# Clients retry 408, 409, 429 and 5xx, and not all of them read `x-should-retry`.
NOT_TO_BE_RETRIED = 424
# A provider's other errors may name the account, its balance, or both ends of its key.
_ABOUT_THE_REQUEST = (400, 413, 422)
_ANTHROPIC_TYPES = REFUSALS | {400: "invalid_request_error"}

RECORDED_AT_ONCE = 20
FIRST_WAIT_SECONDS = 0.1
LONGEST_WAIT_SECONDS = 60.0


class Denial(Exception):
    def __init__(
        self, status: int, code: str, message: str, *, retry: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code = status, code
        self.headers = {"x-should-retry": "true" if retry else "false"}
        if retry_after is not None:
            self.headers["retry-after"] = str(math.ceil(retry_after))

    @property
    def anthropic_body(self) -> bytes:
        error = {"type": _ANTHROPIC_TYPES.get(self.status, "api_error"), "message": f"earmark: {self}"}
        return msgspec.json.encode({"type": "error", "error": error | {"code": self.code}})

    @property
    def body(self) -> bytes:
        return msgspec.json.encode({"error": self._error()})

    @property
    def responses_event(self) -> bytes:
        """The API has these fields at the top, while the SDK raises only if it finds `error`."""
        return msgspec.json.encode(self._error() | {"type": "error", "error": self._error()})

    def _error(self) -> dict[str, str | None]:
        kind = {400: "invalid_request_error", 401: "authentication_error", 402: "insufficient_quota"}.get(self.status)
        return {"message": f"earmark: {self}", "type": kind or "earmark_error", "param": None, "code": self.code}


def denial_at(limit: Limit, worst_case: int) -> Denial:
    """A gateway key tells nothing of what other experiments have spent."""
    if limit.kind in ("budget", "day_cap"):
        return Denial(402, "insufficient_quota", f"the call needs {usd(worst_case)}, and {limit.title} has no room")
    return Denial(402, "insufficient_quota", limit.explain(worst_case))


def denial_of(name: str, failure: Failed, said: str, retry_after: float | None) -> Denial:
    """Only a failure that is shown to be free, and that may pass, is worth a retry."""
    if failure.status not in _ABOUT_THE_REQUEST or failure.cause != "rejected":
        said = f"`earmark log {name} --attempt {failure.attempt}` has the details"
    message = f"attempt {failure.attempt}: {describe_failure(failure)} ({said})"
    if failure.free and failure.cause == "rate_limited":
        return Denial(429, "rate_limit_exceeded", message, retry=True, retry_after=retry_after)
    if failure.free and failure.cause == "unsent":
        return Denial(502, failure.cause, message, retry=True)
    if not failure.free:
        message += ". It may have been billed, so it is counted against the cap and should not be retried blindly"
    return Denial(400 if failure.cause == "rejected" else NOT_TO_BE_RETRIED, failure.cause, message)


class Refusals:
    """The calls that a gateway did not send, counted in memory so that a script in a loop cannot fill the disk.

    The first few are recorded at once. After that the wait between two records doubles, up to a minute.
    """

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()  # by error code, since the last record
        self.due_at = 0.0
        self._records = 0
        self._wait = 0.0

    def take(self, now: float) -> dict[str, int]:
        counts, self.counts = self.counts, Counter()
        self._records += 1
        if self._records >= RECORDED_AT_ONCE:
            self._wait = min(2 * self._wait or FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS)
        self.due_at = now + self._wait
        return dict(counts)
