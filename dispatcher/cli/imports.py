"""`earmark import`."""

from pathlib import Path

import click

from earmark.analysis.cli.common import json_option, ledger_option, say
from earmark.analysis.state.replay import Replay
from earmark.dispatcher import api, commands
from earmark.dispatcher.cli.decisions import show
from earmark.dispatcher.engine.decisions.import_table import ROLES, Layout, read_import
from earmark.dispatcher.engine.decisions.imports import ImportValidator
from earmark.ledger.errors import Refused
from earmark.ledger.store.reader import Log
from earmark.ledger.tables.columns import list_names


@click.command("import")
@click.argument("name", metavar="ID")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--source", required=True, metavar="TEXT", help="Who or what made the ratings. It is published.")
@click.option("--column", "columns", multiple=True, metavar="ROLE=NAME", help=f"The column for: {', '.join(ROLES)}.")
@click.option("--set", "fixed", multiple=True, metavar="ROLE=VALUE", help="A value that the whole file shares.")
@click.option("--judge-column", "judge_columns", multiple=True, metavar="NAME", help="A column of one judge's scores.")
@click.option("--orders", default="AB,BA", show_default=True, help="The table's words for a choice's two orders.")
@ledger_option
@json_option
def import_ratings(
    name: str,
    file: Path,
    source: str,
    columns: tuple[str, ...],
    fixed: tuple[str, ...],
    judge_columns: tuple[str, ...],
    orders: str,
    ledger: str | None,
    as_json: bool,
) -> None:
    """Add ratings that were made elsewhere to a frozen experiment.

    FILE is CSV, TSV, JSON or JSON Lines with the columns item and judge, and either score (and measure, if there
    are several) or a column for each measure. Every row must fit the design. Importing it again adds nothing.
    """
    first, _, second = (part.strip() for part in orders.partition(","))
    if not first or not second or first == second:
        raise Refused("--orders takes two words, like 12,21: first the one that shows the first arm as A")
    values = {role: given[0] for role, given in _by_role("--set", fixed, repeatable=()).items()}
    named = _by_role("--column", columns, repeatable=("item", "judge"))
    if twice := set(values) & {*named, "score"}:
        raise Refused(f"the {min(twice)} comes from a column, so it cannot be given with --set")
    with Log(ledger) as log:
        fitting = ImportValidator(Replay.open(log.chain(name)), source)
    rows, unread = read_import(file, fitting, Layout(named, values, judge_columns, (first, second)))
    show(api.perform(commands.Import(name, source, rows), ledger=ledger), as_json)
    if unread:
        say(f"Columns that were not read: {list_names(unread)}", err=True)


def _by_role(option: str, pairs: tuple[str, ...], repeatable: tuple[str, ...]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for pair in pairs:
        role, _, value = pair.partition("=")
        if role not in ROLES or not value:
            raise Refused(f"{option} {pair}: write ROLE=..., where ROLE is one of {', '.join(ROLES)}")
        if role in found and role not in repeatable:
            raise Refused(f"{option} gives {role} twice")
        found.setdefault(role, []).append(value)
    return found
