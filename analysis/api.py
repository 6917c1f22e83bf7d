"""Reading an experiment from Python. Nothing here needs a design folder, a network or a key."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from earmark.analysis.bundle.sources import AsOf, Source, moment, open_chain
from earmark.analysis.state.audit import Statement, audited, check_rows, check_summary, statement_of
from earmark.analysis.state.generation import text_rows
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.scores import score_rows, standing_labels
from earmark.analysis.state.status import Status, is_live, read_status
from earmark.analysis.state.summary import read_budgets, summarise
from earmark.ledger.store.reader import LedgerPath, Log, StoredChain

if TYPE_CHECKING:
    from earmark.analysis.verdicts.results import Results


def status(name: str, *, ledger: LedgerPath = None) -> Status:
    """Spend and cell counts, at once whatever the size."""
    with Log(ledger) as log:
        return read_status(log, name)


def audit(source: Source, *, ledger: LedgerPath = None, as_of: AsOf = None, lines: bool = True) -> Statement:
    """Replay from nothing, checking every hash and rule. Raises BrokenLog, naming the first bad event.

    `lines=False` leaves out the line for each attempt.
    """
    with open_chain(source, ledger) as chain:
        replay = audited(chain, moment(as_of))
        live = as_of is not None
        if isinstance(chain, StoredChain) and as_of is None:
            check_summary(replay, chain.log.summary(chain.id))
            check_rows(replay, chain)
            read_budgets(chain.log)  # checks the ledger's own chain
            live = is_live(chain.log, summarise(replay))
        return statement_of(replay, live=live, lines=lines)


def scores(
    source: Source, *, ledger: LedgerPath = None, as_of: AsOf = None, as_frozen: bool = False
) -> list[dict[str, Any]]:
    """The tidy table, as rows that `pandas.DataFrame` and `polars.DataFrame` take directly."""
    with open_chain(source, ledger) as chain:
        replay = Replay.open(chain, moment(as_of))
        labels = standing_labels(replay, as_frozen=as_frozen)
        return [msgspec.to_builtins(row) | labels for row in score_rows(replay, as_frozen=as_frozen)]


def texts(source: Source, *, ledger: LedgerPath = None, as_of: AsOf = None) -> list[dict[str, Any]]:
    """What each writer wrote for each item, or why that is missing."""
    with open_chain(source, ledger) as chain:
        return [msgspec.to_builtins(row) for row in text_rows(Replay.open(chain, moment(as_of)))]


def analyse(source: Source, *, ledger: LedgerPath = None, as_of: AsOf = None, as_frozen: bool = False) -> "Results":
    """The registered analysis: `.verdicts` of the predictions and criteria, and `.figures` by name."""
    from earmark.analysis.figures.score_set import ScoreSet
    from earmark.analysis.verdicts.results import results_of

    with open_chain(source, ledger) as chain:
        return results_of(ScoreSet(Replay.open(chain, moment(as_of)), as_frozen=as_frozen))


def report(source: Source, out: Source, *, ledger: LedgerPath = None, as_of: AsOf = None) -> dict[str, Path]:
    """Write report.html, report.md and report.json into the folder `out`, and give their paths by name."""
    from earmark.analysis.reporting.render import write_report

    with open_chain(source, ledger) as chain:
        return write_report(Replay.open(chain, moment(as_of)), Path(out))
