"""What the commands share: their usual options, and printing in which other people's text stays text."""

import sys
from collections.abc import Iterable, Sequence

import click
import msgspec

from earmark.analysis.text import inert, on_one_line

ledger_option = click.option(
    "--ledger",
    type=click.Path(dir_okay=False),
    help="The ledger file. Default: $EARMARK_LEDGER, else one in your data folder.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
as_of_option = click.option("--as-of", metavar="SEQ|TIME", help="Stop the replay after this event or UTC time.")


def say(text: str = "", *, err: bool = False) -> None:
    click.echo(inert(text), err=err)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)))
    sys.stdout.buffer.write(b"\n")


def table(header: Sequence[str], rows: Iterable[Sequence[object]], align: str = "") -> str:
    """`align` has a < or > for each column; those it leaves out go left. Plain text, so that any size prints fast."""
    return table_of_columns(list(zip(header, *rows, strict=True)), align)


def table_of_columns(columns: Sequence[Sequence[object]], align: str = "") -> str:
    """Each column begins with its heading."""
    padded = [_padded(column, side) for column, side in zip(columns, align.ljust(len(columns), "<"), strict=True)]
    return "\n".join(map(str.rstrip, map("  ".join, zip(*padded, strict=True))))


def _padded(column: Sequence[object], side: str) -> Iterable[str]:
    """Most cells repeat, so each is formatted once. Other types are made text first, since 1.0 equals 1."""
    if not {str, int, type(None)}.issuperset(map(type, column)):
        column = list(map(on_one_line, column))
    texts = {cell: on_one_line(cell) for cell in set(column)}
    layout = f"{side}{max(map(len, texts.values()))}"
    return map({cell: format(text, layout) for cell, text in texts.items()}.__getitem__, column)
