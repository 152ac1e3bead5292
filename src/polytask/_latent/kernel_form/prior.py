"""The covariance of a task's coefficients, Σ_v s_v I_v + a₁C + a₂C², as an operator.

The formula holds for features whose views are scaled to a total variance of 1. That scaling is
part of the operator, so the rows are never copied for it. The weights are (s_1, …, s_V, a₁, a₂).
"""

from collections.abc import Iterator, Sequence
from copy import copy

import numpy as np

from polytask._typing import Array, Matrix

# The most entries of a dense array that is made only to be multiplied (32 MB).
_CHUNK_ENTRIES = 2**22
# The most rows whose products with each other are held at once (130 MB).
_FEW_ROWS = 4096


class Prior:
    """`rows` are all rows, labelled or not, with no mean much larger than its feature's spread."""

    def __init__(
        self, rows: Matrix, weight: Array, views: Sequence[Array], covariates: Array, powers: int
    ) -> None:
        self.total_weight, self.powers = weight.sum(), powers
        self._rows, self._shares = rows, weight / self.total_weight
        self._mean = self._shares @ rows
        variances = np.maximum(self._shares @ rows**2 - self._mean**2, 0.0)
        variances[covariates] = 0.0
        self._view = np.zeros(len(variances), dtype=np.intp)  # A covariate may be in no view.
        for number, features in enumerate(views):
            self._view[features] = number
        self.n_views = len(views)
        totals = np.bincount(self._view, variances)[self._view]
        totals[covariates] = 0.0
        # The square of each feature's scale factor. A 0 leaves out covariates and constant views.
        self._factor = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)[:, None]
        self._covariance = None
        if powers and len(variances) ** 2 <= min(rows.size, _CHUNK_ENTRIES):
            self._covariance = gram(rows, self._shares) - np.outer(self._mean, self._mean)

    @property
    def n_terms(self) -> int:
        return self.n_views + self.powers

    @property
    def _width(self) -> int:
        """The longest column that a product with C makes."""
        return max(self._rows.shape) if self._covariance is None else len(self._mean)

    def without(self, rows: Array) -> "Prior":
        """With C from the other rows, and the views' scales as they are."""
        shares = self._shares.copy()
        shares[rows] = 0.0
        shares /= shares.sum()
        other = copy(self)
        vars(other).update(_shares=shares, _mean=shares @ self._rows, _covariance=None)
        return other

    def dot(self, weights: Array, columns: Array) -> Array:
        """The prior covariance times d x k columns."""
        columns = self._factor * columns
        total = weights[self._view, None] * columns
        for weight in weights[self.n_views :]:
            columns = self._apply_covariance(columns)
            total += weight * columns
        return total

    def matrix(self, weights: Array) -> Array:
        identity = np.eye(len(self._mean))
        parts = chunks(len(identity), self._width)
        return np.hstack([self.dot(weights, identity[:, chunk]) for chunk in parts])

    def kernels(self, X: Matrix) -> Array:
        """X M Xᵀ for each term M of the prior, stacked."""
        n = X.shape[0]
        stack = np.empty((self.n_terms, n, n))
        for view, kernel in enumerate(stack[: self.n_views]):
            features = np.flatnonzero(self._view == view)
            kernel[:] = gram(X[:, features].T, self._factor[features, 0])
        if not self.powers:
            return stack
        if self._covariance is None and len(self._shares) <= min(3 * n, _FEW_ROWS):
            # X has a good part of all rows, so dense products among them beat n products with C.
            cross = self._with_rows(X)
            among = self._with_rows(self._rows)
            among -= self._shares @ among
            among *= np.sqrt(self._shares)[:, None]
            stack[-2], stack[-1] = cross @ cross.T, cross @ among @ cross.T
            return stack
        for chunk in chunks(n, self._width):
            columns = np.multiply(self._factor, dense(X[chunk].T), order="C")
            for kernel in stack[self.n_views :]:
                columns = self._apply_covariance(columns)
                kernel[:, chunk] = X @ columns
        return stack

    def _with_rows(self, X: Matrix) -> Array:
        """X Zᵀ in the scaled features, for the centred and weighted rows Z that give C = ZᵀZ."""
        products = dense((X * self._factor.T) @ self._rows.T)
        products -= (products @ self._shares)[:, None]
        products *= np.sqrt(self._shares)
        return products

    def _apply_covariance(self, columns: Array) -> Array:
        if self._covariance is not None:
            return self._factor * (self._covariance @ columns)
        total = np.outer(-self._mean, self._mean @ columns)
        total += self._rows.T @ (self._shares[:, None] * (self._rows @ columns))
        total *= self._factor
        return total


def gram(X: Matrix, weight: Array) -> Array:
    """Xᵀ diag(weight) X, dense."""
    weighted = X * np.sqrt(weight)[:, None]
    return dense(weighted.T @ weighted)


def dense(X: Matrix) -> Array:
    return X if isinstance(X, np.ndarray) else X.toarray()


def chunks(count: int, width: int) -> Iterator[slice]:
    """Ranges of rows, few enough to be held densely at this width."""
    size = max(_CHUNK_ENTRIES // width, 8)
    return (slice(start, start + size) for start in range(0, count, size))
