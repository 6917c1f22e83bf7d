"""What a report says of the money, from one pass over the attempts."""

from msgspec import Struct

from earmark.analysis.state.audit import Line, Sums, Total, line_of
from earmark.ledger.format import events
from earmark.ledger.money import to_dollars, to_nanos
from earmark.ledger.rules.attempt import Attempt
from earmark.ledger.rules.experiment import Experiment

SPEND_POINTS = 200


class Spending(Struct, frozen=True):
    by_seat: dict[str, Total]
    by_stage: dict[str, Total]
    by_day: dict[str, Total]
    overruns: list[Line]
    held: list[Line]
    committed_over_time: list[tuple[str, str]]  # each attempt at its final cost, when it was reserved
    cap_over_time: list[tuple[str, str]]


class SpendTally:
    """Give it every attempt, in order."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._step = 1 + experiment.attempt_count // SPEND_POINTS
        self._sums = Sums()
        self._committed = 0
        self._overruns: list[Line] = []
        self._held: list[Line] = []
        self._points: list[tuple[str, str]] = []

    def add(self, attempt: Attempt) -> Attempt:
        """Hands it back, so that the pass can serve another end too."""
        self._sums.add(attempt)
        self._committed += attempt.committed
        if attempt.overran:
            self._overruns.append(line_of(attempt))
        if attempt.basis == "held":
            self._held.append(line_of(attempt))
        if (self._experiment.attempt_count - attempt.number) % self._step == 0:  # the last attempt is always one
            self._points.append((attempt.at, to_dollars(self._committed)))
        return attempt

    def result(self) -> Spending:
        experiment = self._experiment
        registered = (entry for entry in experiment.history if isinstance(entry.event, events.Frozen | events.Amended))
        return Spending(
            by_seat=self._sums.by("seat"),
            by_stage=self._sums.by("stage"),
            by_day=self._sums.by("day"),
            overruns=self._overruns,
            held=self._held,
            committed_over_time=self._points,
            cap_over_time=[
                (entry.at, to_dollars(to_nanos(registration.design.budget.cap)))
                for entry, registration in zip(registered, experiment.registrations, strict=True)
            ],
        )
