"""Squared losses as quadratics in the coefficients, and their exact step."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from polytask._data.moments import Moments
from polytask._numerics.batched import apply
from polytask._solvers.data_term import DataTerm, DualPoint, Fit, LossStep
from polytask._typing import Array


class SumOfSquares(ABC):
    """Any ½‖z − A u‖² summed over tasks, written as constant − ⟨linear, U⟩ + ½⟨U, H U⟩."""

    linear: Array  # Aᵀz, T x d
    constant: float  # ½‖z‖²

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


class Quadratic(SumOfSquares, DataTerm):
    """A sum of squares whose prox is a linear solve."""

    @abstractmethod
    def pull(self, center: Array, step: float, guess: Array) -> Array:
        """(H + I/step)⁻¹(linear − H center). An iterative solve may start from `guess`."""

    @cached_property
    def null(self) -> tuple[Fit, DualPoint]:
        zeros = np.zeros_like(self.linear)
        return Fit(self.constant, self.intercept(zeros)), self.dual(zeros)

    def start(self, state: Any, seed: int) -> LossStep:
        return _ExactStep(self)


class GramQuadratic(Quadratic):
    """Σ_t ‖y_t − b_t − X_t u_t‖² / 2n_t, from moments, so that no step touches a row."""

    def __init__(self, moments: Moments) -> None:
        self._moments = moments
        self.hessian = moments.xx / moments.weight[:, None, None]
        self.linear = moments.xy / moments.weight[:, None]
        self.constant = float((moments.yy / moments.weight).sum()) / 2

    def product(self, coef: Array) -> Array:
        return apply(coef, self.hessian)

    def intercept(self, coef: Array) -> Array:
        return self._moments.intercept(coef)

    def pull(self, center: Array, step: float, guess: Array) -> Array:
        values, vectors, linear = self._eigenbasis
        return apply((linear - values * apply(center, vectors)) / (values + 1 / step), vectors.mT)

    @cached_property
    def first_rho(self) -> float:
        return 0.1 * float(np.einsum("bii->bi", self.hessian).mean()) or 1.0

    @cached_property
    def _eigenbasis(self) -> tuple[Array, Array, Array]:
        """One decomposition serves every step size."""
        values, vectors = np.linalg.eigh(self.hessian)
        return np.maximum(values, 0.0), vectors, apply(self.linear, vectors)


class _ExactStep(LossStep):
    exact = True

    def __init__(self, quadratic: Quadratic) -> None:
        self._quadratic = quadratic
        self._center = self._pull = np.zeros_like(quadratic.linear)

    def pull(self, center: Array, step: float) -> Array:
        self._center, self._pull = center, self._quadratic.pull(center, step, self._pull)
        return self._pull

    def fit(self, coef: Array) -> Fit:
        return Fit(self._quadratic.value(coef), self._quadratic.intercept(coef))

    def dual(self) -> DualPoint:
        return self._quadratic.dual(self._center + self._pull)
