"""A problem's labelled rows or sums, as the hierarchical model reads them."""

from dataclasses import dataclass, replace

import numpy as np

from polytask._data.moments import Moments
from polytask._data.problem import RowProblem
from polytask._latent import roots
from polytask._latent.families import Family, Gaussian
from polytask._latent.laplace import Laplace
from polytask._latent.likelihood import Likelihood, Restricted
from polytask._latent.limits import require_size
from polytask._latent.standardization import Standardization
from polytask._typing import Array, Matrix

# A column is constant if its deviation is below this share of its mean, as for a total of shares.
_ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class LabeledRows:
    """Rows sorted by task, or one block of rows with a column of y for each task."""

    matrix: Matrix
    starts: Array
    y: Array  # n x 1, or n x T
    weights: Array  # n; all positive

    @property
    def n_tasks(self) -> int:
        return (len(self.starts) - 1) * self.y.shape[1]


def labeled_rows(problem: RowProblem, family: Family, share: bool) -> LabeledRows:
    """The rows of a wide y are repeated for each task, unless they may be shared and can be."""
    design, y, weights = problem.design, problem.y, problem.loss_weights
    matrix, known = design.matrix, weights > 0
    width = matrix.shape[1] if isinstance(matrix, np.ndarray) else len(np.unique(matrix.indices))
    if y.shape[1] > 1 and not (share and (weights == weights[:, :1]).all()):
        require_size(int(known.sum()), width, family)
        tasks, rows = np.nonzero(known.T)
        starts = np.append(0, np.cumsum(known.sum(axis=0)))
        return LabeledRows(matrix[rows], starts, y[rows, tasks, None], weights[rows, tasks])
    keep = known[:, 0]
    require_size(int(keep.sum()), width, family, 1 if family.has_scale else y.shape[1])
    design = design.select_rows(keep)
    return LabeledRows(design.matrix, design.starts.astype(np.int64), y[keep], weights[keep, 0])


def pseudo_rows(moments: Moments) -> LabeledRows:
    """A few weighted rows for each block with exactly its moments: all that a Gaussian fit sees."""
    n_blocks, d = moments.x_mean.shape
    require_size(n_blocks * d, d, Gaussian())
    # Sums leave rounding errors in place of the zero spread of a constant.
    dust = moments.weight[:, None] * (_ROUNDING * moments.x_mean) ** 2
    varies = np.einsum("bii->bi", moments.xx) > dust
    grams = np.concatenate(
        [moments.xx * varies[:, None], moments.xy.reshape(n_blocks, -1, d).mT], 2
    )
    root, starts = roots.cholesky_rows(grams * varies[:, :, None])
    # Two more rows a block: one holds what X leaves of y, and one makes room to centre them all.
    root = np.insert(root, np.repeat(starts[1:], 2), 0.0, axis=0)
    starts = starts + 2 * np.arange(len(starts))
    sizes, ends = np.diff(starts)[:, None], starts[1:]
    unexplained = moments.yy.reshape(n_blocks, -1) - np.add.reduceat(root[:, d:] ** 2, starts[:-1])
    root[ends - 2, d:] = np.sqrt(np.maximum(unexplained, 0.0))
    # A Householder reflection keeps the products, and gives each column a sum of zero.
    sums, blocks = np.add.reduceat(root, starts[:-1]), np.repeat(np.arange(n_blocks), sizes[:, 0])
    root -= (sums / (sizes - np.sqrt(sizes)))[blocks]
    root[ends - 1] = sums / np.sqrt(sizes)
    weights = (moments.weight / sizes[:, 0])[blocks]
    means = np.hstack([moments.x_mean, moments.y_mean.reshape(n_blocks, -1)])
    rows = means[blocks] + root / np.sqrt(weights)[:, None]
    return LabeledRows(rows[:, :d], starts, rows[:, d:], weights)


class Sample:
    """`units` has the features that are not constant; `within` says which vary within a task."""

    def __init__(self, rows: LabeledRows, family: Family) -> None:
        self._rows, self._family = rows, family
        self.n_tasks, self.total_weight = rows.n_tasks, float(rows.weights.sum() * rows.y.shape[1])
        matrix, self._shares = rows.matrix, rows.weights / rows.weights.sum()
        changes = matrix[1:] != matrix[:-1]
        is_inside = ~np.isin(np.arange(1, matrix.shape[0]), rows.starts, kind="table")
        inside, across = np.stack([is_inside, ~is_inside]).astype(np.float32) @ changes
        features = np.flatnonzero(inside + across)
        chosen = matrix if len(features) == matrix.shape[1] else matrix[:, features]
        dense = chosen if isinstance(chosen, np.ndarray) else chosen.toarray()
        units = Standardization(
            matrix.shape[1], features, *_mean_and_deviation(dense, self._shares)
        )
        self.units = units.select(units.scale > _ROUNDING * np.abs(units.centre))
        self.within = inside[self.units.features] > 0
        if family.has_scale:
            shares = np.repeat(self._shares, rows.y.shape[1]) / rows.y.shape[1]
            centre, scale = map(float, _mean_and_deviation(rows.y.ravel(), shares))
            self.units = replace(self.units, y_centre=centre, y_scale=_y_scale(centre, scale))

    def correlations(self, chosen: Array) -> Array:
        """Of these positions among `units.features`."""
        rows = self.units.select(chosen).rows(self._rows.matrix)[:, 1:]
        rows *= np.sqrt(self._shares)[:, None]
        return rows.T @ rows

    def likelihood(self, units: Standardization, k: int, tol: float) -> Likelihood:
        data, p = self._rows, len(units.features) + 1
        if not self._family.has_scale:
            family, y = self._family.derivatives, np.ascontiguousarray(data.y[:, 0])
            return Laplace(units.rows(data.matrix), data.starts, y, data.weights, family, tol)
        rows = units.rows(data.matrix, spare=data.y.shape[1])
        rows[:, p:] = (data.y - units.y_centre) / units.y_scale
        if (data.weights != 1).any():
            rows *= np.sqrt(data.weights)[:, None]
        squares = float(np.einsum("ij,ij->", rows[:, p:], rows[:, p:]))
        return Restricted(roots.from_rows(rows, data.starts, p, k), self.total_weight, squares)


def _mean_and_deviation(values: Array, shares: Array) -> tuple[Array, Array]:
    # About the first row, so that a constant has a deviation of exactly zero.
    centred = values - values[0]
    mean = shares @ centred
    centred -= mean
    return values[0] + mean, np.sqrt(shares @ np.square(centred, out=centred))


def _y_scale(centre: float, deviation: float) -> float:
    """A constant y has no scale of its own, so it takes that of its value."""
    return deviation if deviation > _ROUNDING * abs(centre) else abs(centre) or 1.0
