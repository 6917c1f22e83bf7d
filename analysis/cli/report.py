"""`earmark report`. It prints the short figures, and leaves long ones to the files."""

import gc
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec
from msgspec import Struct

from earmark.analysis import api
from earmark.analysis.cli.common import as_of_option, print_json, say, table, usual_options_and_rehearsal
from earmark.analysis.figures.table import Correction, FigureRow, Key, Leaderboard, Ranking, shown
from earmark.analysis.verdicts.evaluate import Verdict

_MAX_LEADERBOARDS = 5
_MAX_ROWS = 10


class _PrintedFigure(Struct):
    void: bool
    by: Key
    rows: list[FigureRow]
    rankings: list[Ranking] = []


class _Registered(Struct):
    verdicts: list[Verdict]
    figures: dict[str, _PrintedFigure]


class _Removed(Struct):
    verdict: Verdict


class _Written(Struct):
    simulated: bool
    registered: _Registered
    removed: list[_Removed]


def _outcome(verdict: Verdict) -> str:
    remarks = [f"{verdict.missing:,} missing"] * bool(verdict.missing)
    remarks += ["interval spans the bar"] * bool(verdict.spans_bar)
    return verdict.verdict + f" ({'; '.join(remarks)})" * bool(remarks)


@click.command("report")
@click.argument("source", metavar="ID|BUNDLE", type=click.Path(readable=False))
@click.option(
    "--out", required=True, metavar="DIR", type=click.Path(file_okay=False, path_type=Path), help="Where to write."
)
@as_of_option
@usual_options_and_rehearsal
def report(source: str, out: Path, as_of: str | None, ledger: str | None, as_json: bool) -> None:
    """Write report.html, report.md and report.json, and print the verdicts and the short figures.

    Each registered figure is also written as figures/NAME.svg, tables/NAME.csv and tables/NAME.tex.
    The page is one file that loads nothing. The same log gives the same bytes.
    """
    gc.disable()  # nearly all that a report allocates lives until it is written
    try:
        files = api.report(source, out, ledger=ledger, as_of=as_of)
    finally:
        gc.enable()
    written = msgspec.json.decode(files["report.json"].read_bytes(), type=_Written)
    verdicts = written.registered.verdicts
    if as_json:
        paths: dict[str, object] = {"files": list(map(str, files.values()))}
        return print_json(paths | {"simulated": written.simulated, "verdicts": verdicts, "removed": written.removed})
    if written.simulated:
        say("These results are simulated.")
    rows = [(one.name, _outcome(one), one.text) for one in verdicts]
    rows += [
        (one.verdict.name, f"{one.verdict.verdict} (removed by amendment)", one.verdict.text) for one in written.removed
    ]
    if rows:
        say(table(("Rule", "Verdict", ""), rows) + "\n")
    for name, figure in written.registered.figures.items():
        for text in _figure_text(name, figure):
            say(text)
    figures = ", and each figure in figures/ and tables/" * bool(written.registered.figures)
    return say(f"Wrote {files['report.html']}, with report.md and report.json beside it{figures}")


def _figure_text(name: str, figure: _PrintedFigure) -> Iterator[str]:
    title = name + " (void)" * figure.void
    for ranking in figure.rankings[:_MAX_LEADERBOARDS]:
        place = ", ".join((title, *ranking.key))
        controls = " and ".join(effect.key[-1] for effect in ranking.board.effects)
        if ranking.uncontrolled:
            yield _leaderboard(f"{place}, controlled for {controls}" if controls else place, ranking.board)
            yield _leaderboard(f"{place}, without controls", ranking.uncontrolled)
        else:
            yield _leaderboard(place, ranking.board)
    if figure.rankings or not 0 < len(figure.rows) <= _MAX_ROWS:
        return
    lines = [
        (", ".join(row.key) or "all", shown(row.value), _span(row.interval), f"{row.n:,}", f"{row.missing:,}")
        for row in figure.rows
    ]
    header = (f"{title}, by {' and '.join(figure.by)}" if figure.by else title, "Value", "Interval", "n", "Missing")
    corrections = [_correction(row.key, row.correction) for row in figure.rows if row.correction]
    yield "\n".join([table(header, lines, "<>>>>"), *_reasons(figure.rows), *corrections, ""])


def _leaderboard(title: str, board: Leaderboard) -> str:
    lines = ((*row.key, shown(row.value), _span(row.interval)) for row in board.rows)
    close = [" and ".join(gap.key) for gap in board.gaps if gap.interval and gap.interval[0] <= 0 <= gap.interval[1]]
    ties = [f"Cannot be told apart: {'; '.join(close)}."] if close else []
    return "\n".join([table((title, "Strength", "Interval"), lines, "<>>"), *ties, *_reasons(board.rows), ""])


def _correction(key: Key, correction: Correction) -> str:
    said = f"The judge alone gives {shown(correction.judge)}."
    if correction.people is not None:
        interval = f" ({_span(correction.people_interval)})" if correction.people_interval else ""
        said += f" People alone give {shown(correction.people)}{interval}."
    return f"{', '.join(key)}: {said}" if key else said


def _reasons(rows: list[FigureRow]) -> list[str]:
    return [f"Undefined: {reason}." for reason in dict.fromkeys(row.reason for row in rows) if reason]


def _span(interval: tuple[float, float] | None) -> str:
    return " to ".join(map(shown, interval or ()))
