"""What the commands share: their usual options, and printing in which other people's text stays text."""

import re
import sys
from collections.abc import Iterable, Sequence

import click
import msgspec

ledger_option = click.option(
    "--ledger",
    type=click.Path(dir_okay=False),
    help="The ledger file. Default: $EARMARK_LEDGER, else one in your data folder.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
as_of_option = click.option("--as-of", metavar="SEQ|TIME", help="Stop the replay after this event or UTC time.")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Escapes whatever could steer a terminal."""
    return text if text.isprintable() else _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str = "", *, err: bool = False) -> None:
    click.echo(inert(text), err=err)


def print_json(value: object) -> None:
    sys.stdout.buffer.writelines((msgspec.json.format(msgspec.json.encode(value)), b"\n"))


def money(amount: str, places: int = 2) -> str:
    """An exact amount, padded with zeros so that a column of them lines up."""
    whole, _, fraction = amount.removeprefix("-").partition(".")
    return f"{'-' * amount.startswith('-')}${whole}.{fraction:0<{places}}"


def places_needed(amounts: Iterable[str]) -> int:
    return max([2, *(len(amount.partition(".")[2]) for amount in amounts)])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _on_one_line(cell: object) -> str:
    text = "" if cell is None else str(cell)
    return text if text.isprintable() else inert(text).replace("\n", "\\n")


def table(header: Sequence[str], rows: Iterable[Sequence[object]], align: str = "") -> str:
    """`align` has a < or > for each column; those it leaves out go left. Plain text, so that any size prints fast."""
    lines = [header, *(tuple(map(_on_one_line, row)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(align.ljust(len(header), "<"), widths, strict=True))
    return "\n".join(layout.format(*line).rstrip() for line in lines)
