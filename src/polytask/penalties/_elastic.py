"""A norm plus a ridge, either of which may be absent."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from polytask._parameters import check_number
from polytask._typing import Array
from polytask.penalties._base import NORM_GRID, NORM_SHARE, BuiltIn, Context, Grid, Values
from polytask.penalties._function import PenaltyFunction
from polytask.penalties._norms import Norm


@dataclass(frozen=True, eq=False)
class ElasticNorm(PenaltyFunction):
    """weight · norm(U) + ½ ridge · ‖U‖²"""

    norm: Norm
    weight: float
    ridge: float = 0.0

    def terms(self, parts: Array) -> dict[str, float]:
        value = self.weight * self.norm.value(parts) if self.weight else 0.0
        return {"penalty": float(value + self.ridge * np.vdot(parts, parts) / 2)}

    def prox(self, parts: Array, step: float) -> Array:
        shrunk = self._shrink(parts, step)
        return shrunk / (1 + step * self.ridge) if self.ridge else shrunk

    def conjugate(self, slope: Array) -> tuple[float, float]:
        if not self.ridge:
            return self.norm.feasible_scale(slope, self.weight), 0.0
        excess = self._shrink(slope, 1.0)
        return 1.0, float(np.vdot(excess, excess)) / (2 * self.ridge)

    def _shrink(self, parts: Array, step: float) -> Array:
        return self.norm.prox(parts, step * self.weight) if self.weight else parts


@dataclass(kw_only=True, eq=False, repr=False)
class Elastic(BuiltIn):
    alpha: float | None = None
    l1_ratio: float = 1.0

    _NORM: ClassVar[Norm]
    _GRID: ClassVar[Grid] = {"alpha": NORM_GRID}

    def check(self) -> None:
        super().check()
        check_number("l1_ratio", self.l1_ratio, zero=True, at_most=1)

    def strengths(self, context: Context, multiples: Values) -> Values:
        # The two parts have different units, so neither may pass what suits it.
        ratio, by_norm = self.l1_ratio, NORM_SHARE * self._NORM.largest_useful(context.slope)
        default = by_norm / ratio if ratio > 0 else np.inf
        if ratio < 1:
            default = min(default, 10 * context.ridge() / (1 - ratio))
        return {"alpha": self._strength("alpha", default, multiples)}

    def bind(self, context: Context) -> PenaltyFunction:
        alpha, ratio = self._given()["alpha"], float(self.l1_ratio)
        return ElasticNorm(self._NORM, alpha * ratio, alpha * (1 - ratio))
