"""Reading an experiment from Python. Nothing here needs a design folder, a network or a key."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from analysis.replay import Replay
from analysis.score_table import score_rows, standing_labels
from analysis.sources import AsOf, Source, moment, open_chain
from analysis.standing import Status, is_live, read_status
from analysis.statement import Statement, audited, check_summary, statement_of
from analysis.summary import read_budgets, summarise
from ledger.errors import Refused
from ledger.log import LedgerPath, Log, StoredChain

if TYPE_CHECKING:
    from analysis.results import Results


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
            read_budgets(chain.log)  # checks the ledger's own chain
            live = is_live(chain.log, summarise(replay))
        return statement_of(replay, live=live, lines=lines)


def scores(
    source: Source, *, ledger: LedgerPath = None, as_of: AsOf = None, as_frozen: bool = False
) -> list[dict[str, Any]]:
    """The tidy table, as rows that `pandas.DataFrame` and `polars.DataFrame` take directly."""
    with open_chain(source, ledger) as chain:
        replay = Replay.of(chain, moment(as_of))
        labels = standing_labels(replay, as_frozen=as_frozen)
        return [msgspec.to_builtins(row) | labels for row in score_rows(replay, as_frozen=as_frozen)]


def analyse(source: Source, *, ledger: LedgerPath = None, as_of: AsOf = None, as_frozen: bool = False) -> "Results":
    """The registered analysis: `.verdicts` of the predictions and criteria, and `.figures` by name."""
    from analysis import results

    with open_chain(source, ledger) as chain:
        return results.analyse(Replay.of(chain, moment(as_of)), as_frozen=as_frozen)


def report(source: Source, out: Source, *, ledger: LedgerPath = None, as_of: AsOf = None) -> dict[str, Path]:
    """Write report.html, report.md and report.json into the folder `out`, and give their paths by name."""
    from analysis.reporting import render_report

    with open_chain(source, ledger) as chain:
        files = render_report(Replay.of(chain, moment(as_of), for_report=True))
    try:
        Path(out).mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            Path(out, name).write_bytes(data)
    except OSError as error:
        raise Refused(f"the report cannot be written to {error.filename or out}: {error.strerror}") from None
    return {name: Path(out, name) for name in files}
