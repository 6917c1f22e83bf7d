"""`earmark sheet` and `import`, for ratings that are made elsewhere."""

import shlex
from pathlib import Path
from typing import Any

import click

from earmark.analysis.cli.common import print_json, say, usual_options_and_rehearsal
from earmark.analysis.cli.layout_options import layout_options
from earmark.analysis.state.replay import Replay
from earmark.analysis.text import counted
from earmark.dispatcher import api, commands
from earmark.dispatcher.cli.decisions import show
from earmark.dispatcher.sheets.files import make_sheet
from earmark.dispatcher.sheets.filled import read_ratings_for
from earmark.ledger.store.reader import Log
from earmark.ledger.tables.columns import list_names
from earmark.ledger.tables.layout import Layout


@click.command("sheet")
@click.argument("name", metavar="ID")
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="FILE.csv or FILE.html.")
@click.option("--stage", metavar="NAME", help="Needed only if several stages have a `sample`.")
@usual_options_and_rehearsal
def sheet(name: str, out: Path, stage: str | None, ledger: str | None, as_json: bool) -> None:
    """Write the items that earmark drew for human raters, blind to the judge's answers and to the arms.

    A CSV has the columns row, prompt and an empty score. An HTML page works offline, is rated by keyboard and
    saves that CSV. `earmark import` takes it back.
    """
    with Log(ledger) as log:
        questions = make_sheet(Replay.open(log.chain(name)), stage, out)
    rows, items = len(questions.asked), len({one.item for one in questions.asked})
    if as_json:
        return print_json({"path": str(out), "rows": rows, "items": items, "left_out": questions.left_out})
    say(f"Wrote {out}: {counted(rows, 'row')} for {counted(items, 'item')} drawn at random.")
    if questions.left_out:
        say(f"Left out, since a generated text is missing or banned: {counted(questions.left_out, 'prompt')}.")
    if len(wanted := {one.describe() for one in questions.asked}) == 1:
        say(f"Each score is {wanted.pop()}.")
    filled = shlex.quote(str(out)) if out.suffix.lower() == ".csv" else "FILE.csv"
    where = f" --ledger {shlex.quote(ledger)}" if ledger else ""
    if click.get_current_context().params["rehearsal"] and not click.get_current_context().params["ledger"]:
        where = " --rehearsal"
    return say(f"Once it is filled in: earmark import {name} {filled} --source TEXT --set judge=NAME{where}")


@click.command("import")
@click.argument("name", metavar="ID")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--source", required=True, metavar="TEXT", help="Who or what made the ratings. It is published.")
@layout_options
@click.option(
    "--winners", default="", metavar="FIRST,SECOND,TIE", help="The codes in the winner column, such as 1,2,0."
)
@usual_options_and_rehearsal
def import_ratings(name: str, file: Path, source: str, ledger: str | None, as_json: bool, **layout_given: Any) -> None:
    """Add ratings that were made elsewhere to a frozen experiment.

    FILE is a table with the columns item and judge, and either score (and measure, if there are several)
    or a column for each measure. Every row must fit the design. Importing it again adds nothing.

    A sheet from `earmark sheet`, filled in wholly or partly, needs only --set judge=NAME.

    Votes between arms need only the columns item, first, second and winner. --column can name those too.
    """
    layout = Layout.from_options(**layout_given)
    with Log(ledger) as log:
        rows, unread = read_ratings_for(Replay.open(log.chain(name)), file, source, layout)
    show(api.perform(commands.Import(name, source, rows), ledger=ledger), as_json)
    if unread:
        say(f"Columns that were not read: {list_names(unread)}", err=True)
