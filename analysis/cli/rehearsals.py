"""`--rehearsal`, which points a command at the ledger that `earmark run --simulate` left."""

import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from earmark.analysis.cli.common import ledger_option
from earmark.ledger.design.base import NAME_PATTERN
from earmark.ledger.errors import Refused
from earmark.ledger.store.reader import Log, ledger_path, rehearsal_path


def ledger_or_rehearsal_option(command: Callable[..., None]) -> Callable[..., None]:
    """For a command whose argument, `name` or `source`, is an experiment's id."""

    @ledger_option
    @click.option("--rehearsal", is_flag=True, help="Use the last `run --simulate` of ID, not the real experiment.")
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
