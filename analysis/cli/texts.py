"""`earmark texts`."""

import click
from msgspec import structs

from earmark.analysis.bundle.sources import moment, open_chain
from earmark.analysis.cli.common import as_of_option, json_option, print_json, say
from earmark.analysis.cli.rehearsals import ledger_or_rehearsal_option
from earmark.analysis.cli.scores import print_csv
from earmark.analysis.state.generation import TextRow, text_rows
from earmark.analysis.state.replay import Replay
from earmark.analysis.text import counted


@click.command("texts")
@click.argument("source", metavar="ID|BUNDLE", type=click.Path(readable=False))
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@as_of_option
@ledger_or_rehearsal_option
@json_option
def texts(source: str, as_csv: bool, as_of: str | None, ledger: str | None, as_json: bool) -> None:
    """Print what each writer wrote for each item, and a reason wherever a text is missing."""
    if as_csv and as_json:
        raise click.UsageError("give --csv or --json, not both")
    with open_chain(source, ledger) as chain:
        rows = text_rows(Replay.open(chain, moment(as_of)))
    if as_json:
        return print_json(rows)
    if as_csv:
        return print_csv(TextRow.__struct_fields__, map(structs.astuple, rows))
    for row in rows:
        say(f"Item {row.item}, by {row.writer}: {row.reason or counted(row.words or 0, 'word')}")
        if row.reason is None:
            say("\n".join(f"  | {line}" for line in ("(withheld)" if row.text is None else row.text).split("\n")))
    return None if rows else say(f"{chain.id} has no generation stage.")
