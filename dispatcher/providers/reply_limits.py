"""How long a reply may take and how large it may be. The defaults leave room for every token that may be billed."""

from typing import NamedTuple

from earmark.ledger.design import Provider, Seat

BASE_SECONDS = 600.0  # for the provider's queue and the prompt
SECONDS_PER_TOKEN = 0.5
MAX_SECONDS = 86_400.0

BASE_BYTES = 8_000_000
BYTES_PER_TOKEN = 1_000  # a stream wraps each token in an event of a few hundred bytes
BYTES_PER_TOKEN_WITH_LOGPROBS = 4_000  # up to 20 alternatives, each spelt out byte by byte
MAX_BYTES = 900_000_000  # SQLite stores no value above 1 GB


class ReplyLimits(NamedTuple):
    timeout: float
    max_reply_bytes: int
    stream_grace: float


def reply_limits(provider: Provider, seat: Seat, *, logprobs: bool) -> ReplyLimits:
    """A limit that the design gives is kept exactly."""
    thinking = seat.reasoning.max_tokens if seat.reasoning else None
    tokens = seat.max_tokens + (seat.reasoning_allowance or 0) + (thinking or 0)
    bytes_per_token = BYTES_PER_TOKEN_WITH_LOGPROBS if logprobs else BYTES_PER_TOKEN
    return ReplyLimits(
        timeout=provider.timeout or min(BASE_SECONDS + SECONDS_PER_TOKEN * tokens, MAX_SECONDS),
        max_reply_bytes=provider.max_reply_bytes or min(BASE_BYTES + bytes_per_token * tokens, MAX_BYTES),
        stream_grace=0.0 if provider.timeout else BASE_SECONDS,
    )
