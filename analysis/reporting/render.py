"""The report: one set of numbers, as HTML, Markdown and JSON.

It reads only what an export may publish, and no clock, path or ledger-wide number. So the same chain gives the same
bytes, from a ledger or from a bundle.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from earmark.analysis.figures.score_set import ScoreSet
from earmark.analysis.reporting.figure_files import figure_files, file_names
from earmark.analysis.reporting.markdown import as_markdown
from earmark.analysis.reporting.page import as_page
from earmark.analysis.reporting.replies import Replies, packed_replies
from earmark.analysis.reporting.report_data import Report, gather
from earmark.analysis.reporting.row_replies import row_links
from earmark.analysis.reporting.sections import lay_out, opening
from earmark.analysis.reporting.spending import SpendTally
from earmark.analysis.state.replay import Replay
from earmark.ledger.errors import Refused

_ROWS_AT_ONCE = 1000


def render_report(replay: Replay, *, with_figures: bool = False) -> dict[str, bytes]:
    """The contents of each file, by its name."""
    score_set, tally, replies = ScoreSet(replay), SpendTally(replay.experiment), Replies(replay)
    for attempt in replay.experiment.attempts.records():
        replies.add(tally.add(attempt))
    report = gather(score_set, tally.result())
    files = {name: b"".join(parts) for name, parts in report_files(report, score_set, replies).items()}
    return files | dict(figure_files(report, score_set.design) if with_figures else ())


def report_files(report: Report, score_set: ScoreSet, replies: Replies) -> dict[str, Iterable[bytes]]:
    """Each file in parts, which are made as they are asked for."""
    first, laid_out = list(opening(report, score_set)), list(lay_out(report, score_set, replies))
    packed = packed_replies(score_set, replies, report.registered, list(row_links(laid_out)))
    return {
        "report.html": as_page(report, first, laid_out, packed),
        "report.md": [as_markdown(report, first, laid_out).encode()],
        "report.json": _as_json(report),
    }


def _as_json(report: Report) -> Iterator[bytes]:
    """The tables with a row for each item are nearly all of a large report, so they are encoded a part at a time."""
    gap = msgspec.Raw(b"\0")  # JSON never holds this byte
    hollow = [replace(one, items=replace(one.items, rows=gap)) for one in report.exploratory]
    first, *later = msgspec.json.encode(replace(report, exploratory=hollow)).split(bytes(gap))
    yield first
    for one, after in zip(report.exploratory, later, strict=True):
        rows = one.items.rows  # never empty
        for at in range(0, len(rows), _ROWS_AT_ONCE):
            yield (b"," if at else b"[") + msgspec.json.encode(rows[at : at + _ROWS_AT_ONCE])[1:-1]
        yield b"]" + after
    yield b"\n"


def write_report(replay: Replay, out: Path) -> dict[str, Path]:
    files = render_report(replay, with_figures=True)
    ever = {
        name for one in replay.experiment.registrations for figure in one.design.figures for name in file_names(figure)
    }
    try:
        for name in ever - files.keys():  # or an earlier report's figure would pass for a current one
            (out / name).unlink(missing_ok=True)
        for name, data in files.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_bytes(data)
    except OSError as error:
        raise Refused(f"the report cannot be written to {error.filename or out}: {error.strerror}") from None
    return {name: out / name for name in files}
