"""The mean of values that come in clusters, one cluster an item."""

from collections.abc import Sequence

import numpy as np

from earmark.analysis.statistics.estimated import Bootstrap, Estimated
from earmark.analysis.statistics.estimation import Statistic, UsableItems, divide, figure
from earmark.analysis.statistics.ratings import Ratings


def mean_over_items(items: Sequence[tuple[float, int]], bootstrap: Bootstrap | None = None) -> Estimated:
    """Each item is the sum of its values and their number."""
    ratings = Ratings.from_rows(
        (str(item), side, value) for item, own in enumerate(items) for side, value in zip("ab", own, strict=True)
    )
    numbers = np.zeros(0) if ratings.numbers is None else ratings.numbers
    sums, counts = (np.asarray(ratings.tallies_of(side) @ numbers) for side in (0, 1))
    basis = UsableItems(ratings.size == 2, "", "there are no items")
    mean = Statistic(basis, lambda weights: divide(sums @ weights, counts @ weights), "")
    return figure(ratings, mean, bootstrap)
