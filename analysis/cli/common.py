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
    lines = [header, *(tuple(map(on_one_line, row)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(align.ljust(len(header), "<"), widths, strict=True))
    return "\n".join(layout.format(*line).rstrip() for line in lines)
