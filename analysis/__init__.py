"""What it means: status, audit and scores, each replayed from the log."""

from typing import TYPE_CHECKING

from ledger.lazy import lazy_names

if TYPE_CHECKING:
    from analysis.api import analyse, audit, report, scores, status
    from analysis.bundle.exporting import export
    from analysis.bundle.verifying import verify
    from analysis.comparison import diff
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "api": "analyse audit report scores status",
            "bundle.exporting": "export",
            "bundle.verifying": "verify",
            "comparison": "diff",
        },
    )

__all__ = ["analyse", "audit", "diff", "export", "report", "scores", "status", "verify"]
