"""What a solver asks of a penalty."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from polytask._typing import Array


class Penalty(ABC):
    """A convex function Ω of the coefficients (T x d), with Ω(0) = 0.

    A penalty of U = P + Q has `_n_parts = 2`, and its `parts` are the stack of P and Q.
    No method changes its arguments.
    """

    _n_parts: ClassVar[int] = 1
    _is_smooth: ClassVar[bool] = False  # Differentiable everywhere.

    @abstractmethod
    def _terms(self, parts: Array) -> dict[str, float]:
        """The value, as named terms that sum to it."""

    @abstractmethod
    def _prox(self, parts: Array, step: float) -> Array:
        """argmin_V step · Ω(V) + ½‖V − parts‖², C-ordered."""

    @abstractmethod
    def _conjugate(self, slope: Array) -> tuple[float, float]:
        """A scale in [0, 1], and a finite upper bound on Ω*(scale · slope); `slope` is T x d."""

    def _zeros(self, shape: tuple[int, ...]) -> Array:
        return np.zeros(shape if self._n_parts == 1 else (self._n_parts, *shape))
