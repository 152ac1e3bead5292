import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from polytask._numerics.spectrum import Spectrum, shrinkage
from polytask._typing import Array
from polytask.penalties._base import RIDGE_GRID, BuiltIn, Context, Grid, Values
from polytask.penalties._function import PenaltyFunction
from polytask.penalties._norms import TRACE


@dataclass(kw_only=True, eq=False, repr=False)
class SquaredTraceNorm(BuiltIn):
    """Convex multi-task feature learning (Argyriou, Evgeniou and Pontil, 2008).

    With U the coefficients, a row for each feature and a column u_t for each task, it is::

        alpha ‖U‖_*²

    where the trace norm ‖U‖_* is the sum of the singular values. It gives the models of `TraceNorm`
    at other values of `alpha`, and never removes all coefficients.

    Parameters
    ----------
    alpha : float > 0, optional
        Larger values give U a lower rank. None tunes it.
    """

    alpha: float | None = None

    _GRID: ClassVar[Grid] = {"alpha": RIDGE_GRID}

    def strengths(self, context: Context, multiples: Values) -> Values:
        # At rank r with equal singular values, the penalty is r times α‖U‖².
        reference = context.ridge() / (2 * math.sqrt(min(context.slope.shape)))
        return {"alpha": self._strength("alpha", reference, multiples)}

    def bind(self, context: Context) -> PenaltyFunction:
        return _SquaredTrace(self._given()["alpha"])


@dataclass(frozen=True, eq=False)
class _SquaredTrace(PenaltyFunction):
    alpha: float

    def terms(self, parts: Array) -> dict[str, float]:
        return {"penalty": float(self.alpha * TRACE.value(parts) ** 2)}

    def prox(self, parts: Array, step: float) -> Array:
        # All singular values drop by 2 · step · α times the sum of what is left of them.
        # Supposing that k are left gives too small a drop, except for the true k.
        spectrum = Spectrum(parts)
        counts = np.arange(1, len(spectrum.values) + 1)
        drop = (spectrum.values.cumsum() / (counts + 1 / (2 * step * self.alpha))).max()
        return spectrum.rescaled(shrinkage(spectrum.values, drop))

    def conjugate(self, slope: Array) -> tuple[float, float]:
        return 1.0, float(TRACE.dual(slope) ** 2 / (4 * self.alpha))
