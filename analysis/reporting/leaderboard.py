"""Laying out a ranking: the leaderboard with and without controls, its close neighbours, and the table of pairs."""

from collections.abc import Iterator, Sequence

from earmark.analysis.figures.table import FigureRow, Key, Leaderboard, Ranking
from earmark.analysis.reporting import plots
from earmark.analysis.reporting.blocks import Block, Folded, Heading, Plot, Plots, TableCell, Text, grid
from earmark.analysis.reporting.tables import Annotate
from earmark.analysis.reporting.text_layout import rows_named

_MAX_RANKINGS = 40
_MAX_ACROSS = 10


def leaderboards(
    by: Sequence[str], rankings: Sequence[Ranking], controls: Sequence[str], annotate: Annotate
) -> Iterator[Block]:
    """`by` are the fields of the figure's rows."""
    place = by.index("arm")
    by = [*by[:place], *by[place + 1 :]]
    for ranking in rankings[:_MAX_RANKINGS]:
        if ranking.key:
            yield Heading(", ".join(f"{field} {part}" for field, part in zip(by, ranking.key, strict=True)), 4)
        boards = {f"Controlled for {' and '.join(controls)}" if controls else "Strength": ranking.board}
        if ranking.uncontrolled is not None:
            boards["Without controls"] = ranking.uncontrolled
        yield from _standings(boards, annotate, ranking.key[:place], ranking.key[place:])
        yield from _pairs(ranking)
    if len(rankings) > _MAX_RANKINGS:
        yield Text(f"{len(rankings) - _MAX_RANKINGS:,} more rankings are in report.json.", "note")


def _number(value: float) -> str:
    return f"{round(value, 2) + 0.0:.2f}"


def _range(row: FigureRow) -> str:
    return " to ".join(map(_number, row.interval or ()))


def _places(board: Leaderboard) -> dict[str, tuple[TableCell, TableCell]]:
    """Each arm's rank and strength. Equal strengths share a rank."""
    values = [round(row.value, 8) for row in board.rows if row.value is not None]
    return {
        row.key[0]: (TableCell(""), TableCell("not ranked", faint=True))
        if row.value is None
        else (
            TableCell(str(1 + values.index(round(row.value, 8)))),
            TableCell(_number(row.value), [_range(row)] if row.interval else ()),
        )
        for row in board.rows
    }


def _standings(boards: dict[str, Leaderboard], annotate: Annotate, before: Key, after: Key) -> Iterator[Block]:
    """`before` and `after` surround the arm in the key of its row."""
    main, *others = boards.values()
    first, *rest = map(_places, boards.values())
    header = ["Rank", "Arm", "Strength", *["Rank without controls", "Strength without"] * len(others), "n"]
    lines = (
        [
            *(first[arm][0], arm, annotate((*before, arm, *after), first[arm][1])),
            *(cell for places in rest for cell in places[arm]),
            TableCell(f"{row.n:,}", [f"{row.missing:,} missing"] * bool(row.missing)),
        ]
        for row in main.rows
        for arm in row.key
    )
    yield grid(header, lines, "><" + ">" * (len(header) - 2))
    drawn, every_row = [], [row for board in boards.values() for row in board.rows]
    for title, board in boards.items():
        start = f"{title}, " * bool(others)
        for reason in dict.fromkeys(row.reason for row in board.rows if row.reason):
            yield Text(f"{start}{'no' if others else 'No'} rank is given where {_why(reason, board)}.", "remark")
        if close := _neighbours(board):
            yield Text(start + close if others else close[0].upper() + close[1:])
        if fitted := {row.key[0]: row for row in board.rows if row.value is not None}:
            drawn.append(Plot(title, plots.dots(title, fitted, beside=every_row)))
    if main.effects:
        yield Text(" ".join(map(_effect, main.effects)), "note")
    for note in dict.fromkeys(row.interval_note for row in main.rows if row.interval_note):
        arms = rows_named([row.key for row in main.rows if row.interval_note == note])
        yield Text(f"Intervals ({arms}): {note}.", "note")
    if drawn:
        yield Plots(drawn, "Strengths are log odds, and sum to zero. An arm that is 1 above another wins 73 in 100.")


def _why(reason: str, board: Leaderboard) -> str:
    unvoted = [row.key[0] for row in board.rows if row.reason == reason and not row.n]
    return f"there is {reason} ({', '.join(unvoted)})" if unvoted else reason


def _neighbours(board: Leaderboard) -> str:
    """By the interval of each gap, which two overlapping intervals do not settle."""
    if not any(gap.interval for gap in board.gaps):
        return ""
    close = [" and ".join(gap.key) for gap in board.gaps if gap.interval is None or gap.interval[0] <= 0]
    if not close:
        return "each arm can be told apart from the next."
    if len(close) == len(board.gaps) > 1:
        return "no arm can be told apart from the next."
    return f"these neighbours cannot be told apart: {'; '.join(close)}."


def _effect(row: FigureRow) -> str:
    assert row.value is not None
    size = _number(row.value) + f" ({_range(row)})" * bool(row.interval)
    if row.key == ("position",):
        return f"Standing first adds {size} to the log odds of winning."
    return f"The effect of length is {size}; a text twice as long as the other gains a third of that."


def _pairs(ranking: Ranking) -> Iterator[Block]:
    records = {(one.first, one.second): (one.wins, one.ties, one.losses) for one in ranking.pairs}
    records |= {pair[::-1]: record[::-1] for pair, record in records.items()}
    arms = [row.key[0] for row in ranking.board.rows if row.n]

    def rate(wins: int, ties: int, losses: int) -> str:
        return f"{(wins + ties / 2) / (wins + ties + losses):.0%}"

    def cell(pair: tuple[str, str]) -> TableCell:
        if pair not in records:
            return TableCell("")
        return TableCell(rate(*records[pair]), ["\u2013".join(f"{count:,}" for count in records[pair])])

    if len(arms) > _MAX_ACROSS:
        met = [(arm, other) for at, arm in enumerate(arms) for other in arms[at + 1 :] if (arm, other) in records]
        lines = ((*pair, *records[pair], rate(*records[pair])) for pair in met)
        header = ["Arm", "Against", "Wins", "Ties", "Losses", "Win rate"]
        yield Folded(f"Each pair ({len(met):,})", [grid(header, lines, "<<>>>>", len(met))])
    elif arms:
        rows = ([arm, *(cell((arm, other)) for other in arms)] for arm in arms)
        yield grid(["Win rate of", *(f"against {arm}" for arm in arms)], rows, "<" + ">" * len(arms))
        yield Text("With each rate are the wins, ties and losses. A tie counts as half a win.", "note")
