"""Squared losses as quadratics in the coefficients, and their exact step."""

from abc import abstractmethod
from typing import Any

import numpy as np

from polytask._data.moments import Moments
from polytask._numerics.batched import apply, row_dots
from polytask._numerics.caching import cached_property
from polytask._penalized.data_term import DataTerm, DualPoint, LossStep, LossValue
from polytask._penalized.least_squares import Factorize, LeastSquares
from polytask._penalized.rounding import Rounding
from polytask._penalized.scales import FeatureScales
from polytask._typing import Array


class Quadratic(DataTerm):
    """Any ½‖z − A u‖² summed over tasks, written as constant − ⟨linear, U⟩ + ½⟨U, H U⟩."""

    linear: Array  # Aᵀz, T x d
    constant: float  # ½‖z‖²
    x_mean: Array  # With `y_mean`, it gives the best intercepts.
    y_mean: Array
    rounding: Rounding

    @abstractmethod
    def slope(self, coef: Array) -> Array:
        """The negative gradient, linear − H U."""

    @abstractmethod
    def prox_move(self, center: Array, step: float, guess: Array) -> Array:
        """(H + I/step)⁻¹(linear − H center). An iterative solve may start from `guess`."""

    def fit(self, coef: Array, slope: Array) -> LossValue:
        loss, intercept = self._loss(coef, slope), self.y_mean - row_dots(self.x_mean, coef)
        error = self.rounding.from_gram(coef, intercept, loss)
        return LossValue(loss, intercept, error, self.rounding.negligible)

    def dual(self, coef: Array, slope: Array) -> DualPoint:
        """From the residual z − A u."""
        half_square = self._loss(coef, slope)
        with_target = 2 * half_square + float(np.vdot(slope, coef))
        return DualPoint(
            self.rounding.widened(slope, coef),
            lambda scale: scale * with_target - scale**2 * half_square,
            self.rounding.from_gram(coef, self.y_mean - row_dots(self.x_mean, coef), self.constant),
        )

    @cached_property
    def null(self) -> tuple[LossValue, DualPoint]:
        zeros = np.zeros_like(self.linear)
        return self.fit(zeros, self.linear), self.dual(zeros, self.linear)

    def start(self, state: Any, seed: int) -> LossStep:
        return _ExactStep(self)

    def _loss(self, coef: Array, slope: Array) -> float:
        return max(self.constant - float(np.vdot(self.linear + slope, coef)) / 2, 0.0)


class GramQuadratic(Quadratic):
    """Σ_t ‖y_t − b_t − X_t u_t‖² / 2n_t, from moments, so that no step touches a row."""

    def __init__(self, moments: Moments, divisors: Array, shifts: Array, factor: Factorize) -> None:
        self.x_mean, self.y_mean, self._factor = moments.x_mean, moments.y_mean, factor
        self.hessian = moments.xx / divisors[: len(moments.xx), None, None]
        self.linear = moments.xy / divisors[:, None]
        self.constant = float((moments.yy / divisors).sum()) / 2
        self.rounding = Rounding.of_moments(moments, shifts, moments.weight / divisors)
        self.scales = FeatureScales(np.einsum("bii->bi", self.hessian).mean(axis=0), tolerated=100)
        self.first_rho = 0.1 * float(self.scales.squares.mean()) or 1.0

    @cached_property
    def more_precise(self) -> DataTerm:
        return LeastSquares(self._factor())

    def or_precise(self) -> DataTerm:
        return self.more_precise if self.scales.are_ill_conditioned else self

    def slope(self, coef: Array) -> Array:
        return self.linear - apply(coef, self.hessian)

    def prox_move(self, center: Array, step: float, guess: Array) -> Array:
        values, vectors, linear = self._eigenbasis
        return apply((linear - values * apply(center, vectors)) / (values + 1 / step), vectors.mT)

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
        return self._quadratic.fit(coef, self._quadratic.slope(coef))

    def dual(self) -> DualPoint:
        coef = self._center + self._delta
        return self._quadratic.dual(coef, self._quadratic.slope(coef))
