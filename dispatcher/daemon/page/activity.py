"""What only the running daemon knows of an experiment. It is read on the event loop, so it scans nothing."""

from msgspec import Struct

from earmark.dispatcher.engine.run import Run
from earmark.dispatcher.engine.scheduler import Scheduler

# A finer or fresher figure would show whether one reply agreed with those before it.
_PARTS = 5
_ITEMS_BETWEEN_LOOKS = 10


class Evidence(Struct, frozen=True):
    """How near a stage is to its early stop. It does not say which way."""

    stage: str
    counted: int
    items: int
    fifths: int


class Activity(Struct, frozen=True):
    waits_for: list[str] = []
    troubled: bool = False  # it waits for something other than its batches
    capped: list[str] = []
    last_words: str = ""  # why its last run in this daemon stopped
    evidence: list[Evidence] = []


class Activities:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._shown: dict[tuple[str, str], Evidence] = {}

    def now(self) -> dict[str, Activity]:
        scheduler = self._scheduler
        found = {name: Activity(last_words=result.note) for name, result in scheduler.results.items()}
        found |= {name: Activity(last_words=why) for name, why in scheduler.unreadable.items()}
        for name, collector in scheduler.collectors.items():
            notes = scheduler.batch_notes[name]
            waits = [notes.describe(collector.experiment), notes.blocked]
            found[name] = Activity(list(filter(None, waits)), bool(notes.trouble or notes.blocked))
        for name, gateway in scheduler.gateways.items():
            found[name] = Activity(gateway.outage_notes, bool(gateway.outage_notes))
        return found | {name: self._of_run(name, run) for name, run in scheduler.runs.items()}

    def _of_run(self, name: str, run: Run) -> Activity:
        notes = self._scheduler.batch_notes.get(name)
        for_batches = notes is not None and not notes.trouble and run.note == notes.describe(run.experiment)
        for stage, tally in run.stopper.tallies.items() if run.stopper else ():
            counted, items = tally.items
            shown = self._shown.setdefault((name, stage), Evidence(stage, 0, items, 0))
            if counted >= shown.counted + _ITEMS_BETWEEN_LOOKS:
                self._shown[name, stage] = Evidence(stage, counted, items, int(tally.progress * _PARTS))
        return Activity(
            [run.note] if run.note else [],
            bool(run.note) and not for_batches,
            list(run.capped.values()),
            evidence=[self._shown[name, stage] for stage in (run.stopper.tallies if run.stopper else ())],
        )
