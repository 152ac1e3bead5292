"""What a solver is given: tasks as numbers, with nothing left of names, codings or units."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polytask._data.moments import Moments
from polytask._data.rows import Rows
from polytask._numerics.design import Design
from polytask._typing import Array

AGREEMENT_ROWS = ("all", "unlabeled")

# In-memory rows are replaced by Gram matrices up to their own size, or this many entries (256 MB).
MAX_GRAM_ENTRIES = 2**25


class Problem(ABC):
    """The part that a squared loss needs, which sums over rows can supply."""

    fit_intercept: bool

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """Of the coefficients: T x d."""

    @property
    @abstractmethod
    def task_weight(self) -> Array:
        """n_t: each task's total weight of labelled rows."""

    @property
    def divisors(self) -> Array:
        """T: what a model that takes means divides each task's summed loss by."""
        return self.task_weight

    @property
    @abstractmethod
    def spread(self) -> float:
        """A labelled row's mean squared norm, about its task's mean if there are intercepts."""

    @property
    @abstractmethod
    def is_tall(self) -> bool:
        """Whether moments serve a solver better than the rows would."""

    @property
    @abstractmethod
    def moments(self) -> Moments:
        """Of the labelled rows; about zero if there are no intercepts."""

    @abstractmethod
    def agreement_moments(self, which: str) -> Moments:
        """Of the rows on which views should agree. Only the parts about x have meaning."""

    def blank_features(self) -> Array:
        """Those that are zero in every row, once any intercept has taken their constant part."""
        return ~np.einsum("bii->bi", self.agreement_moments("all").xx).any(axis=0)


@dataclass(frozen=True, eq=False)
class RowProblem(Problem):
    """A problem whose rows are in memory."""

    design: Design
    y: Array  # n x k; NaN where unknown
    loss_weights: Array  # n x k; sample weight times class weight, 0 where unknown
    row_weight: Array  # n; the sample weight alone
    fit_intercept: bool

    @cached_property
    def labeled(self) -> Rows:
        y = np.where(np.isnan(self.y), 0.0, self.y)
        return Rows.keeping_weighted(self.design, self.loss_weights, y, self.fit_intercept)

    def agreement(self, which: str) -> Rows:
        return self._unlabeled_rows if which == "unlabeled" else self._all_rows

    @cached_property
    def _unlabeled_rows(self) -> Rows:
        weights = np.isnan(self.y) * self.row_weight[:, None]
        return Rows.keeping_weighted(
            self.design, weights, np.zeros_like(self.y), self.fit_intercept
        )

    @cached_property
    def _all_rows(self) -> Rows:
        if (self.loss_weights == self.row_weight[:, None]).all():
            return self.labeled
        return Rows(
            self.design, self.row_weight[:, None], np.zeros_like(self.y), self.fit_intercept
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.design.n_tasks, self.design.n_features

    @property
    def task_weight(self) -> Array:
        return self.labeled.task_weight

    @cached_property
    def spread(self) -> float:
        rows = self.labeled
        squares = rows.task_means(rows.design.squared_norms[:, None]).sum()
        about_mean = np.vdot(rows.x_mean, rows.x_mean) if self.fit_intercept else 0.0
        return max(float(squares - about_mean), 0.0) / self.design.n_tasks

    @property
    def is_tall(self) -> bool:
        rows, d = self.labeled, self.design.n_features
        narrow = d <= max(64, min(2 * rows.design.sizes.mean(), 1000))
        return bool(
            narrow and rows.n_blocks * d * d <= max(MAX_GRAM_ENTRIES, rows.design.matrix.size)
        )

    @property
    def moments(self) -> Moments:
        return self.labeled.moments

    def agreement_moments(self, which: str) -> Moments:
        return self.agreement(which).moments

    def blank_features(self) -> Array:
        return (self.design.matrix != 0).sum(axis=0) == 0
