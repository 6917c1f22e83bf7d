"""Opening what a reading command names."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, time

from ledger.chain import Chain, timestamp
from ledger.errors import Refused
from ledger.log import LedgerPath, Log

AsOf = int | str | datetime | None


@contextmanager
def open_chain(source: str, ledger: LedgerPath) -> Iterator[Chain]:
    with Log(ledger) as log:
        yield log.chain(source)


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
