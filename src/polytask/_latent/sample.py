"""A problem's labelled rows or sums, as the hierarchical model reads them."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from polytask._data.moments import Moments
from polytask._data.problem import RowProblem
from polytask._latent import roots
from polytask._latent.laplace import FAMILIES, Laplace
from polytask._latent.likelihood import Gaussian, Likelihood
from polytask._latent.limits import require_size
from polytask._latent.units import Units
from polytask._typing import Array, Matrix

# A column is constant if its deviation is below this share of its mean, as for a total of shares.
_ROUNDING = 1e-14


class Sample(Protocol):
    n_tasks: int
    total_weight: float
    units: Units  # With the features that are not constant, in the user's order.
    within: Array  # For each of those: whether it takes two values within some task.

    def correlations(self, chosen: Array) -> Array:
        """Of these positions among `units.features`."""

    def likelihood(self, units: Units, k: int, tol: float) -> Likelihood: ...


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


def labeled_rows(problem: RowProblem, loss: str, share: bool) -> LabeledRows:
    """The rows of a wide y are repeated for each task, unless they may be shared and can be."""
    design, y, weights = problem.design, problem.y, problem.loss_weights
    matrix, known = design.matrix, weights > 0
    width = matrix.shape[1] if isinstance(matrix, np.ndarray) else len(np.unique(matrix.indices))
    if y.shape[1] > 1 and not (share and (weights == weights[:, :1]).all()):
        require_size(int(known.sum()), width, loss)
        tasks, rows = np.nonzero(known.T)
        starts = np.append(0, np.cumsum(known.sum(axis=0)))
        return LabeledRows(matrix[rows], starts, y[rows, tasks, None], weights[rows, tasks])
    keep = known[:, 0]
    require_size(int(keep.sum()), width, loss, 1 if loss == "squared" else y.shape[1])
    design = design.select_rows(keep)
    return LabeledRows(design.matrix, design.starts.astype(np.int64), y[keep], weights[keep, 0])


class RowSample:
    def __init__(self, rows: LabeledRows, loss: str) -> None:
        self._rows, self._loss = rows, loss
        self.n_tasks, self.total_weight = rows.n_tasks, float(rows.weights.sum() * rows.y.shape[1])
        matrix, self._shares = rows.matrix, rows.weights / rows.weights.sum()
        changes = matrix[1:] != matrix[:-1]
        is_inside = ~np.isin(np.arange(1, matrix.shape[0]), rows.starts, kind="table")
        inside, across = np.stack([is_inside, ~is_inside]).astype(np.float32) @ changes
        features = np.flatnonzero(inside + across)
        chosen = matrix if len(features) == matrix.shape[1] else matrix[:, features]
        dense = chosen if isinstance(chosen, np.ndarray) else chosen.toarray()
        units = Units(matrix.shape[1], features, *_mean_and_deviation(dense, self._shares))
        self.units = units.select(units.scale > _ROUNDING * np.abs(units.centre))
        self.within = inside[self.units.features] > 0
        if loss == "squared":
            shares = np.repeat(self._shares, rows.y.shape[1]) / rows.y.shape[1]
            centre, scale = map(float, _mean_and_deviation(rows.y.ravel(), shares))
            self.units = replace(self.units, y_centre=centre, y_scale=_y_scale(centre, scale))

    def correlations(self, chosen: Array) -> Array:
        rows = self.units.select(chosen).rows(self._rows.matrix)[:, 1:]
        rows *= np.sqrt(self._shares)[:, None]
        return rows.T @ rows

    def likelihood(self, units: Units, k: int, tol: float) -> Likelihood:
        data, p = self._rows, len(units.features) + 1
        if self._loss != "squared":
            family, y = FAMILIES[self._loss], np.ascontiguousarray(data.y[:, 0])
            return Laplace(units.rows(data.matrix), data.starts, y, data.weights, family, tol)
        rows = units.rows(data.matrix, spare=data.y.shape[1])
        rows[:, p:] = (data.y - units.y_centre) / units.y_scale
        if (data.weights != 1).any():
            rows *= np.sqrt(data.weights)[:, None]
        squares = float(np.einsum("ij,ij->", rows[:, p:], rows[:, p:]))
        return Gaussian(roots.from_rows(rows, data.starts, p, k), self.total_weight, squares)


class MomentSample:
    def __init__(self, moments: Moments) -> None:
        self._moments, weight = moments, moments.weight
        self.n_tasks, n_features = moments.xy.shape
        require_size(len(weight) * n_features, n_features, "squared")
        task_weight = np.broadcast_to(weight, self.n_tasks)
        self.total_weight = float(task_weight.sum())
        centre, between = _mean_and_deviation(moments.x_mean, weight / weight.sum())
        inside = np.einsum("bii->i", moments.xx) / weight.sum()
        # Sums leave rounding errors in place of the zero spread of a constant.
        dust = (_ROUNDING * np.abs(moments.x_mean).max(axis=0)) ** 2
        features = np.flatnonzero(inside + between**2 > dust)
        self.within = (inside > dust)[features]
        scale = np.sqrt((inside + between**2)[features])
        y_centre, y_between = _mean_and_deviation(moments.y_mean, task_weight / self.total_weight)
        y_scale = float(np.sqrt(y_between**2 + max(moments.yy.sum(), 0) / self.total_weight))
        y_units = float(y_centre), _y_scale(float(y_centre), y_scale)
        self.units = Units(n_features, features, centre[features], scale, *y_units)

    def correlations(self, chosen: Array) -> Array:
        grams = self._grams(self.units.select(chosen))[0]
        return grams[:, 1:, 1:].sum(axis=0) / self._moments.weight.sum()

    def likelihood(self, units: Units, k: int, tol: float) -> Likelihood:
        moments, (grams, means) = self._moments, self._grams(units)
        y_mean = (moments.y_mean - units.y_centre) / units.y_scale
        products = (moments.weight * y_mean)[:, None] * means
        products[:, 1:] += moments.xy[:, units.features] / (units.scale * units.y_scale)
        by_block = products.reshape(len(grams), -1, means.shape[1]).mT
        squares = float(np.sum(moments.weight * y_mean**2 + moments.yy / units.y_scale**2))
        found = roots.from_grams(np.concatenate([grams, by_block], axis=2), k)
        return Gaussian(found, self.total_weight, squares)

    def _grams(self, units: Units) -> tuple[Array, Array]:
        """Each block's Gram matrix of the model's columns, and their means."""
        moments, features = self._moments, units.features
        means = units.rows(moments.x_mean)
        grams = moments.weight[:, None, None] * means[:, :, None] * means[:, None, :]
        scales = np.outer(units.scale, units.scale)
        grams[:, 1:, 1:] += moments.xx[:, features[:, None], features] / scales
        return grams, means


def _mean_and_deviation(values: Array, shares: Array) -> tuple[Array, Array]:
    # About the first row, so that a constant has a deviation of exactly zero.
    centred = values - values[0]
    mean = shares @ centred
    centred -= mean
    return values[0] + mean, np.sqrt(shares @ np.square(centred, out=centred))


def _y_scale(centre: float, deviation: float) -> float:
    """A constant y has no scale of its own, so it takes that of its value."""
    return deviation if deviation > _ROUNDING * abs(centre) else abs(centre) or 1.0
