"""What the commands share: their usual options, and printing in which other people's text stays text."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import click
import msgspec

from earmark.analysis.text import inert, on_one_line
from earmark.ledger.design.base import NAME_PATTERN
from earmark.ledger.errors import Refused
from earmark.ledger.store.reader import Log, ledger_path, rehearsal_path

ledger_option = click.option(
    "--ledger",
    type=click.Path(dir_okay=False),
    help="The ledger file. Default: $EARMARK_LEDGER, else one in your data folder.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
as_of_option = click.option("--as-of", metavar="SEQ|TIME", help="Stop the replay after this event or UTC time.")


def usual_options(command: Callable[..., None]) -> Callable[..., None]:
    return ledger_option(json_option(command))


def usual_options_and_rehearsal(command: Callable[..., None]) -> Callable[..., None]:
    """`--rehearsal` names the ledger that `run --simulate` left. The command's `name` or `source` is the id."""

    @ledger_option
    @click.option("--rehearsal", is_flag=True, help="Use the last `run --simulate` of ID, not the real experiment.")
    @json_option
    @wraps(command)
    def with_ledger(rehearsal: bool, ledger: str | None, **options: Any) -> None:
        name = options.get("name") or options.get("source") or ""
        if rehearsal:
            if not name:
                raise click.UsageError("--rehearsal needs the id of the design that was rehearsed")
            if (path := _rehearsal_of(name, ledger)) is None:
                raise Refused(f"there is no rehearsal of {name!r}; `earmark run DESIGN --simulate` makes one")
            return command(ledger=str(path), **options)
        try:
            return command(ledger=ledger, **options)
        except Refused:
            if _rehearsal_of(name, ledger) and not Path(name).exists() and not _was_frozen(name, ledger):
                raise Refused(f"{name} has only been rehearsed; add --rehearsal for its simulated results") from None
            raise

    return with_ledger


def _rehearsal_of(name: str, ledger: str | None) -> Path | None:
    path = rehearsal_path(ledger_path(ledger), name) if re.match(NAME_PATTERN, name) else None
    return path if path and path.is_file() else None


def _was_frozen(name: str, ledger: str | None) -> bool:
    if not ledger_path(ledger).is_file():
        return False
    with Log(ledger) as log:
        return log.has(name)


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
