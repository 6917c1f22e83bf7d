"""The ratio distance ((a - b) / (a + b))^2 between many distinct scores, without a table of them all.

In logarithms the distance is tanh^2 of half the difference, which is smooth. So each score can be spread over a
few Chebyshev points near it, and distances between those points give its distances to about ten digits.
"""

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from scipy.sparse import block_diag, csr_array

from earmark.analysis.statistics.ratings import Floats, Sparse

_MAX_EXACT_VALUES = 256
_PANEL_WIDTH = 2.0
_POINTS_PER_PANEL = 14


def ratio_distance(numbers: Floats) -> tuple[Sparse, Floats]:
    """For ascending numbers from 0 up: `spread` and `distance` such that spread @ distance @ spread.T is the table."""
    if len(numbers) <= _MAX_EXACT_VALUES:
        return csr_array(np.eye(len(numbers))), _distances(numbers)
    blocks, points = ([np.ones((1, 1))], [np.zeros(1)]) if numbers[0] == 0 else ([], [])
    logs = np.log(numbers[numbers > 0])
    nodes = chebpts1(_POINTS_PER_PANEL)
    to_nodes = np.linalg.inv(chebvander(nodes, _POINTS_PER_PANEL - 1))
    for panel in np.split(logs, np.flatnonzero(np.diff((logs - logs[0]) // _PANEL_WIDTH)) + 1):
        middle, half_width = (panel[-1] + panel[0]) / 2, (panel[-1] - panel[0]) / 2
        blocks.append(chebvander((panel - middle) / (half_width or 1), _POINTS_PER_PANEL - 1) @ to_nodes)
        points.append(np.exp(middle + half_width * nodes))
    return csr_array(block_diag([csr_array(block) for block in blocks])), _distances(np.concatenate(points))


def _distances(numbers: Floats) -> Floats:
    sums = np.add.outer(numbers, numbers)
    return np.asarray((np.subtract.outer(numbers, numbers) / np.where(sums > 0, sums, 1)) ** 2)
