"""AGILE's objective: its terms, the prox of each penalty, and its lower bound."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from polytask._data.problem import Problem, RowProblem
from polytask._numerics.batched import row_dots
from polytask._numerics.spectrum import Spectrum, shrinkage
from polytask._solvers.agile.choice import choose_forms
from polytask._solvers.agile.form import Rhos, Step
from polytask._solvers.data_term import DualPoint
from polytask._solvers.loop import Checkpoint, Solution
from polytask._solvers.quadratic import SumOfSquares
from polytask._typing import Array


class AgileData(SumOfSquares):
    """The loss in u = w + h and the map A, over all forms. Predictions are one array a form."""

    def __init__(
        self, problem: Problem, views: list[Array], which: str, *, on_rows: bool = False
    ) -> None:
        self.order = np.concatenate(views)
        self.widths = np.array([len(view) for view in views])
        self._bounds = np.concatenate([[0], np.cumsum(self.widths)])
        slices = [slice(*pair) for pair in pairwise(self._bounds)]
        self.forms = choose_forms(problem, self.order, slices, which, on_rows=on_rows)
        self._shape = problem.shape
        self.linear = self.gather([form.linear for form in self.forms])
        self.constant = sum(form.constant for form in self.forms)
        n_rows = float(problem.task_weight.mean())
        # The mean diagonal of the loss's Hessian, and how many agreement rows a labelled one has.
        self.curvature = n_rows * problem.spread / problem.shape[1] / len(views) ** 2 or 1.0
        self.row_ratio = _agreement_weight(problem, which) / n_rows
        self._factorized: tuple[Rhos, list[Step]] | None = None

    def gather(self, pieces: list[Array]) -> Array:
        """One array by task, from one a form."""
        if len(pieces) == 1:
            return pieces[0]
        whole = np.empty((self._shape[0], *pieces[0].shape[1:]))
        for form, piece in zip(self.forms, pieces, strict=True):
            whole[form.tasks] = piece
        return whole

    def product(self, coef: Array) -> Array:
        return self.gather([form.product(coef[form.tasks]) for form in self.forms])

    def intercept(self, coef: Array) -> Array:
        return self.gather([form.intercept(coef[form.tasks]) for form in self.forms])

    def predictions(self, shared: Array) -> list[Array]:
        return [form.predictions(shared[form.tasks]) for form in self.forms]

    def adjoint(self, predictions: list[Array]) -> Array:
        return self.gather(
            [form.adjoint(p) for form, p in zip(self.forms, predictions, strict=True)]
        )

    def steps(self, rhos: Rhos) -> list[Step]:
        """The last factorisation is kept, since a search's next fit starts with the same ρ."""
        factorized = self._factorized
        if factorized is None or factorized[0] != rhos:
            self._factorized = factorized = None  # Free the old one first.
            self._factorized = factorized = rhos, [form.factorize(rhos) for form in self.forms]
        return factorized[1]

    def block_norms(self, coef: Array) -> Array:
        """T x V"""
        return np.sqrt(np.add.reduceat(coef**2, self._bounds[:-1], axis=1))

    @cached_property
    def alpha_max(self) -> float:
        return float(feature_norms(self.linear).max())

    @cached_property
    def gamma_max(self) -> float:
        return float(self.block_norms(self.linear).max())


def feature_norms(coef: Array) -> Array:
    return np.sqrt(row_dots(coef.T, coef.T))


def _agreement_weight(problem: Problem, which: str) -> float:
    if isinstance(problem, RowProblem):
        return float(problem.agreement(which).task_weight.mean())
    return float(problem.agreement_moments(which).weight.mean())


@dataclass(frozen=True, eq=False)
class Objective:
    data: AgileData
    alpha: float
    beta: float
    gamma: float

    def shrink_shared(self, shared: Array, step: float) -> Array:
        return shared * shrinkage(feature_norms(shared), step * self.alpha)

    def shrink_outlier(self, outlier: Array, step: float) -> Array:
        factors = shrinkage(self.data.block_norms(outlier), step * self.gamma)
        return outlier * np.repeat(factors, self.data.widths, axis=1)

    def shrink_predictions(self, predictions: Array, step: float) -> Array:
        if not (self.beta and predictions.size):
            return predictions
        spectrum = Spectrum(predictions)
        return spectrum.rescaled(shrinkage(spectrum.values, step * self.beta))

    def terms(
        self, shared: Array, outlier: Array, loss: float, predictions: list[Array]
    ) -> dict[str, float]:
        def weighted(strength: float, norms: Array) -> float:
            return (
                strength * float(norms.sum()) if norms.any() else 0.0
            )  # A strength may be infinite.

        return {
            "loss": loss,
            "shared": weighted(self.alpha, feature_norms(shared)),
            "agreement": sum(
                (weighted(self.beta, Spectrum(p).precise_values()) for p in predictions if p.size),
                0.0,
            ),
            "outlier": weighted(self.gamma, self.data.block_norms(outlier)),
        }

    def lower_bound(self, dual: DualPoint, multipliers: list[Array]) -> float:
        """From a residual and matrices B, scaled together until they are feasible."""
        slope, excess = dual.slope, 1.0
        if self.beta and math.isfinite(self.alpha) and multipliers:
            slope = slope - self.data.adjoint(multipliers)
            largest = max((Spectrum(b).values.max() for b in multipliers if b.size), default=0.0)
            excess = max(excess, largest / self.beta)
        excess = max(
            excess,
            feature_norms(slope).max() / self.alpha,
            self.data.block_norms(dual.slope).max() / self.gamma,
        )
        return dual.value(1 / float(excess))

    def checkpoint(self, shared: Array, outlier: Array, lower_bound: float) -> Checkpoint:
        loss, predictions = (
            self.data.value(shared + outlier),
            self.data.predictions(shared) if self.beta else [],
        )
        return Checkpoint(
            self.solution(shared, outlier),
            self.terms(shared, outlier, loss, predictions),
            lower_bound,
        )

    def null_checkpoint(self) -> Checkpoint:
        """Trying the zero model first gives exact zeros wherever it is optimal."""
        data, zeros = self.data, np.zeros_like(self.data.linear)
        multipliers = []
        if self.beta and self.gamma >= data.gamma_max and self.alpha < data.alpha_max:
            # β may hold back what α alone would let in: try the B that opposes it most.
            for predictions in data.predictions(self.shrink_shared(data.linear, 1.0)):
                multipliers.append(predictions - self.shrink_predictions(predictions, 1.0))
        bound = self.lower_bound(data.dual(zeros), multipliers)
        return Checkpoint(
            self.solution(zeros, zeros), self.terms(zeros, zeros, data.constant, []), bound
        )

    def solution(self, shared: Array, outlier: Array) -> Solution:
        """In the features' own order, and divided by V."""
        data = self.data
        parts = np.empty((2, *shared.shape))
        parts[0][:, data.order], parts[1][:, data.order] = shared, outlier
        parts /= len(data.widths)
        return Solution(parts.sum(axis=0), data.intercept(shared + outlier), {"parts": parts})
