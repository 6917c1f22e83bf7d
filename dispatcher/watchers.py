"""What is told how a run goes."""

import sys
from typing import Any

from earmark.analysis.notebook import html_lines
from earmark.analysis.state.status import status_of
from earmark.analysis.state.summary import read_summary
from earmark.dispatcher.commands import Done, RunResult
from earmark.ledger.money import money
from earmark.ledger.store.reader import LedgerPath, Log


class Watcher:
    """Told how a run goes. This one says nothing."""

    def frozen(self, done: Done) -> None:
        pass

    def tick(self, name: str, waiting: str) -> None:
        pass

    def interrupted(self) -> None:
        pass

    def ended(self, result: RunResult) -> None:
        pass


class InNotebook(Watcher):
    """Redraws one output of a notebook, and is silent anywhere else. A kernel has imported IPython already."""

    def __init__(self, ledger: LedgerPath) -> None:
        ipython = sys.modules.get("IPython")
        self._in_kernel = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
        self._ledger = ledger
        self._output: Any = None
        self._shown = self._stopping = ""

    def tick(self, name: str, waiting: str) -> None:
        if self._in_kernel:
            with Log(self._ledger) as log:
                status = status_of(read_summary(log, name), live=True)
            self._draw(status._repr_html_() + html_lines([self._stopping or waiting]))

    def interrupted(self) -> None:
        self._stopping = "Waiting for the calls in flight. Interrupting again leaves them in doubt."

    def ended(self, result: RunResult) -> None:
        if self._in_kernel:
            status = result.status
            counts = f"{status.cells.valid:,} of {status.cells.total:,} cells valid"
            spent = money(status.spend.committed) + " (simulated)" * status.simulated
            self._draw(html_lines([f"{status.id}: {counts}, for {spent}.", result.note]))

    def _draw(self, html: str) -> None:
        bundle = {"text/html": html}
        if self._output is None:
            self._output = sys.modules["IPython.display"].display(bundle, raw=True, display_id=True)
        elif html != self._shown:
            self._output.update(bundle, raw=True)
        self._shown = html
