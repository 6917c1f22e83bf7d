"""The clock. It is passed as a parameter, so that tests can control it."""

import time
from datetime import UTC, datetime


class Clock:
    def now(self) -> datetime:
        """For events and day caps. It may jump."""
        return datetime.now(UTC)

    def monotonic(self) -> float:
        """For waits."""
        return time.monotonic()
