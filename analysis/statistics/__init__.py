"""Pure statistics. Each result is an `Estimated`: a value or the reason there is none, and the items behind it."""

from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.estimation import Estimated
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
    "cohen_kappa",
    "exact_agreement",
    "fleiss_kappa",
    "gwet_ac1",
    "icc",
    "krippendorff_alpha",
    "pairwise_agreement",
    "spearman",
]
