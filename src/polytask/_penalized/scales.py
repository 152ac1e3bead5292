"""Features of very different sizes, such as a price or a time stamp among ordinary columns.

The splitting has one step size. A column that is far too large for it needs its coefficient to
many more digits than the others, and dominates every row. Diagonal preconditioning mends that.
"""

import numpy as np

from polytask._typing import Array


class FeatureScales:
    def __init__(self, squares: Array, tolerated: float) -> None:
        """`squares` are the features' mean squares: d, or T x d if tasks have rows of their own.

        `tolerated` is the largest that needs no preconditioning, over ρ.
        """
        self.squares, self._tolerated = squares, tolerated
        present = squares[squares > 0] if squares.max() > 0 else np.ones(1)
        quartile = np.partition(present, len(present) // 4)[len(present) // 4]
        # The squared length of a row, if no column were larger than the lower quartile.
        self._typical = float(np.minimum(present, quartile).sum()) / len(np.atleast_2d(squares))
        self.are_uneven = self._shrunk_to(self._typical) is not None

    @property
    def are_ill_conditioned(self) -> bool:
        """For a Gram matrix, whose eigenvalues all err by a fixed part of the largest."""
        squares = np.atleast_2d(self.squares).mean(axis=0)
        return bool(squares.max() > 1e7 * np.min(squares, where=squares > 0, initial=np.inf))

    def preconditioner(self, rho: float) -> Array | None:
        """Factors that scale the large columns down, or None if little would be gained."""
        limit = max(self._typical, rho * self._tolerated)
        return self._shrunk_to(limit) if self.are_uneven else None

    def _shrunk_to(self, limit: float) -> Array | None:
        if self.squares.sum() <= 10 * np.minimum(self.squares, limit).sum():
            return None
        return np.sqrt(limit / np.maximum(self.squares, limit))
