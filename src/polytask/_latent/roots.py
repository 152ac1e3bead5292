"""A few rows for each task that stand for all of its rows under the squared loss."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from polytask._state import record
from polytask._typing import Array

# A column that earlier ones explain up to this share of its sum of squares adds no row to a root.
RANK_TOLERANCE = 1e-12


@record("HierarchicalRoots", "matrix", "starts", "repeats")
@dataclass(frozen=True, eq=False)
class Roots:
    """Square roots of the tasks' Gram matrices.

    Task t has the rows from starts[t] up to starts[t + 1]. The rows after the last task's are zero
    in the varying columns, so they bear on μ alone and belong to no task. If `repeats` is above 1,
    there is one block of rows, which that many tasks share.
    """

    matrix: Array  # The p columns, and then any targets: one for each of the repeats.
    starts: Array
    repeats: int = 1

    @property
    def n_tasks(self) -> int:
        return (len(self.starts) - 1) * self.repeats

    def for_storage(self, p: int) -> "Roots":
        """Without targets, and rotated, since a small task's root consists of its own rows."""
        matrix = self.matrix[:, :p].copy()
        edges = np.append(self.starts, len(matrix))
        sizes = np.diff(edges)
        for size in np.unique(sizes[sizes > 1]):
            rows = edges[:-1][sizes == size, None] + np.arange(size)
            rotated = np.asarray(np.linalg.qr(matrix[rows], mode="r"))
            matrix[rows] = np.pad(rotated, [(0, 0), (0, size - rotated.shape[1]), (0, 0)])
        return Roots(matrix, self.starts, self.repeats)

    def by_row(self) -> tuple[Array, Array]:
        """The rows with shared ones repeated, and their tasks. Those of no task go to the first."""
        sizes = np.diff(self.starts)
        sizes = np.append(sizes, len(self.matrix) - self.starts[-1])
        tasks = np.repeat(np.append(np.arange(len(sizes) - 1), 0), sizes)
        every = (tasks + np.arange(self.repeats)[:, None]).ravel()
        return np.tile(self.matrix, (self.repeats, 1)), every


def from_rows(rows: Array, starts: Array, p: int, k: int) -> Roots:
    """`rows` has p columns and then any targets, all times the roots of the weights."""
    repeats = max(rows.shape[1] - p, 1)
    if len(rows) <= p:
        return Roots(rows, starts if k else np.zeros_like(starts), repeats)
    root, starts = _compress(rows, starts, k, is_gram=False)
    if k < p:
        total = rows[:, k:p].T @ rows[:, k:]
        rest = _root(total - root[:, k:p].T @ root[:, k:], total.diagonal())
        root = np.vstack([root, np.pad(rest, [(0, 0), (k, 0)])])
    return Roots(root, starts, repeats)


def cholesky_rows(grams: Array) -> tuple[Array, Array]:
    """Stacked roots and their starts, from each block's products of d columns with all columns."""
    blocks, d, width = grams.shape
    return _compress(grams.reshape(-1, width), d * np.arange(blocks + 1), d, is_gram=True)


def _compress(rows: Array, starts: Array, k: int, is_gram: bool) -> tuple[Array, Array]:
    out = np.zeros((np.minimum(np.diff(starts), k).sum(), rows.shape[1]))
    new_starts = np.zeros(len(starts), dtype=np.int64)
    if k:
        from polytask._latent import kernels

        kernels.compress(rows, starts, k, is_gram, RANK_TOLERANCE, out, new_starts[1:])
    return out[: new_starts[-1]], new_starts


def _root(gram: Array, squares: Array) -> Array:
    """Rows with these products. `squares` gives each column's size, against which rank is told."""
    norms = np.sqrt(np.where(squares > 0, squares, 1.0))
    scaled = gram / norms[:, None]
    square = scaled[:, : len(gram)] / norms
    if square.diagonal().max() <= RANK_TOLERANCE:
        return gram[:0]
    factor, pivots, rank, _ = lapack.dpstrf(square, tol=RANK_TOLERANCE)
    return solve_triangular(factor[:rank, :rank], scaled[pivots[:rank] - 1], trans="T")
