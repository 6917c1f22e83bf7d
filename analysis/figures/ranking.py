"""`bradley_terry`: one fit of each group of choices gives a row for each arm."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from earmark.analysis.figures.score_set import ScoreSet, natural
from earmark.analysis.figures.summaries import NO_SCORES, Group
from earmark.analysis.figures.table import FigureRow, HeadToHead, Leaderboard, Ranking
from earmark.analysis.state.scores import CompactScore
from earmark.analysis.statistics.bootstrap import rounded
from earmark.ledger.design import TIE, Design, Figure

_Vote = tuple[str, str, float, int, str, float, int]
"""The two arms, what the first won, the weight, the item, the length term and the position term."""

_POSITIONS = {"AB": 1, "BA": -1}
_UNKNOWN = {
    "length": "the lengths of the arms' texts are not known; give each item a text field for each arm",
    "position": "no vote says which arm stood first; import them with the columns first and second",
}


def check(design: Design, figure: Figure) -> Iterator[str]:
    if figure.bounds() or figure.chooses is not None:
        yield "bradley_terry takes no bar or `chooses`; a prediction picks a row with where = { arm = ... }"
    if len(set(figure.control)) < len(figure.control):
        yield "`control` names one twice"
    if "position" in figure.control and (figure.per == "item" or "slot" in figure.by):
        yield 'the control for position needs each choice as it was made, so leave out `per = "item"` and by slot'


def rank(group: Group) -> Ranking:
    votes, missing, lacks_lengths = _votes(group)
    outcomes = Counter(vote[:3] if vote[0] < vote[1] else (vote[1], vote[0], 1 - vote[2]) for vote in votes)
    counts: Counter[str] = Counter()
    for (first, second, _), count in outcomes.items():
        counts.update({first: count, second: count})
    arms = sorted(counts, key=natural)
    absent = sorted({*missing, *_expected(group)} - set(arms), key=natural)

    def board(controls: tuple[str, ...]) -> Leaderboard:
        found = _fitted(group, votes, arms, controls, lacks_lengths)
        found.rows.extend(_undefined(arm, NO_SCORES) for arm in absent)
        for row in found.rows:
            row.n, row.missing = counts[row.key[0]], missing[row.key[0]]
        return found

    pairs = [
        HeadToHead(first, second, *(outcomes[first, second, won] for won in (1, 0.5, 0)))
        for first, second in sorted({key[:2] for key in outcomes})
    ]
    return Ranking((), board(group.figure.control), board(()) if group.figure.control else None, pairs)


def _votes(group: Group) -> tuple[list[_Vote], Counter[str], bool]:
    """The valid votes, each arm's missing ones, and whether any lacks the lengths that its control needs."""
    score_set, by_length = group.score_set, "length" in group.figure.control
    arms_of: dict[tuple[str, str], tuple[str, ...]] = {}
    one_of: dict[str, CompactScore] = {score.item: score for score in group.scores.firsts("item")} if by_length else {}
    lengths_of = cache(lambda item: score_set.lengths(one_of[item]))
    votes: list[_Vote] = []
    missing: Counter[str] = Counter()
    lacks_lengths = False
    for score in group.scores:
        of, value, length = score.context, score.value, 0.0
        if (arms := arms_of.get((of.instrument, of.condition))) is None:
            arms = arms_of[of.instrument, of.condition] = score_set.arms(score)
        if value is None:
            missing.update(arms)
        elif len(arms) == 2 and (value == TIE or value in arms):  # an amendment can change the arms under an import
            first, second = arms
            if by_length and first in (lengths := lengths_of(score.item)) and second in lengths:
                length = (lengths[first][0] - lengths[second][0]) / max(1, lengths[first][0] + lengths[second][0])
            elif by_length:
                lacks_lengths = True
            won = 0.5 if value == TIE else float(value == first)
            votes.append((first, second, won, of.strength or 1, score.item, length, _POSITIONS.get(of.order, 0)))
    return votes, missing, lacks_lengths


def _expected(group: Group) -> Iterator[str]:
    """The arms of the stages that were read, so that one with no imported vote is named too."""
    design, figure = group.score_set.design, group.figure
    if figure.by or figure.where or figure.without or figure.subset:
        return
    read = group.scores.distinct("stage")
    for stage in (stage for stage in design.stages if stage.name in read):
        for condition, name in design.instruments_of(stage).items():
            yield from design.arms_of(design.instruments[name], condition)


def _fitted(
    group: Group, votes: list[_Vote], arms: list[str], controls: tuple[str, ...], lacks_lengths: bool
) -> Leaderboard:
    from earmark.analysis.statistics.bradley_terry import Fit, Unrankable, Votes  # scipy is slow to import

    if not votes:
        return Leaderboard([], [], [])
    first, second, won, weight, items, length, position = ([vote[part] for vote in votes] for part in range(7))
    place = {arm: at for at, arm in enumerate(arms)}
    sides = (np.array([place[str(arm)] for arm in side]) for side in (first, second))
    terms = {name: np.array({"length": length, "position": position}[name], dtype=float) for name in controls}
    try:
        if "length" in terms and lacks_lengths:
            raise Unrankable(_UNKNOWN["length"])
        if "position" in terms and not terms["position"].any():
            raise Unrankable(_UNKNOWN["position"])
        terms = {name: values for name, values in terms.items() if values.any()}  # equal lengths need no control
        clusters = _numbered_clusters(group.score_set, list(map(str, items)))
        fit = Fit(Votes(arms, next(sides), next(sides), np.array(won), np.array(weight, float), clusters), terms)
    except Unrankable as error:
        return Leaderboard([_undefined(arm, str(error)) for arm in arms], [], [])

    def row(key: tuple[str, ...], term: int, minus: int | None = None) -> FigureRow:
        found = FigureRow(key, rounded(fit.terms[term] - (0 if minus is None else fit.terms[minus])), len(votes), 0)
        if group.bootstrap is not None:
            found.standard_error, interval = fit.uncertainty(term, group.bootstrap.tail, minus)
            found.interval, found.interval_note = interval
        return found

    best = sorted(range(len(arms)), key=lambda at: -round(float(fit.terms[at]), 8))
    return Leaderboard(
        [row((arms[at],), at) for at in best],
        [row((arms[at], arms[below]), at, below) for at, below in pairwise(best)],
        [row((name,), at) for at, name in enumerate(terms, len(arms))],
    )


def _numbered_clusters(score_set: ScoreSet, items: list[str]) -> NDArray[np.intp]:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(cluster, len(numbers)) for cluster in map(score_set.cluster_of, items)])


def _undefined(arm: str, reason: str) -> FigureRow:
    return FigureRow((arm,), None, 0, 0, reason=reason)
