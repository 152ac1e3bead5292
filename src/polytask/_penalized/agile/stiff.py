"""Entries of x that need a larger ρ than their group's, because their columns are huge.

With its group's ρ, a column of prices or time stamps would swamp the others in the linear solve.
"""

import numpy as np

from polytask._penalized.agile.data import AgileData
from polytask._typing import Array


def least_rhos(data: AgileData, strengths: Array, squares: Array) -> Array:
    """For a huge column, the ρ of a group that held it alone, and 0 for the others.

    A much larger one would keep the coefficient from moving between W and H.
    """
    norms = np.sqrt(squares)
    return np.where(norms > data.units.limit, 3 * strengths * norms / data.target_size, 0.0)


def shrink_unevenly(values: Array, groups: Array, thresholds: Array) -> Array:
    """The prox of the groups' norms when each entry has its own threshold θ.

    It is v s / (s + θ), where the group's new norm s makes ‖v / (s + θ)‖ equal 1. The inverse of
    that length is concave in s, so Newton's method rises to the root from any point below it.
    """
    largest = np.zeros(groups.max() + 1)
    np.maximum.at(largest, groups, thresholds)
    sizes = np.maximum(np.sqrt(np.bincount(groups, values**2)) - largest, 0.0)
    for _ in range(100):
        sums = sizes[groups] + thresholds
        squares = (values / sums) ** 2
        totals, slopes = np.bincount(groups, squares), np.bincount(groups, squares / sums)
        steps = totals * (np.sqrt(totals) - 1) / np.where(totals > 1, slopes, np.inf)
        sizes += steps
        if (steps <= 1e-9 * sizes).all():
            break
    return values * sizes[groups] / (sizes[groups] + thresholds)
