"""A norm plus a ridge, either of which may be absent."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from polytask._parameters import check_number
from polytask._typing import Array
from polytask.penalties._base import NORM_SHARE, RIDGE_GRID, BuiltIn, Context, Grid, Values
from polytask.penalties._function import PenaltyFunction
from polytask.penalties._norms import ENTRIES, FEATURES, TRACE, Norm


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

    def check(self) -> None:
        super().check()
        check_number("l1_ratio", self.l1_ratio, zero=True, at_most=1)

    def strengths(self, context: Context, multiples: Values) -> Values:
        # The two parts have different units, so neither may pass what suits it.
        ratio, by_norm = self.l1_ratio, NORM_SHARE * self._NORM.largest_useful(context.slope)
        reference = by_norm / ratio if ratio > 0 else np.inf
        if ratio < 1:
            reference = min(reference, 10 * context.ridge() / (1 - ratio))
        return {"alpha": self._strength("alpha", reference, multiples)}

    def bind(self, context: Context) -> PenaltyFunction:
        alpha, ratio = self._given()["alpha"], float(self.l1_ratio)
        return ElasticNorm(self._NORM, alpha * ratio, alpha * (1 - ratio))


@dataclass(kw_only=True, eq=False, repr=False)
class L21(Elastic):
    """All tasks use the same few features.

    With U the coefficients, a row for each feature and a column u_t for each task, it is::

        alpha · l1_ratio · Σ_j ‖row j of U‖ + ½ alpha (1 − l1_ratio) ‖U‖²

    where ‖·‖ is the root of the sum of squares. With the squared loss and shared rows it is scikit-
    learn's `MultiTaskLasso`, or its `MultiTaskElasticNet` for an `l1_ratio` below 1.

    Parameters
    ----------
    alpha : float > 0, optional
        Larger values keep fewer features. None tunes it.
    l1_ratio : float from 0 to 1, default=1.0
        Below 1, correlated features tend to be kept together.
    """

    _NORM = FEATURES


@dataclass(kw_only=True, eq=False, repr=False)
class ElasticNet(Elastic):
    """Each task selects a few features of its own.

    With U the coefficients, a row for each feature and a column u_t for each task, it is::

        alpha · l1_ratio · ‖U‖₁ + ½ alpha (1 − l1_ratio) ‖U‖²

    where ‖U‖₁ sums the entries' absolute values, and ‖U‖² their squares. With the squared loss it
    is scikit-learn's `ElasticNet`, task by task.

    Parameters
    ----------
    alpha : float > 0, optional
        Larger values keep fewer features. None tunes it.
    l1_ratio : float from 0 to 1, default=0.5
        1 gives the lasso, and 0 `Ridge`.
    """

    l1_ratio: float = 0.5

    _NORM = ENTRIES


@dataclass(kw_only=True, eq=False, repr=False)
class TraceNorm(BuiltIn):
    """The tasks mix a few common directions.

    With U the coefficients, a row for each feature and a column u_t for each task, it is::

        alpha ‖U‖_*

    where the trace norm ‖U‖_* is the sum of the singular values.

    Parameters
    ----------
    alpha : float > 0, optional
        Larger values give U a lower rank. None tunes it.
    """

    alpha: float | None = None

    def strengths(self, context: Context, multiples: Values) -> Values:
        reference = NORM_SHARE * TRACE.largest_useful(context.slope)
        return {"alpha": self._strength("alpha", reference, multiples)}

    def bind(self, context: Context) -> PenaltyFunction:
        return ElasticNorm(TRACE, self._given()["alpha"])


@dataclass(kw_only=True, eq=False, repr=False)
class Ridge(BuiltIn):
    """Independent ridge, logistic or SVM fits: the tasks share nothing.

    With U the coefficients, a row for each feature and a column u_t for each task, it is::

        ½ alpha ‖U‖²

    where ‖U‖² is the sum of the squared entries.

    Parameters
    ----------
    alpha : float > 0, optional
        Larger values give smaller coefficients. For a task of n rows, an SVM's C is 1 / (n ·
        alpha). None tunes it.
    """

    alpha: float | None = None

    _GRID: ClassVar[Grid] = {"alpha": RIDGE_GRID}

    def strengths(self, context: Context, multiples: Values) -> Values:
        return {"alpha": self._strength("alpha", context.ridge(), multiples)}

    def bind(self, context: Context) -> PenaltyFunction:
        return ElasticNorm(ENTRIES, weight=0.0, ridge=self._given()["alpha"])
