"""What each study's pilots have committed, as the writer knows it from moment to moment."""

from collections.abc import Iterable

from earmark.analysis.state.summary import Summary
from earmark.ledger.format.events import PilotsCounted
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.pilots import MARK


def study_of(experiment: Experiment) -> str:
    return pilot.of if (pilot := experiment.registration.pilot) else experiment.id


class PilotSpend:
    def __init__(self, summaries: Iterable[Summary] = ()) -> None:
        self._spent: dict[str, dict[str, dict[str, int]]] = {}  # by study, pilot and seat
        self.changed: set[str] = set()  # studies whose logs may be behind
        for one in summaries:
            if one.pilot_of:
                self._spent.setdefault(one.pilot_of, {})[one.id] = _paid(one.by_seat)
            elif one.damage and MARK in one.id:  # all that is known is the most that it can have spent
                self._spent.setdefault(one.id.rpartition(MARK)[0], {})[one.id] = {"": one.committed}

    def of(self, study: str) -> dict[str, dict[str, int]]:
        return self._spent.get(study, {})

    def note(self, experiment: Experiment) -> None:
        if pilot := experiment.registration.pilot:
            self._spent.setdefault(pilot.of, {})[experiment.id] = _paid(experiment.spend.by_seat)
            self.changed.add(pilot.of)

    def due(self, experiment: Experiment) -> PilotsCounted | None:
        """The event that brings its log up to date, if it is behind."""
        if not (pilots := self._spent.get(study_of(experiment))):
            return None
        known = experiment.pilot_spend
        news = {name: spent for name, spent in pilots.items() if name != experiment.id and known.get(name) != spent}
        return PilotsCounted(news) if news else None


def _paid(by_seat: dict[str, int]) -> dict[str, int]:
    return {seat: amount for seat, amount in by_seat.items() if amount}
