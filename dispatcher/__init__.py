"""What acts: freezing a design, running it under its caps, amending it and reconciling its bills."""

from typing import TYPE_CHECKING

from ledger.lazy import lazy_names

if TYPE_CHECKING:
    from dispatcher.api import amend, detach, freeze, open_gateway, perform, plan, reconcile, retry, run
    from dispatcher.rehearsal import rehearse
    from dispatcher.results import RunResult
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "api": "amend detach freeze open_gateway perform plan reconcile retry run",
            "rehearsal": "rehearse",
            "results": "RunResult",
        },
    )

__all__ = [
    "RunResult",
    "amend",
    "detach",
    "freeze",
    "open_gateway",
    "perform",
    "plan",
    "reconcile",
    "rehearse",
    "retry",
    "run",
]
