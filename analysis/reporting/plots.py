"""Small SVG plots, drawn at the width of a phone. Their colours come from the page's style sheet."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from html import escape

from earmark.analysis.figures.table import FigureRow, shown
from earmark.analysis.text import inert

WIDTH = 340
_LINE = 18
_LETTER = 6.8
_MAX_LABEL = 22


def _svg(height: float, description: str, parts: list[str]) -> str:
    label = escape(inert(description))
    return f'<svg viewBox="0 0 {WIDTH} {height:.0f}" role="img" aria-label="{label}">{"".join(parts)}</svg>'


def _text(x: float, y: float, text: str, anchor: str = "middle", style: str = "") -> str:
    text = escape(inert(text if len(text) <= _MAX_LABEL else f"{text[: _MAX_LABEL - 1]}\u2026"))
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" class="{style}">{text}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, style: str) -> str:
    return f'<line x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}" class="{style}"/>'


def _box(x: float, y: float, width: float, height: float, style: str, opacity: float = 1) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect {place} class="{style}" fill-opacity="{opacity:.2f}"/>'


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: start + (value - low) / ((high - low) or 1) * (end - start)


def _ticks(low: float, high: float, most: int = 6) -> list[float]:
    if not 1e-12 < high - low < 1e15:
        return [low]
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(power * size for size in (1, 2, 5, 10, 20) if (high - low) / (power * size) <= most)
    return [n * step for n in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def _margin(labels: Sequence[str]) -> float:
    return 10 + _LETTER * min(_MAX_LABEL, max(map(len, labels)))


def dots(
    title: str,
    rows: Mapping[str, FigureRow],
    ends: tuple[float, float] | None = None,
    floor: float | None = None,
    beside: Sequence[FigureRow] = (),
) -> str:
    """With `ends`, scores on their scale, each in a band as wide as `floor`. Without, gaps against their own floors.

    The axis leaves room for the rows `beside`, so that two plots can share it.
    """
    if ends is None:
        marks = [0.0, *(x for row in (*rows.values(), *beside) for x in (row.value or 0, *(row.interval or ())))]
        marks += [side * (row.floor or 0) for row in rows.values() for side in (-1, 1)]
        pad = (max(marks) - min(marks)) * 0.05 or 1
        low, high = min(marks) - pad, max(marks) + pad
    else:
        low, high = ends
    x, bottom = _scale(low, high, _margin(list(rows)) + 4, WIDTH - 14), _LINE * len(rows) + 4
    parts = []
    for tick in _ticks(low, high):
        parts += [_line(x(tick), 0, x(tick), bottom, "axis" if ends is None and not tick else "rule")]
        parts += [_text(x(tick), bottom + 13, shown(tick), style="soft")]
    for position, (name, row) in enumerate(rows.items()):
        y = _LINE * position + 11
        parts.append(_text(x(low) - 9, y + 4, name, "end"))
        if row.value is None:
            parts.append(_text(x(low) + 4, y + 4, "undefined", "start", "soft"))
            continue
        centre, reach = (0.0, row.floor or 0) if ends is None else (row.value, (floor or 0) / 2)
        if reach > 0:
            left, right = x(max(low, centre - reach)), x(min(high, centre + reach))
            parts.append(_box(left, y - 6, right - left, 12, "band"))
        if row.interval is not None:
            parts.append(_line(x(row.interval[0]), y, x(row.interval[1]), y, "mark"))
        style = "hollow" if row.beyond_floor is False else "dot"
        parts.append(f'<circle cx="{x(row.value):.1f}" cy="{y}" r="3.5" class="{style}"/>')
    return _svg(bottom + 18, title, parts)


def histogram(title: str, counts: Mapping[float, int], ends: tuple[float, float]) -> str:
    low, high = ends
    whole = all(value == int(value) for value in (*counts, *ends))
    size = math.ceil((high - low + 1) / 11) if whole else (high - low) / 10
    bins = [0] * (math.ceil((high - low + 1) / size) if whole else 10)
    for value, count in counts.items():
        if low <= value <= high:
            bins[min(int(round((value - low) / size, 9)), len(bins) - 1)] += count
    width, y = WIDTH / len(bins), _scale(0, max(bins), 110, 16)
    parts = [_line(0, 110, WIDTH, 110, "axis")]
    for position, count in enumerate(bins):
        middle = width * (position + 0.5)
        parts.append(_box(middle - width * 0.35, y(count), width * 0.7, 110 - y(count), "dot"))
        parts.append(_text(middle, y(count) - 4, f"{count:,}", style="soft"))
        parts.append(_text(middle, 124, f"{round(low + position * size, 3):.10g}{'+' * (size > 1 or not whole)}"))
    return _svg(130, title, parts)


def agreement_grid(title: str, pairs: Mapping[tuple[str, str], float | None]) -> str:
    """The lower triangle, shaded by the share of exact agreement. Columns are numbered as the rows are."""
    seats = sorted({seat for pair in pairs for seat in pair})
    names = [f"{number}. {seat}" for number, seat in enumerate(seats, 1)]
    left = _margin(names)
    width = min(64.0, (WIDTH - left) / len(seats))
    height = min(width, 28.0)
    parts = []
    for down, seat in enumerate(seats):
        top = height * down
        parts.append(_text(0, top + height / 2 + 4, names[down], "start"))
        parts.append(_text(left + width * (down + 0.5), top + height / 2 + 4, str(down + 1), style="soft"))
        for across, other in enumerate(seats[:down]):
            value, start = pairs.get((other, seat)), left + width * across
            parts.append(_box(start + 1, top + 1, width - 2, height - 2, "dot", 0.04 + 0.5 * (value or 0)))
            text = "\u2013" if value is None else f"{100 * value:.0f}{'%' * (width > 34)}"
            parts.append(_text(start + width / 2, top + height / 2 + 4, text, style="tiny" if width < 22 else ""))
    return _svg(height * len(seats) + 2, title, parts)


def spend(committed: Sequence[tuple[str, str]], caps: Sequence[tuple[str, str]]) -> str:
    """Both are times and dollars, in order."""
    first, last = committed[0][0], max(committed[-1][0], caps[-1][0])
    top = max(float(amount) for _, amount in (*committed, *caps)) or 1
    ticks = {tick: f"${shown(tick)}" for tick in _ticks(0, top, 5)}
    left = _margin(list(ticks.values()))
    seconds = _scale(_seconds(first), _seconds(last), left, WIDTH - 4)
    y = _scale(0, top, 140, 16)

    def steps(points: Sequence[tuple[str, str]], start: float, style: str) -> str:
        moves = "".join(f"H{max(left, seconds(_seconds(at))):.1f}V{y(float(amount)):.1f}" for at, amount in points)
        return f'<path d="M{left:.1f} {y(start):.1f}{moves}H{WIDTH - 4}" class="{style}"/>'

    parts = [_line(left, y(tick), WIDTH - 4, y(tick), "rule") for tick in ticks]
    parts += [_text(left - 6, y(tick) + 4, text, "end", "soft") for tick, text in ticks.items()]
    caps = [*[one for one in caps if one[0] <= first][-1:], *(one for one in caps if one[0] > first)]
    parts += [steps(caps, float(caps[0][1]), "limit"), steps(committed, 0, "mark")]
    parts.append(_text(WIDTH - 4, y(float(caps[-1][1])) - 5, "cap", "end"))
    for x, at, anchor in ((left, first, "start"), (WIDTH - 4, last, "end")):
        parts.append(_text(x, 156, at[:19].replace("T", " "), anchor, "soft"))
    return _svg(162, "Committed spend against the cap, over time", parts)


def _seconds(at: str) -> float:
    return datetime.fromisoformat(at).timestamp()
