"""Linear algebra on stacks of matrices: one matrix that all tasks share, or one a task."""

import numpy as np
from scipy.linalg import lapack

from polytask._typing import Array


def apply(vectors: Array, matrices: Array) -> Array:
    """Each task's row of `vectors` (T x p) times its matrix (1 x p x q, or T x p x q)."""
    by_matrix = vectors.reshape(len(matrices), len(vectors) // len(matrices), vectors.shape[1])
    return (by_matrix @ matrices).reshape(len(vectors), matrices.shape[2])


def add_diagonal(matrices: Array, value: float | Array) -> Array:
    """In place."""
    np.einsum("bii->bi", matrices)[...] += value
    return matrices


def invert_definite(matrices: Array) -> Array:
    """Inverses of positive definite matrices.

    Built from matrix products: SciPy's LAPACK holds the interpreter lock, and so would stall the
    other threads of a search.
    """
    half = np.zeros_like(matrices)
    try:
        _invert_cholesky(matrices, half)
    except np.linalg.LinAlgError:  # Definite in exact arithmetic only.
        return np.linalg.pinv(matrices, hermitian=True)
    return half.mT @ half


def _invert_cholesky(matrices: Array, out: Array) -> None:
    """Write L⁻¹, where LLᵀ is the matrix, into the lower triangle of `out`, by halves."""
    order = matrices.shape[1]
    if order <= 48:
        out[...] = np.linalg.inv(np.linalg.cholesky(matrices))
        return
    top, rest = slice(order // 2), slice(order // 2, None)
    _invert_cholesky(matrices[:, top, top], out[:, top, top])
    below = matrices[:, rest, top] @ out[:, top, top].mT
    _invert_cholesky(matrices[:, rest, rest] - below @ below.mT, out[:, rest, rest])
    out[:, rest, top] = -out[:, rest, rest] @ (below @ out[:, top, top])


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
