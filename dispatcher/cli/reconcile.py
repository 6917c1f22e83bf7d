"""`earmark reconcile`, `resolve` and `retract`."""

from collections.abc import Iterator
from typing import Any, get_args

import click

from earmark.analysis.cli.common import print_json, say, table, usual_options
from earmark.analysis.text import counted
from earmark.dispatcher import api, commands
from earmark.dispatcher.cli.decisions import required_reason_option, show
from earmark.dispatcher.commands import Reconciliation
from earmark.dispatcher.providers.bills import BILL_ROLES
from earmark.ledger.format.events import FailureCause
from earmark.ledger.money import money
from earmark.ledger.tables.layout import by_role

_ROWS_SHOWN = 20

dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would change, and record nothing.")


@click.command("reconcile")
@click.argument("name", metavar="ID")
@click.argument("file", required=False, type=click.Path(dir_okay=False))
@click.option("--only-unbilled", is_flag=True, help="Ask the provider only about money that is held or estimated.")
@click.option("--trust", default="", metavar="REASON", help="Why a FILE that contradicts the replies is right.")
@click.option(
    "--column", "columns", multiple=True, metavar="ROLE=NAME", help=f"FILE's column for: {', '.join(BILL_ROLES)}."
)
@dry_run_option
@usual_options
def reconcile(name: str, file: str | None, columns: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Match attempts to the provider's bill by request id: by asking the provider, or from its saved export FILE.

    The provider is asked again about bills that it gave before, since they can change. A FILE that is rounded or in
    another unit is refused, and `earmark retract` takes back one that was imported. A missing row or a blank cost
    releases nothing. The same bill again changes nothing.
    """
    named = {role: column for role, (column,) in by_role("--column", columns, list(BILL_ROLES)).items()}
    result = api.reconcile(name, file, columns=named, **options)
    return print_json(result) if as_json else say("\n".join(_lines(result)))


def _lines(result: Reconciliation) -> Iterator[str]:
    if result.dry_run:
        yield "Dry run: nothing is recorded. Otherwise:"
    yield (
        f"{result.id}: {counted(result.matched, 'attempt')} matched ({result.recorded:,} newly), "
        f"{len(result.differing):,} differing, {len(result.unknown):,} still unknown, "
        f"{counted(result.unmatched, 'row')} unmatched"
    )
    titles = ("Differing from what was committed", "Below an earlier bill, which stands")
    for title, differences in zip(titles, (result.differing, result.conflicts), strict=True):
        if differences:
            shown = differences[:_ROWS_SHOWN]
            rows = [(one.attempt, one.request_id, one.basis, money(one.before), money(one.bill)) for one in shown]
            yield f"\n{title}\n{table(('#', 'Request', 'Was', 'Amount', 'Bill'), rows, '><<>>')}"
            yield from _more(len(differences))
    if result.unknown:
        yield "\nStill unknown"
        for unknown in result.unknown[:_ROWS_SHOWN]:
            amount = f"{money(unknown.committed)} {unknown.basis}"
            yield f"attempt {unknown.attempt} ({unknown.cell}): {amount}; {unknown.reason}"
            for row in unknown.likely:
                yield f"    may be {row.request_id} at {row.at}, {money(row.cost) if row.cost else 'no cost given'}"
        yield from _more(len(result.unknown))
        yield (
            f"Bills can lag. `earmark resolve {result.id} ATTEMPT --cost AMOUNT --reason TEXT` settles one, or with "
            "--cause, --status or --in-doubt in place of ATTEMPT a whole class."
        )
    if result.overruns:
        yield f"\nBilled above their worst case: attempts {', '.join(map(str, result.overruns))}"
    yield f"\nCommitted: {money(result.committed)} (it was {money(result.committed_before)})"
    if result.file:
        yield f"Bill file {result.file}: `earmark retract {result.id} {result.file} --reason TEXT` takes it back."


def _more(count: int) -> Iterator[str]:
    if count > _ROWS_SHOWN:
        yield f"and {count - _ROWS_SHOWN:,} more (see --json)"


@click.command("resolve")
@click.argument("name", metavar="ID")
@click.argument("attempts", metavar="[ATTEMPT]...", type=int, nargs=-1)
@click.option("--cost", required=True, metavar="AMOUNT", help="What each cost, in dollars. 0 releases the whole hold.")
@required_reason_option
@click.option(
    "--cause", "causes", multiple=True, type=click.Choice(get_args(FailureCause)), help="Held failures of this cause."
)
@click.option(
    "--status", "statuses", multiple=True, type=int, metavar="CODE", help="Held failures with this HTTP status."
)
@click.option("--in-doubt", is_flag=True, help="Held attempts that are in doubt.")
@click.option("--seat", metavar="NAME", help="Held attempts of this seat only.")
@click.option("--all-held", is_flag=True, help="Every held attempt.")
@click.option("--evidence", default="", metavar="TEXT", help="Proof of the cost. It is kept, but never exported.")
@click.option("--request-id", metavar="ID", help="The bill's row that is this attempt.")
@dry_run_option
@usual_options
def resolve(name: str, attempts: tuple[int, ...], ledger: str | None, as_json: bool, **options: Any) -> None:
    """Record what attempts cost, where no bill can be matched to them.

    Give their numbers, which `earmark audit` lists, or a class of held attempts. --cause and --status can be repeated.
    """
    show(api.perform(commands.Resolve(name, attempts, **options), ledger=ledger), as_json)


@click.command("retract")
@click.argument("name", metavar="ID")
@click.argument("file", metavar="[NUMBER]", type=int, required=False)
@required_reason_option
@dry_run_option
@usual_options
def retract(name: str, file: int | None, reason: str, dry_run: bool, ledger: str | None, as_json: bool) -> None:
    """Take back a bill file that `reconcile` imported. Its attempts return to what the other evidence gives.

    Files are numbered from 1 as they are imported. Without NUMBER it takes the only one, or lists them.
    """
    show(api.perform(commands.Retract(name, reason, file, dry_run), ledger=ledger), as_json)
