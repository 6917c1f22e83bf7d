"""A figure with `corrected_by`: what people would have found on all the items, each of which weighs the same."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from statistics import fmean

import numpy as np

from earmark.analysis.figures.columns import Scores
from earmark.analysis.figures.compute import coded_scores
from earmark.analysis.figures.exact import grouped
from earmark.analysis.figures.observations import SHARE, declared_bounds
from earmark.analysis.figures.people import People, consensus
from earmark.analysis.figures.score_set import ScoreSet, natural
from earmark.analysis.figures.statistic_table import STATISTICS
from earmark.analysis.figures.summaries import RATED, Rated, has_bar_or_arm, panel_means, rated_in
from earmark.analysis.figures.table import Confusion, Correction, FigureRow, shown
from earmark.analysis.state.scores import CompactScore
from earmark.analysis.statistics.bootstrap import MIN_ITEMS, Bootstrap, rounded
from earmark.analysis.statistics.correction import MIN_LABELS, Estimate, Sample, within
from earmark.analysis.statistics.ratings import Bounds
from earmark.ledger.design import Figure, as_label

NO_ANSWER = "no answer"
_MAX_DISTINCT = 12  # more numbers than these are counted in ranges
_RANGES = 5


def corrected_row(
    score_set: ScoreSet, people: People, figure: Figure, scores: Scores, bootstrap: Bootstrap | None
) -> FigureRow:
    judged = people.rated_too(scores)
    ratings = Scores.of(people.beside(judged)).valid()
    judge_means, people_means = (_means(coded_scores(score_set, figure, one)) for one in (scores, ratings))
    things = grouped(scores.distinct(*RATED), lambda rated: rated[0])
    judge = _item_values(figure, things, judge_means)
    # Leaving out the hard part of an item would bias it, so it counts only when all of it is rated.
    rated = {item: own for item, own in things.items() if all(one in people_means for one in own)}
    given = _item_values(figure, rated, people_means)
    drawn = [item for item in things if item in (given if people.drawn is None else people.drawn)]
    labels = {item: given[item] for item in drawn if item in given}
    judge_mean = fmean(judge.values()) if judge else None
    correction = Correction(
        stage=people.stage.name,
        random=people.drawn is not None,
        items=len(things),
        judge=None if judge_mean is None else rounded(judge_mean),
        judge_missing=len(things) - len(judge),
        not_drawn=len(given) - len(labels),
        confusion=_confusion(judged, [one for one in ratings if one.item in labels]),
    )
    row = FigureRow((), None, len(labels), len(drawn) - len(labels), correction=correction)
    if len(labels) < MIN_ITEMS:
        row.reason = f"stage {people.stage.name} has rated fewer than {MIN_ITEMS} of its items"
        return row

    def sample_of(values: dict[str, float]) -> Sample:
        # Any stand-in for a missing answer leaves the estimate sound, if it does not depend on the labels.
        own = [judge.get(item, judge_mean or 0.0) for item in values]
        return Sample(np.array(list(values.values())), np.array(own), judge_mean or 0.0, len(things))

    of_value = STATISTICS[figure.statistic].bounds
    bounds = of_value(SHARE if has_bar_or_arm(figure) else declared_bounds(score_set, scores)) if of_value else None
    sample = sample_of(labels)
    estimate = sample.corrected()
    row.value, correction.weight = within(estimate.value, bounds), rounded(estimate.weight)
    correction.people = rounded(sample.alone().value)
    if bootstrap is None:
        return row
    if bounds is None:
        row.interval_note = "the values have no declared bounds"
        return row

    # The items that raters passed over may be the hard ones, so they are tried at both ends of the scale.
    samples = [sample, *(sample_of(dict.fromkeys(drawn, end) | labels) for end in bounds if row.missing)]

    def interval(method: Callable[[Sample], Estimate]) -> Bounds:
        lows, highs = zip(*(one.interval(method(one), bounds, bootstrap) for one in samples), strict=True)
        return min(lows), max(highs)

    row.interval_note = "; ".join(_notes(row, correction)) or None
    if not correction.random:
        correction.interval_if_random = interval(Sample.corrected)
        return row
    row.interval, correction.people_interval = interval(Sample.corrected), interval(Sample.alone)
    if not row.missing:
        correction.labels_worth = round(sample.labels_worth(bounds, bootstrap))
        correction.labels_saved = max(0, correction.labels_worth - row.n)
    return row


def _means(scores: Scores) -> dict[Rated, float]:
    rated, means = panel_means(scores.valid())
    return dict(zip(map(rated_in, rated), means.floats().tolist(), strict=True))


def _notes(row: FigureRow, correction: Correction) -> Iterable[str]:
    if not correction.random:
        yield f"none, since earmark did not draw the rated items; give stage {correction.stage} a `sample`"
        return
    if row.missing:
        yield "widened to allow any rating of the drawn items that have none yet"
    if row.n + row.missing < min(MIN_LABELS, correction.items):
        yield f"with fewer than {MIN_LABELS} labels, the judge is not trusted to narrow them"


def _item_values(figure: Figure, things: dict[str, list[Rated]], means: dict[Rated, float]) -> dict[str, float]:
    """Of each item that has one: the mean of its parts, or in a contrast the difference of its two sides."""
    field, sides = next(iter(figure.between.items()), ("", ("",)))
    place, names = {"measure": 2, "condition": 3}.get(field), list(map(as_label, sides))
    values = {}
    for item, own in things.items():
        by_side = defaultdict(list)
        for rated in filter(means.__contains__, own):
            by_side[as_label(rated[place]) if place else ""].append(means[rated])
        if len(by_side) == len(names):
            first, *second = (fmean(by_side[name]) for name in names)
            values[item] = first - sum(second)
    return values


def _confusion(judged: dict[Rated, list[CompactScore]], ratings: list[CompactScore]) -> list[Confusion]:
    pairs = [(consensus(judged[rated]), consensus(own)) for rated, own in grouped(ratings, rated_in).items()]
    numbers = sorted({one for pair in pairs for one in pair if one is not None and not isinstance(one, str)})
    names: dict[object, str] = {number: shown(number) for number in numbers}
    if len(numbers) > _MAX_DISTINCT:
        width = numbers[-1] - numbers[0]
        for own in grouped(numbers, lambda one: min(_RANGES - 1, (one - numbers[0]) * _RANGES // width)).values():
            names |= dict.fromkeys(own, " to ".join(dict.fromkeys(map(shown, (own[0], own[-1])))))
    texts = {one for pair in pairs for one in pair if isinstance(one, str)}
    names |= {text: text for text in sorted(texts, key=natural)} | {None: NO_ANSWER}
    rank = {name: place for place, name in enumerate(names.values())}
    counts = Counter((names[judge], names[people]) for judge, people in pairs)
    return [Confusion(*pair, counts[pair]) for pair in sorted(counts, key=lambda pair: (rank[pair[1]], rank[pair[0]]))]
