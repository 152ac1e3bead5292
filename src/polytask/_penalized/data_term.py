"""What solvers ask of a loss on data: L(U), with intercepts and covariates minimised out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from polytask._numerics.loop import Checkpoint, Solution
from polytask._penalized.scales import FeatureScales
from polytask._typing import Array
from polytask.penalties._function import PenaltyFunction


@dataclass(frozen=True, eq=False)
class DualPoint:
    """For every U and every scale in [0, 1]: L(U) ≥ value(scale) − scale · ⟨slope, U⟩."""

    slope: Array  # Z, T x d
    value: Callable[[float], float]
    rounding: float = 0.0  # Of a bound that is taken from it.

    def lower_bound(self, penalty: PenaltyFunction) -> float:
        scale, conjugate = penalty.conjugate(self.slope)
        return max(self.value(scale) - conjugate, 0.0)  # No loss or penalty is negative.


@dataclass(frozen=True, eq=False)
class LossValue:
    loss: float
    intercept: Array
    rounding: float = 0.0  # Of the loss.
    negligible: float = 0.0  # See `Checkpoint`.
    covariate_coef: Array | None = None


class LossStep(ABC):
    """A data term's proximal step, with its state during one fit."""

    @abstractmethod
    def prox_move(self, center: Array, step: float) -> Array:
        """U − center, for the U that (nearly) minimises L(U) + ‖U − center‖² / 2·step."""

    @abstractmethod
    def fit(self, coef: Array) -> LossValue:
        """The loss of these coefficients, with the best intercepts at hand."""

    @abstractmethod
    def dual(self) -> DualPoint:
        """From the last `prox_move`."""

    def adapt(self, coef_move: float) -> float:
        """Adapt step sizes, given how far the coefficients have moved since the last call.

        Returns the squared change of the dual variables that the slope does not show.
        """
        return 0.0

    def state(self) -> Any:
        return None


class DataTerm(ABC):
    """What depends on the data alone, so that fits with other strengths share it."""

    # An exact step is a fixed map of its centre, and so can be extrapolated.
    is_exact: ClassVar[bool] = True
    is_smooth = True
    first_rho: float  # A first guess at the splitting's ρ, in units of L's curvature.
    threads = 1  # Of its own kernels.
    suits_single_precision = False  # Whether `prox_move` takes float32, and is quicker so.
    scales = FeatureScales(np.ones(1), tolerated=1.0)  # Even: nothing to precondition.

    @property
    @abstractmethod
    def null(self) -> tuple[LossValue, DualPoint]:
        """The model without coefficients. Norm penalties' largest useful strengths come from it."""

    @abstractmethod
    def start(self, state: Any, seed: int) -> LossStep:
        """`state` is a step's `state()`, perhaps on other data, or None."""

    @property
    def more_precise(self) -> "DataTerm | None":
        """The same loss in a slower form that keeps more digits, if there is one."""
        return None


def checkpoint(
    parts: Array, fit: LossValue, dual: DualPoint, penalty: PenaltyFunction
) -> Checkpoint:
    extras = {"parts": parts} if parts.ndim == 3 else {}
    if fit.covariate_coef is not None:
        extras["covariates"] = fit.covariate_coef
    return Checkpoint(
        Solution(total(parts), fit.intercept, extras),
        {"loss": fit.loss, **penalty.terms(parts)},
        dual.lower_bound(penalty),
        rounding=max(fit.rounding, dual.rounding),
        negligible=fit.negligible,
    )


def null_checkpoint(term: DataTerm, penalty: PenaltyFunction) -> Checkpoint:
    """Trying the zero model first gives exact zeros wherever it is optimal."""
    fit, dual = term.null
    return checkpoint(penalty.zeros(dual.slope.shape), fit, dual, penalty)


def total(parts: Array) -> Array:
    """The coefficients, from what a penalty acts on: they themselves, or a stack of parts."""
    return parts if parts.ndim == 2 else parts.sum(axis=0)
