"""Freezing a design, running it under its caps, amending it and reconciling its bills."""

from typing import TYPE_CHECKING

from earmark.ledger.lazy import lazy_names

if TYPE_CHECKING:
    from earmark.dispatcher import commands
    from earmark.dispatcher.api import (
        amend,
        collect,
        detach,
        freeze,
        import_ratings,
        open_gateway,
        perform,
        plan,
        reconcile,
        retry,
        run,
        sheet,
    )
    from earmark.dispatcher.commands import RunResult
    from earmark.dispatcher.rehearsal import rehearse
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "api": "amend collect detach freeze import_ratings open_gateway perform plan reconcile retry run sheet",
            "rehearsal": "rehearse",
            "commands": "RunResult",
        },
        submodules="commands",
    )

__all__ = [
    "RunResult",
    "amend",
    "collect",
    "commands",
    "detach",
    "freeze",
    "import_ratings",
    "open_gateway",
    "perform",
    "plan",
    "reconcile",
    "rehearse",
    "retry",
    "run",
    "sheet",
]
