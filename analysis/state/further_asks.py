"""Cells that were asked again after an invalid reply. Every reply is kept, and the first valid one counts."""

from collections import defaultdict

from msgspec import Struct

from earmark.analysis.instruments.reader import Reader
from earmark.ledger.format.cells import Cell
from earmark.ledger.rules.attempt import Attempt, Phase
from earmark.ledger.rules.experiment import Experiment


class AskedAgain(Struct):
    """One seat's cells that had a further ask."""

    seat: str = ""
    cells: int = 0
    asks: int = 0
    made_valid: int = 0  # cells whose valid answer came from a further ask
    first_replies: list[tuple[str, int, str]] = []  # the cell, the attempt, and why it is invalid


def earlier_replies(experiment: Experiment, latest: Attempt) -> list[Attempt]:
    """Of a cell that was asked again, oldest first."""
    replies, attempt = [], latest
    while latest.further_asks and attempt.previous:
        if (attempt := experiment.attempts[attempt.previous]).phase is Phase.RESPONDED:
            replies.append(attempt)
    return replies[::-1]


def counting_attempt(experiment: Experiment, reader: Reader, cell: Cell, latest: Attempt) -> Attempt:
    """An amendment can make an earlier reply valid. One that cannot be read here might be, so it is not passed over."""
    for earlier in earlier_replies(experiment, latest):
        reading = reader.read(cell, earlier)
        amended = experiment.registration_of(earlier) is not reader.registration
        if reading.state != "invalid" or (reading.is_withheld and amended):
            return earlier
    return latest


def asked_again(experiment: Experiment, reader: Reader) -> list[AskedAgain]:
    if not any(one.design.failures.ask_again for one in experiment.registrations):
        return []
    by_seat: defaultdict[str, AskedAgain] = defaultdict(AskedAgain)
    for row in experiment.cells.rows():
        if row.latest and (latest := experiment.attempts[row.latest]).further_asks:
            own, first = by_seat[row.cell.seat], earlier_replies(experiment, latest)[0]
            own.seat, own.cells, own.asks = row.cell.seat, own.cells + 1, own.asks + latest.further_asks
            own.made_valid += row.outcome == "valid" and experiment.attempts[row.counted or row.latest].further_asks > 0
            reason = reader.read(row.cell, first).reason or "valid since an amendment"
            own.first_replies.append((row.id, first.number, reason))
    return [by_seat[seat] for seat in sorted(by_seat)]
