"""Waiting out a provider's outage: the seat sends one call after a growing delay, and goes on when one is answered."""

from collections import Counter

from msgspec import Struct

from earmark.analysis.state.missing import describe_failure
from earmark.dispatcher.clock import Clock
from earmark.ledger.format.events import Failed, PauseCause
from earmark.ledger.money import usd
from earmark.ledger.rules.attempt import Attempt
from earmark.ledger.rules.experiment import Experiment

FAILURES_TO_BEGIN = 3  # fewer in a row are the usual scattered errors, and slow nothing down
IN_FLIGHT_PER_FAILURE = 4
FIRST_DELAY_SECONDS = 1.0
LONGEST_FREE_DELAY_SECONDS = 30.0
LONGEST_DELAY_SECONDS = 1800.0
LONGEST_RETRY_AFTER_SECONDS = 3600.0
SHORT_RETRY_AFTER_SECONDS = 300.0

FEW_TRIES = 3
FEW_RATE_LIMITED_TRIES = 6  # they outlast a minute, the span of most rate limits
FEWEST_HELD_TRIES = 6  # they outlast a minute, however small the cap
MOST_HELD_TRIES = 20
MOST_HELD_PERCENT = 10  # of the cap, or of the seat's cap or the stop line where that is lower

_MAY_PASS = ("unsent", "rate_limited", "server_error", "timeout", "cut", "provider_error")


def may_pass(failure: Failed) -> bool:
    """Whether it is the kind that goes away with no change to the request, the key or the account."""
    return failure.cause in _MAY_PASS or (failure.status or 0) >= 500


def doubled(first: float, times: int, longest: float) -> float:
    return min(first * 2.0 ** min(times, 32), longest)


class Outage(Struct):
    began_after: int  # the last attempt that had left by then; any later one is a try
    reason: str = ""
    next_try_at: float = 0.0
    delay: float = 0.0
    tries: int = 0
    held_tries: int = 0  # those that may have been billed
    held: int = 0


class Outages:
    """Of one experiment's seats. Nothing here is recorded: a new process finds an outage again by its failures."""

    def __init__(self, experiment: Experiment, clock: Clock) -> None:
        self.by_seat: dict[str, Outage] = {}
        self.in_a_row: Counter[str] = Counter()
        self._counted_after: dict[str, int] = {}
        self._row_began_with: dict[str, int] = {}
        self._experiment = experiment
        self._clock = clock

    def blocks(self, seat: str) -> bool:
        """Whether the seat's next try is not yet due, or its last is still in flight."""
        if seat not in self.by_seat or seat in self._experiment.paused:
            return False
        return self.trying(seat) or self.seconds_to_try(seat) > 0

    def trying(self, seat: str) -> bool:
        began_after, flying = self.by_seat[seat].began_after, self._experiment.in_flight.values()
        return any(attempt.cell.seat == seat and attempt.number > began_after for attempt in flying)

    def seconds_to_try(self, seat: str) -> float:
        return self.by_seat[seat].next_try_at - self._clock.monotonic()

    def describe(self, seat: str) -> str:
        outage = self.by_seat[seat]
        return (
            f"waiting for the provider of seat {seat}: {outage.reason}; "
            f"try {outage.tries + 1} follows after {outage.delay:,.0f} s"
        )

    def try_now(self) -> None:
        """After a decision of the user's, who may have put things right."""
        for outage in self.by_seat.values():
            outage.next_try_at = 0.0

    def observe(self, attempt: Attempt, retry_after: float | None, *, persist: bool) -> tuple[PauseCause, str] | None:
        """The pause that this outcome calls for, if any. Unless told to `persist`, it gives up after a few tries."""
        seat, failure, last = attempt.cell.seat, attempt.failure, self._experiment.attempt_count
        outage = self.by_seat.get(seat)
        if outage is not None and attempt.number <= outage.began_after:
            return None  # it left before the outage was known, so it does not show whether that is over
        if failure is None or not may_pass(failure):
            self._end(seat)
            return None
        asked = retry_after or 0.0
        if outage is None:
            # Calls that left together and were rate limited together only show that there were too many at once.
            if failure.cause != "rate_limited" or attempt.number > self._counted_after.get(seat, 0):
                self.in_a_row[seat] += 1
                self._counted_after[seat] = last
            self._row_began_with.setdefault(seat, attempt.number)
            if not self._looks_down(seat) and asked <= SHORT_RETRY_AFTER_SECONDS:
                return None
            outage = self.by_seat[seat] = Outage(last)
        else:
            outage.tries += 1
            outage.held_tries += not failure.free
            outage.held += attempt.committed
        outage.reason = describe_failure(failure)
        if why := self._why_give_up(outage, attempt, failure, asked, persist):
            self._end(seat)
            return "refusals" if failure.free and not outage.held_tries else "failures", why
        outage.delay = self._delay(outage, failure, asked)
        outage.next_try_at = self._clock.monotonic() + outage.delay
        return None

    def _looks_down(self, seat: str) -> bool:
        """Errors arrive sooner than replies, so a few among many calls that are still out show nothing."""
        if (failures := self.in_a_row[seat]) < FAILURES_TO_BEGIN:
            return False
        first, flying = self._row_began_with[seat], self._experiment.in_flight.values()
        later = sum(attempt.cell.seat == seat and attempt.number > first for attempt in flying)
        return later <= IN_FLIGHT_PER_FAILURE * failures

    def _end(self, seat: str) -> None:
        self._row_began_with.pop(seat, None)
        self.by_seat.pop(seat, None)
        self.in_a_row.pop(seat, None)

    def _delay(self, outage: Outage, failure: Failed, asked: float) -> float:
        """A try that may be billed costs a cell and a hold, so those grow rarer than free ones."""
        if self._experiment.simulated:
            return 0.0
        return max(
            doubled(FIRST_DELAY_SECONDS, outage.tries, LONGEST_FREE_DELAY_SECONDS),
            0.0 if failure.free else doubled(FIRST_DELAY_SECONDS, outage.held_tries, LONGEST_DELAY_SECONDS),
            min(asked, LONGEST_RETRY_AFTER_SECONDS),
        )

    def _why_give_up(self, outage: Outage, attempt: Attempt, failure: Failed, asked: float, persist: bool) -> str:
        if not persist or self._experiment.simulated:
            if asked > SHORT_RETRY_AFTER_SECONDS:
                return f"{outage.reason}, and asked to wait {asked:,.0f} seconds"
            if outage.tries >= (FEW_RATE_LIMITED_TRIES if failure.cause == "rate_limited" else FEW_TRIES):
                return f"{FAILURES_TO_BEGIN + outage.tries} calls in a row got no reply, the last: {outage.reason}"
        limits = self._experiment.limits.on((attempt.cell.seat,), self._experiment.spend)
        allowed = min(limit.amount for limit in limits) * MOST_HELD_PERCENT // 100
        too_dear = outage.held_tries >= FEWEST_HELD_TRIES and outage.held + attempt.worst_case > allowed
        if too_dear or outage.held_tries >= MOST_HELD_TRIES:
            return f"an outage outlasted {outage.tries} tries, which hold {usd(outage.held)}; the last: {outage.reason}"
        return ""
