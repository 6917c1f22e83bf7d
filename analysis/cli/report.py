"""`earmark report`."""

import gc
from pathlib import Path

import click
import msgspec
from msgspec import Struct

from earmark.analysis import api
from earmark.analysis.cli.common import as_of_option, json_option, ledger_option, print_json, say, table
from earmark.analysis.figures.table import Ranking, shown
from earmark.analysis.verdicts.evaluate import Verdict

_MAX_LEADERBOARDS = 5


class _Figure(Struct):
    void: bool
    rankings: list[Ranking] = []


class _Registered(Struct):
    verdicts: list[Verdict]
    figures: dict[str, _Figure]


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


def _leaderboard(title: str, ranking: Ranking) -> str:
    rows = ranking.board.rows
    lines = ((*row.key, shown(row.value), " to ".join(map(shown, row.interval or ()))) for row in rows)
    reasons = [f"Undefined: {reason}." for reason in dict.fromkeys(row.reason for row in rows) if reason]
    return "\n".join([table((", ".join((title, *ranking.key)), "Strength", "Interval"), lines, "<>>"), *reasons, ""])


@click.command("report")
@click.argument("source", metavar="ID|BUNDLE", type=click.Path(readable=False))
@click.option(
    "--out", required=True, metavar="DIR", type=click.Path(file_okay=False, path_type=Path), help="Where to write."
)
@as_of_option
@ledger_option
@json_option
def report(source: str, out: Path, as_of: str | None, ledger: str | None, as_json: bool) -> None:
    """Write report.html, report.md and report.json, and print the verdicts and leaderboards.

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
        for ranking in figure.rankings[:_MAX_LEADERBOARDS]:
            say(_leaderboard(name + " (void)" * figure.void, ranking))
    figures = ", and each figure in figures/ and tables/" * bool(written.registered.figures)
    return say(f"Wrote {files['report.html']}, with report.md and report.json beside it{figures}")
