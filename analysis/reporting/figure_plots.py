"""The plots of a registered figure, which its page and its SVG file share."""

from collections import Counter

from earmark.analysis.figures.exact import grouped
from earmark.analysis.figures.observations import SHARE
from earmark.analysis.figures.statistic_table import STATISTICS
from earmark.analysis.figures.table import FigureRow
from earmark.analysis.reporting import plots
from earmark.analysis.reporting.blocks import Plot, Plots
from earmark.analysis.verdicts.results import Result
from earmark.ledger.design import Design

MAX_DOTS = 40
MAX_PLOTS = 12
_FEW_ROWS = 8


def plots_of(design: Design, name: str, result: Result) -> Plots:
    """A point for each row, in panels with one axis. Too many rows for that give a histogram."""
    rows, title = result.rows, STATISTICS[result.statistic].title
    if not (values := [row.value for row in rows if row.value is not None]):
        return Plots([], "The figure has no value.")
    if result.rankings:
        rows = sorted(rows, key=lambda row: (row.value is None, -(row.value or 0)))
    split = len(result.by) > 1 and len(rows) > _FEW_ROWS
    place = next((at for at in reversed(range(len(result.by))) if result.by[at] != "arm"), 0)
    panels = grouped(rows, lambda row: f"{result.by[place]} {row.key[place]}" if split else "")
    if len(panels) > MAX_PLOTS or max(map(len, panels.values())) > MAX_DOTS:
        ends = (min(values), max(values) if max(values) > min(values) else min(values) + 1)
        drawing = plots.histogram(f"{name}: {title}", Counter(values), ends)
        return Plots([Plot("", drawing)], f"{title}: how many of the {len(values):,} rows have each value.")

    def label(row: FigureRow) -> str:
        parts = (
            f"{field} {part}" if part.isdigit() else part
            for at, (field, part) in enumerate(zip(result.by, row.key, strict=False))
            if not (split and at == place)
        )
        return ", ".join(parts) or name

    bars = _bars(design, name)
    ends, neutral = _axis(result, bars)
    drawn = [
        Plot(part, plots.dots(f"{name} {part}", {label(row): row for row in own}, ends, neutral=neutral, bars=bars))
        for part, own in panels.items()
    ]
    caption = [
        f"{title}.",
        f"Lines are {design.analysis.confidence * 100:g}% intervals." * any(row.interval for row in rows),
        "A dashed line is the bar of a prediction." * bool(bars),
        "The band is the floor. A hollow point lies within it, and is not a difference." * (result.floor is not None),
    ]
    return Plots(drawn, " ".join(filter(None, caption)))


def _bars(design: Design, name: str) -> list[float]:
    """Those that apply to every row."""
    claims = (part for one in design.predictions.values() for part in one.walk())
    own = (claim for claim in claims if claim.figure == name and not claim.where and claim.minus is None)
    return sorted({float(bound) for claim in own for bound in claim.bounds().values()})


def _axis(result: Result, bars: list[float]) -> tuple[tuple[float, float], float | None]:
    """Its ends, and the value that stands for no difference."""
    statistic, rows = STATISTICS[result.statistic], result.rows
    marks = [x for row in rows if row.value is not None for x in (row.value, *(row.interval or ()))] + bars
    marks += [side * row.floor for row in rows if row.floor for side in (-1, 1)]
    if statistic.bounds and statistic.bounds(None) == SHARE and 0 <= min(marks) <= max(marks) <= 1:
        return (0, 1), statistic.tie or None
    from_zero = result.floor is not None or statistic.counts == "pairs" or statistic.is_count
    low, high = min(marks + [0] * from_zero), max(marks + [0] * from_zero)
    pad = (high - low) * 0.05 or 1
    return (low - pad, high + pad), 0 if low <= 0 <= high else None
