"""Coefficients as a shared part plus an outlying part, each under a norm of its own."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from polytask._parameters import check_number
from polytask._typing import Array
from polytask.penalties._base import NORM_SHARE, BuiltIn, Context, Grid, Values
from polytask.penalties._function import PenaltyFunction
from polytask.penalties._norms import Norm

SHARED_GRID = (20.0, 10.0, 4.5, 2.0, 0.6, 0.15, 0.025)


@dataclass(frozen=True, eq=False)
class TwoNorms(PenaltyFunction):
    """α · shared(P) + γ · outlier(Q). An infinite strength keeps its part at zero."""

    shared: Norm
    outlier: Norm
    alpha: float
    gamma: float

    n_parts: ClassVar[int] = 2

    def split(self, parts: Array) -> Array:
        """The stack of P and Q, from what the penalty acts on."""
        if parts.ndim != 3:
            raise ValueError("This penalty acts on its two parts, as an array of shape (2, T, d).")
        return parts

    def terms(self, parts: Array) -> dict[str, float]:
        parts = self.split(parts)
        shared, outlier = self.shared.value(parts[0]), self.outlier.value(parts[1])
        return {
            "shared": float(shared and self.alpha * shared),
            "outlier": float(outlier and self.gamma * outlier),
        }

    def prox(self, parts: Array, step: float) -> Array:
        parts = self.split(parts)
        shared = self.shared.prox(parts[0], step * self.alpha)
        return np.stack([shared, self.outlier.prox(parts[1], step * self.gamma)])

    def conjugate(self, slope: Array) -> tuple[float, float]:
        shared = self.shared.feasible_scale(slope, self.alpha)
        return min(shared, self.outlier.feasible_scale(slope, self.gamma)), 0.0


@dataclass(kw_only=True, eq=False, repr=False)
class TwoParts(BuiltIn):
    alpha: float | None = None
    gamma: float | None = None

    _SHARED: ClassVar[Norm]
    _OUTLIER: ClassVar[Norm]
    _GRID: ClassVar[Grid] = {"gamma": (3.0, 1.3, 0.9, 0.55), "alpha": SHARED_GRID}

    def check(self) -> None:
        check_number("alpha", self.alpha, infinite=True, optional=True)
        check_number("gamma", self.gamma, infinite=True, optional=True)

    def strengths(self, context: Context, multiples: Values) -> Values:
        alpha_max = self._SHARED.largest_useful(context.slope)
        alpha = self._strength("alpha", NORM_SHARE * alpha_max, multiples)
        # Both parts are in use only in a narrow range of γ/α, so γ follows α.
        share = alpha / alpha_max if math.isfinite(alpha) else NORM_SHARE
        gamma = share * self._OUTLIER.largest_useful(context.slope)
        return {"alpha": alpha, "gamma": self._strength("gamma", gamma, multiples)}

    def bind(self, context: Context) -> PenaltyFunction:
        return TwoNorms(self._SHARED, self._OUTLIER, **self._given())
