"""What is true: money, events, the design, the log and the spend fold."""

from typing import TYPE_CHECKING

from ledger.errors import BrokenLog, EarmarkError, Refused, StorageError
from ledger.lazy import lazy_names

if TYPE_CHECKING:
    from ledger.design import Design
    from ledger.log import Log
    from ledger.money import to_dollars
    from ledger.submission import Submission, read_design
else:
    __getattr__ = lazy_names(
        __name__, {"design": "Design", "log": "Log", "money": "to_dollars", "submission": "Submission read_design"}
    )

__all__ = [
    "BrokenLog",
    "Design",
    "EarmarkError",
    "Log",
    "Refused",
    "StorageError",
    "Submission",
    "read_design",
    "to_dollars",
]
