"""What a reader of the ledger or of its export is told, once the writer has gone."""

from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

from earmark import analysis
from earmark.analysis.state.audit import check_rows
from earmark.analysis.state.replay import Replay
from earmark.ledger.errors import BrokenLog
from earmark.ledger.store.reader import Log
from tests.simulation.account import Account
from tests.simulation.promises import CHECKABLE, LOG_IS_TRUTH, require
from tests.simulation.terms import ACCOUNT_DATA, KEY


def nanos(dollars):
    return Decimal(dollars).scaleb(9)


@contextmanager
def _passing_audit():
    try:
        yield
    except BrokenLog as error:
        require(False, LOG_IS_TRUTH, error)


@_passing_audit()
def check_stored_rows(path: Path):
    """They equal a replay from nothing. Gives the number of experiments whose rows are current."""
    with Log(path) as log:
        chains = [chain for chain in map(log.chain, log.experiments()) if Replay.stored(chain)]
        for chain in chains:
            check_rows(Replay.of(chain), chain)
    return len(chains)


@_passing_audit()
def check_ledger(account: Account, path: Path):
    account.check_history()
    for name, study in account.studies.items():
        for spend in (analysis.status(name, ledger=path).spend, analysis.audit(name, ledger=path).spend):
            require(nanos(spend.committed) == study.committed(), LOG_IS_TRUTH, f"{name} did not spend", spend)
        account.check_scores(name, analysis.scores(name, ledger=path))


def check_export(account: Account, path: Path, name):
    bundle = path.with_name("bundle")
    analysis.export(name, bundle, ledger=path)
    path.unlink()  # a stranger has only the bundle
    spend = analysis.verify(bundle).spend
    require(nanos(spend.committed) == account.studies[name].committed(), CHECKABLE, "wrong:", spend)
    account.check_scores(name, analysis.scores(str(bundle)))
    for file in filter(Path.is_file, bundle.rglob("*")):
        found = [secret for secret in (KEY, ACCOUNT_DATA, "other-work") if secret.encode() in file.read_bytes()]
        require(not found, CHECKABLE, f"{file.name} holds", found)
