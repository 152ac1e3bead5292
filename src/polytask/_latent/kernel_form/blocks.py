"""The labelled rows, in blocks of tasks that have the same ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.linalg import lapack

from polytask._latent.kernel_form.prior import Prior, dense, gram
from polytask._numerics.caching import cached_property
from polytask._typing import Array, Matrix

MAX_ORDER = 3000


def largest_order(prior: Prior) -> int:
    """Of a matrix that is factorised: less than `MAX_ORDER` where its kernels would pass 400 MB."""
    return min(MAX_ORDER, int(np.sqrt(5e7 / prior.n_terms)))


@dataclass(frozen=True, eq=False)
class Block:
    """The matrix √weight (X − its weighted mean), or √weight X if not `centered`, never formed."""

    matrix: Matrix  # All rows of the problem.
    rows: Array
    weight: Array
    y: Array  # One column a task.
    tasks: Array
    centered: bool
    raw_kernels: Callable[[Array], Array]  # Of any rows of the matrix, as a new array.

    @property
    def X(self) -> Matrix:
        return self.matrix if len(self.rows) == self.matrix.shape[0] else self.matrix[self.rows]

    @property
    def is_tall(self) -> bool:
        return len(self.rows) > self.matrix.shape[1]

    @property
    def order(self) -> int:
        return min(len(self.rows), self.matrix.shape[1])

    @cached_property
    def roots(self) -> Array:
        return np.sqrt(self.weight)[:, None]

    @cached_property
    def shares(self) -> Array:
        """Each row's part in the mean that is subtracted."""
        return self.weight / self.weight.sum() * self.centered

    def center(self, values: Array) -> Array:
        """Columns of values by row, centred and weighted as X is."""
        return self.roots * (values - self.shares @ values)

    def center_transposed(self, values: Array) -> Array:
        values = self.roots * values
        return values - np.outer(self.shares, values.sum(axis=0))

    @cached_property
    def gram(self) -> Array:
        X = self.X
        mean = self.shares @ X
        if isinstance(X, np.ndarray):
            return gram(X - mean, self.weight)
        return gram(X, self.weight) - self.weight.sum() * np.outer(mean, mean)

    @cached_property
    def kernels(self) -> Array:
        """One for each term of the prior."""
        stack = self.raw_kernels(self.rows)
        for kernel in stack:
            kernel[:] = self.center(self.center(kernel).T)
        return stack

    def release(self) -> None:
        """Forget the cached matrices, so that many blocks need not hold theirs at once."""
        for name in ("gram", "kernels"):
            vars(self).pop(name, None)

    def take(self, keep: Array) -> "Block":
        return replace(self, rows=self.rows[keep], weight=self.weight[keep], y=self.y[keep])


def make_pools(
    matrix: Matrix, starts: Array, y: Array, weights: Array, centered: bool, prior: Prior
) -> list[list[Block]]:
    """A pool's blocks share the noise and the covariates' coefficients, column by column of y.

    The long layout is one pool, with a block for each task. In the wide layout, each set of tasks
    with the same labelled rows is a pool of one block. `weights` is 0 where y is unknown.
    """

    def kernels(rows: Array) -> Array:
        return prior.kernels(matrix[rows])

    def block(rows: Array, columns: Array, tasks: Array, source: Callable[[Array], Array]) -> Block:
        weight = weights[rows, columns[0]]
        return Block(matrix, rows, weight, y[np.ix_(rows, columns)], tasks, centered, source)

    if len(starts) > 2:
        only = np.array([0])
        spans = (start + np.flatnonzero(weights[start:stop]) for start, stop in pairwise(starts))
        return [[block(rows, only, only + task, kernels) for task, rows in enumerate(spans)]]

    alike: dict[bytes, list[int]] = {}
    for task, column in enumerate(weights.T):
        alike.setdefault(np.packbits(column > 0).tobytes(), []).append(task)
    labeled = np.flatnonzero(weights.any(axis=1))
    shared = cache(lambda: kernels(labeled))

    def part_of_shared(rows: Array) -> Array:
        positions = np.searchsorted(labeled, rows)
        return shared().take(positions, axis=1).take(positions, axis=2)

    few = len(labeled) <= min(largest_order(prior), matrix.shape[1])
    source = part_of_shared if len(alike) > 1 and few else kernels
    return [
        [block(np.flatnonzero(weights[:, tasks[0]]), tasks, tasks, source)]
        for tasks in map(np.array, alike.values())
    ]


def pool_columns(pool: list[Block], covariates: Array) -> tuple[list[Array], Array]:
    """For each block, its part of an orthonormal basis of the covariates, and then its centred y.

    Also the matrix that turns coefficients of that basis into those of the covariates. Among
    covariates that depend on each other, they have the least standardised norm.
    """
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
    log_determinant = 2 * float(np.log(np.diag(factor)).sum())
    upper = lapack.dpotri(factor, overwrite_c=True)[0]
    inverse = upper + upper.T
    inverse.flat[:: len(kernel) + 1] /= 2
    return inverse, log_determinant
