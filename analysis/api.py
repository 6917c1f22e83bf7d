"""Reading an experiment from Python. Nothing here needs a design folder, a network or a key."""

from typing import Any

import msgspec

from analysis.replay import Replay
from analysis.score_table import score_rows
from analysis.sources import AsOf, moment, open_chain
from analysis.standing import Status, is_live, read_status
from analysis.statement import Statement, audited, check_summary, statement_of
from analysis.summary import read_budgets, summarise
from ledger.log import LedgerPath, Log, StoredChain


def status(name: str, *, ledger: LedgerPath = None) -> Status:
    """Spend and cell counts, at once whatever the size."""
    with Log(ledger) as log:
        return read_status(log, name)


def audit(source: str, *, ledger: LedgerPath = None, as_of: AsOf = None) -> Statement:
    """Replay from nothing, checking every hash and rule. Raises BrokenLog, naming the first bad event."""
    with open_chain(source, ledger) as chain:
        replay = audited(chain, moment(as_of))
        live = as_of is not None
        if isinstance(chain, StoredChain) and as_of is None:
            check_summary(replay, chain.log.summary(chain.id))
            read_budgets(chain.log)  # checks the ledger's own chain
            live = is_live(chain.log, summarise(replay))
        return statement_of(replay, live=live)


def scores(
    source: str, *, ledger: LedgerPath = None, as_of: AsOf = None, as_frozen: bool = False
) -> list[dict[str, Any]]:
    """The tidy table, as rows that `pandas.DataFrame` and `polars.DataFrame` take directly."""
    with open_chain(source, ledger) as chain:
        return [msgspec.to_builtins(row) for row in score_rows(Replay.of(chain, moment(as_of)), as_frozen=as_frozen)]
