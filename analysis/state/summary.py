"""The few figures that say where an experiment stands, cached beside the log so that reading them is instant.

The writer stores a summary in the same commit as the events that it covers. One that does not name the
chain's last hash is ignored and replayed afresh, so the cache can be deleted at any time.
"""

from collections import Counter
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from earmark.analysis.state.pilots import EarlierPilot, earlier_pilots
from earmark.ledger.format.cells import CellState
from earmark.ledger.format.events import LEDGER_STREAM, Basis, BudgetSet, Paused, PriceSnapshot, StopCause
from earmark.ledger.rules.batches import Batch
from earmark.ledger.store.reader import Log

if TYPE_CHECKING:
    from earmark.analysis.state.replay import Replay


class Summary(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    id: str
    title: str
    labels: tuple[str, ...]
    simulated: bool
    events: int
    head: bytes
    last_at: str
    amendments: int
    running: bool
    stop: StopCause | None
    closed: bool

    cap: int
    peak: int
    by_basis: dict[Basis, int]
    by_seat: dict[str, int]
    by_day: dict[str, int]
    priced_worst_case: int
    joins: tuple[str, ...]
    snapshots: dict[str, tuple[str, PriceSnapshot]]  # by seat, with the time it was taken

    attempts: int
    in_flight: int
    counts: list[tuple[str, str, dict[CellState, int]]]  # stage, seat, and cells by state
    superseded: dict[str, int]  # by seat. It has no default, so that a summary which counts them as dropped is not read
    paused: list[Paused]
    halted: list[str]
    open_findings: int
    refused: dict[str, int] = {}  # calls to its gateway, by error code
    damage: str | None = None  # set by `earmark.analysis.state.damage`, and never stored
    withheld: dict[str, int] = {}  # of a bundle, by seat: cells counted as invalid only because it lacks their answers
    skipped: bool = False  # some cells are dropped because no prompt could be made from their generated texts
    read_otherwise: int = 0
    pilot_of: str | None = None
    pilots: tuple[EarlierPilot, ...] = ()
    pilots_committed: int = 0
    batches: list[Batch] = []  # that are open

    @property
    def committed(self) -> int:
        return sum(self.by_basis.values())


def summarise(replay: "Replay") -> Summary:
    experiment = replay.experiment
    spend, design = experiment.spend, experiment.design
    return Summary(
        id=experiment.id,
        title=design.title,
        labels=design.labels,
        simulated=experiment.simulated,
        events=experiment.length,
        head=experiment.head,
        last_at=experiment.last_at,
        amendments=len(experiment.registrations) - 1,
        running=experiment.running,
        stop=replay.stop,
        closed=experiment.closed,
        cap=experiment.limits.cap,
        peak=spend.peak,
        by_basis=dict(spend.by_basis),
        by_seat={seat: spend.by_seat.get(seat, 0) for seat in design.seats},
        by_day=dict(spend.by_day),
        priced_worst_case=spend.priced_worst_case,
        joins=design.budget.join,
        snapshots={seat: (replay.snapshot_times[seat], snapshot) for seat, snapshot in replay.snapshots.items()},
        attempts=experiment.attempt_count,
        in_flight=len(experiment.in_flight),
        counts=[(stage, seat, dict(counts)) for (stage, seat), counts in replay.counts.items()],
        superseded=dict(replay.superseded),
        paused=list(experiment.paused.values()),
        halted=sorted(experiment.halted),
        batches=[msgspec.structs.replace(batch) for batch in experiment.batches.open.values()],
        open_findings=len(replay.open_findings()),
        skipped=bool(experiment.skip_rounds),
        read_otherwise=replay.read_otherwise,
        pilot_of=pilot.of if (pilot := experiment.registration.pilot) else None,
        pilots=earlier_pilots(experiment),
        pilots_committed=spend.pilots,
        refused=dict(experiment.refused),
        withheld=_withheld(replay) if replay.answers_withheld else {},
    )


def _withheld(replay: "Replay") -> dict[str, int]:
    return Counter(
        row.cell.seat
        for row in replay.experiment.cells.by("unusable")
        if replay.state_of(row) == "invalid" and (one := replay.reading_of(row)) and one.is_withheld
    )


_decode = msgspec.json.Decoder(Summary).decode


def cached_summary(log: Log, experiment: str) -> Summary | None:
    if (stored := log.summary(experiment)) is None or stored[1] != log.head(experiment):
        return None
    try:
        return _decode(stored[0])
    except msgspec.DecodeError:  # written by a release that kept other figures
        return None


def read_summary(log: Log, experiment: str) -> Summary:
    if summary := cached_summary(log, experiment):
        return summary
    from earmark.analysis.state.replay import Replay

    return summarise(Replay.open(log.chain(experiment)))


def read_budgets(log: Log) -> dict[str, int]:
    """The amounts in force: the day cap under "day", and the named budgets."""
    events = (entry.event for entry in log.entries(LEDGER_STREAM))
    amounts = {event.name: event.amount for event in events if isinstance(event, BudgetSet)}
    return {name: amount for name, amount in amounts.items() if amount is not None}
