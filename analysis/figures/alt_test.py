"""The statistic `alt_test`: the share of raters whom the judge could replace."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from fractions import Fraction
from statistics import fmean

import numpy as np

from earmark.analysis.figures.columns import Scores
from earmark.analysis.figures.compute import coded_scores
from earmark.analysis.figures.exact import grouped
from earmark.analysis.figures.people import People, consensus
from earmark.analysis.figures.score_set import ScoreSet, natural
from earmark.analysis.figures.summaries import rated_in
from earmark.analysis.figures.table import AltTest, FigureRow, Number, RaterTest
from earmark.analysis.state.scores import fields
from earmark.analysis.statistics.alt_test import MIN_ITEMS_OF_RATER, p_value, rejected
from earmark.analysis.statistics.bootstrap import Bootstrap, rounded
from earmark.ledger.design import Figure

Answer = Number | str | None


def alt_test_row(
    score_set: ScoreSet, people: People, figure: Figure, scores: Scores, bootstrap: Bootstrap | None
) -> FigureRow:
    ratings = coded_scores(score_set, figure, Scores.of(people.beside(people.rated_too(scores))))
    judged = people.rated_too(coded_scores(score_set, figure, scores).valid())
    leads: dict[str, dict[Hashable, list[int]]] = defaultdict(lambda: defaultdict(list))  # by rater and cluster
    compared = missing = 0
    for rated, own in grouped(ratings, rated_in).items():
        answers = {rater: consensus(one) for rater, one in grouped(own, fields("seat")).items()}
        if len(answers) < 2:
            continue
        if (judge := consensus(judged.get(rated, ()))) is None:
            missing += 1
            continue
        compared += 1
        for rater, answer in answers.items():
            others = [one for other, one in answers.items() if other != rater]
            lead = _distance(judge, others) - _distance(answer, others)
            leads[rater][score_set.cluster_of(rated[0])].append((lead > 0) - (lead < 0))
    raters = sorted((rater for rater, own in leads.items() if len(own) >= MIN_ITEMS_OF_RATER), key=natural)
    if not raters:
        reason = f"no rater shares {MIN_ITEMS_OF_RATER} independent items with the judge and another rater"
        return FigureRow.undefined(reason, compared, missing)
    epsilon = float(figure.epsilon)
    p_values = [p_value(np.array(list(map(fmean, leads[rater].values()))), epsilon) for rater in raters]
    advantages = [fmean(lead <= 0 for own in leads[rater].values() for lead in own) for rater in raters]
    tests = [
        RaterTest(rater, len(leads[rater]), rounded(advantage), rounded(p), won)
        for rater, advantage, p, won in zip(raters, advantages, p_values, rejected(p_values), strict=True)
    ]
    rate = Fraction(sum(test.judge_wins for test in tests), len(tests))
    row = FigureRow.of(rate, compared, missing)
    row.alt_test = AltTest(2 * rate >= 1, rounded(fmean(advantages)), tests, len(leads) - len(raters))
    return row


def _distance(answer: Answer, others: Sequence[Answer]) -> Number:
    """Mismatches of categories, or squared errors of numbers."""
    return sum(
        answer != other if isinstance(answer, str | None) or isinstance(other, str | None) else (answer - other) ** 2
        for other in others
    )
