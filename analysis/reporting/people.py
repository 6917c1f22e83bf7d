"""What a report says beside a figure that compares the judges with people."""

from collections.abc import Iterator, Sequence

from earmark.analysis.figures.corrected import NO_ANSWER
from earmark.analysis.figures.score_set import number
from earmark.analysis.figures.table import Correction, FigureRow, Number, shown
from earmark.analysis.reporting.blocks import Block, Folded, Heading, TableCell, Text, grid
from earmark.analysis.text import counted

_MAX_MATRICES = 12


def beside_people(by: Sequence[str], rows: list[FigureRow]) -> Iterator[Block]:
    if corrected := [(row, row.correction) for row in rows if row.correction]:
        yield from _corrections(by, corrected)
    if tested := [(row.key, row.alt_test) for row in rows if row.alt_test]:
        names, left = list(map(str.capitalize, by)), "<" * (len(by) + 1)
        yield Text(
            "The value is the share of raters whom the judge could replace, and it passes from one half. "
            "Advantage is how often it is at least as close to the other raters as the one left out.",
            "note",
        )
        results = (
            (*key, "passes" if test.passed else "fails", shown(test.advantage), len(test.raters), test.raters_left_out)
            for key, test in tested
        )
        yield grid([*names, "Alt-test", "Advantage", "Raters", "Raters with too few items"], results, left + ">>>")
        each = (
            (*key, one.rater, one.items, shown(one.advantage), shown(one.p_value), "yes" if one.judge_wins else "no")
            for key, test in tested
            for one in test.raters
        )
        header = [*names, "Rater left out", "Items", "Advantage", "p", "Judge wins"]
        yield Folded("Each rater", [grid(header, each, left + ">>>")])


def _corrections(by: Sequence[str], rows: list[tuple[FigureRow, Correction]]) -> Iterator[Block]:
    def cell(value: float | None, interval: tuple[float, float] | None, *notes: str) -> TableCell:
        ends = " to ".join(map(shown, interval or ()))
        return TableCell(shown(value), list(filter(None, (ends, *notes))), faint=value is None)

    def line(row: FigureRow, own: Correction) -> Sequence[object]:
        unanswered = f"{own.judge_missing:,} unanswered" * bool(own.judge_missing)
        saved = TableCell("")
        if own.labels_saved is not None:
            saved = TableCell(f"{own.labels_saved:,}", [f"{row.n:,} are worth {own.labels_worth:,}"])
        return (
            *row.key,
            cell(row.value, row.interval),
            cell(own.judge, None, counted(own.items, "item"), unanswered),
            cell(own.people, own.people_interval, counted(row.n, "item")),
            shown(own.weight),
            saved,
        )

    first = rows[0][1]
    if not first.random:
        yield Text(
            f"earmark did not draw the items that stage {first.stage} rated. "
            "The correction holds only if they were picked at random.",
            "warning",
        )
    header = [*map(str.capitalize, by), "Corrected", "Judge alone", "People alone", "Judge's weight", "Labels saved"]
    yield grid(header, (line(*one) for one in rows), "<" * len(by) + ">" * 5, len(rows))
    ignored = " Ratings of items that were not drawn are left out." * any(own.not_drawn for _, own in rows)
    yield Text(
        "The corrected value estimates what these raters would have found on all these items. It says nothing of "
        f"other items or raters. Labels saved are those that the same precision would take without the judge.{ignored}",
        "note",
    )
    matrices = [(", ".join(row.key), own) for row, own in rows if own.confusion]
    blocks = [block for name, own in matrices[:_MAX_MATRICES] for block in _matrix(name, own)]
    yield from [Folded("Confusion matrices", blocks)] if len(matrices) > 1 else blocks


def _matrix(name: str, correction: Correction) -> Iterator[Block]:
    counts = {(one.people, one.judge): one.count for one in correction.confusion}
    lines = list(dict.fromkeys(people for people, _ in counts))
    columns = sorted(dict.fromkeys([*lines, *(judge for _, judge in counts)]), key=_place)
    yield Heading("The judge's confusion matrix" + f": {name}" * bool(name), 4)
    cells = {pair: TableCell(f"{count:,}") for pair, count in counts.items()}
    body = ([people, *(cells.get((people, one), TableCell("0", faint=True)) for one in columns)] for people in lines)
    yield grid(["People said", *(f"Judge: {one}" for one in columns)], body, "<" + ">" * len(columns))


def _place(name: str) -> tuple[bool, Number, str]:
    return name == NO_ANSWER, number(name.partition(" to ")[0].replace(",", "")) or 0, name
