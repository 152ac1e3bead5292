"""The labelled rows, in blocks of tasks that have the same ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.linalg import lapack

from polytask._latent.kernel_form.prior import KernelPrior, gram
from polytask._numerics.caching import cached_property
from polytask._numerics.design import dense
from polytask._typing import Array, Matrix

MAX_ORDER = 3000

# From positions of rows to their kernels, as a new array: one for each term of the prior or, given
# a matrix, for each of its rows' sums of terms.
KernelSource = Callable[[Array, Array | None], Array]


def largest_order(prior: KernelPrior) -> int:
    """Of a matrix that is factorised: less than `MAX_ORDER` where its kernels would pass 400 MB."""
    return min(MAX_ORDER, int(np.sqrt(5e7 / prior.n_terms)))


@dataclass(frozen=True, eq=False)
class Observations:
    """Rows, sorted by site. The wide layout has one site, and a task is a site's column of y."""

    matrix: Matrix
    starts: Array
    y: Array  # n x k; NaN where unknown.
    weight: Array  # n
    covariates: Array
    centered: bool  # Whether each task has an intercept.
    as_counts: bool  # Whether a row stands for several, of which only one is ever left out.

    @cached_property
    def weights(self) -> Array:
        """n x k, with 0 where y is unknown."""
        return ~np.isnan(self.y) * self.weight[:, None]

    @property
    def labeled(self) -> Array:
        return np.flatnonzero(self.weights.any(axis=1))

    @property
    def n_sites(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def sites(self) -> Array:
        return np.repeat(np.arange(self.n_sites), np.diff(self.starts))

    def kernel_source(self, prior: KernelPrior) -> KernelSource:
        """Where the labelled rows are few, all subsets of them share one computation."""
        labeled = self.labeled
        are_few = len(labeled) <= min(largest_order(prior), self.matrix.shape[1])
        shared = cache(lambda: prior.kernels(self.matrix[labeled]))

        def source(rows: Array, sums: Array | None) -> Array:
            is_shared, at = are_few and self.n_sites == 1, labeled.searchsorted(rows)
            stack = shared() if is_shared else prior.kernels(self.matrix[rows])
            stack = stack if sums is None else np.tensordot(sums, stack, 1)
            return stack.take(at, axis=1).take(at, axis=2) if is_shared else stack

        return source

    def pools(self, source: KernelSource) -> list[list["RowBlock"]]:
        """A pool for each set of y's columns with the same labelled rows, with a block a site.

        A pool's blocks share the noise and the covariates' coefficients, column by column.
        """
        alike: dict[bytes, list[int]] = {}
        for number, column in enumerate(self.weights.T):
            if column.any():
                alike.setdefault(np.packbits(column > 0).tobytes(), []).append(number)
        pools = []
        for columns in map(np.array, alike.values()):
            labeled = np.flatnonzero(self.weights[:, columns[0]])
            spans = np.split(labeled, labeled.searchsorted(self.starts[1:-1]))
            pools.append([RowBlock(self, rows, columns, source) for rows in spans if len(rows)])
        return pools


@dataclass(frozen=True, eq=False)
class RowBlock:
    """The matrix √weight (X − its weighted mean), or √weight X if not centred, never formed."""

    data: Observations
    rows: Array
    columns: Array  # Of y.
    source: KernelSource

    @property
    def X(self) -> Matrix:
        matrix = self.data.matrix
        return matrix if len(self.rows) == matrix.shape[0] else matrix[self.rows]

    @cached_property
    def y(self) -> Array:
        return self.data.y[self.rows[:, None], self.columns]

    @cached_property
    def weight(self) -> Array:
        return self.data.weight[self.rows]

    @property
    def order(self) -> int:
        return min(len(self.rows), self.data.matrix.shape[1])

    @property
    def is_tall(self) -> bool:
        return len(self.rows) > self.order

    @cached_property
    def roots(self) -> Array:
        return np.sqrt(self.weight)[:, None]

    @cached_property
    def shares(self) -> Array:
        """Each row's part in the mean that is subtracted."""
        return self.weight / self.weight.sum() * self.data.centered

    def center(self, values: Array) -> Array:
        """Columns of values by row, centred and weighted as X is."""
        return self.roots * (values - self.shares @ values)

    def center_transposed(self, values: Array) -> Array:
        values = self.roots * values
        return values - np.outer(self.shares, values.sum(axis=0))

    def gram(self) -> Array:
        X = self.X
        mean = self.shares @ X
        if isinstance(X, np.ndarray):
            return gram(X - mean, self.weight)
        return gram(X, self.weight) - self.weight.sum() * np.outer(mean, mean)

    def kernels(self, sums: Array | None = None) -> Array:
        stack = self.source(self.rows, sums)
        means = stack @ self.shares
        means -= (means @ self.shares)[:, None] / 2
        stack -= means[:, None, :]
        stack -= means[:, :, None]
        stack *= self.roots * self.roots.T
        return stack


def site_products(X: Matrix, sites: Array, coef: Array) -> Array:
    """n x k: each row times its own site's coefficients, which are sites x k x d."""
    if len(coef) == 1:
        return X @ coef[0].T
    order, products = np.argsort(sites), np.empty((len(sites), coef.shape[1]))
    for rows in np.split(order, np.flatnonzero(np.diff(sites[order])) + 1):
        products[rows] = X[rows] @ coef[sites[rows[0]]].T
    return products


def pool_columns(pool: list[RowBlock]) -> tuple[list[Array], Array]:
    """For each block, its part of an orthonormal basis of the covariates, and then its centred y.

    Also the matrix that turns coefficients of that basis into those of the covariates. Among
    covariates that depend on each other, they have the least standardised norm.
    """
    covariates = pool[0].data.covariates
    if not len(covariates):
        return [block.center(block.y) for block in pool], np.zeros((0, 0))
    values = [dense(block.X[:, covariates]) for block in pool]
    pairs = list(zip(pool, values, strict=True))
    sizes = np.sqrt(sum(block.weight @ own**2 for block, own in pairs))
    sizes[sizes == 0] = 1.0
    stacked = np.vstack([block.center(own) for block, own in pairs]) / sizes
    basis, singular, directions = np.linalg.svd(stacked, full_matrices=False)
    kept = singular > 1e-10
    parts = np.split(basis[:, kept], np.cumsum([len(block.rows) for block in pool[:-1]], dtype=int))
    columns = [np.hstack([f, block.center(block.y)]) for f, block in zip(parts, pool, strict=True)]
    return columns, directions[kept].T / singular[kept] / sizes[:, None]


def square_root(matrix: Array) -> Array:
    """R with RᵀR = a positive semi-definite matrix, and as many rows as its rank."""
    sizes = np.sqrt(np.maximum(np.diag(matrix), 0.0))
    divisors = np.where(sizes > 0, sizes, np.inf)
    factor, pivots, rank, _ = lapack.dpstrf(matrix / divisors / divisors[:, None])
    return np.triu(factor[:rank])[:, np.argsort(pivots)] * sizes


def invert(kernel: Array) -> tuple[Array, float]:
    """(I + kernel)⁻¹ and log det(I + kernel). It overwrites the kernel."""
    kernel.flat[:: len(kernel) + 1] += 1
    factor, failed = lapack.dpotrf(kernel.T, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("Rounding has left the kernel indefinite.")
    log_determinant = 2 * float(np.log(factor.diagonal()).sum())
    upper = lapack.dpotri(factor, overwrite_c=True)[0]
    inverse = upper + upper.T
    inverse.flat[:: len(kernel) + 1] /= 2
    return inverse, log_determinant
