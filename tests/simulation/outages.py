"""What the account requires while a provider is down: a daemon does not give up early, and its tries are bounded."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import takewhile

from tests.simulation.promises import OUTAGES, require
from tests.simulation.records import Call, Study

# The figures that the manual states.
FAILURES_TO_BEGIN = 3
FEWEST_TRIES, MOST_TRIES = 6, 20
SHORTEST_DELAY_SECONDS = 1

_MAY_PASS = ("unsent", "rate_limited", "server_error", "timeout", "cut", "provider_error")


@dataclass
class Streak:
    """One seat's latest failures in a row, each of which may pass and may have been billed."""

    failures: int = 0
    tries: list[Call] = field(default_factory=list)


class OutageRules:
    def __init__(self):
        self.start_process(daemon=False)

    def start_process(self, daemon):
        self._daemon = daemon
        self._streaks = defaultdict(lambda: defaultdict(Streak))  # by experiment and seat
        self._last_failure = {}  # by the same, if that was the last outcome
        self._commanded_at = 0

    def commanded(self, now):
        """The user may have put things right, so a try need not wait."""
        self._commanded_at = now

    def take(self, study: Study, kind, event):
        name, call = study.terms.id, study.calls.get(event.get("attempt"))
        if kind in ("run_started", "amended", "paused"):
            self._streaks.pop(name, None)
        if kind == "paused" and event["cause"] in ("failures", "refusals"):
            self._check_giving_up(study, event["seat"])
        elif kind == "reserved" and event.get("reason", "call") == "call":
            self._check_try(study, call, self._streaks[name][call.seat])
        elif kind in ("responded", "failed"):
            passing = self._last_failure[name, call.seat] = event.get("cause") in _MAY_PASS
            if passing and not event.get("free"):
                self._streaks[name][call.seat].failures += 1
            else:
                self._streaks[name].pop(call.seat, None)

    def leaves(self, call: Call, now):
        tries = self._streaks[call.terms.id][call.seat].tries
        if call in tries[1:] and self._commanded_at < (heard_at := tries[-2].heard_at):
            require(now - heard_at >= SHORTEST_DELAY_SECONDS, OUTAGES, "a try did not wait:", call)

    def _check_try(self, study, call, streak):
        if streak.failures < FAILURES_TO_BEGIN:
            return
        tries = streak.tries
        require(all(one.phase == "failed" for one in tries), OUTAGES, "two tries at once:", call)
        held = sum(min(one.reserved, one.committed) for one in tries)
        bounded = len(tries) < FEWEST_TRIES or (len(tries) < MOST_TRIES and held <= study.terms.cap // 10)
        require(bounded, OUTAGES, f"{len(tries)} tries already hold {held}:", call)
        tries.append(call)

    def _check_giving_up(self, study, seat):
        if self._daemon and self._last_failure.get((study.terms.id, seat)) and study.terms.on_failure == "continue":
            calls = [call for call in reversed(study.calls.values()) if call.seat == seat]
            held = [call for call in takewhile(lambda call: call.phase == "failed", calls) if not call.free]
            require(len(held) >= FEWEST_TRIES, OUTAGES, f"it gave up after {len(held)} holds:", seat)
