"""Squared losses as quadratics in the coefficients, and their exact step."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from polytask._data.moments import Moments
from polytask._numerics.batched import apply
from polytask._numerics.caching import cached_property
from polytask._penalized.data_term import DataTerm, DualPoint, LossStep, LossValue
from polytask._penalized.rounding import Rounding
from polytask._penalized.scales import FeatureScales
from polytask._typing import Array


class Quadratic(DataTerm):
    """Any ½‖z − A u‖² summed over tasks, written as constant − ⟨linear, U⟩ + ½⟨U, H U⟩."""

    linear: Array  # Aᵀz, T x d
    constant: float  # ½‖z‖²
    rounding: Rounding

    @abstractmethod
    def product(self, coef: Array) -> Array:
        """H U"""

    @abstractmethod
    def intercept(self, coef: Array) -> Array: ...

    def value(self, coef: Array) -> float:
        return self.value_given(coef, self.linear - self.product(coef))

    def value_given(self, coef: Array, slope: Array) -> float:
        """The value, when `slope` = linear − H U is at hand."""
        return max(self.constant - float(np.vdot(self.linear + slope, coef)) / 2, 0.0)

    def dual(self, coef: Array) -> DualPoint:
        """From the residual z − A u."""
        slope = self.linear - self.product(coef) if coef.any() else self.linear
        half_square = self.value_given(coef, slope)
        with_target = 2 * half_square + float(np.vdot(slope, coef))
        return DualPoint(slope, lambda scale: scale * with_target - scale**2 * half_square)

    @abstractmethod
    def prox_move(self, center: Array, step: float, guess: Array) -> Array:
        """(H + I/step)⁻¹(linear − H center). An iterative solve may start from `guess`."""

    @cached_property
    def null(self) -> tuple[LossValue, DualPoint]:
        zeros = np.zeros_like(self.linear)
        return self.fit(zeros, self.constant), self.dual(zeros)

    def fit(self, coef: Array, loss: float) -> LossValue:
        intercept, rounding = self.intercept(coef), self.rounding
        error = rounding.from_gram(coef, intercept, loss)
        return LossValue(loss, intercept, error, rounding.negligible)

    def start(self, state: Any, seed: int) -> LossStep:
        return _ExactStep(self)


class GramQuadratic(Quadratic):
    """Σ_t ‖y_t − b_t − X_t u_t‖² / 2n_t, from moments, so that no step touches a row."""

    def __init__(
        self, moments: Moments, divisors: Array, shifts: Array, more_precise: Callable[[], DataTerm]
    ) -> None:
        self._moments, self._more_precise = moments, more_precise
        self.hessian = moments.xx / divisors[: len(moments.xx), None, None]
        self.linear = moments.xy / divisors[:, None]
        self.constant = float((moments.yy / divisors).sum()) / 2
        self.rounding = Rounding.of_moments(moments, shifts, moments.weight / divisors)
        squares = np.einsum("bii->bi", self.hessian).mean(axis=0)
        self.scales: FeatureScales = FeatureScales(squares, tolerated=100.0)

    def more_precise(self) -> DataTerm:
        return self._more_precise()

    def or_precise(self) -> DataTerm:
        return self._more_precise() if self.scales.are_ill_conditioned else self

    def product(self, coef: Array) -> Array:
        return apply(coef, self.hessian)

    def intercept(self, coef: Array) -> Array:
        return self._moments.intercept(coef)

    def prox_move(self, center: Array, step: float, guess: Array) -> Array:
        values, vectors, linear = self._eigenbasis
        return apply((linear - values * apply(center, vectors)) / (values + 1 / step), vectors.mT)

    @cached_property
    def first_rho(self) -> float:
        return 0.1 * float(self.scales.squares.mean()) or 1.0

    @cached_property
    def _eigenbasis(self) -> tuple[Array, Array, Array]:
        """One decomposition serves every step size."""
        values, vectors = np.linalg.eigh(self.hessian)
        return np.maximum(values, 0.0), vectors, apply(self.linear, vectors)


class _ExactStep(LossStep):
    def __init__(self, quadratic: Quadratic) -> None:
        self._quadratic = quadratic
        self._center = self._delta = np.zeros_like(quadratic.linear)

    def prox_move(self, center: Array, step: float) -> Array:
        self._center, self._delta = center, self._quadratic.prox_move(center, step, self._delta)
        return self._delta

    def fit(self, coef: Array) -> LossValue:
        return self._quadratic.fit(coef, self._quadratic.value(coef))

    def dual(self) -> DualPoint:
        quadratic, coef = self._quadratic, self._center + self._delta
        dual = quadratic.dual(coef)
        slope = quadratic.rounding.widened(dual.slope, coef)
        return replace(dual, slope=slope, rounding=quadratic.fit(coef, quadratic.constant).rounding)
