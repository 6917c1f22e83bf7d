"""What a page is made of. Every string is plain text, which the HTML and the Markdown each escape in their own way."""

from collections.abc import Iterable, Sequence
from itertools import islice
from urllib.parse import quote

from msgspec import Struct

from earmark.analysis.reporting.plots import Drawing
from earmark.analysis.verdicts.claims import Without

MAX_ROWS = 300


class Heading(Struct, frozen=True):
    text: str
    level: int = 2
    tags: Sequence[str] = ()
    anchor: str = ""


class Text(Struct, frozen=True):
    text: str
    tone: str = ""  # "note", "remark" or "warning", from quiet to loud


class Bullets(Struct, frozen=True):
    lines: Sequence[str]


class Verbatim(Struct, frozen=True):
    text: str


class Facts(Struct, frozen=True):
    facts: Sequence[tuple[str, str]]  # each with its name


class RowLink(Struct, frozen=True):
    """From a registered number to the replies behind it."""

    figure: str
    key: tuple[str, ...]
    without: Without
    table: int  # 0 for the figure itself, and from 1 for each way in which a verdict recomputed it

    @property
    def address(self) -> str:
        return "/".join(quote(part, safe="") for part in (self.figure, str(self.table), *self.key))


class TableCell(Struct, frozen=True):
    text: str
    notes: Sequence[str] = ()
    item: bool = False  # it names an item, whose replies it opens
    faint: bool = False
    link: RowLink | None = None
    decides: bool = False  # a verdict


class TableBlock(Struct, frozen=True):
    header: Sequence[str]
    rows: list[list[TableCell]]
    align: str  # < or > for each column
    left_off: int
    rest: str = "in report.json"  # where the rows that were left off are


class VerdictBlock(Struct, frozen=True):
    name: str
    verdict: str
    text: str
    evidence: Sequence[str]
    notes: Sequence[str]
    figures: Sequence[str]


class Plot(Struct, frozen=True):
    title: str
    svg: Drawing


class Plots(Struct, frozen=True):
    plots: Sequence[Plot]
    caption: str


class Folded(Struct, frozen=True):
    summary: str
    blocks: "Sequence[Block]"


Block = Heading | Text | Bullets | Verbatim | TableBlock | VerdictBlock | Plots | Folded | Facts


def grid(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    align: str = "",
    count: int | None = None,
    rest: str = "in report.json",
) -> TableBlock:
    """With `count`, the number of rows, those past the limit are never made."""
    remaining = iter(rows)
    cells = [
        [
            one if isinstance(one, TableCell) else TableCell(f"{one:,}" if isinstance(one, int) else str(one))
            for one in row
        ]
        for row in islice(remaining, MAX_ROWS)
    ]
    left_off = sum(1 for _ in remaining) if count is None else count - len(cells)
    return TableBlock(header, cells, align.ljust(len(header), "<"), left_off, rest)


def when(at: str) -> str:
    return f"{at[:10]} {at[11:16]} UTC"
