"""Agreement between raters and correlation with a field, from one group of scores."""

from collections.abc import Callable
from operator import itemgetter

from earmark.analysis import statistics
from earmark.analysis.figures.exact import means_by
from earmark.analysis.figures.score_set import ScoreSet, measures_of, number
from earmark.analysis.figures.summaries import panel_means, valid
from earmark.analysis.figures.table import FigureRow
from earmark.analysis.state.scores import CompactScore
from earmark.analysis.statistics import Bootstrap, Ratings
from earmark.analysis.statistics.alpha import LEVELS
from earmark.ledger.design import Figure
from earmark.ledger.errors import Refused

CLUSTERED = "an item's units, passes and orders are not independent, so they are not resampled"


def ratings_of(score_set: ScoreSet, rows: list[CompactScore], raters: str) -> Ratings:
    """Raises Refused if one rater scored the same thing twice."""
    design = score_set.design
    # Under a hashed order, seats answer the same question in different orders.
    ordered = {name for name, one in design.instruments.items() if one.order == "both"}
    rater = score_set.getter(raters)

    def rated(row: CompactScore) -> str:
        of = row.context
        seat, pass_ = of.seat if raters != "seat" else "", of.pass_ if raters != "pass" else ""
        order = of.order if raters != "order" and of.instrument in ordered else ""
        return f"{row.item}\0{of.unit}\0{of.measure}\0{of.condition}\0{seat}\0{pass_}\0{order}"

    return Ratings.from_rows((rated(row), rater(row), row.value) for row in rows)


def is_clustered(ratings: Ratings, rows: list[CompactScore]) -> bool:
    return len(ratings.items) > len({row.item for row in rows})


def scale_size(score_set: ScoreSet, rows: list[CompactScore], ratings: Ratings) -> int | None:
    sizes = {
        ends[1] - ends[0] + 1 if (ends := measures_of(score_set.design, instrument).get(measure)) else None
        for instrument, measure in {(row.context.instrument, row.context.measure) for row in rows}
    }
    size = sizes.pop() if len(sizes) == 1 else None
    return max(size or 2, ratings.values)


def row_of(found: statistics.Estimated) -> FigureRow:
    return FigureRow(
        (),
        found.value,
        found.n,
        len(found.left_out),
        reason=found.reason,
        interval=found.interval,
        interval_note=found.interval_note,
    )


def agreement(score_set: ScoreSet, figure: Figure, rows: list[CompactScore], bootstrap: Bootstrap | None) -> FigureRow:
    try:
        ratings = ratings_of(score_set, rows, figure.raters)
    except Refused:
        return FigureRow.undefined("a rater scored the same thing in two stages; choose one with `where`", 0, len(rows))
    if len(ratings.judges) < 2:
        return FigureRow.undefined("fewer than two raters gave a score", 0, len(ratings.items))
    if figure.statistic == "cohen_kappa" and len(ratings.judges) > 2:
        return FigureRow.undefined(f"Cohen's kappa is for two raters, and there are {len(ratings.judges)}")
    clustered = bootstrap is not None and is_clustered(ratings, rows)
    resampling = None if clustered else bootstrap
    is_binary = figure.chooses is not None or bool(figure.bounds())
    categories = max(2, ratings.values) if is_binary else scale_size(score_set, rows, ratings)
    estimators: dict[str, Callable[[], statistics.Estimated]] = {
        "exact_agreement": lambda: statistics.exact_agreement(ratings, resampling),
        "cohen_kappa": lambda: statistics.cohen_kappa(ratings, ratings.judges[0], ratings.judges[1], resampling),
        "fleiss_kappa": lambda: statistics.fleiss_kappa(ratings, resampling),
        "gwet_ac1": lambda: statistics.gwet_ac1(ratings, resampling, categories),
    }
    if figure.statistic in estimators:
        row = row_of(estimators[figure.statistic]())
    elif level := next((level for level in LEVELS if figure.statistic == f"alpha_{level}"), None):
        row = row_of(statistics.krippendorff_alpha(ratings, level, resampling, limited=score_set.statistics >= 2))
    else:
        row = row_of(statistics.icc(ratings, resampling)[figure.statistic])
    if figure.statistic == "exact_agreement" and row.value is not None:
        row.exact = f"{round(row.value * row.n)}/{row.n}"
    if clustered:
        row.interval_note = CLUSTERED
    return row


def correlation(
    score_set: ScoreSet, figure: Figure, rows: list[CompactScore], bootstrap: Bootstrap | None
) -> FigureRow:
    rated = panel_means(valid(rows))
    means = means_by(map(itemgetter(0), rated), rated.values())
    against = score_set.getter(figure.against or "")
    examples = {row.item: row for row in rows}
    points = ((item, number(against(row)), means.get(item)) for item, row in examples.items())
    return row_of(statistics.spearman(points, bootstrap))
