"""Small SVG plots, drawn at the width of a phone. Each has its own colours, which a page's style sheet overrides."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from html import escape

from msgspec import Struct

from earmark.analysis.figures.table import FigureRow, shown
from earmark.analysis.reporting import text_layout
from earmark.analysis.reporting.text_layout import isolated, wrapped

WIDTH = 340
_LINE = 18
_TEXT_LINE = 13
_LETTER = 6.6
_MAX_BESIDE = 20  # letters of a label that stands beside its row. A longer one stands above it
_MAX_LABEL = 600
_PAINT = {
    "": 'fill="#1c1e21"',
    "bold": 'fill="#1c1e21" font-weight="600"',
    "soft": 'fill="#62676e" font-size="10"',
    "tiny": 'fill="#1c1e21" font-size="8"',
    "rule": 'stroke="#deded8"',
    "axis": 'stroke="#62676e"',
    "band": 'fill="#62676e" opacity=".22"',
    "dot": 'fill="#23598c"',
    "hollow": 'fill="#fff" stroke="#23598c" stroke-width="1.3"',
    "mark": 'fill="none" stroke="#23598c" stroke-width="1.5"',
    "limit": 'fill="none" stroke="#a8322a" stroke-dasharray="4 3"',
}


class Drawing(Struct, frozen=True):
    height: float
    description: str
    parts: list[str]  # markup, made from escaped text

    def inline(self) -> str:
        box = f'viewBox="0 0 {WIDTH} {self.height:.0f}"'
        return f'<svg {box} role="img" aria-label="{_escaped(self.description)}">{"".join(self.parts)}</svg>'


def standalone(title: str, panels: Sequence[tuple[str, Drawing]], notes: Sequence[str]) -> str:
    """An SVG file of the titled panels, one below the other."""
    parts, y = _lines(0, title, "bold")
    for name, drawing in panels:
        heading, y = _lines(y + 8, name)
        parts += [*heading, f'<g transform="translate(0 {y + 4:.0f})">', *drawing.parts, "</g>"]
        y += drawing.height + 4
    for note in notes:
        lines, y = _lines(y + 3, note, "soft")
        parts += lines
    width, height = WIDTH + 24, round(y) + 24
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}pt" height="{height}pt" '
        f'viewBox="-12 -10 {width} {height}" font-family="Helvetica, Arial, sans-serif" font-size="11" role="img">'
        f'<title>{_escaped(title)}</title><rect x="-12" y="-10" width="{width}" height="{height}" fill="#fff"/>'
        f"{''.join(parts)}</svg>\n"
    )


def _escaped(text: str) -> str:
    return escape(isolated(text)).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")  # XML forbids these two


def _paint(style: str) -> str:
    return f'class="{style}" {_PAINT[style]}'


def _text(x: float, y: float, text: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {_paint(style)}>{_escaped(text)}</text>'


def _lines(top: float, text: str, style: str = "") -> tuple[list[str], float]:
    """Text across the whole width, and where it ends."""
    if len(text) > _MAX_LABEL:
        text = f"{text[: _MAX_LABEL // 2]}\u2026{text[-_MAX_LABEL // 2 :]}"
    lines = wrapped(text, WIDTH / _LETTER * {"soft": 1.15, "bold": 0.92}.get(style, 1)) if text else []
    parts = [_text(0, top + _TEXT_LINE * n - 2, line, "start", style) for n, line in enumerate(lines, 1)]
    return parts, top + _TEXT_LINE * len(lines)


def _line(x1: float, y1: float, x2: float, y2: float, style: str) -> str:
    return f'<line x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}" {_paint(style)}/>'


def _box(x: float, y: float, width: float, height: float, style: str, opacity: float = 1) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect {place} {_paint(style)} fill-opacity="{opacity:.2f}"/>'


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: start + (value - low) / ((high - low) or 1) * (end - start)


def _ticks(low: float, high: float, most: int = 6) -> list[float]:
    if not 1e-12 < high - low < 1e15:
        return [low]
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(power * size for size in (1, 2, 5, 10, 20) if (high - low) / (power * size) <= most)
    return [n * step for n in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def _margin(labels: Sequence[str]) -> float:
    return 10 + _LETTER * max(map(text_layout.width, labels))


def dots(
    title: str,
    rows: Mapping[str, FigureRow],
    ends: tuple[float, float] | None = None,
    floor: float | None = None,
    beside: Sequence[FigureRow] = (),
    *,
    neutral: float | None = None,
    bars: Sequence[float] = (),
) -> Drawing:
    """A point for each row, against its own floor or in a band as wide as `floor`. Without `ends`, around zero.

    The axis leaves room for the rows `beside`, so that two plots can share it.
    """
    if ends is None:
        marks = [0.0, *(x for row in (*rows.values(), *beside) for x in (row.value or 0, *(row.interval or ())))]
        marks += [side * (row.floor or 0) for row in rows.values() for side in (-1, 1)]
        pad = (max(marks) - min(marks)) * 0.05 or 1
        low, high, neutral = min(marks) - pad, max(marks) + pad, 0
    else:
        low, high = ends
    above = max(map(text_layout.width, rows)) > _MAX_BESIDE
    x = _scale(low, high, 12 if above else _margin(list(rows)) + 4, WIDTH - 14)
    ticks, top = _ticks(low, high, 6 if max(-low, high) < 1000 else 3), 0.0
    guides = [(tick, "rule") for tick in ticks] + [(bar, "limit") for bar in bars]
    guides[len(ticks) : len(ticks)] = [] if neutral is None else [(neutral, "axis")]
    parts = []
    for name, row in rows.items():
        label, top = _lines(top + 2, name) if above else ([_text(x(low) - 9, top + 13, name, "end")], top)
        parts += [*label, *(_line(x(at), top, x(at), top + _LINE, style) for at, style in guides)]
        y, top = top + _LINE / 2, top + _LINE
        if row.value is None:
            parts.append(_text(x(low) + 4, y + 4, "undefined", "start", "soft"))
            continue
        centre, reach = (0.0, row.floor or 0) if floor is None else (row.value, floor / 2)
        if reach > 0:
            left, right = x(max(low, centre - reach)), x(min(high, centre + reach))
            parts.append(_box(left, y - 6, right - left, 12, "band"))
        if row.interval is not None:
            parts.append(_line(x(row.interval[0]), y, x(row.interval[1]), y, "mark"))
        style = "hollow" if row.beyond_floor is False else "dot"
        parts.append(f'<circle cx="{x(row.value):.1f}" cy="{y}" r="3.5" {_paint(style)}/>')
    parts += [_text(x(tick), top + 13, shown(tick), style="soft") for tick in ticks]
    return Drawing(top + 18, title, parts)


def histogram(title: str, counts: Mapping[float, int], ends: tuple[float, float]) -> Drawing:
    low, high = ends
    whole = all(value == int(value) for value in (*counts, *ends))
    size = math.ceil((high - low + 1) / 11) if whole else (high - low) / 10
    bins = [0] * (math.ceil((high - low + 1) / size) if whole else 10)
    for value, count in counts.items():
        if low <= value <= high:
            bins[min(int(round((value - low) / size, 9)), len(bins) - 1)] += count
    width, y = WIDTH / len(bins), _scale(0, max(bins), 110, 16)
    parts = [_line(0, 110, WIDTH, 110, "axis")]
    labels = [f"{round(low + at * size, 3):.10g}{'+' * (size > 1 or not whole)}" for at in range(len(bins))]
    every = math.ceil(max(map(len, labels)) * _LETTER / width)
    for position, count in enumerate(bins):
        middle = width * (position + 0.5)
        parts.append(_box(middle - width * 0.35, y(count), width * 0.7, 110 - y(count), "dot"))
        parts.append(_text(middle, y(count) - 4, f"{count:,}", style="soft"))
        if position % every == 0:
            parts.append(_text(middle, 124, labels[position]))
    return Drawing(130, title, parts)


def agreement_grid(title: str, pairs: Mapping[tuple[str, str], float | None]) -> Drawing:
    """The lower triangle, shaded by the share of exact agreement. Columns are numbered as the rows are."""
    seats = sorted({seat for pair in pairs for seat in pair})
    names = [f"{number}. {seat}" for number, seat in enumerate(seats, 1)]
    keyed = max(map(text_layout.width, names)) > _MAX_BESIDE  # then the names are listed below
    labels = [str(number) for number in range(1, len(seats) + 1)] if keyed else names
    left = _margin(labels)
    width = min(64.0, (WIDTH - left) / len(seats))
    height = min(width, 28.0)
    parts = []
    for down, seat in enumerate(seats):
        top = height * down
        parts.append(_text(0, top + height / 2 + 4, labels[down], "start"))
        parts.append(_text(left + width * (down + 0.5), top + height / 2 + 4, str(down + 1), style="soft"))
        for across, other in enumerate(seats[:down]):
            value, start = pairs.get((other, seat)), left + width * across
            parts.append(_box(start + 1, top + 1, width - 2, height - 2, "dot", 0.04 + 0.5 * (value or 0)))
            text = "\u2013" if value is None else f"{100 * value:.0f}{'%' * (width > 34)}"
            parts.append(_text(start + width / 2, top + height / 2 + 4, text, style="tiny" if width < 22 else ""))
    bottom = height * len(seats) + 2
    for name in names if keyed else ():
        lines, bottom = _lines(bottom + 2, name)
        parts += lines
    return Drawing(bottom + 2, title, parts)


def spend(committed: Sequence[tuple[str, str]], caps: Sequence[tuple[str, str]]) -> Drawing:
    """Both are times and dollars, in order."""
    first, last = committed[0][0], max(committed[-1][0], caps[-1][0])
    top = max(float(amount) for _, amount in (*committed, *caps)) or 1
    ticks = {tick: f"${shown(tick)}" for tick in _ticks(0, top, 5)}
    left = _margin(list(ticks.values()))
    seconds = _scale(_seconds(first), _seconds(last), left, WIDTH - 4)
    y = _scale(0, top, 140, 16)

    def steps(points: Sequence[tuple[str, str]], start: float, style: str) -> str:
        moves = "".join(f"H{max(left, seconds(_seconds(at))):.1f}V{y(float(amount)):.1f}" for at, amount in points)
        return f'<path d="M{left:.1f} {y(start):.1f}{moves}H{WIDTH - 4}" {_paint(style)}/>'

    parts = [_line(left, y(tick), WIDTH - 4, y(tick), "rule") for tick in ticks]
    parts += [_text(left - 6, y(tick) + 4, text, "end", "soft") for tick, text in ticks.items()]
    caps = [*[one for one in caps if one[0] <= first][-1:], *(one for one in caps if one[0] > first)]
    parts += [steps(caps, float(caps[0][1]), "limit"), steps(committed, 0, "mark")]
    parts.append(_text(WIDTH - 4, y(float(caps[-1][1])) - 5, "cap", "end"))
    for x, at, anchor in ((left, first, "start"), (WIDTH - 4, last, "end")):
        parts.append(_text(x, 156, at[:19].replace("T", " "), anchor, "soft"))
    return Drawing(162, "Committed spend against the cap, over time", parts)


def _seconds(at: str) -> float:
    return datetime.fromisoformat(at).timestamp()
