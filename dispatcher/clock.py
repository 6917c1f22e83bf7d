"""Time, as something that can be handed in."""

import time
from datetime import UTC, datetime


class Clock:
    def now(self) -> datetime:
        """For events and day caps. It may jump."""
        return datetime.now(UTC)

    def monotonic(self) -> float:
        """For waits."""
        return time.monotonic()
