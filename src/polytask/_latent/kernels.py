"""Compiled loops over tasks. Task t owns the rows of a matrix from starts[t] up to starts[t + 1].

All arrays are C-ordered. BLAS does the products, so one kernel serves small and large tasks.
"""

import numpy as np

from polytask._numerics.jit import helper, kernel
from polytask._typing import Array


@kernel
def compress(
    rows: Array,
    starts: Array,
    k: int,
    is_gram: bool,
    tol: float,
    out: Array,
    new_starts: Array,
    pivots: Array,
) -> None:
    """Give each task at most k rows whose first k columns keep their products with all columns.

    With `is_gram`, a task's rows are those of its Gram matrix.
    """
    width, end = rows.shape[1], 0
    longest = 0
    for t in range(len(starts) - 1):
        longest = max(longest, starts[t + 1] - starts[t])
    gram, spare, left = np.empty((k, width)), np.empty(longest * k), np.empty(k)
    for t in range(len(starts) - 1):
        block = rows[starts[t] : starts[t + 1]]
        n = len(block)
        if is_gram:
            end += _cholesky_rows(block, k, tol, out[end:], pivots[end:], left)
        elif n <= k:
            for i in range(n):
                for j in range(width):
                    out[end + i, j] = block[i, j]
            end += n
        else:
            varying = spare[: n * k].reshape(n, k)
            for i in range(n):
                for j in range(k):
                    varying[i, j] = block[i, j]
            np.dot(varying.T, block, gram)
            end += _cholesky_rows(gram, k, tol, out[end:], pivots[end:], left)
        new_starts[t + 1] = end


@helper
def _cholesky_rows(gram: Array, k: int, tol: float, out: Array, pivots: Array, left: Array) -> int:
    """Write rows of a Cholesky factor, with pivots among the first k columns, and count them."""
    for j in range(k):
        left[j] = gram[j, j]
    for rank in range(k):
        pivot, largest = -1, tol
        for j in range(k):
            if left[j] > largest * gram[j, j] > 0:
                pivot, largest = j, left[j] / gram[j, j]
        if pivot < 0:
            return rank
        pivots[rank] = pivot
        row, scale = out[rank], 1 / np.sqrt(left[pivot])
        for j in range(len(row)):
            row[j] = gram[pivot, j] * scale
        for i in range(rank):
            factor = out[i, pivot] * scale
            for j in range(len(row)):
                row[j] -= factor * out[i, j]
        for j in range(k):
            left[j] -= row[j] * row[j]
        left[pivot] = 0.0
    return k


@kernel
def whiten(
    varying: Array,
    spread: Array,
    rows: Array,
    csr: tuple[Array, Array, Array],
    starts: Array,
    out: Array,
    sparse_out: Array,
) -> float:
    """Write C⁻¹ rows, where CCᵀ = I + spread varyingᵀ for each task, and sum log|CCᵀ|.

    `csr` holds any sparse columns of the rows; see `sparse_kernels.py`.
    """
    longest = 0
    for t in range(len(starts) - 1):
        longest = max(longest, starts[t + 1] - starts[t])
    spare, column, log_det = np.empty(longest * longest), np.empty(longest), 0.0
    for t in range(len(starts) - 1):
        first, last = starts[t], starts[t + 1]
        m = last - first
        if m == 0:
            continue
        inverse = spare[: m * m].reshape(m, m)
        np.dot(spread[first:last], varying[first:last].T, inverse)
        # Row by row, the matrix is replaced by C⁻¹, and `column` holds that row of C.
        for i in range(m):
            row, pivot = inverse[i], 1.0 + inverse[i, i]
            for j in range(i):
                total = 0.0
                for h in range(j + 1):
                    total += inverse[j, h] * row[h]
                column[j] = total
                pivot -= total * total
            pivot = max(pivot, 1.0)  # As it is without rounding.
            log_det += np.log(pivot)
            scale = 1 / np.sqrt(pivot)
            for h in range(m):
                row[h] = 0.0
            for j in range(i):
                factor = column[j] * scale
                for h in range(j + 1):
                    row[h] -= factor * inverse[j, h]
            row[i] = scale
        np.dot(inverse, rows[first:last], out[first:last])
        if len(sparse_out):
            own, shape = slice(csr[2][first], csr[2][last]), (m, csr[2][first + 1] - csr[2][first])
            np.dot(inverse, csr[0][own].reshape(shape), sparse_out[own].reshape(shape))
    return log_det


@kernel
def triple_products(a: Array, a_starts: Array, b: Array, c: Array, starts: Array) -> Array:
    """(a_t b_tᵀ) c_t for each task, stacked as `a` is. `starts` divides b and c."""
    largest = 0
    for t in range(len(starts) - 1):
        largest = max(largest, (a_starts[t + 1] - a_starts[t]) * (starts[t + 1] - starts[t]))
    spare, out = np.empty(largest), np.zeros((a_starts[-1], c.shape[1]))
    for t in range(len(starts) - 1):
        top, bottom, first, last = a_starts[t], a_starts[t + 1], starts[t], starts[t + 1]
        if bottom > top and last > first:
            inner = spare[: (bottom - top) * (last - first)].reshape(bottom - top, last - first)
            np.dot(a[top:bottom], b[first:last].T, inner)
            np.dot(inner, c[first:last], out[top:bottom])
    return out


@kernel
def task_sums(values: Array, rows: Array, starts: Array) -> Array:
    """For each task, the sum of its rows times their values."""
    out = np.zeros((len(starts) - 1, rows.shape[1]))
    for t in range(len(out)):
        for i in range(starts[t], starts[t + 1]):
            for j in range(rows.shape[1]):
                out[t, j] += values[i] * rows[i, j]
    return out
