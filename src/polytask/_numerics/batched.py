"""Linear algebra on stacks of matrices: one matrix that all tasks share, or one a task."""

import numpy as np

from polytask._typing import Array


def apply(vectors: Array, matrices: Array) -> Array:
    """Each task's row of `vectors` (T x p) times its matrix (1 x p x q, or T x p x q)."""
    by_matrix = vectors.reshape(len(matrices), len(vectors) // len(matrices), vectors.shape[1])
    return (by_matrix @ matrices).reshape(len(vectors), matrices.shape[2])


def times(matrices: Array, vectors: Array) -> Array:
    """Each task's matrix times its vector. Either may be shared."""
    return (matrices @ vectors[..., None])[..., 0]


def add_diagonal(matrices: Array, value: float | Array) -> Array:
    """In place."""
    np.einsum("bii->bi", matrices)[...] += value
    return matrices


def row_dots(a: Array, b: Array) -> Array:
    return np.einsum("...i,...i->...", a, b)
