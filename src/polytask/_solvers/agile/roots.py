"""Cholesky factors of stacks of Gram matrices, which may be singular, and their inverses."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import get_lapack_funcs

from polytask._numerics.batched import add_diagonal
from polytask._typing import Array

# Squared sizes within this ratio lose too few digits to be worth a sorted copy.
_UNEVEN = 1e6


@dataclass(frozen=True, eq=False)
class Root:
    """Square matrices R whose RᵀR equal some Gram matrices, to a relative `error`."""

    matrices: Array
    inverses: Array
    error: float

    @classmethod
    def of(cls, grams: Array, squares: Array | None = None) -> "Root":
        """`squares` are the sizes of the diagonal entries, if something has cancelled in them."""
        squares = np.einsum("bii->bi", grams) if squares is None else squares
        upper, inverses = np.zeros_like(grams), np.zeros_like(grams)
        # The least ridge that outweighs rounding makes a singular matrix definite.
        ridge = 16 * float(np.finfo(float).eps)
        used = squares > 0
        while not _factorize(
            add_diagonal(grams.copy(), np.where(used, ridge * squares, 1.0)), upper, inverses
        ):
            ridge = 16 * max(ridge, float(np.finfo(grams.dtype).eps))
            if ridge > 1e3:
                raise ValueError(
                    "The products of the features overflowed. Rescale X, or use standardize=True."
                )
        if not used.all():
            upper *= used[:, None]
            inverses *= used[:, None]
        return cls(upper, inverses, 2 * ridge)

    @classmethod
    def largest_first(cls, grams: Array) -> "Root":
        """Triangular once the columns are sorted by size.

        A huge column then fills only the first row, and R Rᵀ keeps the other columns' digits.
        One order serves the whole stack, so this holds for a column that is huge in every task.
        """
        squares = np.einsum("bii->i", grams)
        if squares.max(initial=0.0) <= _UNEVEN * squares.min(where=squares > 0, initial=np.inf):
            return cls.of(grams)
        order = np.argsort(-squares, kind="stable")
        root, back = cls.of(grams[:, order[:, None], order].copy()), np.argsort(order)
        return cls(root.matrices.take(back, axis=2), root.inverses.take(back, axis=1), root.error)


def inverse_root(grams: Array) -> Array:
    """L with L Lᵀ = (I + G)⁻¹. It overwrites G."""
    return Root.of(add_diagonal(grams, 1.0)).inverses


def _factorize(grams: Array, upper: Array, inverses: Array) -> bool:
    """By halves, since matrix products are faster than LAPACK. False if one is not definite."""
    order = grams.shape[1]
    if order <= 80:
        cholesky, invert = get_lapack_funcs(("potrf", "trtri"), (grams,))
        for i, gram in enumerate(grams if order else ()):
            lower, failed = cholesky(gram.T, lower=True)
            if failed:
                return False
            upper[i], inverses[i] = lower.T, invert(lower, lower=True)[0].T
        return True
    a, b = slice(order // 2), slice(order // 2, None)
    if not _factorize(grams[:, a, a], upper[:, a, a], inverses[:, a, a]):
        return False
    upper[:, a, b] = corner = inverses[:, a, a].mT @ grams[:, a, b]
    if not _factorize(grams[:, b, b] - corner.mT @ corner, upper[:, b, b], inverses[:, b, b]):
        return False
    inverses[:, a, b] = -(inverses[:, a, a] @ corner) @ inverses[:, b, b]
    return True
