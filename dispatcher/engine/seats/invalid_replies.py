"""When a seat's replies are paid for and none can be read. It follows from the log, so a restart forgets nothing."""

from collections import defaultdict

from msgspec import Struct

from earmark.analysis.instruments.reader import identity_problem
from earmark.analysis.state.further_asks import earlier_replies
from earmark.analysis.state.remedies import IN_BRIEF, REPLIES_EXAMINED, diagnose
from earmark.analysis.state.replay import Replay
from earmark.ledger.design import CRITIC_STAGE
from earmark.ledger.format import events
from earmark.ledger.format.cells import Cell
from earmark.ledger.rules.attempt import Attempt
from earmark.ledger.rules.experiment import Experiment

FIRST_IN_A_ROW = 5
LATER_IN_A_ROW = 20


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
    """Counted for each seat and instrument, under the request and the reading rules now in force."""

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
