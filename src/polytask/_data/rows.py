"""Weighted rows with targets, and the least-squares operator that they define."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from polytask._data.moments import Moments
from polytask._numerics.design import Design
from polytask._typing import Array, Matrix

# Weighted copies of dense rows are made this many at a time, to bound memory.
_CHUNK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class Rows:
    """For task t, the matrix `√s (X_t − its weighted mean)`, or `√s X_t` if not `centered`.

    That matrix is never formed, so sparse rows stay sparse and tasks keep sharing them.
    """

    design: Design
    weights: Array  # n x k, or n x 1 if a group's tasks agree; 0 where a task omits the row
    y: Array  # n x k; 0 where unknown
    centered: bool
    given_divisors: Array | None = None

    @classmethod
    def keeping_weighted(cls, design: Design, weights: Array, y: Array, centered: bool) -> "Rows":
        """Without the rows that no task weighs."""
        if (weights == weights[:, :1]).all():
            weights = weights[:, :1]
        keep = weights.sum(axis=1) > 0
        return cls(design.select_rows(keep), weights[keep], y[keep], centered)

    @property
    def n_blocks(self) -> int:
        """How many distinct matrices the tasks have: 1 or T."""
        return self.design.n_groups * self.weights.shape[1]

    @cached_property
    def task_weight(self) -> Array:
        return self.design.task_sums(self.weights)

    @cached_property
    def shares(self) -> Array:
        """Each row's part of its task's total weight, n x k."""
        totals = self.design.by_row(self.task_weight)
        return self.weights / np.where(totals > 0, totals, 1.0)

    @property
    def divisors(self) -> Array:
        """T: as `Problem.divisors`; by default each task's total weight."""
        return self.task_weight if self.given_divisors is None else self.given_divisors

    @cached_property
    def loss_shares(self) -> Array:
        """Each row's factor in the loss, n x k. Unlike `shares`, a task's need not sum to 1."""
        if self.given_divisors is None:
            return self.shares
        return self.weights / self.design.by_row(self.given_divisors)

    @cached_property
    def roots(self) -> Array:
        return np.sqrt(self.weights)

    def task_means(self, values: Array) -> Array:
        return self.design.task_sums(self.shares * values)

    def center(self, values: Array) -> Array:
        return values - self.design.by_row(self.task_means(values)) if self.centered else values

    @cached_property
    def target(self) -> Array:
        """y, centred and scaled as the rows are."""
        return self.roots * self.center(self.center(self.y))  # Twice leaves a constant y at 0.

    def dot(self, coef: Array) -> Array:
        return self.roots * self.center(self.design.scores(coef))

    def transposed_dot(self, values: Array) -> Array:
        values = self.roots * values
        if self.centered:
            values -= self.shares * self.design.by_row(self.design.task_sums(values))
        return self.design.combine(values)

    def intercept(self, coef: Array) -> Array:
        """The intercepts of least squared error for these coefficients."""
        if not self.centered:
            return np.zeros(len(coef))
        return self.task_means(self.y - self.design.scores(coef))

    @cached_property
    def x_mean(self) -> Array:
        """T x d; zeros if not centred."""
        if not self.centered:
            return np.zeros((self.design.n_tasks, self.design.n_features))
        return self.design.combine(self.shares)

    @cached_property
    def column_squares(self) -> Array:
        """The diagonal of each task's Gram matrix, T x d."""
        squared = replace(self.design, matrix=self.design.matrix**2)
        variances = squared.combine(self.shares) - self.x_mean**2
        return np.maximum(variances, 0.0) * self.task_weight[:, None]

    @cached_property
    def moments(self) -> Moments:
        """About the means if centred, else about zero.

        Exact only for features whose mean is no larger than their spread; see `shift_features`.
        """
        design, blocks = self.design, self.n_blocks
        weight, x_mean = self.task_weight[:blocks], self.x_mean[:blocks]
        xx = np.zeros((blocks, design.n_features, design.n_features))
        pieces = ((rows, roots[rows]) for rows in design.groups() for roots in self.roots.T)
        for block, (rows, roots) in enumerate(pieces):
            _add_gram(xx[block], design.matrix[rows], roots)
            if self.centered:
                xx[block] -= np.outer(weight[block] * x_mean[block], x_mean[block])
        y_mean = self.task_means(self.y) if self.centered else np.zeros(design.n_tasks)
        xy, yy = self.transposed_dot(self.target), design.task_sums(self.target**2)
        return Moments(weight, x_mean, xx, y_mean, xy, yy)

    def select_columns(self, columns: Array | slice) -> "Rows":
        if isinstance(columns, slice) and columns == slice(None):
            return self
        return replace(self, design=self.design.select_columns(columns))


def _add_gram(total: Array, matrix: Matrix, roots: Array) -> None:
    if sparse.issparse(matrix):
        weighted = sparse.diags_array(roots) @ matrix
        total += (weighted.T @ weighted).toarray()
        return
    for start in range(0, len(roots), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        weighted = (
            matrix[chunk] if (roots[chunk] == 1).all() else roots[chunk, None] * matrix[chunk]
        )
        total += weighted.T @ weighted
