"""When a seat must stop being called, so that lasting failures or useless replies cannot use up the cap."""

from collections import defaultdict

from msgspec import Struct

from earmark.analysis.instruments.reader import identity_problem
from earmark.analysis.state.further_asks import earlier_replies
from earmark.analysis.state.missing import describe_failure
from earmark.analysis.state.remedies import IN_BRIEF, REPLIES_EXAMINED, diagnose
from earmark.analysis.state.replay import Replay
from earmark.dispatcher.engine.seats.outages import may_pass
from earmark.dispatcher.providers.rejections import ANY_SETTING
from earmark.ledger.design import CRITIC_STAGE, Design, Seat
from earmark.ledger.design.seats import SAMPLING
from earmark.ledger.format import events
from earmark.ledger.format.cells import Cell
from earmark.ledger.format.events import PauseCause
from earmark.ledger.rules.attempt import Attempt
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.names import snapshot_of

FAILURES_IN_A_ROW = 5

FIRST_IN_A_ROW = 5
LATER_IN_A_ROW = 20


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


class _Row(Struct):
    after_valid: bool = False
    length: int = 0
    accepted: int = 0  # of those, how many the user had seen on resuming the seat
    latest: tuple[int, ...] = ()  # their attempts, newest first


def _resumed_at(experiment: Experiment) -> dict[str | None, int]:
    """By seat, the sequence number at which its last pause for invalid replies was lifted."""
    causes, resumed = {}, {}
    for entry in experiment.history:
        if isinstance(event := entry.event, events.Paused):
            causes[event.seat] = event.cause
        elif isinstance(event, events.Resumed) and causes.get(event.seat) == "invalid_replies":
            resumed[event.seat] = entry.seq
    return resumed


class InvalidReplies:
    """Counted for each seat and instrument, under the request and the reading rules now in force.

    The counts follow from the log, so a restart forgets nothing.
    """

    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self._rows: defaultdict[tuple[str, str], _Row] = defaultdict(_Row)
        self._resumed_at = _resumed_at(replay.experiment)

    @classmethod
    def of(cls, replay: Replay) -> "InvalidReplies":
        counted, experiment = cls(replay), replay.experiment
        unusable = {row.latest: bool(row.reading) for row in experiment.cells.by("unusable")}
        asked = (*unusable, *experiment.awaited_numbers()) if experiment.design.failures.ask_again else ()
        earlier = {one.number for number in asked for one in earlier_replies(experiment, experiment.attempts[number])}
        invalid = (number for number, has_reply in unusable.items() if has_reply)
        for number in sorted({*replay.last_valid.values(), *invalid, *earlier}):
            attempt = experiment.attempts[number]
            if number not in earlier or number in replay.last_valid.values():
                counted.count(attempt)
            elif replay.asked_as_now(attempt):
                counted._lengthen(attempt)
        return counted

    def count(self, attempt: Attempt) -> bool:
        """Whether it made a row of invalid replies longer."""
        experiment, cell = self._replay.experiment, attempt.cell
        stored = experiment.cells.row(cell.id) if attempt.cell_number else None
        if stored is None or (stored.counted or stored.latest) != attempt.number or cell.stage == CRITIC_STAGE:
            return False
        if (reading := self._replay.reading_of(stored)) is None or not self._replay.asked_as_now(attempt):
            return False
        row = self._rows[cell.seat, cell.instrument]
        if reading.reason is None:
            row.after_valid, row.length, row.accepted, row.latest = True, 0, 0, ()
            return False
        return not (stored.retry_allowed or experiment.gets_more_room(stored, attempt)) and self._lengthen(attempt)

    def _lengthen(self, attempt: Attempt) -> bool:
        cell = attempt.cell
        if identity_problem(self._replay.experiment.design.seats[cell.seat], attempt):
            return False  # that has a pause of its own
        row = self._rows[cell.seat, cell.instrument]
        row.length += 1
        row.accepted += attempt.outcome_seq < self._resumed_at.get(cell.seat, 0)
        row.latest = (attempt.number, *row.latest[: REPLIES_EXAMINED - 1])
        return True

    def goes_alone(self, cell: Cell) -> bool:
        """So that what is bought before the pause does not grow with the concurrency."""
        row = self._rows[cell.seat, cell.instrument]
        return not row.after_valid or row.length >= FIRST_IN_A_ROW

    def reason_to_pause(self, seat: str) -> str | None:
        """A user who resumes is asked again only once the row has doubled."""
        for row in (row for (name, _), row in self._rows.items() if name == seat):
            if row.length >= max(LATER_IN_A_ROW if row.after_valid else FIRST_IN_A_ROW, 2 * row.accepted):
                return self._describe(row)
        return None

    def _describe(self, row: _Row) -> str:
        """For an event, so it quotes no reply."""
        replay = self._replay
        fault, attempt, _ = diagnose(replay, [replay.experiment.attempts[number] for number in row.latest])
        reading = replay.reading(attempt.cell.id)
        return (
            f"its {'last' if row.after_valid else 'first'} {row.length:,} replies are all invalid, such as "
            f"attempt {attempt.number}: {reading and reading.reason}; {IN_BRIEF[fault]}"
        )
