"""The rows of several tasks as one least-squares operator, or a Cholesky factor in their place."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polytask._data.moments import Moments
from polytask._data.rows import Rows
from polytask._numerics.batched import apply, row_dots
from polytask._numerics.caching import cached_property
from polytask._numerics.design import Design, as_slice
from polytask._penalized.agile.cholesky import Cholesky
from polytask._penalized.rounding import EPS
from polytask._typing import Array, Index


@dataclass(frozen=True, eq=False)
class DenseRows:
    """One matrix that all tasks share, or one a task: 1 or T x n x d. Values by row are T x n."""

    matrices: Array

    def dot(self, coef: Array) -> Array:
        return apply(coef, self.matrices.mT)

    def transposed_dot(self, values: Array) -> Array:
        return apply(values, self.matrices)

    def select(self, columns: Index) -> "DenseRows":
        if isinstance(columns, slice):
            return DenseRows(self.matrices[:, :, columns])
        return DenseRows(self.matrices.take(columns, axis=2))

    def row_products(self) -> Array:
        return self.matrices @ self.matrices.mT

    def column_squares(self, weights: Array) -> Array:
        if len(weights) > len(self.matrices):
            return apply(weights, self.matrices**2)
        return np.einsum("bij,bij,bi->bj", self.matrices, self.matrices, weights)


@dataclass(frozen=True, eq=False)
class SparseRows:
    """The same, for sparse rows."""

    design: Design

    @property
    def matrices(self) -> Array:
        matrix: Any = self.design.matrix
        return matrix.toarray().reshape(self.design.n_groups, self.design.sizes[0], matrix.shape[1])

    def dot(self, coef: Array) -> Array:
        return self.design.scores(coef).T.reshape(len(coef), self.design.sizes[0])

    def transposed_dot(self, values: Array) -> Array:
        return self.design.combine(values.reshape(self.design.group_tasks, self.design.n_rows).T)

    def select(self, columns: Index) -> "SparseRows":
        return SparseRows(self.design.select_columns(columns))

    def row_products(self) -> Array:
        matrix, groups = self.design.matrix, self.design.groups()
        blocks = [matrix] if self.design.n_groups == 1 else (matrix[rows] for rows in groups)
        return np.stack([row_products(block) for block in blocks])

    def column_squares(self, weights: Array) -> Array:
        copies = len(weights) // self.design.n_groups
        return self.design.column_squares(weights.reshape(copies, self.design.n_rows).T)


@dataclass(frozen=True, eq=False)
class Stack:
    """Each task's weighted and centred rows X_t, equally many a task. X_t is never formed.

    Arrays about the rows alone have B rows: 1 if the tasks have the same X_t, else T.
    """

    matrix: Any  # DenseRows or SparseRows
    y: Array  # T x n
    sqrt_weights: Array  # B x n
    shares: Array  # B x n: the weights of the mean that is subtracted; zero if none is
    cholesky: Cholesky | None = None  # The matrix, if it is a factor of the moments.

    @classmethod
    def of_rows(cls, rows: Rows, groups: Array) -> "Stack":
        design, weights, y = rows.design, rows.weights, rows.y
        sizes = design.sizes[groups, None]
        offsets = np.arange(sizes.max())
        if len(groups) < design.n_groups or sizes.min() < sizes.max():
            # A group's last row is repeated, with weight zero.
            chosen = (design.starts[groups, None] + np.minimum(offsets, sizes - 1)).ravel()
            starts = np.arange(len(groups) + 1) * len(offsets)
            design = replace(design, matrix=design.matrix[chosen], starts=starts)
            weights, y = weights[chosen] * (offsets < sizes).reshape(-1, 1), y[chosen]
        weights, y = (a.T.reshape(len(groups) * a.shape[1], len(offsets)) for a in (weights, y))
        totals = weights.sum(axis=1, keepdims=True)
        shares = rows.centered * weights / np.where(totals > 0, totals, 1.0)
        matrix: DenseRows | SparseRows = SparseRows(design)
        if isinstance(design.matrix, np.ndarray):
            matrix = DenseRows(design.matrix.reshape(len(groups), len(offsets), design.n_features))
        return cls(matrix, y, np.sqrt(weights), shares)

    @classmethod
    def of_moments(cls, moments: Moments) -> "Stack":
        """d rows with the same products, among themselves and with y."""
        cholesky, ones = Cholesky.of(moments.xx.copy()), np.ones(moments.xx.shape[:2])
        target = cholesky.divide(moments.xy)
        return cls(DenseRows(cholesky.matrices), target, ones, 0 * ones, cholesky)

    @property
    def height(self) -> int:
        return self.y.shape[1]

    @property
    def n_blocks(self) -> int:
        return len(self.sqrt_weights)

    @cached_property
    def target(self) -> Array:
        return self.fit(0.0)[0]

    @property
    def error(self) -> float:
        """The relative rounding error of a product with the rows."""
        return self.cholesky.error if self.cholesky else 2 * EPS

    @cached_property
    def norms(self) -> Array:
        """B x d: of the weighted columns, before centring."""
        return np.sqrt(self.matrix.column_squares(self.sqrt_weights**2))

    def magnitude(self, values: Array) -> Array:
        """By task: `transposed_dot(values)` errs by at most this, times `error` and `norms`."""
        if self.cholesky:  # The values are R z, and the product is that of the Gram matrix with z.
            return row_dots(np.abs(self.cholesky.divide(values, transposed=True)), self.norms)
        return np.sqrt(row_dots(values, values))

    def fit(self, scores: Array | float) -> tuple[Array, Array]:
        """The residuals and the best intercepts, given the matrix's raw scores."""
        residuals = self.y - scores
        means = row_dots(self.shares, residuals)
        residuals -= means[:, None]
        rest = row_dots(self.shares, residuals)  # Centring twice leaves a constant at exactly zero.
        return self.sqrt_weights * (residuals - rest[:, None]), means + rest

    def dot(self, coef: Array) -> Array:
        scores = self.matrix.dot(coef)
        return self.sqrt_weights * (scores - row_dots(self.shares, scores)[:, None])

    def transposed_dot(self, values: Array) -> Array:
        values = self.sqrt_weights * values
        return self.matrix.transposed_dot(values - self.shares * values.sum(axis=1, keepdims=True))

    def select(self, columns: Index) -> "Stack":
        return Stack(self.matrix.select(columns), self.y, self.sqrt_weights, self.shares)

    def dense(self, columns: Array, dtype: type = float) -> Array:
        """B x n x k: a copy of these columns of X_t."""
        matrices = self.matrix.select(as_slice(columns)).matrices
        if self.cholesky:
            return matrices.astype(dtype)
        result: Array = np.empty((self.n_blocks, *matrices.shape[1:]), dtype)
        np.subtract(matrices, self.shares[:, None] @ matrices, out=result)
        if (self.sqrt_weights != 1).any():
            result *= self.sqrt_weights[:, :, None].astype(dtype)
        return result

    def kernels(self) -> Array:
        """B x n x n: X_t X_tᵀ."""
        products = self.matrix.row_products()
        products = products - self.shares[:, None] @ products
        products -= products @ self.shares[:, :, None]
        products *= self.sqrt_weights[:, None]
        products *= self.sqrt_weights[:, :, None]
        return products


def row_products(matrix: Any) -> Array:
    """X Xᵀ of a sparse X."""
    from polytask._penalized.agile.kernels import add_row_products

    by_column, n = matrix.tocsc(), matrix.shape[0]
    # Dense arithmetic is some fifty times as fast, and so pays for the well-filled columns.
    is_full = np.diff(by_column.indptr) > max(n / 6, 30)
    rows, starts = by_column.indices.astype(np.uint32), by_column.indptr.astype(np.int64)
    lower = np.zeros((n, n))
    add_row_products(by_column.data, rows, starts, np.flatnonzero(~is_full), lower)
    products = lower + lower.T
    np.fill_diagonal(products, lower.diagonal())
    if is_full.any():
        full = by_column[:, is_full].toarray()
        products += full @ full.T
    return products
