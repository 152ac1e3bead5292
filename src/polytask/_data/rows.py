"""Weighted rows with targets, and their least-squares statistics."""

from dataclasses import dataclass, replace

import numpy as np

from polytask._data.moments import Moments, moments_of
from polytask._data.scaling import shift_features
from polytask._numerics.caching import cached_property
from polytask._numerics.design import Design
from polytask._typing import Array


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
        given = self.given_divisors
        return self.shares if given is None else self.weights / self.design.by_row(given)

    def task_means(self, values: Array) -> Array:
        return self.design.task_sums(self.shares * values)

    def center(self, values: Array) -> Array:
        return values - self.design.by_row(self.task_means(values)) if self.centered else values

    @cached_property
    def centered_y(self) -> Array:
        return self.center(self.center(self.y))  # Twice leaves a constant y at exactly 0.

    @cached_property
    def x_mean(self) -> Array:
        """T x d; zeros if not centred."""
        if not self.centered:
            return np.zeros((self.design.n_tasks, self.design.n_features))
        lanes = self.weights.shape[1]  # Tasks that weigh their rows alike have one mean.
        if lanes == self.design.group_tasks:
            return self.design.combine(self.shares)
        means = replace(self.design, group_tasks=1).combine(self.shares[:, :1])
        return np.repeat(means, self.design.group_tasks, axis=0)

    @cached_property
    def y_mean(self) -> Array:
        return self.task_means(self.y) if self.centered else np.zeros(self.design.n_tasks)

    @cached_property
    def xy(self) -> Array:
        return self.design.combine(self.weights * self.centered_y)

    @cached_property
    def yy(self) -> Array:
        return self.design.task_sums(self.weights * self.centered_y**2)

    @property
    def mean_squares(self) -> Array:
        """Of each feature about zero, `n_blocks` x d. Only a single row is small enough to keep."""
        if self.n_blocks == 1:
            return self._shared_squares
        return self.design.column_squares(self.shares[:, : self.weights.shape[1]])

    @cached_property
    def _shared_squares(self) -> Array:
        return self.design.column_squares(self.shares[:, :1])

    @cached_property
    def column_squares(self) -> Array:
        """The diagonal of each task's Gram matrix, T x d."""
        squares = self.mean_squares
        variances = np.maximum(squares - self.x_mean**2, 0.0)
        # Tasks that label different rows may lie far from the shift that they share.
        lost = np.flatnonzero((variances < 1e-6 * squares).any(axis=0))
        if len(lost) and self.weights.shape[1] > 1:
            part = self.design.select_columns(lost)
            for t in np.flatnonzero(self.task_weight):
                own = shift_features(part, self.weights[:, t])[0].matrix
                shares = self.shares[:, t]
                variances[t, lost] = np.maximum(shares @ own**2 - (shares @ own) ** 2, 0.0)
        return variances * self.task_weight[:, None]

    @cached_property
    def variances(self) -> Array:
        """Of each feature within a task, averaged over the tasks."""
        if "moments" in self.__dict__:
            return self.moments.variances
        return (self.column_squares / self.task_weight[:, None]).mean(axis=0)

    @cached_property
    def moments(self) -> Moments:
        """About the means if centred, else about zero. A task reads only the rows it weighs."""
        columns, rows = np.nonzero(self.weights.T)
        if self.weights.shape[1] == 1:
            starts, y = np.searchsorted(rows, self.design.starts), self.y[rows]
        else:
            starts = np.searchsorted(columns, np.arange(self.n_blocks + 1))
            y = self.y[rows, columns][:, None]
        moments = moments_of(self.design.matrix, rows, starts, self.weights[rows, columns], y)
        return moments if self.centered else moments.about_zero()
