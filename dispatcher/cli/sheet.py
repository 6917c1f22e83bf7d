"""`earmark sheet`."""

import shlex
from pathlib import Path

import click

from earmark.analysis.cli.common import json_option, print_json, say
from earmark.analysis.cli.rehearsals import ledger_or_rehearsal_option
from earmark.analysis.state.replay import Replay
from earmark.analysis.text import counted
from earmark.dispatcher.sheets.files import make_sheet
from earmark.ledger.store.reader import Log


@click.command("sheet")
@click.argument("name", metavar="ID")
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="FILE.csv or FILE.html.")
@click.option("--stage", metavar="NAME", help="Needed only if several stages have a `sample`.")
@ledger_or_rehearsal_option
@json_option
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
