"""Features of very different sizes, such as a price or a time stamp among ordinary columns.

The splitting has one step size. A column that is far too large for it needs its coefficient to
many more digits than the others, and dominates every row. Diagonal preconditioning mends that.
"""

from dataclasses import dataclass

import numpy as np

from polytask._numerics.caching import cached_property
from polytask._typing import Array


@dataclass(frozen=True, eq=False)
class FeatureScales:
    squares: Array  # Each feature's mean square: d, or T x d where tasks have rows of their own.
    tolerated: float  # The largest mean square that needs no preconditioning, over ρ.

    @cached_property
    def are_uneven(self) -> bool:
        return self._shrunk_to(self.ordinary) is not None

    @property
    def are_ill_conditioned(self) -> bool:
        """Its eigenvalues are all in error by a fixed part of the largest."""
        squares = np.atleast_2d(self.squares).mean(axis=0)
        return bool(squares.max() > 1e7 * np.min(squares, where=squares > 0, initial=np.inf))

    def shrinkage(self, rho: float) -> Array | None:
        """Factors that scale the large columns down, or None if little would be gained."""
        return (
            self._shrunk_to(max(self.ordinary, rho * self.tolerated)) if self.are_uneven else None
        )

    @cached_property
    def ordinary(self) -> float:
        """The squared length of a row, if no column were larger than the smallest quarter."""
        present = self.squares[self.squares > 0]
        if not len(present):
            return 1.0
        quartile = np.partition(present, len(present) // 4)[len(present) // 4]
        return float(np.minimum(present, quartile).sum()) / len(np.atleast_2d(self.squares))

    def _shrunk_to(self, limit: float) -> Array | None:
        if self.squares.sum() <= 10 * np.minimum(self.squares, limit).sum():
            return None
        return np.sqrt(limit / np.maximum(self.squares, limit))
