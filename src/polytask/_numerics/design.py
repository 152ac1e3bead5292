"""One design matrix for every layout: rows in groups, each group shared by its tasks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from polytask._numerics.caching import cached_property
from polytask._numerics.layout import LANES, Compressed, aligned_zeros, panel_width
from polytask._numerics.threads import run_in_threads
from polytask._typing import Array, Index, Matrix

# Sparse entries to visit. Fewer take no longer than starting a thread. Dense ones are far quicker.
_LEAST_FOR_THREADS, _DENSE_SPEED = 2**18, 8


@dataclass(frozen=True, eq=False)
class Design:
    """Rows sorted into G groups of k tasks each. Wide: G = 1, k = T. Long: G = T, k = 1.

    Values by row and task are n x k arrays; coefficients are T x d.
    """

    matrix: Matrix  # float64; C-ordered, or CSR without duplicates
    starts: Array  # Group g has the rows from starts[g] up to starts[g + 1].
    group_tasks: int
    threads: int = 1

    @property
    def n_rows(self) -> int:
        return self.matrix.shape[0]

    @property
    def n_features(self) -> int:
        return self.matrix.shape[1]

    @property
    def n_groups(self) -> int:
        return len(self.starts) - 1

    @property
    def n_tasks(self) -> int:
        return self.n_groups * self.group_tasks

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    @property
    def row_groups(self) -> Array:
        return np.repeat(np.arange(self.n_groups), self.sizes)

    @cached_property
    def squared_norms(self) -> Array:
        return row_norms(self.matrix, squared=True)

    def groups(self) -> Iterator[slice]:
        return (slice(start, stop) for start, stop in pairwise(self.starts))

    def scores(self, coef: Array) -> Array:
        """Each row's score for each task of its group."""
        if self._suits_blas:
            return self.matrix @ coef.T
        from polytask._numerics.panels import score_panels

        out = np.empty((self.n_rows, self.group_tasks))
        self.run(score_panels, np.ascontiguousarray(coef), out)
        return out

    def combine(self, values: Array) -> Array:
        """For each task, the sum of its rows times their values: the adjoint of `scores`."""
        if self._suits_blas:
            return values.T @ self.matrix
        from polytask._numerics.panels import combine_panels

        out = np.empty((self.n_tasks, self.n_features))
        self.run(combine_panels, np.ascontiguousarray(values), out)
        return out

    def column_squares(self, weights: Array) -> Array:
        """Each feature's weighted sum of squares, for each group and column of `weights`."""
        matrix = self.matrix
        if isinstance(matrix, np.ndarray) and weights.shape[1] == 1:  # Without a copy of it.
            pieces = ((weights[rows, 0], matrix[rows]) for rows in self.groups())
            return np.array([np.einsum("i,ij,ij->j", w, x, x) for w, x in pieces])
        squared = matrix**2 if isinstance(matrix, np.ndarray) else with_data(matrix, matrix.data**2)
        return replace(self, matrix=squared, group_tasks=weights.shape[1]).combine(weights)

    def group_sums(self, values: Array) -> Array:
        """Column sums within each group."""
        if values.size == len(values) and self.sizes.all():
            return np.add.reduceat(values, self.starts[:-1], dtype=float)
        if self.n_groups == 1:  # Building a sparse matrix takes longer than most such sums.
            return np.einsum("i...->...", values, dtype=float)[None]
        return self._membership @ values

    def task_sums(self, values: Array) -> Array:
        """For each task, the sum over its rows. One column of values serves all of a group."""
        sums = self.group_sums(values)
        return sums.ravel() if sums.size == self.n_tasks else np.repeat(sums, self.group_tasks)

    def by_row(self, per_task: Array) -> Array:
        """A value a task, laid out to broadcast against n x k."""
        by_group = per_task.reshape(self.n_groups, -1)
        return by_group if self.n_groups == 1 else np.repeat(by_group, self.sizes, axis=0)

    def select_rows(self, keep: Array) -> "Design":
        if keep.all():
            return self
        kept_before = np.concatenate([[0], np.cumsum(keep)])
        rows = as_slice(np.flatnonzero(keep))
        return replace(self, matrix=self.matrix[rows], starts=kept_before[self.starts])

    def select_columns(self, columns: Array | slice) -> "Design":
        if sparse.issparse(self.matrix):
            return replace(self, matrix=self.matrix[:, columns])
        positions = np.arange(self.n_features)[columns]
        return replace(self, matrix=np.take(self.matrix, positions, axis=1))

    def scale_columns(self, factors: Array) -> "Design":
        """With d factors for each group."""
        matrix, factors = self.matrix.copy(), factors.reshape(self.n_groups, -1)
        if isinstance(matrix, np.ndarray):
            matrix *= self.by_row(factors)
        else:
            groups = np.repeat(np.arange(self.n_groups), np.diff(matrix.indptr[self.starts]))
            matrix.data *= factors[groups, matrix.indices]
        return replace(self, matrix=matrix)

    def prepend_columns(self, columns: Array) -> "Design":
        if isinstance(self.matrix, np.ndarray):
            return replace(self, matrix=np.hstack([columns, self.matrix]))
        return replace(self, matrix=sparse.hstack([sparse.csr_array(columns), self.matrix], "csr"))

    @cached_property
    def in_single_precision(self) -> "Design":
        """Of sparse rows, for `run` alone: its panels are then half the size."""
        matrix: sparse.csr_array = self.matrix
        return replace(self, matrix=with_data(matrix, matrix.data.astype(np.float32)))

    def run(self, kernel: Callable[..., None], *args: Any, serial: bool = False) -> None:
        """Run a kernel `(first, last, panel, rows, starts, *args)` over all panels."""
        width = panel_width(self.group_tasks)
        # A spare line at the end holds the scores or steps of the row in hand.
        size = -(-self.n_features * width // LANES) * LANES + LANES

        def run_share(first: int, last: int) -> None:
            panel = aligned_zeros(size, self.matrix.dtype)
            kernel(first, last, panel, self._row_arrays, self.starts, *args)

        per_group = -(-self.group_tasks // width)
        work = per_group * self.matrix.size / (1 if sparse.issparse(self.matrix) else _DENSE_SPEED)
        threads = 1 if serial or work < _LEAST_FOR_THREADS else self.threads
        run_in_threads(run_share, self.n_groups * per_group, threads)

    @property
    def _suits_blas(self) -> bool:
        return self.n_groups == 1 and not sparse.issparse(self.matrix)

    @cached_property
    def _membership(self) -> sparse.csr_array:
        n = self.n_rows
        return sparse.csr_array((np.ones(n), np.arange(n), self.starts), shape=(self.n_groups, n))

    @cached_property
    def _row_arrays(self) -> Compressed:
        # Always the same types, read-only flag included, so that each kernel compiles once.
        if isinstance(self.matrix, np.ndarray):
            data, indices = self.matrix.ravel(), np.empty(0, np.int32)
            indptr = np.arange(self.n_rows + 1) * self.n_features
        else:
            data, indices, indptr = self.matrix.data, self.matrix.indices, self.matrix.indptr
        data = np.ascontiguousarray(data).view()
        indices = np.ascontiguousarray(indices, dtype=np.int32).view(np.uint32)
        data.flags.writeable = indices.flags.writeable = False
        return data, indices, indptr.astype(np.int64)


def dense(matrix: Matrix) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def with_data(matrix: sparse.csr_array, data: Array) -> sparse.csr_array:
    """A sparse matrix with other stored values. It shares the indices."""
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def as_slice(positions: Array) -> Index:
    """Slices index without a copy."""
    fills_span = len(positions) and positions[-1] - positions[0] == len(positions) - 1
    if fills_span and (positions[1:] > positions[:-1]).all():
        return slice(positions[0], positions[-1] + 1)
    return positions
