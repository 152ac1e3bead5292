"""Cholesky factors of stacks of Gram matrices, which may be singular, and their inverses."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from polytask._errors import InputError
from polytask._numerics.batched import add_diagonal
from polytask._numerics.caching import cached_property
from polytask._typing import Array


@dataclass(frozen=True, eq=False)
class Cholesky:
    """Square matrices R whose RᵀR equal some Gram matrices, to a relative `error`."""

    _triangles: Array  # R, with a 1 on the diagonal for a column of zeros.
    _used: Array  # The rows of R that are not zero.
    error: float

    @classmethod
    def of(cls, grams: Array, squares: Array | None = None) -> "Cholesky":
        """It overwrites `grams`.

        `squares` are the sizes of the diagonal entries, if something has cancelled in them.
        """
        squares = np.einsum("bii->bi", grams).copy() if squares is None else squares
        lower, ridge = _with_jitter(np.linalg.cholesky, grams, squares)
        return cls(lower.mT, squares > 0, 2 * ridge)

    @cached_property
    def matrices(self) -> Array:
        return self._triangles if self._used.all() else self._triangles * self._used[:, :, None]

    def divide(self, values: Array, transposed: bool = False) -> Array:
        """Each row times R⁻¹ or its transpose, as in `apply`."""
        n_blocks, size = self._used.shape
        by_matrix = values.reshape(n_blocks, len(values) // n_blocks, size) * self._used[:, None]
        solve = get_blas_funcs("trsm", (by_matrix,))
        for triangle, own in zip(self._triangles, by_matrix, strict=True):
            own[...] = solve(1.0, triangle, own.T, trans_a=not transposed).T
        return np.asarray(by_matrix.reshape(values.shape), float)


def inverse_cholesky(grams: Array) -> Array:
    """L with L Lᵀ = (I + G)⁻¹. It overwrites G."""
    squares = np.einsum("bii->bi", add_diagonal(grams, 1.0)).copy()
    return _with_jitter(lambda own: _invert(own, np.zeros_like(own)), grams, squares)[0]


def _with_jitter(
    factorize: Callable[[Array], Array], grams: Array, squares: Array
) -> tuple[Array, float]:
    """Add the least diagonal jitter that makes a singular matrix positive definite."""
    diagonal, ridge = np.einsum("bii->bi", grams), 16 * float(np.finfo(float).eps)
    bare = diagonal.copy()
    while ridge < 1e3:
        diagonal[...] = np.where(squares > 0, bare + ridge * squares, 1.0)
        try:
            return factorize(grams), ridge
        except np.linalg.LinAlgError:
            ridge = 16 * max(ridge, float(np.finfo(grams.dtype).eps))
    raise InputError("The features' products overflowed. Rescale X, or use `standardize=True`.")


def _invert(grams: Array, out: Array) -> Array:
    """The upper factor's inverse, by blocks, since matrix products are faster than LAPACK."""
    order = grams.shape[1]
    if order <= 80:
        cholesky, invert = get_lapack_funcs(("potrf", "trtri"), (grams,))
        for i, gram in enumerate(grams if order else ()):
            lower, failed = cholesky(gram.T, 1)
            if failed:
                raise np.linalg.LinAlgError
            out[i] = invert(lower, 1, overwrite_c=True)[0].T
        return out
    a, b = slice(order // 2), slice(order // 2, None)
    first = _invert(grams[:, a, a], out[:, a, a])
    corner = first.mT @ grams[:, a, b]
    rest = corner.mT @ corner
    second = _invert(np.subtract(grams[:, b, b], rest, out=rest), out[:, b, b])
    np.matmul(first @ np.negative(corner, out=corner), second, out=out[:, a, b])
    return out
