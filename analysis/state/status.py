"""Where an experiment stands, as users see it: money in dollars, and every cell in exactly one count."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import asdict

from earmark.analysis.notebook import html_lines, html_progress, html_table
from earmark.analysis.state.pilots import EarlierPilot
from earmark.analysis.state.summary import Summary, read_summary
from earmark.ledger.format.cells import CellState
from earmark.ledger.money import money, to_dollars
from earmark.ledger.rules.batches import Batch
from earmark.ledger.store.lock import has_writer
from earmark.ledger.store.reader import Log


class Spent(Struct, frozen=True):
    cap: str
    billed: str
    estimated: str
    held: str
    committed: str
    remaining: str
    peak: str
    pilots: str  # what they have committed, which `remaining` allows for


class Cells(Struct, frozen=True):
    total: int = 0
    valid: int = 0
    invalid: int = 0
    failed: int = 0
    in_doubt: int = 0
    in_flight: int = 0
    dropped: int = 0
    pending: int = 0
    unread: int = 0
    superseded: int = 0  # by an amendment, and so no part of the total


class CellsWithoutAnswers(Cells, frozen=True):
    """Of a bundle that withholds them."""

    withheld: int = 0  # answered, validly or not


class SeatStatus(Struct, frozen=True):
    cells: Cells
    committed: str
    paused: str | None
    halted: bool


class OpenBatch(Struct, frozen=True):
    number: int
    seat: str
    state: str
    lines: int
    waiting: int
    opened_at: str
    provider_id: str | None


class Status(Struct, frozen=True):
    id: str
    title: str
    labels: tuple[str, ...]
    state: str
    simulated: bool
    spend: Spent
    cells: Cells
    seats: dict[str, SeatStatus]
    attempts: int
    refused: dict[str, int]  # calls that its gateway did not send, by error code
    amendments: int
    open_findings: int
    events: int
    head: str
    last_at: str
    copy: str | None  # what may be bought again, while this is paused as part of a copied ledger
    damage: str | None  # why its log cannot be replayed; `held` is then the most that it can have spent
    batches: tuple[OpenBatch, ...] = ()
    read_otherwise: int = 0  # replies that the current parser would score otherwise than the experiment's own
    pilot_of: str | None = None  # the study, if this is a pilot
    pilots: tuple[EarlierPilot, ...] = ()  # those that came before

    def _repr_html_(self) -> str:
        cells, spend = self.cells, self.spend
        seats = [
            {"seat": name, **{state.replace("_", " "): count or None for state, count in asdict(seat.cells).items()}}
            | {"committed": money(seat.committed), "paused": seat.paused}
            for name, seat in self.seats.items()
        ]
        spent = (
            f"Committed {money(spend.committed)} of {money(spend.cap)}: {money(spend.billed)} billed, "
            f"{money(spend.estimated)} estimated, {money(spend.held)} held."
        )
        return (
            html_lines(
                [*self.labels, self.copy, self.damage], f"{self.id}: {self.state}{' (simulated)' * self.simulated}"
            )
            + html_progress(cells.total - cells.pending - cells.in_flight, cells.total)
            + html_table(seats)
            + html_lines([spent, *(f"Pilot {one.describe()}" for one in self.pilots)])
        )


def read_status(log: Log, experiment: str) -> Status:
    summary = read_summary(log, experiment)
    return status_of(summary, live=is_live(log, summary))


def is_live(log: Log, summary: Summary) -> bool:
    return (summary.running or summary.in_flight > 0) and has_writer(log.path)


def status_of(summary: Summary, *, live: bool) -> Status:
    """`live` says that a writer is at work. Without one, a call in flight will never get an outcome: it is in doubt."""
    paused = {pause.seat: pause.reason or "paused by the user" for pause in summary.paused}
    seats = {
        seat: SeatStatus(_cells(summary, live, seat), to_dollars(committed), paused.get(seat), seat in summary.halted)
        for seat, committed in summary.by_seat.items()
    }
    spend = Spent(
        cap=to_dollars(summary.cap),
        committed=to_dollars(summary.committed),
        remaining=to_dollars(summary.cap - summary.committed - summary.pilots_committed),
        pilots=to_dollars(summary.pilots_committed),
        peak=to_dollars(summary.peak),
        **{basis: to_dollars(amount) for basis, amount in summary.by_basis.items()},
    )
    cells = _cells(summary, live)
    return Status(
        summary.id,
        summary.title,
        summary.labels,
        _state(summary, cells, live, None in paused),
        summary.simulated,
        spend,
        cells,
        seats,
        summary.attempts,
        summary.refused,
        summary.amendments,
        summary.open_findings,
        summary.events,
        summary.head.hex(),
        summary.last_at,
        next((pause.reason for pause in summary.paused if pause.cause == "copy" and not summary.closed), None),
        summary.damage,
        read_otherwise=summary.read_otherwise,
        pilot_of=summary.pilot_of,
        pilots=summary.pilots,
        batches=tuple(map(_open_batch, summary.batches)),
    )


def _open_batch(batch: Batch) -> OpenBatch:
    state = "running" if batch.provider_id else "unconfirmed" if batch.submitted_seq else "filling"
    state = "cancelling" if batch.cancelled else state
    return OpenBatch(batch.number, batch.seat, state, batch.lines, batch.waiting, batch.at, batch.provider_id)


def _cells(summary: Summary, live: bool, seat: str | None = None) -> Cells:
    """Of one seat, or of all."""
    counts: Counter[CellState] = Counter()
    for _, name, part in summary.counts:
        if seat in (None, name):
            counts.update(part)
    batched = sum(batch.waiting for batch in summary.batches if seat in (None, batch.seat))
    withheld = sum(count for name, count in summary.withheld.items() if seat in (None, name))
    superseded = sum(count for name, count in summary.superseded.items() if seat in (None, name))
    if not live and (lost := counts["in_flight"] - batched) > 0:  # a batch outlives its writer
        counts["in_doubt"] += lost
        counts["in_flight"] -= lost
    named = {str(state): count for state, count in counts.items()} | {"total": counts.total(), "superseded": superseded}
    if withheld:
        return CellsWithoutAnswers(**named | {"invalid": counts["invalid"] - withheld, "withheld": withheld})
    return Cells(**named)


def _state(summary: Summary, cells: Cells, live: bool, paused: bool) -> str:
    if summary.damage:
        return "damaged"
    if summary.closed:
        return "closed"
    if paused:
        return "paused"
    if (summary.attempts or summary.refused) and not cells.total:
        return "gateway"
    if summary.running and live:
        return "running"
    if summary.batches:
        return "waiting"
    finished = cells.valid + cells.dropped + sum(summary.withheld.values())
    if cells.total and finished == cells.total and not (summary.halted or summary.skipped):
        return "complete"
    if summary.running or summary.stop == "died":
        return "crashed"
    return "frozen" if summary.stop is None else "stopped"
