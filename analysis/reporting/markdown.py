"""The report as Markdown, in which nobody's text can become a link, an image, a tag or a table."""

import re
from collections.abc import Iterable, Iterator

from earmark.analysis.reporting.blocks import (
    Block,
    Bullets,
    Facts,
    Folded,
    Heading,
    TableBlock,
    TableCell,
    Text,
    Verbatim,
    VerdictBlock,
)
from earmark.analysis.reporting.report_data import Report
from earmark.analysis.reporting.sections import summary
from earmark.analysis.reporting.text_layout import isolated
from earmark.analysis.text import inert

_ACTIVE = re.compile(r"[\\`*\[\]<>|&#~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE | re.ASCII)
_OPENS_A_BLOCK = re.compile(r"^(\d*)([-+=.)])(?=\s|$|[-=])")


def plain(text: str) -> str:
    return _OPENS_A_BLOCK.sub(r"\1\\\2", _ACTIVE.sub(r"\\\g<0>", isolated(" ".join(text.split()))))


def as_markdown(report: Report, opening: Iterable[Block], blocks: Iterable[Block]) -> str:
    parts = [f"# {plain(report.title)}", plain(", ".join(report.authors))]
    parts += [*_blocks(opening), *(f"> **{plain(line)}**" for line in report.labels)]
    parts.append(
        "\n".join(f"- {name}: {plain(value)}" for name, value in [("Experiment", report.id), *summary(report)])
    )
    return "\n\n".join(filter(None, [*parts, *_blocks(blocks)])) + "\n"


def _blocks(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        match block:
            case Heading():
                tags = f" ({plain(', '.join(block.tags))})" if block.tags else ""
                yield f"{'#' * block.level} {plain(block.text)}{tags}"
            case Text():
                yield f"{'> ' * (block.tone == 'warning')}{plain(block.text)}"
            case Bullets():
                yield _bullets(block.lines)
            case Facts():
                yield _bullets(f"{name}: {text}" for name, text in block.facts)
            case Verbatim():
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
                yield f"{fence}text\n{inert(block.text)}\n{fence}"
            case VerdictBlock():
                yield f"**{plain(block.name)}: {block.verdict}.** {plain(block.text)}".rstrip()
                yield _bullets([*block.evidence, *block.notes])
            case TableBlock():
                yield from _grid(block)
            case Folded():
                yield f"{plain(block.summary)}:"
                yield from _blocks(block.blocks)


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {plain(line)}" for line in lines)


def _grid(grid: TableBlock) -> Iterator[str]:
    def cell(one: TableCell) -> str:
        return plain(f"{one.text} ({'; '.join(one.notes)})" if one.notes else one.text)

    lines = [map(plain, grid.header), ("--:" if side == ">" else "---" for side in grid.align)]
    yield "\n".join(f"| {' | '.join(line)} |" for line in (*lines, *(map(cell, row) for row in grid.rows)))
    if grid.left_off:
        yield f"{grid.left_off:,} more rows are {grid.rest}."
