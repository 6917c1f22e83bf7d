"""Simulated populations with known truths, and how often the default intervals of their samples hold those truths."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from earmark.analysis.statistics import kappa
from earmark.analysis.statistics.alpha import LEVELS, alpha
from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.bounded_mean import interval_of_mean
from earmark.analysis.statistics.correlation import kendall, pearson
from earmark.analysis.statistics.estimation import Estimated, estimate_all
from earmark.analysis.statistics.intraclass import intraclass
from earmark.analysis.statistics.ranks import spearman
from earmark.analysis.statistics.ratings import Floats, Ratings, Sampling

CORRELATIONS = {"Spearman": spearman, "Pearson": pearson, "Kendall": kendall}
DEFAULT = Bootstrap()
SHARES = (0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.99)
_SEVEN = [1, 1, 2, 3, 5, 8, 5]

# The relative frequency of each point of a scale.
ORDINARY: dict[str, list[float]] = {
    "1 to 7, leaning high": [*_SEVEN],
    "1 to 5, bell": [1, 4, 6, 4, 1],
    "1 to 10, bell": [0, 1, 2, 5, 12, 20, 25, 20, 10, 5],
    "wins, ties and losses": [3, 1, 6],
    "difference of two ratings": np.convolve(_SEVEN, _SEVEN[::-1]).tolist(),
}
SKEWED: dict[str, list[float]] = {
    "1 to 7, at the ceiling": [1, 0, 0, 0, 1, 6, 30],
    "1 to 7, narrow, 2% at the floor": [2, 0, 0, 0, 10, 78, 10],
    "1 to 10, bell, 2% at the floor": [2, 0, 0, 0, 0, 8, 24, 34, 24, 8],
    "1 to 10, wide, 3% at the floor": [3, 0, 0, 0, 14, 17, 17, 17, 17, 15],
    "1 to 10, wide, 0.5% at the floor": [0.5, 0, 0, 0, 0, 8, 24, 35.5, 24, 8],
    "differences that are mostly 0": [0, 0, 0, 0, 0, 2, 93, 3, 0, 0, 0, 1, 1],
}


class Judges(NamedTuple):
    """Each judge gives an item's true score, except when it slips by one point or answers at random."""

    truths: tuple[int, ...]
    slip: float
    random: float
    judges: int = 2


PANELS = {
    "yes or no, 50%": Judges((1, 1), 0, 0.2),
    "yes or no, 10%": Judges((9, 1), 0, 0.06),
    "yes or no, 1%": Judges((99, 1), 0, 0.01),
    "1 to 5, three judges": Judges((1, 4, 6, 4, 1), 0.4, 0.05, 3),
    "1 to 7, at the ceiling": Judges((1, 0, 0, 0, 1, 6, 30), 0.15, 0.02),
    "1 to 5, guessing": Judges((1, 1, 1, 1, 1), 0, 1),
}


class Tally(NamedTuple):
    coverage: float  # among the samples that get an interval
    given: float = 1  # the share of samples that get one
    width: float = 0  # over that of Student's t


def of_share(share: float, n: int) -> Tally:
    """Exact: summed over every possible count."""
    from scipy.stats import binom

    chances, covered = binom.pmf(np.arange(n + 1), n, share), 0.0
    for hits in np.flatnonzero(chances > 1e-7):
        interval, _ = interval_of_mean((np.arange(n) < hits) * 1.0, np.ones(n), (0, 1), DEFAULT)
        assert interval is not None
        covered += chances[hits] * (interval[0] <= share <= interval[1])
    return Tally(covered)


def of_mean(scale: list[float], n: int, samples: int, largest_cluster: int = 1) -> Tally:
    """The items of a cluster all have the same score, and clusters differ in size."""
    random, points, chances = np.random.default_rng(n), np.arange(len(scale)), np.array(scale) / sum(scale)
    covered, width, student = 0, 0.0, 0.0
    for _ in range(samples):
        scores, sizes = random.choice(points, n, p=chances), random.integers(largest_cluster, size=n) + 1.0
        interval, _ = interval_of_mean(scores * sizes, sizes, (0, len(scale) - 1), DEFAULT)
        assert interval is not None
        covered += interval[0] <= points @ chances <= interval[1]
        width += interval[1] - interval[0]
        student += 2 * stdtrit(n - 1, 0.975) * scores.std(ddof=1) / n**0.5
    return Tally(covered / samples, width=width / student)


def of_agreement(panel: Judges, n: int, samples: int, declared: bool = True, each: int = 1) -> dict[str, Tally]:
    """By statistic. `declared` says whether the scale's ends are known. Each item is repeated `each` times."""
    patterns, chances = _population(panel)
    size, random = len(panel.truths), np.random.default_rng(n)
    sampling = Sampling((1, size) if declared else None, (lambda item: int(item) // each) if each > 1 else None)
    tables = (random.choice(patterns, n, p=chances).repeat(each, axis=0) for _ in range(samples))
    return _tallies((_estimates(table, size, DEFAULT, sampling) for table in tables), _truths(panel))


def of_correlation(n: int, samples: int) -> dict[str, Tally]:
    """Between a score from 1 to 7 and a length, which has a long tail and no declared bounds."""
    random = np.random.default_rng(n)

    def estimates(items: int, bootstrap: Bootstrap | None) -> dict[str, Estimated]:
        length, noise = random.normal(size=(2, items))
        scores = np.clip(np.rint(5 + length + noise), 1, 7)
        points = list(
            zip(map(str, range(items)), np.exp(5 + 0.8 * length).round().tolist(), scores.tolist(), strict=True)
        )
        return {name: method(points, bootstrap, Sampling((1, 7))) for name, method in CORRELATIONS.items()}

    truths = estimates(50_000, None)
    return _tallies((estimates(n, DEFAULT) for _ in range(samples)), truths)


def _tallies(samples: Iterable[dict[str, Estimated]], truths: dict[str, Estimated]) -> dict[str, Tally]:
    found = list(samples)
    covered = {
        name: [one[0] <= (truth.value or 0) <= one[1] for sample in found if (one := sample[name].interval)]
        for name, truth in truths.items()
    }
    return {name: Tally(sum(own) / len(own), len(own) / len(found)) for name, own in covered.items() if own}


@cache
def _truths(panel: Judges) -> dict[str, Estimated]:
    """Of 20,000 items in the population's exact proportions, as near as whole items allow."""
    patterns, chances = _population(panel)
    return _estimates(
        np.repeat(patterns, np.rint(chances * 20_000).astype(int), axis=0), len(panel.truths), None, Sampling()
    )


def _population(panel: Judges) -> tuple[Floats, Floats]:
    size = len(panel.truths)
    given = np.full((size, size), panel.random / size)
    for truth, (step, chance) in product(
        range(size), {-1: panel.slip / 2, 0: 1 - panel.slip, 1: panel.slip / 2}.items()
    ):
        given[truth, np.clip(truth + step, 0, size - 1)] += chance * (1 - panel.random)
    patterns = np.array(list(product(range(size), repeat=panel.judges)))
    return patterns + 1.0, np.array(panel.truths) @ given[:, patterns].prod(axis=2) / sum(panel.truths)


def _estimates(table: Floats, size: int, bootstrap: Bootstrap | None, sampling: Sampling) -> dict[str, Estimated]:
    rows = table.tolist()
    ratings = Ratings.from_rows(_long(rows), sampling)
    estimators = {
        "exact agreement": kappa.unanimity(ratings),
        "Fleiss' kappa": kappa.fleiss(ratings),
        "Gwet's AC1": kappa.gwet(ratings, size),
        **({"Cohen's kappa": kappa.cohen(ratings)} if len(ratings.judges) == 2 else {}),
        **{f"alpha, {level}": alpha(ratings, level) for level in LEVELS},
        **intraclass(ratings),
    }
    points = [(str(item), row[0], row[1]) for item, row in enumerate(rows)]
    correlations = {name: method(points, bootstrap, sampling) for name, method in CORRELATIONS.items()}
    return estimate_all(ratings, estimators, bootstrap) | correlations


def _long(rows: list[list[float]]) -> Iterator[tuple[str, str, float]]:
    return ((str(item), str(judge), score) for item, row in enumerate(rows) for judge, score in enumerate(row))
