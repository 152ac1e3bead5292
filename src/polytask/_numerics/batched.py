"""Linear algebra on stacks of matrices: one matrix that all tasks share, or one a task."""

import numpy as np
from scipy.linalg import lapack

from polytask._typing import Array

# Below this order, a call from Python for each matrix costs more than LAPACK's work on it.
_SMALL_ORDER = 24


def apply(vectors: Array, matrices: Array) -> Array:
    """Each task's row of `vectors` (T x p) times its matrix (1 x p x q, or T x p x q)."""
    by_matrix = vectors.reshape(len(matrices), len(vectors) // len(matrices), vectors.shape[1])
    return (by_matrix @ matrices).reshape(len(vectors), matrices.shape[2])


def add_diagonal(matrices: Array, value: float | Array) -> Array:
    """In place."""
    np.einsum("bii->bi", matrices)[...] += value
    return matrices


def invert_definite(matrices: Array) -> Array:
    """Inverses of positive definite matrices, which are overwritten."""
    if matrices.shape[1] <= _SMALL_ORDER:
        return np.linalg.inv(matrices)
    for matrix in matrices:
        factor, failed = lapack.dpotrf(matrix.T, lower=True)
        if failed:  # Definite in exact arithmetic only.
            matrix[...] = np.linalg.pinv(matrix, hermitian=True)
            continue
        half, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)
        np.add(half, half.T, out=matrix)
        np.fill_diagonal(matrix, half.diagonal())
    return matrices


def square_root(grams: Array) -> Array:
    """Matrices R (B x r x d) with RᵀR equal to each Gram matrix; r is the largest rank."""
    roots = np.zeros_like(grams)
    largest_rank = 1
    for gram, root in zip(grams, roots, strict=True):
        # A unit diagonal, so that a feature in small units is not mistaken for rounding.
        norms = np.sqrt(np.maximum(gram.diagonal(), 0.0))
        inverse = np.divide(1.0, norms, out=np.zeros_like(norms), where=norms > 0)
        factor, pivots, rank, _ = lapack.dpstrf(
            (gram * inverse * inverse[:, None]).T, overwrite_a=True
        )
        root[:rank] = np.triu(factor[:rank])[:, np.argsort(pivots)] * norms
        largest_rank = max(largest_rank, rank)
    return np.ascontiguousarray(roots[:, :largest_rank])


def row_dots(a: Array, b: Array) -> Array:
    return np.einsum("...i,...i->...", a, b)
