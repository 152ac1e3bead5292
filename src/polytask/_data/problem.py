"""What a solver is given: tasks as numbers, with nothing left of names, codings or units."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from polytask._data.moments import Moments
from polytask._data.rows import Rows
from polytask._numerics.caching import cached_property
from polytask._numerics.design import Design
from polytask._typing import Array

AGREEMENT_ROWS = ("all", "unlabeled")

# In-memory rows are replaced by Gram matrices up to their own size, or this many entries (256 MB).
MAX_GRAM_ENTRIES = 2**25


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem(ABC):
    """The part that a squared loss needs, which sums over rows can supply."""

    fit_intercept: bool
    is_long: bool = False
    covariates: Array = field(default_factory=lambda: np.arange(0))  # Positions of features.
    rows_count_alike: bool = False
    weight_unit: float = 1.0  # The weight that stands for one row.
    extra: Rows | None = None  # Rows that are not data, and count in the loss alone.
    # T. In the long layout with several targets or classes, a task is a pair of a site and a
    # target, and this numbers its target from 0. What sites have in common holds within a target.
    target_of: Array | None = None

    @property
    def rows(self) -> "RowProblem | None":
        """The problem itself, if its rows are in memory."""
        return None

    def require_rows(self) -> "RowProblem":
        assert self.rows is not None, "A model that needs rows refuses sums before it reads them."
        return self.rows

    @property
    @abstractmethod
    def observed(self) -> Rows | Moments:
        """The labelled rows without the extra ones; about zero if there are no intercepts."""

    @property
    @abstractmethod
    def observed_moments(self) -> Moments: ...

    @cached_property
    def moments(self) -> Moments:
        """Of all rows in the loss."""
        moments = self.observed_moments
        return moments if self.extra is None else moments + self.extra.moments

    @abstractmethod
    def agreement_moments(self, which: str) -> Moments:
        """Of the rows on which views should agree. Only `weight` and `xx` have meaning."""

    @property
    def shape(self) -> tuple[int, int]:
        """Of the coefficients: T x d."""
        return self.observed.xy.shape

    @property
    def task_targets(self) -> Array:
        """T: the number of each task's target. In the wide layout, each task is one."""
        if self.target_of is not None:
            return self.target_of
        return np.arange(self.shape[0]) * (not self.is_long)

    @abstractmethod
    def with_targets_divided(self, by: Array) -> "Problem":
        """Each task's target is divided by its entry."""

    @property
    def task_weight(self) -> Array:
        """n_t: each task's total weight of labelled rows."""
        return self.observed.task_weight

    @property
    def task_rows(self) -> Array:
        """How many rows that weight stands for."""
        return self.task_weight / self.weight_unit

    @property
    def divisors(self) -> Array:
        """T: what a model that takes means divides each task's summed loss by."""
        weight = self.task_weight
        return np.full(len(weight), weight.mean()) if self.rows_count_alike else weight

    @cached_property
    def spread(self) -> float:
        """A labelled row's mean squared norm, about its task's mean if there are intercepts."""
        return float(self.observed.variances.sum())

    @property
    def is_tall(self) -> bool:
        """Whether moments serve a solver better than the rows would."""
        return True

    def blank_features(self) -> Array:
        """Those that are zero in every row, once any intercept has taken their constant part."""
        parts = self.agreement_moments("all"), self.moments
        return ~np.any([np.einsum("bii->bi", part.xx).any(axis=0) for part in parts], axis=0)


@dataclass(frozen=True, eq=False)
class RowProblem(Problem):
    """A problem whose rows are in memory."""

    design: Design
    y: Array  # n x k; NaN where unknown
    loss_weights: Array  # n x k; sample weight times class weight, 0 where unknown
    row_weight: Array  # n; the sample weight alone

    @property
    def rows(self) -> "RowProblem":
        return self

    @cached_property
    def observed(self) -> Rows:
        y = np.where(np.isnan(self.y), 0.0, self.y)
        return Rows.keeping_weighted(self.design, self.loss_weights, y, self.fit_intercept)

    @cached_property
    def labeled(self) -> Rows:
        """All rows in the loss."""
        if self.extra is None and not self.rows_count_alike:
            return self.observed
        rows = self.with_extra_rows(self.observed, weighed=True)
        return replace(rows, given_divisors=self.divisors)

    def with_targets_divided(self, by: Array) -> "RowProblem":
        return replace(self, y=self.y / self.design.by_row(by))

    def with_extra_rows(self, rows: Rows, weighed: bool) -> Rows:
        """These rows of the design and then any extra ones, with their own weight or with none."""
        if self.extra is None:
            return rows
        return _joined(rows, replace(self.extra, weights=self.extra.weights * weighed))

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
            return self.observed
        return Rows(
            self.design, self.row_weight[:, None], np.zeros_like(self.y), self.fit_intercept
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.design.n_tasks, self.design.n_features

    @property
    def is_tall(self) -> bool:
        rows, d = self.observed, self.design.n_features
        narrow = d <= max(64, min(2 * rows.design.sizes.mean(), 1000))
        return bool(
            narrow and rows.n_blocks * d * d <= max(MAX_GRAM_ENTRIES, rows.design.matrix.size)
        )

    @property
    def observed_moments(self) -> Moments:
        return self.observed.moments

    def agreement_moments(self, which: str) -> Moments:
        return self.agreement(which).moments

    def blank_features(self) -> Array:
        parts = [self.design] if self.extra is None else [self.design, self.extra.design]
        return ~np.any([(part.matrix != 0).sum(axis=0) for part in parts], axis=0)


def _joined(first: Rows, second: Rows) -> Rows:
    """In the long layout, each task's rows of both."""
    a, b = first.design, second.design
    groups = np.repeat(np.tile(np.arange(a.n_groups), 2), np.r_[a.sizes, b.sizes])
    order = np.argsort(groups, kind="stable")
    if isinstance(a.matrix, np.ndarray):
        matrix = np.vstack([a.matrix, b.matrix])
    else:
        matrix = sparse.vstack([a.matrix, sparse.csr_array(b.matrix)], format="csr")
    design = replace(a, matrix=matrix[order], starts=a.starts + b.starts)
    weights, y = np.vstack([first.weights, second.weights]), np.vstack([first.y, second.y])
    return Rows(design, weights[order], y[order], first.centered)
