"""`earmark scores` and `texts`."""

import io
import itertools
import sys
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import click
import msgspec
from msgspec import structs

from earmark.analysis.bundle.sources import moment, open_chain
from earmark.analysis.cli.common import as_of_option, print_json, say, table_of_columns, usual_options_and_rehearsal
from earmark.analysis.state.generation import TextRow, text_rows
from earmark.analysis.state.replay import Replay
from earmark.analysis.state.score_table import score_table
from earmark.analysis.state.scores import SCORE_COLUMNS
from earmark.analysis.text import counted, write_csv

_COLUMNS = ("stage", "condition", "item", "unit", "seat", "pass", "order", "measure", "value", "reason")


@click.command("scores")
@click.argument("source", metavar="ID|BUNDLE", type=click.Path(readable=False))
@click.option("--as-frozen", is_flag=True, help="The scores that the frozen design alone would have given.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with every column.")
@click.option("--field", "named", multiple=True, metavar="NAME", help="Add this field of the item. May be repeated.")
@click.option("--fields", "every_field", is_flag=True, help="Add every field of the item.")
@click.option("--reply", is_flag=True, help="Add the reply's text.")
@click.option("--cost", is_flag=True, help="Add the row's share of what its cell cost, in dollars.")
@as_of_option
@usual_options_and_rehearsal
def scores(
    source: str,
    as_csv: bool,
    as_of: str | None,
    ledger: str | None,
    as_json: bool,
    named: tuple[str, ...],
    every_field: bool,
    **options: bool,
) -> None:
    """Print a row for each score, with a reason wherever one is missing."""
    if as_csv and as_json:
        raise click.UsageError("give --csv or --json, not both")
    with open_chain(source, ledger) as chain:
        rows = score_table(Replay.open(chain, moment(as_of)), fields=every_field or named, **options)
        if options["cost"]:
            rows = (row if row["cost"] is None else row | {"cost": f"{row['cost']:f}"} for row in rows)
        if as_json:
            return print_json([msgspec.Raw(msgspec.json.encode(row)) for row in rows])
        first = list(itertools.islice(rows, 1))
        columns = list(first[0] if first else SCORE_COLUMNS)
        added = columns[len(SCORE_COLUMNS) :]
        rows = itertools.chain(first, rows)
        if as_csv or added:
            rows = (_flat(row, added) for row in rows)
        if as_csv:
            return _print_csv(columns, (tuple(row.values()) for row in rows))
        if "labels" in added:
            say(f"Labels: {first[0]['labels']}\n")
        return _print_table([*_COLUMNS, *(name for name in added if name != "labels")], rows)


@click.command("texts")
@click.argument("source", metavar="ID|BUNDLE", type=click.Path(readable=False))
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@as_of_option
@usual_options_and_rehearsal
def texts(source: str, as_csv: bool, as_of: str | None, ledger: str | None, as_json: bool) -> None:
    """Print what each writer wrote for each item, and a reason wherever a text is missing."""
    if as_csv and as_json:
        raise click.UsageError("give --csv or --json, not both")
    with open_chain(source, ledger) as chain:
        rows = text_rows(Replay.open(chain, moment(as_of)))
    if as_json:
        return print_json(rows)
    if as_csv:
        return _print_csv(TextRow.__struct_fields__, map(structs.astuple, rows))
    for row in rows:
        say(f"Item {row.item}, by {row.writer}: {row.reason or counted(row.words or 0, 'word')}")
        if row.reason is None:
            say("\n".join(f"  | {line}" for line in ("(withheld)" if row.text is None else row.text).split("\n")))
    return None if rows else say(f"{chain.id} has no generation stage.")


def _flat(row: dict[str, Any], added: list[str]) -> dict[str, Any]:
    row["evidence"] = " ".join(row["evidence"])
    for name in added:
        if isinstance(row[name], bool | list | dict):
            row[name] = msgspec.json.encode(row[name]).decode()
    return row


def _print_table(names: list[str], rows: Iterable[dict[str, Any]]) -> None:
    cells = list(itertools.chain.from_iterable(map(itemgetter(*names), rows)))
    columns = {name: cells[at :: len(names)] for at, name in enumerate(names)}
    shown = [name for name in names if name in ("item", "value") or name not in _COLUMNS or any(columns[name])]
    say(table_of_columns([[name, *columns[name]] for name in shown]))


def _print_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO(newline="")
    write_csv(columns, rows, text)
    if sys.stdout.isatty():
        return say(text.getvalue().replace("\r\n", "\n").rstrip("\n"))
    return click.echo(text.getvalue().encode(), nl=False)
