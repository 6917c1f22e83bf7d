"""What the page has read of the ledger so far. Each read takes in only the events that came since the last."""

from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import anyio

from earmark.dispatcher.daemon.hidden_scores import scores_are_hidden
from earmark.dispatcher.daemon.page.grid import Grid
from earmark.dispatcher.daemon.page.journal import Journal
from earmark.ledger.store.reader import Log

MOST_JOURNALS = 256
MOST_GRID_EVENTS = 200_000  # in the grids kept besides the one in use

Result = TypeVar("Result")


class Followed:
    log: Log  # open only during a read: a snapshot held for long keeps the write-ahead log from being emptied

    def __init__(self, path: Path) -> None:
        self._path = path
        self._journals: OrderedDict[str, Journal] = OrderedDict()
        self._grids: OrderedDict[str, Grid] = OrderedDict()
        self._one_at_a_time = anyio.CapacityLimiter(1)

    async def read(self, view: Callable[["Followed"], Result]) -> Result:
        """In a thread, since the event loop is the ledger's writer."""
        return await anyio.to_thread.run_sync(self._read, view, limiter=self._one_at_a_time)

    def _read(self, view: Callable[["Followed"], Result]) -> Result:
        with Log(self._path) as self.log:
            return view(self)

    def journal(self, name: str) -> Journal:
        self.log.chain(name)  # refuses an unknown name
        # Taken out while it is read, so that one left half way by an error is not kept.
        journal = self._journals.pop(name, None) or Journal()
        for entry in self.log.entries(name, after=journal.last):
            journal.apply(entry)
        self._journals[name] = journal
        if len(self._journals) > MOST_JOURNALS:
            self._journals.popitem(last=False)
        return journal

    def grid(self, name: str) -> Grid:
        grid = self._grids.pop(name, None) or Grid(self.log.chain(name))
        while sum(map(_weight, self._grids.values())) > MOST_GRID_EVENTS:
            self._grids.popitem(last=False)
        grid.chain.log = self.log
        for entry in grid.chain.entries(after=grid.last):
            grid.apply(entry)
        self._grids[name] = grid
        return grid

    def hides_scores(self, name: str) -> bool:
        """A gateway has no stages, so no scores, and is spared the replay."""
        return bool(self.journal(name).design.stages) and scores_are_hidden(self.grid(name).replay)


def _weight(grid: Grid) -> int:
    return grid.replay.experiment.length + len(grid.replay.experiment.cells)
