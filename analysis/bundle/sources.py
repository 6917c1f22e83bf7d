"""Opening what a reading command names."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, time
from pathlib import Path

from earmark.ledger.design.base import NAME_PATTERN
from earmark.ledger.errors import Refused
from earmark.ledger.format.chain import Chain, timestamp
from earmark.ledger.store.reader import LedgerPath, Log, ledger_path

AsOf = int | str | datetime | None
Source = str | os.PathLike[str]
"""An experiment's id, or the path of a bundle."""


@contextmanager
def open_chain(source: Source, ledger: LedgerPath) -> Iterator[Chain]:
    if isinstance(source, str) and _is_id(source, ledger):
        with Log(ledger) as log:
            yield log.chain(source)
    else:
        from earmark.analysis.bundle.reader import open_bundle

        with open_bundle(source) as bundle:
            yield bundle


def _is_id(source: str, ledger: LedgerPath) -> bool:
    """Where an experiment and a folder share a name, it means the experiment, and `./name` means the folder."""
    if not re.match(NAME_PATTERN, source):
        return False
    if not Path(source).exists() and not source.lower().endswith(".zip"):
        return True
    if not ledger_path(ledger).is_file():
        return False
    with Log(ledger) as log:
        return log.has(source)


def moment(as_of: AsOf) -> int | str | None:
    """A sequence number, or a time as events write it. A time without a zone is UTC, and a date means its end."""
    if isinstance(as_of, str):
        text = as_of.strip()
        try:
            if text.isdecimal():
                return int(text)
            as_of = (
                datetime.fromisoformat(text) if ":" in text else datetime.combine(date.fromisoformat(text), time.max)
            )
        except ValueError:
            raise Refused(
                f"--as-of {text!r} is neither a sequence number nor a time like 2027-01-31T18:00:00Z"
            ) from None
    if isinstance(as_of, datetime):
        return timestamp(as_of if as_of.tzinfo else as_of.replace(tzinfo=UTC))
    return as_of
