"""Compiled loops over the sparse columns of further groupings, given as CSR's three arrays.

All rows of one block's root have the same columns, so their values are a dense matrix.
"""

import numpy as np

from polytask._numerics.jit import helper, kernel
from polytask._typing import Array

Csr = tuple[Array, Array, Array]


@helper
def _block(csr: Csr, first: int, last: int) -> tuple[Array, Array]:
    values, columns, pointers = csr
    own = columns[pointers[first] : pointers[first + 1]]
    return values[pointers[first] : pointers[last]].reshape(last - first, len(own)), own


@kernel
def compress(
    dense: Array, csr: Csr, starts: Array, root: Array, root_starts: Array, pivots: Array, q: int
) -> Csr:
    """Extend the dense columns' root to the sparse ones. A pivot of −1 marks a copied row."""
    values, columns, pointers = csr
    size = 0
    for t in range(len(starts) - 1):
        entries = pointers[starts[t + 1]] - pointers[starts[t]]
        size += (root_starts[t + 1] - root_starts[t]) * min(entries, q)
    out, out_columns = np.zeros(size), np.zeros(size, np.uint32)
    out_pointers, place = np.zeros(len(root) + 1, np.int64), np.full(q, -1)
    for t in range(len(starts) - 1):
        top, m = root_starts[t], root_starts[t + 1] - root_starts[t]
        if m == 0:
            continue
        at, width = out_pointers[top], 0
        for e in range(pointers[starts[t]], pointers[starts[t + 1]]):
            if place[columns[e]] < 0:
                place[columns[e]], out_columns[at + width] = width, columns[e]
                width += 1
        block = out[at : at + m * width].reshape(m, width)
        for r in range(m):
            pivot, first, last = pivots[top + r], starts[t], starts[t + 1]
            if pivot < 0:
                first, last = first + r, first + r + 1
            for i in range(first, last):
                factor = 1.0 if pivot < 0 else dense[i, pivot] / root[top + r, pivot]
                for e in range(pointers[i], pointers[i + 1]):
                    block[r, place[columns[e]]] += factor * values[e]
            for h in range(0 if pivot < 0 else r):
                factor = root[top + h, pivot] / root[top + r, pivot]
                for j in range(width):
                    block[r, j] -= factor * block[h, j]
            for j in range(width):
                out_columns[at + r * width + j] = out_columns[at + j]
            out_pointers[top + r + 1] = at + (r + 1) * width
        for j in range(width):
            place[out_columns[at + j]] = -1
    return out[: out_pointers[-1]], out_columns[: out_pointers[-1]], out_pointers


@kernel
def add_gram(csr: Csr, starts: Array, sign: float, out: Array) -> None:
    for t in range(len(starts) - 1):
        if starts[t + 1] == starts[t]:
            continue
        block, columns = _block(csr, starts[t], starts[t + 1])
        for i in range(len(columns)):
            row = out[columns[i]]
            for r in range(len(block)):
                factor = sign * block[r, i]
                for j in range(len(columns)):
                    row[columns[j]] += factor * block[r, j]


@kernel
def leverage(csr: Csr, starts: Array, covariance: Array, values: Array) -> Array:
    """Y_t C Y_tᵀ times each block's values."""
    out = np.zeros_like(values)
    for t in range(len(starts) - 1):
        first, last = starts[t], starts[t + 1]
        if last == first:
            continue
        block, columns = _block(csr, first, last)
        solved = np.zeros_like(block)
        for i in range(len(columns)):
            row = covariance[columns[i]]
            for r in range(len(block)):
                total = 0.0
                for j in range(len(columns)):
                    total += row[columns[j]] * block[r, j]
                solved[r, i] = total
        np.dot(np.dot(solved, block.T), values[first:last], out[first:last])
    return out


@kernel
def row_variances(
    rows: Csr, starts: Array, spread: Array, varying: Array, root: Csr, root_starts: Array, c: Array
) -> Array:
    """wᵀC(w − 2Y_tᵀa) for each sparse row w, where a is `varying` times its row of `spread`."""
    values, columns, pointers = rows
    out = np.zeros(len(spread))
    for i in range(len(out)):
        for e in range(pointers[i], pointers[i + 1]):
            for f in range(pointers[i], pointers[i + 1]):
                out[i] += values[e] * values[f] * c[columns[e], columns[f]]
    for t in range(len(starts) - 1):
        first, last = root_starts[t], root_starts[t + 1]
        if last == first or starts[t + 1] == starts[t]:
            continue
        block, own = _block(root, first, last)
        for i in range(starts[t], starts[t + 1]):
            absorbed = np.dot(np.dot(varying[first:last], spread[i]), block)
            for e in range(pointers[i], pointers[i + 1]):
                for j in range(len(own)):
                    out[i] -= 2 * values[e] * c[columns[e], own[j]] * absorbed[j]
    return out


@kernel
def mirror_upper(matrix: Array) -> None:
    """In strips, so that the columns that are read stay in the cache."""
    for start in range(0, len(matrix), 32):
        for i in range(start, len(matrix)):
            for j in range(start, min(start + 32, i)):
                matrix[i, j] = matrix[j, i]
