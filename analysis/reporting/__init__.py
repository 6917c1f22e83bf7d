"""The report: one set of numbers, as HTML, Markdown and JSON.

It reads only what an export may publish, and no clock, path or ledger-wide number. So the same chain gives the same
bytes, from a ledger or from a bundle.
"""

from collections.abc import Iterable, Iterator

import msgspec

from analysis.figures.scope import Scope
from analysis.replay import Replay
from analysis.reporting.findings import Report, gather
from analysis.reporting.layout import lay_out
from analysis.reporting.markdown import as_markdown
from analysis.reporting.page import as_page
from analysis.reporting.replies import packed_replies
from analysis.reporting.spending import spending_of

__all__ = ["render_report", "report_files"]


def render_report(replay: Replay) -> dict[str, bytes]:
    """The contents of each file, by its name."""
    scope = Scope(replay)
    report = gather(scope, spending_of(replay.experiment))
    return {name: b"".join(parts) for name, parts in report_files(report, scope).items()}


def report_files(report: Report, scope: Scope) -> dict[str, Iterable[bytes]]:
    """Each file in parts, which are made as they are asked for."""
    laid_out = list(lay_out(report, scope))
    return {
        "report.html": as_page(report, laid_out, packed_replies(scope)),
        "report.md": [as_markdown(report, laid_out).encode()],
        "report.json": _as_json(report),
    }


def _as_json(report: Report) -> Iterator[bytes]:
    yield msgspec.json.encode(report)
    yield b"\n"
