"""Every statistic of agreement between judges at once. Pass a `Bootstrap` to get intervals."""

from itertools import combinations

import msgspec

from earmark.analysis.statistics import kappa
from earmark.analysis.statistics.alpha import LEVELS, alpha
from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.estimation import Estimated, estimate_all
from earmark.analysis.statistics.intraclass import FORMS, intraclass
from earmark.analysis.statistics.ratings import Ratings

# Pairs grow with the square of the judges, and a table of more than 190 tells a reader nothing.
MAX_JUDGES_FOR_PAIRS = 20


class JudgePair(msgspec.Struct, frozen=True):
    judges: tuple[str, str]
    exact_agreement: Estimated
    cohen_kappa: Estimated


class Agreement(msgspec.Struct, frozen=True):
    exact_agreement: Estimated
    pairwise_agreement: Estimated
    fleiss_kappa: Estimated
    gwet_ac1: Estimated
    krippendorff_alpha: dict[str, Estimated]
    icc: dict[str, Estimated]
    pairs: list[JudgePair] | None  # None past MAX_JUDGES_FOR_PAIRS


def agreement_of(ratings: Ratings, bootstrap: Bootstrap | None = None, categories: int | None = None) -> Agreement:
    """They share one set of resamples."""
    overall = {
        "exact_agreement": kappa.unanimity(ratings),
        "pairwise_agreement": kappa.agreeing_pairs(ratings),
        "fleiss_kappa": kappa.fleiss(ratings),
        "gwet_ac1": kappa.gwet(ratings, categories),
    }
    alphas = {str(level): alpha(ratings, level) for level in LEVELS}
    found = estimate_all(ratings, overall | alphas | intraclass(ratings), bootstrap)
    pairs = None
    if len(ratings.judges) <= MAX_JUDGES_FOR_PAIRS:
        pairs = [_judge_pair(ratings, judges, bootstrap) for judges in combinations(ratings.judges, 2)]
    return Agreement(
        **{name: found[name] for name in overall},
        krippendorff_alpha={level: found[level] for level in alphas},
        icc={form: found[form] for form in FORMS},
        pairs=pairs,
    )


def _judge_pair(ratings: Ratings, judges: tuple[str, str], bootstrap: Bootstrap | None) -> JudgePair:
    pair = ratings.of_judges(*judges)
    estimators = {"exact_agreement": kappa.unanimity(pair), "cohen_kappa": kappa.cohen(pair)}
    return JudgePair(judges, **estimate_all(pair, estimators, bootstrap))
