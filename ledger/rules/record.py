"""What an experiment's events have established: its designs, cells and attempts, and how they are stored."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from operator import attrgetter
from typing import Any

import msgspec

from earmark.ledger.design import Design
from earmark.ledger.errors import BrokenLog
from earmark.ledger.format import events
from earmark.ledger.format.cells import Cell
from earmark.ledger.format.chain import Chain, Entry
from earmark.ledger.rules.attempt import Attempt, Phase, SeatAccounting
from earmark.ledger.rules.batches import Batch
from earmark.ledger.rules.bill_files import BillFile, BillFiles
from earmark.ledger.rules.rows import Rows, Store
from earmark.ledger.rules.spend import OwnLimits
from earmark.ledger.rules.state import ExperimentState, Fields
from earmark.ledger.rules.tables import ATTEMPTS, HISTORY, INTERVALS, Cells, HistoryRow, LatestAttempts
from earmark.ledger.rules.tariff import Tariff
from earmark.ledger.rules.timeline import Interval

_FIELDS = Fields(ExperimentState)


class ExperimentRecord(ExperimentState):
    design: Design
    registration: events.Registration
    limits: OwnLimits

    def __init__(self, chain: Chain, store: Store) -> None:
        super().__init__()
        self.id = chain.id
        self.chain = chain
        self.history: list[Entry] = []  # every event that is not about one call
        self.registrations: list[events.Registration] = []
        self.tariffs: dict[str, Tariff] = {}
        self.bill_files = BillFiles()
        terms: list[dict[str, SeatAccounting]] = []  # by registration and seat
        self._terms = terms

        self.cells = Cells(store)
        self.attempts = Rows(
            ATTEMPTS, Attempt, store, attrgetter("amendments", "seat"), lambda _, key: terms[key[0]][key[1]]
        )
        self._history_rows = Rows(HISTORY, HistoryRow, store)
        self.intervals = Rows(INTERVALS, Interval, store)
        self.tables: Sequence[Rows[Any]] = self.cells.all, self.attempts, self._history_rows, self.intervals
        self.latest = LatestAttempts(self.cells, self.attempts)
        # It holds the very objects that the next events change. Any other attempt may be a copy.
        self.in_flight: dict[int, Attempt] = {}
        self.unsettled: set[int] = set()

    def dump(self) -> list[object]:
        """All that is not in its rows, for `restore`."""
        sizes = self.cells.registered, self.cells.in_force, self.cells.called, len(self.history)
        return [_FIELDS.dump(self), sizes, self.bill_files, list(self.in_flight), sorted(self.unsettled)]

    def restore(self, dumped: list[Any], entry_at: Callable[[int, int], Entry]) -> None:
        """Designs and decisions are not copied into the store. `entry_at` reads one, by sequence number and place."""
        fields, sizes, bill_files, in_flight, unsettled = dumped
        _FIELDS.load(self, fields)
        self.cells.registered, self.cells.in_force, self.cells.called, decisions = sizes
        self.bill_files += msgspec.convert(bill_files, list[BillFile])
        for row in self._history_rows.records():
            entry = entry_at(row.seq, row.entry_number)
            self.history.append(msgspec.structs.replace(entry, event=row.verdict) if row.verdict else entry)
            if isinstance(entry.event, events.Frozen | events.Amended):
                self._take_terms(entry.event.registration, tariffs_of(entry.event.registration.design))
        if len(self.history) != decisions:
            raise LookupError("a decision is missing")
        self.in_flight = {number: self.attempts[number] for number in in_flight}
        self.unsettled = set(unsettled)

    @property
    def unblinded(self) -> bool:
        return self.closed or any(isinstance(entry.event, events.ScoresRevealed) for entry in self.history)

    def registration_of(self, attempt: Attempt) -> events.Registration:
        """The one in force when it was sent."""
        return self.registrations[attempt.terms.amendments]

    def awaited(self, number: int) -> Attempt | None:
        """A call in flight, or a line that waits in a batch. Lines are many, and are kept only as rows."""
        if (attempt := self.in_flight.get(number)) is None and self.batches.open:
            attempt = self.attempts.get(number)
        return attempt if attempt is not None and attempt.phase is Phase.IN_FLIGHT else None

    @property
    def awaits_outcomes(self) -> bool:
        return bool(self.in_flight) or any(batch.waiting for batch in self.batches.open.values())

    def awaited_numbers(self) -> list[int]:
        return [*self.in_flight, *(line.number for line in self.attempts.by("batched"))]

    def waiting_lines(self, batch: Batch) -> Iterator[Attempt]:
        nearby = takewhile(lambda line: line.number <= batch.last, self.attempts.by("batched", max(0, batch.first - 1)))
        return (line for line in nearby if line.batch == batch.number)

    def billed_by(self, bill_file: int) -> Iterator[Attempt]:
        return (one for one in self.attempts.records() if any(row.file == bill_file for row in one.confirmations))

    def last_replies(self) -> list[Attempt]:
        """One for each registration, seat, and name that the seat answered under. Oldest first."""
        return [self.attempts[number] for number in sorted(self.replied.values())]

    def pass_dropped(self, cell: Cell) -> bool:
        return cell.stage in self.dropped_passes and cell.pass_ >= self.dropped_passes[cell.stage]

    def _remember(self, entry: Entry) -> None:
        self.history.append(entry)
        verdict = entry.event if isinstance(entry.event, events.GateJudged) else None
        self._history_rows.put(HistoryRow(len(self.history), entry.seq, entry.number, verdict))

    def _take_terms(self, registration: events.Registration, tariffs: dict[str, Tariff]) -> bool:
        """Past calls take up whatever is stricter in the new tariffs. Says whether any did."""
        self.design, self.registration, self.tariffs = registration.design, registration, tariffs
        self.registrations.append(registration)
        self.limits = OwnLimits(self.design)
        tightened = False
        for seat, tariff in tariffs.items():
            for terms in (by_seat[seat] for by_seat in reversed(self._terms) if seat in by_seat):
                if (stricter := terms.tariff.tightened(tariff)) == terms.tariff:
                    break  # earlier terms are at least as strict
                terms.tariff, tightened = stricter, True
        self._terms.append({seat: SeatAccounting(len(self._terms), seat, tariff) for seat, tariff in tariffs.items()})
        return tightened

    def _note_if_unsettled(self, attempt: Attempt) -> None:
        if attempt.due() == (attempt.committed, attempt.basis):
            self.unsettled.discard(attempt.number)
        else:
            self.unsettled.add(attempt.number)

    def _attempt(self, number: int) -> Attempt:
        try:
            return self.in_flight.get(number) or self.attempts[number]
        except KeyError:
            raise BrokenLog(f"there is no attempt {number}") from None

    def _require_seat(self, seat: str | None) -> None:
        if seat is not None and seat not in self.design.seats:
            raise BrokenLog(f"there is no seat {seat}")


def tariffs_of(design: Design) -> dict[str, Tariff]:
    return {name: Tariff.of(design, name) for name in design.seats}
