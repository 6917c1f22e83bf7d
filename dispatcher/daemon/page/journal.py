"""An experiment's money and decisions, followed event by event.

A replay keeps an object for every attempt and parses every reply. This keeps about sixty bytes an attempt, so
the page can follow every experiment under a shared limit, and a gateway of any length.
"""

import sys
from array import array
from collections import defaultdict, deque

from msgspec import Struct

from earmark.analysis.state.missing import describe_failure
from earmark.dispatcher.daemon.page.history import Note, note_of
from earmark.dispatcher.daemon.page.series import Chart, Series, milliseconds
from earmark.ledger.design import Design
from earmark.ledger.format import events
from earmark.ledger.format.cells import seat_of
from earmark.ledger.format.chain import Entry
from earmark.ledger.money import to_dollars
from earmark.ledger.rules.spend import OwnLimits

NOTES_KEPT = 100


class AttemptRow(Struct, frozen=True):
    number: int
    seat: str
    outcome: str
    committed: str
    basis: events.Basis


class Journal:
    design: Design

    def __init__(self) -> None:
        self.last: Entry | None = None
        self.whole = Series()
        self.by_seat: defaultdict[str, Series] = defaultdict(Series)
        self.by_day: defaultdict[str, Series] = defaultdict(Series)
        self.amendments: list[tuple[str, events.Amended]] = []
        self.notes: deque[Note] = deque(maxlen=NOTES_KEPT)
        self._limits: list[tuple[int, OwnLimits]] = []

        # One place for each attempt, at its number less one.
        self._first_seqs, self._last_seqs, self._amounts = array("q"), array("q"), array("q")
        self._seats: list[str] = []
        self._days: list[str] = []
        self._outcomes: list[str] = []
        self._bases: list[events.Basis] = []

    @property
    def attempt_count(self) -> int:
        return len(self._seats)

    def apply(self, entry: Entry) -> None:
        match event := entry.event:
            case events.Released():
                self._move(entry, event.attempt - 1, -event.amount, event.basis)
            case events.Reserved():
                if event.reason == "call":
                    self._open(entry, event.gateway.seat if event.gateway else seat_of(event.cell or ""))
                self._move(entry, event.attempt - 1, event.amount, event.basis)
            case events.Responded():
                self._outcomes[event.attempt - 1] = "responded"
            case events.Dispatched() | events.Identified():
                pass
            case events.Failed():
                self._outcomes[event.attempt - 1] = sys.intern(describe_failure(event))
            case events.Doubted():
                self._outcomes[event.attempt - 1] = "in doubt"
            case _:
                self._note(entry)
        if (number := getattr(event, "attempt", None)) is not None:
            self._last_seqs[number - 1] = entry.seq
        self.last = entry

    def _open(self, entry: Entry, seat: str) -> None:
        self._first_seqs.append(entry.seq)
        self._last_seqs.append(entry.seq)
        self._amounts.append(0)
        self._seats.append(sys.intern(seat))
        self._days.append(sys.intern(entry.at[:10]))
        self._outcomes.append("in flight")
        self._bases.append("held")

    def _move(self, entry: Entry, place: int, change: int, basis: events.Basis) -> None:
        time, was, amount = milliseconds(entry.at), self._bases[place], self._amounts[place]
        for series in (self.whole, self.by_seat[self._seats[place]], self.by_day[self._days[place]]):
            series.move(time, was, amount, basis, amount + change)
        self._amounts[place], self._bases[place] = amount + change, basis

    def _note(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, events.Frozen | events.Amended):
            self.design = event.registration.design
            self._limits.append((milliseconds(entry.at), OwnLimits(self.design)))
        if isinstance(event, events.Amended):
            self.amendments.append((entry.at, event))
        if (note := note_of(entry)) is not None:
            self.notes.append(note)

    def span(self, number: int) -> tuple[int, int]:
        """The sequence numbers of an attempt's first and last events."""
        return self._first_seqs[number - 1], self._last_seqs[number - 1]

    def row(self, number: int) -> AttemptRow:
        place = number - 1
        amount = to_dollars(self._amounts[place])
        return AttemptRow(number, self._seats[place], self._outcomes[place], amount, self._bases[place])

    def charts(self) -> list[Chart]:
        caps = [(time, limits.cap) for time, limits in self._limits]
        charts = [Chart("experiment", "Experiment", self.whole.points[:], list(caps), self._limits[-1][1].stop_at)]
        for seat in self.design.seats:
            steps = [(time, limits.seat_caps.get(seat)) for time, limits in self._limits]
            charts.append(Chart(f"seat {seat}", f"Seat {seat}", self.by_seat[seat].points[:], steps))
        return charts
