"""Pure statistics. Each result is a `Estimated`: a value or the reason there is none, and the items behind it."""

from earmark.analysis.statistics.binomial import binomial_test
from earmark.analysis.statistics.estimated import Bootstrap, Estimated
from earmark.analysis.statistics.judges import (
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
from earmark.analysis.statistics.ranks import spearman
from earmark.analysis.statistics.ratings import Ratings, Score

__all__ = [
    "Agreement",
    "Bootstrap",
    "Estimated",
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
