"""When a seat must stop being called, so that lasting failures or useless replies cannot use up the cap."""

from earmark.analysis.instruments.reader import identity_problem
from earmark.analysis.state.missing import describe_failure
from earmark.analysis.state.replay import Replay
from earmark.dispatcher.engine.seats.invalid_replies import InvalidReplies
from earmark.dispatcher.engine.seats.outages import may_pass
from earmark.dispatcher.providers.rejections import ANY_SETTING
from earmark.ledger.design import Design, Seat
from earmark.ledger.design.seats import SAMPLING
from earmark.ledger.format.events import PauseCause
from earmark.ledger.rules.attempt import Attempt
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.names import snapshot_of

FAILURES_IN_A_ROW = 5


def amended_since(experiment: Experiment, attempt: Attempt) -> bool:
    then, now = experiment.registration_of(attempt).design, experiment.design
    seat = now.seats[attempt.cell.seat]
    return then.seats[attempt.cell.seat] != seat or then.providers[seat.provider] != now.providers[seat.provider]


def _address(design: Design, seat: str) -> tuple[str, str | None]:
    provider = design.providers[design.seats[seat].provider]
    return provider.kind, provider.base_url


def _rejected_setting(seat: Seat, setting: str) -> str:
    suspects = [setting]
    if setting == ANY_SETTING:
        suspects = [name for name in SAMPLING if getattr(seat, name) not in (None, ())] or ["structured"]
    named = " or ".join(f"`{name}`" for name in suspects)
    return f"{seat.model} rejects its {named}, at no cost; change that in the design, and `earmark amend`"


class SeatHealth:
    def __init__(self, replay: Replay) -> None:
        experiment = replay.experiment
        self.invalid = InvalidReplies.of(replay)
        self.proved: set[str] = set()  # until a seat has answered as it should in this run, its calls go alone
        self._failures: dict[str, list[bool]] = {}  # the current run of them, each with whether it was free
        self._strangers: dict[str, int] = {}
        self._recognised: set[str] = set()
        self._answered: set[tuple[str, str | None]] = set()  # addresses
        for attempt in experiment.last_replies():
            self._answered.add(_address(experiment.registration_of(attempt).design, attempt.cell.seat))
            if identity_problem(experiment.design.seats[attempt.cell.seat], attempt) is None:
                self._recognised.add(attempt.cell.seat)
        self._outdated = {
            number for number, attempt in experiment.in_flight.items() if amended_since(experiment, attempt)
        }

    def has_answered(self, design: Design, seat: str) -> bool:
        """Whether the seat's address has ever given this experiment a reply."""
        return _address(design, seat) in self._answered

    def observe(self, design: Design, attempt: Attempt) -> tuple[PauseCause, str] | None:
        """The pause that this outcome calls for, if any."""
        seat = attempt.cell.seat
        if (failure := attempt.failure) is None:
            if (tier := attempt.tier) and tier.percent > 100 * (1 + attempt.tariff.headroom):
                self.proved.discard(seat)
                return "overrun", (
                    f"attempt {attempt.number} was served at {tier.name}, which can cost {tier.percent / 100:g} times "
                    "the standard price; change the account's default, or raise `budget.headroom` to cover it"
                )
            if attempt.number in self._outdated:
                self.invalid.count(attempt)
                return None  # it shows nothing about the seat as it now stands
            self._failures.pop(seat, None)
            self._answered.add(_address(design, seat))
            return self._observe_reply(design, attempt)
        reason = describe_failure(failure)
        if failure.cause == "bad_key" or failure.cause == "no_credit":
            return failure.cause if failure.free else "failures", reason
        if design.on_failure(seat) == "stop_seat":
            return "failures", f"{reason}, and the design stops it at its first failure"
        # At a gateway the setting may be one caller's own.
        if failure.setting is not None and attempt.cell_number and attempt.number not in self._outdated:
            return "refusals", _rejected_setting(design.seats[seat], failure.setting)
        if may_pass(failure):
            return None  # it is waited out
        streak = self._failures.setdefault(seat, [])
        streak.append(failure.free)
        if len(streak) < FAILURES_IN_A_ROW:
            return None
        del self._failures[seat]
        return "refusals" if all(streak) else "failures", f"{FAILURES_IN_A_ROW} failures in a row, the last: {reason}"

    def _observe_reply(self, design: Design, attempt: Attempt) -> tuple[PauseCause, str] | None:
        seat = attempt.cell.seat
        if (problem := identity_problem(design.seats[seat], attempt)) is None:
            self._recognised.add(seat)
            self._strangers.pop(seat, None)
            if not attempt.overran:
                self.proved.add(seat)
            if self.invalid.count(attempt) and (reason := self.invalid.reason_to_pause(seat)):
                return "invalid_replies", reason
            return None
        self._strangers[seat] = self._strangers.get(seat, 0) + 1
        dated = attempt.model and snapshot_of(design.seats[seat].model, attempt.model)
        if dated and problem.startswith("wrong model") and seat in self._recognised:
            return "wrong_model", f"{problem}; it is not the snapshot that answered before"
        if seat not in self._recognised or self._strangers[seat] >= FAILURES_IN_A_ROW:
            return "wrong_model", problem
        return None
