"""Compiled loops over tasks. Task t owns the rows of a matrix from starts[t] up to starts[t + 1].

All arrays are C-ordered.
"""

import numpy as np

from polytask._numerics.jit import helper, kernel
from polytask._typing import Array

_TILE = 128  # Tasks.
_FEW_PRODUCTS = 1000  # Plain loops make so many sooner than a call to BLAS does.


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
        is_small = m * m * rows.shape[1] <= _FEW_PRODUCTS
        if is_small:
            for i in range(m):
                for j in range(i + 1):
                    inverse[i, j] = _dot(spread, first + i, varying, first + j)
        else:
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
        if is_small:
            for i in range(m):
                for c in range(rows.shape[1]):
                    total = 0.0
                    for j in range(i + 1):
                        total += inverse[i, j] * rows[first + j, c]
                    out[first + i, c] = total
        else:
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
        if (bottom - top) * (last - first) * (a.shape[1] + c.shape[1]) <= _FEW_PRODUCTS:
            for i in range(top, bottom):
                for j in range(first, last):
                    total = _dot(a, i, b, j)
                    for h in range(c.shape[1]):
                        out[i, h] += total * c[j, h]
        else:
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


@kernel
def block_moments(
    rows: Array, starts: Array, covariance: Array, coef: Array
) -> tuple[float, Array, Array]:
    """With Y as `whiten` gives it, and B the first k rows of a task's YᵀY: three sums over tasks.

    They are of log|CCᵀ|, of YᵀY, and of B times both B and ggᵀ, where g = B coefᵀ, entry by entry.
    Tasks have at most k rows, and are the last axis of all arrays, so that short loops vectorise.
    """
    k, width, n_tasks, log_det = len(covariance), coef.size, len(starts) - 1, 0.0
    size, spread = k * width, np.empty((k, _TILE))
    gram, moments = np.zeros((width, width)), np.zeros((size, size + k * k))
    for first in range(0, n_tasks, _TILE):
        given, products = np.zeros((k, width, _TILE)), np.zeros((size + k * k, _TILE))
        whitened, growth = np.zeros((size, _TILE)), np.zeros(_TILE)  # |CCᵀ| − 1
        for t in range(min(_TILE, n_tasks - first)):
            for i in range(starts[first + t + 1] - starts[first + t]):
                for c in range(width):
                    given[i, c, t] = rows[starts[first + t] + i, c]
        for i in range(k):  # `factors` gets row i of C, and `row` that of Y.
            row, factors, pivot = given[i], np.zeros((k, _TILE)), np.zeros((1, _TILE))
            np.dot(covariance, row[:k], spread)
            for a in range(k):
                _add_product(pivot, 0, 1.0, spread, a, row, a)
            for j in range(i):
                for a in range(k):
                    _add_product(factors, j, 1.0, spread, a, whitened, j * width + a)
                _add_product(pivot, 0, -1.0, factors, j, factors, j)
                for c in range(width):
                    _add_product(row, c, -1.0, factors, j, whitened, j * width + c)
            for t in range(_TILE):
                growth[t] += (1 + growth[t]) * max(pivot[0, t], 0.0)
                factors[i, t] = 1 / np.sqrt(1 + max(pivot[0, t], 0.0))
            for c in range(width):
                _add_product(whitened, i * width + c, 1.0, factors, i, row, c)
            row = whitened[i * width : (i + 1) * width]
            _add_dot(gram, row, row)
            for a in range(k):
                for c in range(width):
                    _add_product(products, a * width + c, 1.0, row, a, row, c)
        for a in range(k):
            np.dot(coef, products[a * width : (a + 1) * width], spread[a : a + 1])
        for a in range(k * k):
            _add_product(products, size + a, 1.0, spread, a // k, spread, a % k)
        for t in range(_TILE):
            log_det += np.log(1 + growth[t])
        _add_dot(moments, products[:size], products)
    return log_det, gram, moments


@helper
def _dot(a: Array, i: int, b: Array, j: int) -> float:
    total = 0.0
    for h in range(a.shape[1]):
        total += a[i, h] * b[j, h]
    return total


@helper
def _add_dot(out: Array, a: Array, b: Array) -> None:
    product = np.empty(out.shape)
    np.dot(a, b.T, product)
    for i in range(len(a)):
        for j in range(len(b)):
            out[i, j] += product[i, j]


@helper
def _add_product(out: Array, at: int, sign: float, a: Array, i: int, b: Array, j: int) -> None:
    """Rows go by their numbers, since making a view takes longer than this loop."""
    for t in range(_TILE):
        out[at, t] += sign * a[i, t] * b[j, t]
