"""Agreement between judges, one statistic at a time or all together. Pass a `Bootstrap` to get intervals."""

from itertools import combinations

import msgspec

from earmark.analysis.statistics import kappa
from earmark.analysis.statistics.alpha import LEVELS, Level, alpha
from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.estimation import Estimated, estimate, estimate_all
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


def agreement(ratings: Ratings, bootstrap: Bootstrap | None = None, categories: int | None = None) -> Agreement:
    """Every statistic of this module, from one set of resamples."""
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


def exact_agreement(ratings: Ratings, bootstrap: Bootstrap | None = None) -> Estimated:
    """The share of items on which every judge who gave a score gave the same one."""
    return estimate(ratings, kappa.unanimity(ratings), bootstrap)


def pairwise_agreement(ratings: Ratings, bootstrap: Bootstrap | None = None) -> Estimated:
    """The share of an item's pairs of judges that gave the same score, averaged over items."""
    return estimate(ratings, kappa.agreeing_pairs(ratings), bootstrap)


def cohen_kappa(ratings: Ratings, first: str, second: str, bootstrap: Bootstrap | None = None) -> Estimated:
    """Unweighted, over the items that both judges scored."""
    return _judge_pair(ratings, (first, second), bootstrap).cohen_kappa


def fleiss_kappa(ratings: Ratings, bootstrap: Bootstrap | None = None) -> Estimated:
    return estimate(ratings, kappa.fleiss(ratings), bootstrap)


def gwet_ac1(ratings: Ratings, bootstrap: Bootstrap | None = None, categories: int | None = None) -> Estimated:
    """`categories` is the size of the scale, on which AC1 depends. It defaults to the number of scores used."""
    return estimate(ratings, kappa.gwet(ratings, categories), bootstrap)


def krippendorff_alpha(
    ratings: Ratings, level: Level, bootstrap: Bootstrap | None = None, *, limited: bool = True
) -> Estimated:
    """Unless `limited`, the ratio level takes any number of distinct scores, in time that grows with their square."""
    return estimate(ratings, alpha(ratings, level, limited=limited), bootstrap)


def icc(ratings: Ratings, bootstrap: Bootstrap | None = None) -> dict[str, Estimated]:
    """`ICC(1,1)` to `ICC(3,k)`, over the items that every judge scored."""
    return estimate_all(ratings, intraclass(ratings), bootstrap)


def _judge_pair(ratings: Ratings, judges: tuple[str, str], bootstrap: Bootstrap | None) -> JudgePair:
    pair = ratings.of_judges(*judges)
    estimators = {"exact_agreement": kappa.unanimity(pair), "cohen_kappa": kappa.cohen(pair)}
    return JudgePair(judges, **estimate_all(pair, estimators, bootstrap))
