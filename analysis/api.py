"""Reading an experiment from Python. Nothing here needs a design folder, a network or a key."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from earmark.analysis.bundle.sources import AsOf, Source, moment, open_chain
from earmark.analysis.notebook import ReportFiles, Rows
from earmark.analysis.state.audit import Statement, check_rows, check_summary, statement_of
from earmark.analysis.state.generation import text_rows
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.score_table import score_table, with_own_ids
from earmark.analysis.state.status import Status, is_live, read_status
from earmark.analysis.state.summary import read_budgets, summarise
from earmark.analysis.verdicts.stopping.audit import audited
from earmark.ledger.errors import Refused
from earmark.ledger.store.reader import LedgerPath, Log, StoredChain

if TYPE_CHECKING:
    from earmark.analysis.verdicts.results import Results


def status(name: str, *, ledger: LedgerPath = None) -> Status:
    """The spend and the counts of cells. It is quick for an experiment of any size."""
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
    source: Source,
    *,
    ledger: LedgerPath = None,
    as_of: AsOf = None,
    as_frozen: bool = False,
    fields: bool | Sequence[str] = False,
    reply: bool = False,
    cost: bool = False,
) -> Rows:
    """The score table, as rows that `pandas.DataFrame` and `polars.DataFrame` take directly.

    `fields` adds the item's fields, all or those named. `reply` adds the reply's text, and `cost` the row's share of
    what its cell cost.
    """
    with open_chain(source, ledger) as chain:
        replay = Replay.open(chain, moment(as_of))
        return Rows(score_table(replay, as_frozen=as_frozen, fields=fields, reply=reply, cost=cost))


def texts(source: Source, *, ledger: LedgerPath = None, as_of: AsOf = None) -> Rows:
    """What each writer wrote for each item, or why that is missing."""
    with open_chain(source, ledger) as chain:
        replay = Replay.open(chain, moment(as_of))
        return Rows(with_own_ids(map(msgspec.to_builtins, text_rows(replay)), replay))


def figure(
    source: Source, name: str, *, ledger: LedgerPath = None, as_of: AsOf = None, as_frozen: bool = False
) -> Rows:
    """One registered figure as a tidy table."""
    figures = analyse(source, ledger=ledger, as_of=as_of, as_frozen=as_frozen).figures
    if name not in figures:
        raise Refused(f"{source} has no figure {name!r} (it has: {', '.join(figures) or 'none'})")
    return figures[name].table()


def analyse(source: Source, *, ledger: LedgerPath = None, as_of: AsOf = None, as_frozen: bool = False) -> "Results":
    """The registered analysis: `.verdicts` of the predictions and criteria, and `.figures` by name."""
    from earmark.analysis.figures.score_set import ScoreSet
    from earmark.analysis.verdicts.results import results_of

    with open_chain(source, ledger) as chain:
        return results_of(ScoreSet(Replay.open(chain, moment(as_of)), as_frozen=as_frozen))


def report(source: Source, out: Source, *, ledger: LedgerPath = None, as_of: AsOf = None) -> ReportFiles:
    """Write report.html, report.md and report.json into the folder `out`, and give their paths by name."""
    from earmark.analysis.reporting.render import write_report

    with open_chain(source, ledger) as chain:
        return ReportFiles(write_report(Replay.open(chain, moment(as_of)), Path(out)))
