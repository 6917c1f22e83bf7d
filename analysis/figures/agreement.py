"""Agreement between raters and correlation with a field, from one group of scores."""

from collections.abc import Callable, Iterable

from earmark.analysis.figures.columns import Scores
from earmark.analysis.figures.score_set import ScoreSet, number, read_from
from earmark.analysis.figures.summaries import Group, has_bar_or_arm, panel_means
from earmark.analysis.figures.table import FigureRow
from earmark.analysis.state.scores import CompactScore
from earmark.analysis.statistics import kappa
from earmark.analysis.statistics.alpha import Level, alpha
from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.codes import combined
from earmark.analysis.statistics.estimation import Estimated, Estimator, estimate
from earmark.analysis.statistics.intraclass import intraclass
from earmark.analysis.statistics.ratings import Bounds, Ratings, Sampling, Score
from earmark.ledger.errors import Refused


def ratings_of(score_set: ScoreSet, scores: Scores, raters: str, bounds: Bounds | None) -> Ratings:
    """Raises Refused if one rater scored the same thing twice."""
    design = score_set.design
    # Under a hashed order, seats answer the same question in different orders.
    ordered = {name for name, one in design.instruments.items() if one.order == "both"}

    def asked(score: CompactScore) -> tuple[object, ...]:
        of = score.context
        seat, pass_ = of.seat if raters != "seat" else "", of.pass_ if raters != "pass" else ""
        order = of.order if raters != "order" and of.instrument in ordered else ""
        return of.unit, of.measure, of.condition, seat, pass_, order

    rated, firsts = combined(scores.column("item"), scores.encoded(asked, "context")[0])
    valid = scores.valid()
    values, examples = valid.combined("value")
    # An item's units, passes and orders are rated apart, but are not independent: they share its name.
    return Ratings.from_codes(
        (rated[scores.is_valid()], scores.take(firsts).items()),
        valid.encoded(score_set.getter(raters), read_from(raters)),
        (values, examples.values()),
        Sampling(bounds, score_set.cluster_of),
    )


def mixes_orders(scores: Scores) -> bool:
    """As when a judge saw both orders, and people's labels have none."""
    return len(set(map(bool, scores.distinct("order")))) > 1


def scale_size(score_set: ScoreSet, scores: Scores, ratings: Ratings) -> int | None:
    design, measured = score_set.design, scores.distinct("instrument", "measure")
    scales = (design.scales_of(name).get(measure) if name in design.instruments else None for name, measure in measured)
    # A choice counts the arms that were chosen, since its conditions may offer different ones.
    choices = any(design.instruments[name].order for name, _ in measured if name in design.instruments)
    sizes = {one.size if one and not choices else None for one in scales}
    size = sizes.pop() if len(sizes) == 1 else None
    return max(size or 2, ratings.values)


def row_of(found: Estimated) -> FigureRow:
    return FigureRow(
        (),
        found.value,
        found.n,
        len(found.left_out),
        reason=found.reason,
        interval=found.interval,
        interval_note=found.interval_note,
    )


def between_raters(estimator: Callable[[Ratings], Estimator], group: Group, two_only: str | None = None) -> FigureRow:
    """`two_only` names a statistic that takes no more than two raters."""
    try:
        ratings = ratings_of(group.score_set, group.scores, group.figure.raters, group.bounds)
    except Refused:
        twice = "a rater scored the same thing in two stages; choose one with `where`"
        return FigureRow.undefined(twice, 0, len(group.scores))
    if len(ratings.judges) < 2:
        return FigureRow.undefined("fewer than two raters gave a score", 0, len(ratings.items))
    if two_only and len(ratings.judges) > 2:
        return FigureRow.undefined(f"{two_only} is for two raters, and there are {len(ratings.judges)}")
    if two_only:
        ratings = ratings.of_judges(*ratings.judges)  # what neither scored is not counted as missing
    row = row_of(estimate(ratings, estimator(ratings), group.bootstrap))
    if not row.n and group.figure.raters == "seat" and mixes_orders(group.scores):
        row.reason = 'some scores have an order and some have none; compare them with per = "item"'
    return row


def exact_agreement(group: Group) -> FigureRow:
    row = between_raters(kappa.unanimity, group)
    if row.value is not None:
        row.exact = f"{round(row.value * row.n)}/{row.n}"
    return row


def gwet_ac1(group: Group) -> FigureRow:
    if has_bar_or_arm(group.figure):
        return between_raters(lambda ratings: kappa.gwet(ratings, max(2, ratings.values)), group)
    return between_raters(lambda one: kappa.gwet(one, scale_size(group.score_set, group.scores, one)), group)


def krippendorff_alpha(level: Level, group: Group) -> FigureRow:
    return between_raters(lambda ratings: alpha(ratings, level, limited=group.score_set.statistics >= 2), group)


def icc(form: str, group: Group) -> FigureRow:
    return between_raters(lambda ratings: intraclass(ratings)[form], group)


def correlation(
    method: Callable[[Iterable[tuple[str, Score, Score]], Bootstrap | None, Sampling], Estimated], group: Group
) -> FigureRow:
    rated, of_rated = panel_means(group.scores.valid())
    own, firsts = rated.combined("item")
    means = dict(zip(firsts.items(), of_rated.means(own, len(firsts)).exactly(), strict=True))
    against = group.score_set.getter(group.figure.against or "")
    examples = {score.item: score for score in group.scores}
    points = ((item, number(against(score)), means.get(item)) for item, score in examples.items())
    return row_of(method(points, group.bootstrap, Sampling(group.bounds, group.score_set.cluster_of)))
