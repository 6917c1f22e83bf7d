"""Reading an experiment: its status, audit, scores, report and bundle."""

from typing import TYPE_CHECKING

from earmark.ledger.lazy import lazy_names

if TYPE_CHECKING:
    from earmark.analysis.api import analyse, audit, figure, report, scores, status, texts
    from earmark.analysis.bundle.diff import diff
    from earmark.analysis.bundle.export import export
    from earmark.analysis.bundle.verify import verify
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "api": "analyse audit figure report scores status texts",
            "bundle.export": "export",
            "bundle.verify": "verify",
            "bundle.diff": "diff",
        },
    )

__all__ = ["analyse", "audit", "diff", "export", "figure", "report", "scores", "status", "texts", "verify"]
