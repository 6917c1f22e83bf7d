"""`earmark report`."""

import gc
from pathlib import Path

import click
import msgspec
from msgspec import Struct

from earmark.analysis import api
from earmark.analysis.cli.common import as_of_option, json_option, print_json, say, table
from earmark.analysis.cli.figure_text import PrintedFigure, figure_text
from earmark.analysis.cli.rehearsals import ledger_or_rehearsal_option
from earmark.analysis.verdicts.evaluate import Verdict


class _Registered(Struct):
    verdicts: list[Verdict]
    figures: dict[str, PrintedFigure]


class _Removed(Struct):
    verdict: Verdict


class _Written(Struct):
    simulated: bool
    registered: _Registered
    removed: list[_Removed]


def _outcome(verdict: Verdict) -> str:
    remarks = [f"{verdict.missing:,} missing"] * bool(verdict.missing) + ["interval spans the bar"] * bool(
        verdict.spans_bar
    )
    return verdict.verdict + f" ({'; '.join(remarks)})" * bool(remarks)


@click.command("report")
@click.argument("source", metavar="ID|BUNDLE", type=click.Path(readable=False))
@click.option(
    "--out", required=True, metavar="DIR", type=click.Path(file_okay=False, path_type=Path), help="Where to write."
)
@as_of_option
@ledger_or_rehearsal_option
@json_option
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
        return print_json(
            {
                "files": list(map(str, files.values())),
                "simulated": written.simulated,
                "verdicts": verdicts,
                "removed": written.removed,
            }
        )
    if written.simulated:
        say("These results are simulated.")
    rows = [(one.name, _outcome(one), one.text) for one in verdicts]
    rows += [
        (one.verdict.name, f"{one.verdict.verdict} (removed by amendment)", one.verdict.text) for one in written.removed
    ]
    if rows:
        say(table(("Rule", "Verdict", ""), rows) + "\n")
    for name, figure in written.registered.figures.items():
        for text in figure_text(name, figure):
            say(text)
    figures = ", and each figure in figures/ and tables/" * bool(written.registered.figures)
    return say(f"Wrote {files['report.html']}, with report.md and report.json beside it{figures}")
