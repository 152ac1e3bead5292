"""A few rows for each task that stand for all of its rows under the squared loss."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from polytask._state import record
from polytask._typing import Array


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
    return _compress(rows, starts, p, k, rows[:, k:p].T @ rows[:, k:], is_gram=False)


def from_grams(grams: Array, k: int) -> Roots:
    """`grams` holds, for each block, the products of the p columns with them and the targets."""
    blocks, p, width = grams.shape
    starts, total = p * np.arange(blocks + 1), grams[:, k:, k:].sum(axis=0)
    return _compress(grams.reshape(-1, width), starts, p, k, total, is_gram=True)


def _compress(rows: Array, starts: Array, p: int, k: int, total: Array, is_gram: bool) -> Roots:
    """`total` holds the products of the columns that do not vary, summed over all tasks."""
    from polytask._latent import kernels

    out = np.zeros((np.minimum(np.diff(starts), k).sum() + p - k, rows.shape[1]))
    new_starts = np.zeros(len(starts), dtype=np.int64)
    if k:
        kernels.compress(rows, starts, k, is_gram, out, new_starts[1:])
    end = new_starts[-1]
    if k < p:
        rest = _root(
            total - out[:end, k:p].T @ out[:end, k:], total.diagonal(), kernels.RANK_TOLERANCE
        )
        out[end : end + len(rest), k:] = rest
        end += len(rest)
    return Roots(out[:end], new_starts, max(rows.shape[1] - p, 1))


def _root(gram: Array, squares: Array, tolerance: float) -> Array:
    """Rows with these products. `squares` gives each column's size, against which rank is told."""
    norms = np.sqrt(np.where(squares > 0, squares, 1.0))
    scaled = gram / norms[:, None]
    square = scaled[:, : len(gram)] / norms
    if square.diagonal().max() <= tolerance:
        return gram[:0]
    factor, pivots, rank, _ = lapack.dpstrf(square, tol=tolerance)
    return solve_triangular(factor[:rank, :rank], scaled[pivots[:rank] - 1], trans="T")
