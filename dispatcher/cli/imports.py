"""`earmark import`."""

from pathlib import Path

import click

from earmark.analysis.cli.common import json_option, say
from earmark.analysis.cli.layout_options import layout_options
from earmark.analysis.cli.rehearsals import ledger_or_rehearsal_option
from earmark.analysis.state.replay import Replay
from earmark.dispatcher import api, commands
from earmark.dispatcher.cli.decisions import show
from earmark.dispatcher.sheets.filled import read_ratings_for
from earmark.ledger.store.reader import Log
from earmark.ledger.tables.columns import list_names
from earmark.ledger.tables.layout import Layout


@click.command("import")
@click.argument("name", metavar="ID")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--source", required=True, metavar="TEXT", help="Who or what made the ratings. It is published.")
@layout_options
@click.option(
    "--winners", default="", metavar="FIRST,SECOND,TIE", help="The codes in the winner column, such as 1,2,0."
)
@ledger_or_rehearsal_option
@json_option
def import_ratings(
    name: str,
    file: Path,
    source: str,
    columns: tuple[str, ...],
    fixed: tuple[str, ...],
    judge_columns: tuple[str, ...],
    orders: str,
    winners: str,
    ledger: str | None,
    as_json: bool,
) -> None:
    """Add ratings that were made elsewhere to a frozen experiment.

    FILE is a table with the columns item and judge, and either score (and measure, if there are several)
    or a column for each measure. Every row must fit the design. Importing it again adds nothing.

    A sheet from `earmark sheet`, filled in wholly or partly, needs only --set judge=NAME.

    Votes between arms need only the columns item, first, second and winner. --column can name those too.
    """
    layout = Layout.from_options(columns, fixed, judge_columns, orders, winners)
    with Log(ledger) as log:
        rows, unread = read_ratings_for(Replay.open(log.chain(name)), file, source, layout)
    show(api.perform(commands.Import(name, source, rows), ledger=ledger), as_json)
    if unread:
        say(f"Columns that were not read: {list_names(unread)}", err=True)
