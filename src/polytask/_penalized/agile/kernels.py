"""Compiled loops for the work that is too small for NumPy and LAPACK to do quickly."""

import math

import numpy as np

from polytask._numerics.jit import helper, kernel
from polytask._typing import Array


@kernel
def add_group_squares(values: Array, groups: Array, squares: Array) -> None:
    for i in range(len(groups)):
        squares[groups[i]] += values[i] * values[i]


@kernel
def shrink_groups(
    values: Array, groups: Array, thresholds: Array, scratch: Array, out: Array
) -> None:
    """Group soft-thresholding. `scratch` has an entry a group."""
    for g in range(len(scratch)):
        scratch[g] = 0.0
    add_group_squares(values, groups, scratch)
    for g in range(len(scratch)):
        norm = math.sqrt(scratch[g])
        scratch[g] = 1 - thresholds[g] / norm if norm > thresholds[g] else 0.0
    for i in range(len(groups)):
        out[i] = values[i] * scratch[groups[i]]


@kernel
def shrink_few_rows(matrices: Array, thresholds: Array, scratch: Array, out: Array) -> None:
    """Soft-threshold the singular values of T matrices of V rows. `scratch` is 2 x V x V."""
    gram, vectors, count = scratch[0], scratch[1], matrices.shape[1]
    for t in range(len(matrices)):
        rows, shrunk = matrices[t], out[t]
        for a in range(count):
            for b in range(a + 1):
                total = rows.dtype.type(0)
                for i in range(rows.shape[1]):
                    total += rows[a, i] * rows[b, i]
                gram[a, b] = gram[b, a] = total
                vectors[a, b] = vectors[b, a] = 1.0 if a == b else 0.0
        _diagonalize(gram, vectors)
        for c in range(count):
            value = math.sqrt(max(gram[c, c], 0.0))
            gram[c, c] = 1 - thresholds[t] / value if value > thresholds[t] else 0.0
        for a in range(count):
            for i in range(rows.shape[1]):
                shrunk[a, i] = 0.0
            for b in range(count):
                mix = 0.0
                for c in range(count):
                    mix += vectors[c, a] * gram[c, c] * vectors[c, b]
                factor = rows.dtype.type(mix)
                for i in range(rows.shape[1]):
                    shrunk[a, i] += factor * rows[b, i]


@helper
def _diagonalize(matrix: Array, vectors: Array) -> None:
    """Jacobi's rotations, which also turn the identity's rows into the eigenvectors."""
    for _ in range(30):
        is_diagonal = True
        for a in range(len(matrix)):
            for b in range(a):
                if matrix[a, b] ** 2 <= 1e-30 * abs(matrix[a, a] * matrix[b, b]):
                    continue
                is_diagonal = False
                ratio = (matrix[b, b] - matrix[a, a]) / (2 * matrix[a, b])
                tangent = math.copysign(1.0, ratio) / (abs(ratio) + math.sqrt(1 + ratio * ratio))
                cos = 1 / math.sqrt(1 + tangent * tangent)
                sin = cos * tangent
                for c in range(len(matrix)):
                    x, y = matrix[a, c], matrix[b, c]
                    matrix[a, c], matrix[b, c] = cos * x - sin * y, sin * x + cos * y
                    x, y = vectors[a, c], vectors[b, c]
                    vectors[a, c], vectors[b, c] = cos * x - sin * y, sin * x + cos * y
                for c in range(len(matrix)):
                    x, y = matrix[c, a], matrix[c, b]
                    matrix[c, a], matrix[c, b] = cos * x - sin * y, sin * x + cos * y
                matrix[a, b] = matrix[b, a] = 0.0
        if is_diagonal:
            return


@kernel
def add_row_products(data: Array, rows: Array, starts: Array, columns: Array, out: Array) -> None:
    """Add the lower triangle of X Xᵀ, for these columns of a CSC matrix with sorted rows."""
    for j in columns:
        first = np.uint64(starts[j])
        for p in range(first, np.uint64(starts[j + 1])):
            value, line = data[p], out[rows[p]]
            for q in range(first, p + np.uint64(1)):
                line[rows[q]] += value * data[q]
