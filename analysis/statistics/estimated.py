"""What a statistic returns, and how to ask for its interval."""

import msgspec

from earmark.ledger.errors import Refused

MIN_RESAMPLES = 100
MAX_RESAMPLES = 100_000


class Estimated(msgspec.Struct, frozen=True):
    """A value computed from `n` items, or None and the `reason`. Never NaN."""

    value: float | None
    n: int
    reason: str | None = None
    interval: tuple[float, float] | None = None
    interval_note: str | None = None  # why an interval that was asked for is absent, or rests on fewer resamples
    left_out: tuple[str, ...] = ()
    left_out_reason: str | None = None


class Bootstrap(msgspec.Struct, frozen=True):
    """A percentile interval from resampling whole items. The same seed and scores give the same interval."""

    seed: int = 0
    resamples: int = 1000
    confidence: float = 0.95

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise Refused(f"The bootstrap seed must be 0 or more, not {self.seed}.")
        if not MIN_RESAMPLES <= self.resamples <= MAX_RESAMPLES:
            raise Refused(f"A bootstrap takes {MIN_RESAMPLES} to {MAX_RESAMPLES:,} resamples, not {self.resamples}.")
        if not 0 < self.confidence < 1:
            raise Refused(f"Confidence must lie between 0 and 1, like 0.95, not {self.confidence}.")
