"""A run's progress on a terminal: a bar for each seat, and one for spend against the cap."""

from decimal import Decimal

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from earmark.analysis.state.status import SeatStatus, Status
from earmark.analysis.text import inert
from earmark.ledger.money import money

_BAR_WIDTH = 28


class Bars:
    def __init__(self) -> None:
        self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
        self._live.start()

    def show(self, status: Status, note: str) -> None:
        grid = Table.grid(padding=(0, 2))
        for name, seat in status.seats.items():
            cells = seat.cells
            ended = cells.total - cells.pending - cells.in_flight
            bar = ProgressBar(cells.total or 1, ended, width=_BAR_WIDTH, complete_style="green")
            grid.add_row(Text(name), bar, Text(f"{ended:,}/{cells.total:,}{_troubles(seat)}"))
        spend = status.spend
        used = Decimal(spend.committed) / (Decimal(spend.cap) or 1)
        bar = ProgressBar(1000, int(used * 1000), width=_BAR_WIDTH, complete_style="yellow", finished_style="red")
        grid.add_row("spend", bar, Text(f"{money(f'{Decimal(spend.committed):.4f}')} of {money(spend.cap)}"))
        grid.caption, grid.caption_justify = Text(inert(note)) if note else None, "left"
        self._live.update(grid, refresh=True)

    def close(self) -> None:
        self._live.stop()


def _troubles(seat: SeatStatus) -> str:
    states = ("in_flight", "invalid", "unread", "failed", "in_doubt", "dropped")
    counts = {state: getattr(seat.cells, state) for state in states}
    notes = [f"{count:,} {state.replace('_', ' ')}" for state, count in counts.items() if count]
    return "".join(f", {note}" for note in (*notes, *(["paused"] if seat.paused else [])))
