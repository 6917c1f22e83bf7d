"""The alternative annotator test of Calderon, Reichart and Dror: could the judge stand in for one of the raters?"""

from collections.abc import Sequence
from math import sqrt

import numpy as np

from earmark.analysis.statistics.ratings import Floats

MIN_ITEMS_OF_RATER = 30
FALSE_DISCOVERY_RATE = 0.05


def p_value(leads: Floats, epsilon: float) -> float:
    """Of Student's one-sided test that the rater's mean lead over the judge is below `epsilon`."""
    from scipy.special import stdtr  # slow to import

    if not (error := float(leads.std(ddof=1)) / sqrt(len(leads))):
        return float(leads[0] >= epsilon)
    return float(stdtr(len(leads) - 1, (leads.mean() - epsilon) / error))


def rejected(p_values: Sequence[float]) -> list[bool]:
    """By Benjamini and Yekutieli, since the tests share their items."""
    ranks, ordered = np.arange(1, len(p_values) + 1), np.sort(p_values)
    passing = ordered[ordered <= ranks * FALSE_DISCOVERY_RATE / (len(ranks) * (1 / ranks).sum())]
    return [bool(one <= passing.max(initial=-1)) for one in p_values]
