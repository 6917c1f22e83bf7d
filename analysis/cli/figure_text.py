"""Registered figures as `earmark report` prints them. Long ones are left to the files."""

from collections.abc import Iterator

from msgspec import Struct

from earmark.analysis.cli.common import table
from earmark.analysis.figures.table import Correction, FigureRow, Key, Leaderboard, Ranking, shown

_MAX_LEADERBOARDS = 5
_MAX_ROWS = 10


class PrintedFigure(Struct):
    void: bool
    by: Key
    rows: list[FigureRow]
    rankings: list[Ranking] = []


def figure_text(name: str, figure: PrintedFigure) -> Iterator[str]:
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
