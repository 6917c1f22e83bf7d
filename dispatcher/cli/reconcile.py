"""`earmark reconcile` and `resolve`."""

from collections.abc import Iterator

import click

from analysis.cli.common import json_option, ledger_option, print_json, say, table
from analysis.text import counted
from dispatcher import api, commands
from dispatcher.cli.decide import required_reason_option, show
from dispatcher.results import Reconciliation
from ledger.money import money

_ROWS_SHOWN = 20


@click.command("reconcile")
@click.argument("name", metavar="ID")
@click.argument("file", required=False, type=click.Path(dir_okay=False))
@ledger_option
@json_option
def reconcile(name: str, file: str | None, ledger: str | None, as_json: bool) -> None:
    """Match attempts to the provider's bill by request id: by asking the provider, or from its saved export FILE.

    A missing row or a blank cost releases nothing. Running it again changes nothing.
    """
    result = api.reconcile(name, file, ledger=ledger)
    return print_json(result) if as_json else say("\n".join(_lines(result)))


def _lines(result: Reconciliation) -> Iterator[str]:
    yield (
        f"{result.id}: {counted(result.matched, 'attempt')} matched ({result.recorded:,} newly), "
        f"{len(result.differing):,} differing, {len(result.unknown):,} still unknown, "
        f"{counted(result.unmatched, 'row')} unmatched"
    )
    titles = ("Differing from what was committed", "Below an earlier bill, which stands")
    for title, differences in zip(titles, (result.differing, result.conflicts), strict=True):
        if differences:
            rows = [(one.attempt, one.request_id, one.basis, money(one.before), money(one.bill)) for one in differences]
            yield f"\n{title}\n{table(('#', 'Request', 'Was', 'Amount', 'Bill'), rows[:_ROWS_SHOWN], '><<>>')}"
            yield from _more(len(rows))
    if result.unknown:
        yield "\nStill unknown"
        for unknown in result.unknown[:_ROWS_SHOWN]:
            amount = f"{money(unknown.committed)} {unknown.basis}"
            yield f"attempt {unknown.attempt} ({unknown.cell}): {amount}; {unknown.reason}"
            for row in unknown.likely:
                yield f"    may be {row.request_id} at {row.at}, {money(row.cost) if row.cost else 'no cost given'}"
        yield from _more(len(result.unknown))
        yield f"Bills can lag. `earmark resolve {result.id} ATTEMPT --cost AMOUNT --reason TEXT` settles one."
    if result.overruns:
        yield f"\nBilled above their worst case: attempts {', '.join(map(str, result.overruns))}"
    yield f"\nCommitted: {money(result.committed)} (it was {money(result.committed_before)})"


def _more(count: int) -> Iterator[str]:
    if count > _ROWS_SHOWN:
        yield f"and {count - _ROWS_SHOWN:,} more (see --json)"


@click.command("resolve")
@click.argument("name", metavar="ID")
@click.argument("attempt", type=int)
@click.option("--cost", required=True, metavar="AMOUNT", help="What it cost, in dollars. 0 releases the whole hold.")
@required_reason_option
@click.option("--evidence", default="", metavar="TEXT", help="What shows it. Kept in the ledger, and never exported.")
@click.option("--request-id", metavar="ID", help="The bill's row that is this attempt.")
@ledger_option
@json_option
def resolve(
    name: str,
    attempt: int,
    cost: str,
    reason: str,
    evidence: str,
    request_id: str | None,
    ledger: str | None,
    as_json: bool,
) -> None:
    """Record what an attempt cost, where no bill can be matched to it. `earmark audit` gives attempts' numbers."""
    show(api.perform(commands.Resolve(name, attempt, cost, reason, evidence, request_id), ledger=ledger), as_json)
