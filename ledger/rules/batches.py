"""The life of a batch: many attempts, its lines, that a provider answers together at a discount.

    opened --> submitted --> created --> ended

Each line is reserved while the batch is only opened. `batch_submitted` is on disk before the request to create it
leaves, and is allowed once, so a batch whose create got no answer can only be looked for. A line waits for its outcome
however many writers come and go, and the batch ends when none is waiting.
"""

from msgspec import Struct

from earmark.ledger.design import Design
from earmark.ledger.errors import BrokenLog
from earmark.ledger.format import events
from earmark.ledger.format.chain import Entry
from earmark.ledger.rules.attempt import Attempt, Phase

BatchEvent = (
    events.BatchOpened | events.BatchSubmitted | events.BatchCreated | events.BatchCancelled | events.BatchEnded
)


class Batch(Struct, omit_defaults=True):
    number: int
    seat: str
    amendments: int  # how many came before it
    tag: str = ""  # names it and its lines at the provider
    at: str = ""  # when it was opened
    stage: str = ""
    first: int = 0  # its lines lie between these two attempts
    last: int = 0
    lines: int = 0
    waiting: int = 0
    submitted_seq: int = 0
    account: events.Ref = ""
    provider_id: str | None = None
    cancelled: bool = False

    def add(self, line: Attempt) -> None:
        line.batch, line.phase = self.number, Phase.IN_FLIGHT
        self.first, self.last, self.stage = self.first or line.number, line.number, line.cell.stage
        self.lines += 1
        self.waiting += 1


class Batches(Struct):
    count: int = 0
    open: dict[int, Batch] = {}

    def taking(self, number: int, line: Attempt) -> Batch:
        """The batch, if this line may join it."""
        batch = self._find(number)
        if batch.submitted_seq:
            raise BrokenLog(f"batch {number} was submitted, and takes no more lines")
        if not line.cell_number or (batch.seat, batch.amendments) != (line.cell.seat, line.terms.amendments):
            raise BrokenLog(f"batch {number} is for the cells of seat {batch.seat}, as registered when it was opened")
        return batch

    def apply(self, event: BatchEvent, entry: Entry, design: Design, amendments: int) -> None:
        if isinstance(event, events.BatchOpened):
            if event.batch != self.count + 1 or event.seat not in design.seats or not design.seats[event.seat].batch:
                raise BrokenLog(f"the next batch is number {self.count + 1}, and is for a seat with `batch = true`")
            self.count = event.batch
            self.open[event.batch] = Batch(event.batch, event.seat, amendments, entry.hash.hex()[:32], entry.at)
            return
        batch = self._find(event.batch)
        match event:
            case events.BatchSubmitted() if batch.waiting and not batch.submitted_seq:
                batch.submitted_seq, batch.account = entry.seq, event.account
            case events.BatchCreated() if batch.submitted_seq and batch.provider_id is None:
                batch.provider_id = event.provider_id
            case events.BatchCancelled() if batch.submitted_seq:
                batch.cancelled = True
            case events.BatchEnded() if not batch.waiting:
                del self.open[event.batch]
            case _:
                raise BrokenLog(f"that is out of order for batch {batch.number}")

    def _find(self, number: int) -> Batch:
        if number not in self.open:
            raise BrokenLog(f"batch {number} is not open")
        return self.open[number]
