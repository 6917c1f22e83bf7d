"""Pure statistics. Each result is a `Figure`: a value or the reason there is none, and the items behind it."""

from analysis.statistics.binomial import binomial_test
from analysis.statistics.figure import Bootstrap, Figure
from analysis.statistics.judges import (
    Agreement,
    agreement,
    cohen_kappa,
    exact_agreement,
    fleiss_kappa,
    gwet_ac1,
    icc,
    krippendorff_alpha,
    pairwise_agreement,
)
from analysis.statistics.ranks import spearman
from analysis.statistics.ratings import Ratings, Score

__all__ = [
    "Agreement",
    "Bootstrap",
    "Figure",
    "Ratings",
    "Score",
    "agreement",
    "binomial_test",
    "cohen_kappa",
    "exact_agreement",
    "fleiss_kappa",
    "gwet_ac1",
    "icc",
    "krippendorff_alpha",
    "pairwise_agreement",
    "spearman",
]
