"""What each early stop saved."""

from collections import Counter

from msgspec import Struct

from earmark.analysis.state.replay import Replay
from earmark.analysis.text import counted
from earmark.ledger.money import money, to_dollars


class Saving(Struct, frozen=True):
    stage: str
    cells: int
    calls_saved: int
    committed: str
    dollars_saved: str  # an estimate: each unsent cell at the mean cost of its seat's replies in this stage

    def describe(self) -> str:
        return (
            f"{self.calls_saved:,} of its {counted(self.cells, 'call')} ({self.calls_saved / self.cells:.0%}) and "
            f"about {money(self.dollars_saved)} were saved, for {money(self.committed)} spent"
        )


def saving_of(replay: Replay, stage: str) -> Saving:
    experiment, committed = replay.experiment, 0
    cost: Counter[str] = Counter()
    replies: Counter[str] = Counter()
    for attempt in (one for one in experiment.attempts.records() if one.cell.stage == stage):
        committed += attempt.committed
        if attempt.answer and attempt.basis != "held":
            cost[attempt.cell.seat] += attempt.committed
            replies[attempt.cell.seat] += 1
    rows = experiment.cells.by("unanswered")
    unsent = Counter(row.cell.seat for row in rows if row.cell.stage == stage and replay.is_saved(row))
    saved = sum(count * cost[seat] // max(1, replies[seat]) for seat, count in unsent.items())
    cells = sum(sum(counts.values()) for (name, _), counts in replay.counts.items() if name == stage)
    return Saving(stage, cells, unsent.total(), to_dollars(committed), to_dollars(saved))


def stop_note(replay: Replay) -> str:
    """For the end of a run. It does not say which way anything was settled."""
    experiment = replay.experiment
    return "; ".join(f"stage {name} is settled, so {saving_of(replay, name).describe()}" for name in experiment.settled)
