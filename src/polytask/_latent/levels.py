"""The 0/1 columns of all levels of a text feature, which sum to the intercept's column.

Adding a number to each level's coefficient, and taking it from the intercept, changes no score.
The posterior along that direction is the prior. Its variance is left out of what users read, so a
level's error is that of its difference from an average of the levels. The estimates stay the same.
"""

import numpy as np
from scipy import sparse

from polytask._latent.units import Units
from polytask._typing import Array, Matrix


def level_sets(units: Units, rows: Array) -> list[Array]:
    """Sets of columns, adjacent in the user's order, that sum to 1 in all rows or their roots."""
    order = np.argsort(units.features)
    # Values between 0 and 1 have at most this variance. Filled blanks give less than 0/1 alone.
    could_be_level = units.scale**2 <= units.centre * (1 - units.centre) * (1 + 1e-5)
    order = order[could_be_level[order]]
    shares = np.append(0, np.cumsum(units.centre[order]))
    ends = np.searchsorted(shares, shares + 1 - 1e-9).clip(max=len(order))
    found, taken = [], 0
    for start in np.flatnonzero(np.abs(shares[ends] - shares - 1) < 1e-9):
        if start < taken:
            continue
        chosen = order[start : ends[start]]
        terms = rows[:, chosen + 1] * units.scale[chosen]
        if np.linalg.norm(terms.sum(axis=1)) < 1e-5 * np.linalg.norm(terms):
            found.append(chosen + 1)
            taken = ends[start]
    return found


def idle_root(sets: list[Array], units: Units, covariance: Array) -> Matrix:
    """H, where HᵀH is the part of a prior covariance that lies along those directions.

    `covariance` is that of the first columns, or its diagonal. H has those columns too, but as the
    user's intercept and slopes.
    """
    size, scale = len(covariance), np.append(0, units.scale)
    sets = [columns for columns in sets if columns.max() < size]
    if not sets:
        return np.zeros((0, size))
    owners, columns = np.repeat(np.arange(len(sets)), list(map(len, sets))), np.concatenate(sets)
    moves = sparse.csr_array((np.ones(len(columns)), (owners, columns)), (len(sets), size))
    for_user = units.y_scale * sparse.hstack([-np.ones((len(sets), 1)), moves[:, 1:]]).tocsr()
    if covariance.ndim == 1:
        precision = np.bincount(owners, scale[columns] ** 2 / covariance[columns])
        return sparse.diags_array(precision**-0.5) @ for_user
    directions = moves.toarray() * scale[:size]
    precision = directions @ np.linalg.solve(covariance, directions.T)
    return np.linalg.solve(np.linalg.cholesky(precision), for_user.toarray())
