"""What it means: status, audit and scores, each replayed from the log."""

from typing import TYPE_CHECKING

from ledger.lazy import lazy_names

if TYPE_CHECKING:
    from analysis.api import audit, scores, status
else:
    __getattr__ = lazy_names(__name__, {"api": "audit scores status"})

__all__ = ["audit", "scores", "status"]
