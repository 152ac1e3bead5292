"""The covariance of a task's coefficients, Σ_v s_v I_v + a₁C + a₂C², as an operator.

The formula holds for scaled features. The scaling is part of the operator, so the rows are never
copied for it. The weights are (s_1, …, s_V) for each scaling in turn, and then a₁ and a₂.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from polytask._numerics.caching import cached_property
from polytask._numerics.design import Design, dense
from polytask._typing import Array, Matrix

# The most entries of a dense array that is made only to be multiplied (32 MB).
_CHUNK_ENTRIES = 2**22
# The most rows whose products with each other are held at once (130 MB).
_FEW_ROWS = 4096
# From so many entries, the compiled sparse products repay the loading of Numba.
_MANY_ENTRIES = 200_000


@dataclass(frozen=True, eq=False)
class KernelPrior:
    rows: Matrix  # Labelled or not, with no mean much larger than its feature's spread.
    shares: Array  # Each row's part in C.
    view_of: Array  # d
    scalings: Array  # Rows of squared scale factors, 0 for a feature left out. C has the first.
    n_views: int
    powers: int = 0  # Of C: 0 or 2.

    @property
    def n_diagonal(self) -> int:
        return len(self.scalings) * self.n_views

    @property
    def n_terms(self) -> int:
        return self.n_diagonal + self.powers

    def without(self, rows: Array) -> "KernelPrior":
        """With C from the rows that are not marked. A hundredth of them is not worth the work."""
        if not self.powers or self.shares @ rows < 0.01:
            return self
        return replace(self, shares=self.shares * ~rows / (self.shares @ ~rows))

    def diagonal(self, weights: Array) -> Array:
        """Of the terms without C."""
        by_view = weights[: self.n_diagonal].reshape(-1, self.n_views)
        return (by_view[:, self.view_of] * self.scalings).sum(axis=0)

    def dot(self, weights: Array, columns: Array) -> Array:
        """The prior covariance times d x k columns."""
        total, columns = self.diagonal(weights)[:, None] * columns, self.scalings[:1].T * columns
        for weight in weights[self.n_diagonal :]:
            columns = self._apply_covariance(columns)
            total += weight * columns
        return total

    def matrix(self, weights: Array) -> Array:
        identity = np.eye(len(self.view_of))
        parts = chunks(len(identity), self._width)
        return np.hstack([self.dot(weights, identity[:, chunk]) for chunk in parts])

    def kernels(self, X: Matrix) -> Array:
        """X M Xᵀ for each term M of the prior, stacked."""
        n = X.shape[0]
        stack = np.empty((self.n_terms, n, n))
        for term, (scaling, view) in enumerate(product(self.scalings, range(self.n_views))):
            features = np.flatnonzero(self.view_of == view)
            stack[term] = gram(X[:, features].T, scaling[features])
        if not self.powers:
            return stack
        if self._covariance is None and len(self.shares) <= min(3 * n, _FEW_ROWS):
            # X has a good part of all rows, so dense products among them beat n products with C.
            cross, among = self._with_rows(X), self._with_rows(self.rows)
            among -= self.shares @ among
            among *= np.sqrt(self.shares)[:, None]
            stack[-2], stack[-1] = cross @ cross.T, cross @ among @ cross.T
            return stack
        for chunk in chunks(n, self._width):
            columns = np.multiply(self.scalings[:1].T, dense(X[chunk].T), order="C")
            for kernel in stack[self.n_diagonal :]:
                columns = self._apply_covariance(columns)
                kernel[:, chunk] = X @ columns
        return stack

    @cached_property
    def _mean(self) -> Array:
        return self.shares @ self.rows

    @cached_property
    def _covariance(self) -> Array | None:
        """Formed only where it is smaller than the rows."""
        if len(self.view_of) ** 2 > min(self.rows.size, _CHUNK_ENTRIES):
            return None
        return gram(self.rows, self.shares) - np.outer(self._mean, self._mean)

    @property
    def _width(self) -> int:
        """The longest column that a product with C makes."""
        uses_rows = self.powers and self._covariance is None
        return max(self.rows.shape) if uses_rows else len(self.view_of)

    def _with_rows(self, X: Matrix) -> Array:
        """X Zᵀ in the scaled features, for the centred and weighted rows Z that give C = ZᵀZ."""
        products = dense((X * self.scalings[:1]) @ self.rows.T)
        products -= (products @ self.shares)[:, None]
        products *= np.sqrt(self.shares)
        return products

    def _apply_covariance(self, columns: Array) -> Array:
        if self._covariance is not None:
            return self.scalings[:1].T * (self._covariance @ columns)
        total = np.outer(-self._mean, self._mean @ columns)
        total += times(self.rows, self.shares[:, None] * times(self.rows, columns), transposed=True)
        total *= self.scalings[:1].T
        return total


def times(X: Matrix, columns: Array, *, transposed: bool = False) -> Array:
    if X.size < _MANY_ENTRIES:
        return (X.T if transposed else X) @ columns
    design = Design(X, np.array([0, X.shape[0]]), columns.shape[1])
    return design.combine(columns).T if transposed else design.scores(columns.T)


def gram(X: Matrix, weight: Array) -> Array:
    """Xᵀ diag(weight) X, dense."""
    weighted = X * np.sqrt(weight)[:, None]
    return dense(weighted.T @ weighted)


def chunks(count: int, width: int) -> Iterator[slice]:
    """Ranges of rows, few enough to be held densely at this width."""
    size = max(_CHUNK_ENTRIES // width, 8)
    return (slice(start, start + size) for start in range(0, count, size))
