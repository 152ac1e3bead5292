"""The moments of rows picked from a matrix, in one pass over them.

`Rows.moments` needs rows that are sorted and shifted already. For dense rows those copies cost
more than the Gram matrix does, so here a kernel makes them in a buffer that stays in the cache.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from polytask._data.moments import Moments
from polytask._data.rows import Rows
from polytask._data.scaling import shift_features
from polytask._data.table import Columns
from polytask._numerics.design import Design
from polytask._numerics.jit import helper, kernel
from polytask._numerics.lanes import LANES, prefetch
from polytask._typing import Array, Matrix

_BUFFER_ROWS = 1024


class RowPicker:
    def __init__(self, matrix: Matrix, columns: Columns) -> None:
        """A dense matrix may have any numeric type, and may still hold the task column."""
        self._matrix, d = matrix, len(columns.feature_positions)
        self._positions = columns.feature_positions if matrix.shape[1] > d else np.arange(d)
        self._skipped = columns.task_position if matrix.shape[1] > d else d
        n_buffered = min(_BUFFER_ROWS, len(matrix)) if isinstance(matrix, np.ndarray) else 0
        self._buffer = np.empty((n_buffered, d))

    @cached_property
    def _scratch(self) -> Array:
        return np.empty((len(self._positions),) * 2)

    def moments(self, rows: Array, weight: Array, y: Array) -> Moments:
        """About their means. `weight` and y have one entry for each of `rows`.

        Values are taken about those of the heaviest row, which is at most √n standard deviations
        from the mean. That bounds cancellation, and leaves a constant exactly zero.
        """
        heaviest = weight.argmax()
        if isinstance(self._matrix, np.ndarray):
            shift = self._matrix[rows[heaviest], self._positions].astype(np.float64)
            moments = self._dense(self._matrix, rows, shift, weight, y - y[heaviest])
        else:
            design = Design(self._matrix[rows], np.array([0, len(rows)]), y.shape[1])
            design, shift = shift_features(design, weight)
            moments = Rows(design, weight[:, None], y - y[heaviest], centered=True).moments
        return replace(moments, x_mean=moments.x_mean + shift, y_mean=moments.y_mean + y[heaviest])

    def _dense(self, matrix: Array, rows: Array, shift: Array, weight: Array, y: Array) -> Moments:
        total, roots = weight.sum(), np.sqrt(weight)
        y_mean = weight @ y / total
        # The first column gives the sums of x, the others its products with the targets.
        factors = np.empty((len(y), 1 + y.shape[1]))
        factors[:, 0], factors[:, 1:] = roots, roots[:, None] * (y - y_mean)
        products, scratch = np.zeros((factors.shape[1], len(shift))), self._scratch
        xx = np.empty_like(scratch)
        for start in range(0, len(rows), _BUFFER_ROWS):
            part = slice(start, start + _BUFFER_ROWS)
            picked, own = self._buffer[: len(rows[part])], factors[part]
            _pick(*_for_kernel(matrix, rows[part]), self._skipped, shift, own, picked, products)
            np.matmul(picked.T, picked, out=scratch if start else xx)
            if start:
                xx += scratch
            products[2:] += own[:, 2:].T @ picked
        scaled_mean = products[0] / np.sqrt(total)
        xx -= np.outer(scaled_mean, scaled_mean, out=scratch)
        yy = np.einsum("it,it->t", factors[:, 1:], factors[:, 1:])
        return Moments(np.array([total]), products[:1] / total, xx[None], y_mean, products[1:], yy)


def _for_kernel(matrix: Array, rows: Array) -> tuple[Array, Array]:
    """Always the same types, read-only flag included, so that the kernel compiles once."""
    if matrix.dtype != np.float64 or not matrix.flags.c_contiguous:
        matrix, rows = np.ascontiguousarray(matrix[rows], np.float64), np.arange(len(rows))
    matrix = matrix.view()
    matrix.flags.writeable = False
    return matrix, rows


@kernel
def _pick(
    matrix: Array, rows: Array, skipped: int, shift: Array, factors: Array, out: Array, sums: Array
) -> None:
    """out[i] = factors[i, 0] · (matrix[rows[i]] without the skipped column − shift).

    It also adds factors[:, :2]ᵀ out to sums[:2], which is free while it waits for memory.
    """
    first, second = sums[0], sums[1]
    for i in range(len(rows)):
        ahead = matrix[rows[min(i + 2, len(rows) - 1)]]
        for j in range(0, len(ahead), LANES):
            prefetch(ahead, j)
        row, picked, root, target = matrix[rows[i]], out[i], factors[i, 0], factors[i, 1]
        _subtract(row[:skipped], shift[:skipped], root, picked[:skipped])
        _subtract(row[skipped + 1 :], shift[skipped:], root, picked[skipped:])
        for j in range(len(picked)):
            first[j] += root * picked[j]
            second[j] += target * picked[j]


@helper
def _subtract(values: Array, shift: Array, factor: float, out: Array) -> None:
    for j in range(len(out)):
        out[j] = factor * (values[j] - shift[j])
