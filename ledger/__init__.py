"""Money, the design, the events, the rules that they follow and the file that stores them."""

from typing import TYPE_CHECKING

from earmark.ledger.errors import BrokenLog, EarmarkError, Refused, StorageError
from earmark.ledger.lazy import lazy_names

if TYPE_CHECKING:
    from earmark.ledger.design import Design
    from earmark.ledger.design.load import Submission, read_design
    from earmark.ledger.money import to_dollars
    from earmark.ledger.store.reader import Log
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {"design": "Design", "store.reader": "Log", "money": "to_dollars", "design.load": "Submission read_design"},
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
