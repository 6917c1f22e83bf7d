"""One writer at a time, by a lock that the operating system frees when its process dies."""

from pathlib import Path
from typing import TYPE_CHECKING

from earmark.ledger.errors import Refused
from earmark.ledger.store.reader import beside

if TYPE_CHECKING:
    from filelock import BaseFileLock

# Long enough to outlast a reader's look at the lock.
_PATIENCE_SECONDS = 0.25


def take_writer_lock(ledger: Path, patience: float = _PATIENCE_SECONDS) -> "BaseFileLock":
    from filelock import FileLock, Timeout

    lock = FileLock(beside(ledger, "lock"), thread_local=False)
    try:
        lock.acquire(timeout=patience, poll_interval=0.01)
    except Timeout:
        raise Refused(
            f"another earmark process is writing to {ledger}, and a ledger has one writer at a time. "
            "Wait for it, or use `earmark serve` to run several experiments at once"
        ) from None
    return lock


def has_writer(ledger: Path) -> bool:
    try:
        take_writer_lock(ledger, patience=0.02).release()
    except Refused:
        return True
    except OSError:  # a folder that nobody can write to
        return False
    return False
