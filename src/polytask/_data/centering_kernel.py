"""Gathering, centring and weighting dense rows in one go, in a buffer that stays in the cache."""

from polytask._numerics.jit import helper, kernel
from polytask._numerics.lanes import prefetch
from polytask._numerics.layout import LANES
from polytask._typing import Array


@kernel
def center_rows(
    matrix: Array, rows: Array, skipped: int, origin: Array, roots: Array, out: Array, mean: Array
) -> None:
    """out[i] = roots[i] · (x_i − origin − mean), for x_i = matrix[rows[i]] less a skipped column.

    `mean` comes in as zeros, and is set to that of x − origin, weighted by the squared roots.
    """
    total = 0.0
    for i in range(len(rows)):
        ahead = matrix[rows[min(i + 2, len(rows) - 1)]]
        for j in range(0, len(ahead), LANES):
            prefetch(ahead, j)
        row, picked, weight = matrix[rows[i]], out[i], roots[i] ** 2
        _subtract(row[:skipped], origin[:skipped], picked[:skipped])
        _subtract(row[skipped + 1 :], origin[skipped:], picked[skipped:])
        total += weight
        for j in range(len(mean)):
            mean[j] += weight * picked[j]
    for j in range(len(mean)):
        mean[j] /= total
    for i in range(len(rows)):
        picked, root = out[i], roots[i]
        for j in range(len(mean)):
            picked[j] = root * (picked[j] - mean[j])


@helper
def _subtract(values: Array, origin: Array, out: Array) -> None:
    for j in range(len(out)):
        out[j] = values[j] - origin[j]
