"""Pre-registered LLM-judge experiments under a cap that holds. This is the whole Python API."""

from typing import TYPE_CHECKING

from earmark.ledger.lazy import lazy_names

if TYPE_CHECKING:
    from earmark.analysis import analyse, audit, diff, export, report, scores, status, verify
    from earmark.dispatcher import (
        RunResult,
        amend,
        commands,
        detach,
        freeze,
        open_gateway,
        perform,
        plan,
        reconcile,
        rehearse,
        retry,
        run,
    )
    from earmark.ledger import (
        BrokenLog,
        Design,
        EarmarkError,
        Log,
        Refused,
        StorageError,
        Submission,
        read_design,
        to_dollars,
    )
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "ledger": "BrokenLog Design EarmarkError Log Refused StorageError Submission read_design to_dollars",
            "analysis": "analyse audit diff export report scores status verify",
            "dispatcher": "RunResult amend detach freeze open_gateway perform plan reconcile rehearse retry run "
            "commands",
        },
        submodules="analysis dispatcher ledger",
    )

__all__ = [
    "BrokenLog",
    "Design",
    "EarmarkError",
    "Log",
    "Refused",
    "RunResult",
    "StorageError",
    "Submission",
    "amend",
    "analyse",
    "audit",
    "commands",
    "detach",
    "diff",
    "export",
    "freeze",
    "open_gateway",
    "perform",
    "plan",
    "read_design",
    "reconcile",
    "rehearse",
    "report",
    "retry",
    "run",
    "scores",
    "status",
    "to_dollars",
    "verify",
]
