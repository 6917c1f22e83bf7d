"""`earmark scores`."""

import io
import sys
from collections.abc import Iterable, Sequence

import click
import msgspec

from earmark.analysis.bundle.sources import moment, open_chain
from earmark.analysis.cli.common import as_of_option, json_option, ledger_option, print_json, say, table
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.scores import SCORE_COLUMNS, flat_row, score_rows, standing_labels
from earmark.analysis.text import write_csv

_COLUMNS = ("stage", "condition", "item", "unit", "seat", "pass_", "order", "measure", "value", "reason")


@click.command("scores")
@click.argument("source", metavar="ID|BUNDLE", type=click.Path(readable=False))
@click.option("--as-frozen", is_flag=True, help="The scores that the frozen design alone would have given.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with every column.")
@as_of_option
@ledger_option
@json_option
def scores(source: str, as_frozen: bool, as_csv: bool, as_of: str | None, ledger: str | None, as_json: bool) -> None:
    """Print the tidy table: one row a score, and a reason wherever one is missing."""
    if as_csv and as_json:
        raise click.UsageError("give --csv or --json, not both")
    with open_chain(source, ledger) as chain:
        replay = Replay.open(chain, moment(as_of))
        rows, labels = list(score_rows(replay, as_frozen=as_frozen)), standing_labels(replay, as_frozen=as_frozen)
    if as_json:
        return print_json([msgspec.to_builtins(row) | labels for row in rows] if labels else rows)
    if as_csv:
        return print_csv((*SCORE_COLUMNS, *labels), ((*flat_row(row), *labels.values()) for row in rows))
    if labels:
        say(f"Labels: {labels['labels']}\n")
    shown = [name for name in _COLUMNS if name == "value" or any(getattr(row, name) for row in rows)]
    return say(table([name.rstrip("_") for name in shown], ([getattr(row, name) for name in shown] for row in rows)))


def print_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO(newline="")
    write_csv(columns, rows, text)
    if sys.stdout.isatty():
        return say(text.getvalue().replace("\r\n", "\n").rstrip("\n"))
    return click.echo(text.getvalue().encode(), nl=False)
