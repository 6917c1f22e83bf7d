"""How much the values behind a design's claims vary from item to item, in the scores of another experiment."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import closing
from math import sqrt
from statistics import NormalDist

from msgspec import Struct, structs

from earmark.analysis.figures.compute import key_getter, key_within
from earmark.analysis.figures.observations import Observations
from earmark.analysis.figures.score_set import ScoreSet, narrowed
from earmark.analysis.figures.table import FigureRow
from earmark.analysis.state.replay import Replay
from earmark.analysis.statistics.sample_size import Spread
from earmark.analysis.verdicts.claims import shared_fields
from earmark.analysis.verdicts.figure_set import FigureSet
from earmark.ledger.design import Claim, Design


class ClaimSpread(Struct, frozen=True):
    """One row of a figure, against one bar of a prediction."""

    prediction: str
    claim: Claim
    row: tuple[str, ...] = ()
    spread: Spread | None = None
    note: str | None = None  # why there is no spread, or how it was guessed


def claim_spreads(design: Design, source: Replay) -> tuple[list[ClaimSpread], int]:
    """With the number of items that `source` has scores for."""
    score_set = ScoreSet(source)
    score_set.design = structs.replace(
        score_set.design,
        analysis=structs.replace(design.analysis, inference=True),
        subsets=design.subsets,
        figures=design.figures,
    )
    found: list[ClaimSpread] = []
    with closing(FigureSet(score_set)) as figures:
        for name, prediction in design.predictions.items():
            claims = [claim for claim in prediction.walk() if claim.figure and claim.bounds()]
            found += [one for claim in claims for one in _of_claim(figures, name, claim)]
            found += [ClaimSpread(name, prediction, note="it puts no bar on a figure")] * (not claims)
    return found, len(score_set.judging.valid().firsts("item"))


def _of_claim(figures: FigureSet, name: str, claim: Claim) -> Iterator[ClaimSpread]:
    figure, confidence = claim.figure or "", figures.score_set.design.analysis.confidence
    table, observed = figures.table(figure, None), figures.observations(figure, None)
    if not (rows := narrowed(table.rows, key_getter(table), claim.where)):
        yield ClaimSpread(name, claim, note=f"it has no scores for {figure}")
    if minus := claim.minus:
        other = figures.table(minus.figure or figure, None)
        taken, shared = (
            figures.observations(minus.figure or figure, None),
            shared_fields(table.by, other.by, minus.where),
        )
        candidates = narrowed(other.rows, key_getter(other), minus.where)
    for row in rows:
        terms = [(1.0, observed.get(row.key))]
        if minus:
            matched = [one for one in candidates if key_within(other, shared)(one) == key_within(table, shared)(row)]
            terms.append((-float(minus.times), taken.get(matched[0].key) if len(matched) == 1 else None))
        means = [(times, one) for times, one in terms if one is not None and one.clusters]
        if len(means) == len(terms):
            yield ClaimSpread(name, claim, row.key, *_of_means(means, confidence))
        elif minus or row.interval is None or row.value is None or row.n < 2:
            why = row.reason or row.interval_note or f"{table.statistic} gives no measure of its spread"
            yield ClaimSpread(name, claim, row.key, note=why)
        else:
            yield ClaimSpread(name, claim, row.key, *_of_interval(row, row.value, row.interval, confidence))


def _of_means(terms: list[tuple[float, Observations]], confidence: float) -> tuple[Spread | None, str | None]:
    """Each cluster's pull on the sum of these means. Summing by cluster is what pairs a difference."""
    pulls: defaultdict[Hashable, float] = defaultdict(float)
    value = 0.0
    for times, observations in terms:
        clusters = observations.by_cluster()
        weight = sum(own for _, own in clusters.values())
        mean = sum(total for total, _ in clusters.values()) / weight
        value += times * mean
        for cluster, (total, own) in clusters.items():
            pulls[cluster] += times * (total - mean * own) / weight
    if (n := len(pulls)) < 2:
        return None, "it rests on one item, which shows no spread"
    sd = n * sqrt(sum(pull**2 for pull in pulls.values()) / (n - 1))
    if sd > 1e-9 * max(1.0, abs(value)):
        return Spread(value, sd, n, confidence), None
    if (bounds := terms[0][1].bounds) is None:
        return None, "every item gave the same value, which shows no spread"
    # Agreement among a few items is often luck. This share of others is the most that would likely have gone unseen.
    unseen = min(0.5, 1 - (1 - confidence) ** (1 / n))
    guess = (bounds[1] - bounds[0]) * sqrt(unseen * (1 - unseen))
    return Spread(value, guess, n, confidence), "every item gave the same value, so the spread is a cautious guess"


def _of_interval(
    row: FigureRow, value: float, interval: tuple[float, float], confidence: float
) -> tuple[Spread | None, str | None]:
    error = (interval[1] - interval[0]) / 2 / NormalDist().inv_cdf((1 + confidence) / 2)
    if error <= 0:
        return None, "its interval has no width"
    return Spread(value, error * sqrt(row.n), row.n, confidence), "the spread is taken from the width of its interval"
