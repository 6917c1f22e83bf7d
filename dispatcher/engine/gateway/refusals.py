"""The calls that a gateway did not send, counted in memory so that a script in a loop cannot fill the disk."""

from collections import Counter

RECORDED_AT_ONCE = 20
FIRST_WAIT_SECONDS = 0.1
LONGEST_WAIT_SECONDS = 60.0


class Refusals:
    """The first few are recorded at once. After that the wait between two records doubles, up to a minute."""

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
