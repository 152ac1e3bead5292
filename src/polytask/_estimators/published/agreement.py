"""Views that each predict y on their own and are asked to agree, as a quadratic in W.

For task t:  Σ_v ‖y − b^v − X^v w^v‖² / 2n  +  γ Σ_{v<v'} ‖U^v w^v − U^v' w^v'‖² / 2m.
The sum over pairs equals V Σ_v ‖U^v w^v‖² − ‖U w‖², so no pair is ever visited. The intercept is
that of the views' mean prediction.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from polytask._data.problem import MAX_GRAM_ENTRIES, RowProblem
from polytask._data.rows import Rows
from polytask._data.training import TrainingData
from polytask._numerics.caching import cached_property
from polytask._numerics.conjugate_gradient import conjugate_gradient
from polytask._numerics.design import as_slice
from polytask._numerics.loop import Checkpoint, Result, Settings, run
from polytask._penalized import splitting
from polytask._penalized.data_term import DataTerm, checkpoint
from polytask._penalized.least_squares import LeastSquaresFactor
from polytask._penalized.quadratic import GramQuadratic, Quadratic
from polytask._penalized.rounding import Rounding
from polytask._typing import Array, Index
from polytask.penalties._function import PenaltyFunction
from polytask.penalties._subspace import SharedSubspace


class Coregularized:
    """The quadratic for any γ, from work that is done once."""

    def __init__(self, data: TrainingData, agreement_rows: str) -> None:
        self.views = [as_slice(positions) for positions in data.views.values()]
        self._problem, self._shifts, self._which = data.problem, data.shifts, agreement_rows
        self._grams: dict[float, GramQuadratic] = {}

    def term(self, gamma: float) -> DataTerm:
        if len(self.views) == 1:
            gamma = 0.0
        if not self._problem.is_tall:
            return _RowQuadratic(self._rows, gamma)
        # A search comes back to each γ, whose eigenvectors are most of the cost of a fit.
        if gamma not in self._grams:
            if sum(kept.hessian.size for kept in self._grams.values()) > MAX_GRAM_ENTRIES / 4:
                self._grams.clear()
            self._grams[gamma] = self._from_moments(gamma)
        return self._grams[gamma].or_precise()

    def _from_moments(self, gamma: float) -> GramQuadratic:
        moments, n_views = self._problem.moments, len(self.views)
        xx = moments.xx * self._same_view
        if gamma:
            xx = xx + gamma * moments.weight[:, None, None] * self._disagreement
        weight = np.broadcast_to(moments.weight, len(xx))
        x_mean, yy = moments.x_mean / n_views, moments.yy * n_views
        joint = replace(moments, weight=weight, x_mean=x_mean, xx=xx, yy=yy)
        factor = partial(LeastSquaresFactor.of_moments, joint, weight, self._shifts)
        return GramQuadratic(joint, weight, self._shifts, factor)

    @cached_property
    def _same_view(self) -> Array:
        view_of = np.empty(self._problem.shape[1], dtype=int)
        for view, columns in enumerate(self.views):
            view_of[columns] = view
        return view_of[:, None] == view_of

    @cached_property
    def _disagreement(self) -> Array:
        moments = self._problem.agreement_moments(self._which)
        signs = len(self.views) * self._same_view - 1
        return moments.xx * signs * _reciprocal(moments.weight)[:, None, None]

    @cached_property
    def _rows(self) -> "_ViewRows":
        return _ViewRows(self._problem.require_rows(), self.views, self._which, self._shifts)


def minimize_with_ridge(term: DataTerm, beta: float, settings: Settings, state: Any) -> Result:
    """For the penalty β‖W‖²."""
    ridge = SharedSubspace(0.0, beta, 1)
    if not isinstance(term, Quadratic):
        return splitting.minimize(term, ridge, settings, state)
    # A step costs far more than a check.
    return run(_RidgeSolve(term, ridge, state), settings, trace=True)


class _RidgeSolve:
    """The minimiser is the quadratic's prox at zero, so no splitting is needed."""

    def __init__(self, quadratic: Quadratic, ridge: SharedSubspace, state: Any) -> None:
        self._quadratic, self._ridge = quadratic, ridge
        self._zeros = np.zeros_like(quadratic.linear)
        warm = isinstance(state, np.ndarray) and state.shape == self._zeros.shape
        self._coef = state if warm and quadratic.linear.any() else self._zeros

    def step(self) -> None:
        self._coef = self._quadratic.prox_move(self._zeros, 1 / (2 * self._ridge.beta), self._coef)

    def check(self) -> Checkpoint:
        term, coef, slope = self._quadratic, self._coef, self._quadratic.slope(self._coef)
        return checkpoint(coef, term.fit(coef, slope), term.dual(coef, slope), self._ridge)

    def state(self) -> Array:
        return self._coef


@dataclass(frozen=True, eq=False)
class ByView(PenaltyFunction):
    """The sum of one penalty over the views. Its conjugate must be finite at any slope."""

    penalty: PenaltyFunction
    views: list[Index]

    def terms(self, parts: Array) -> dict[str, float]:
        terms = [self.penalty.terms(parts[:, columns]) for columns in self.views]
        return {name: sum(view[name] for view in terms) for name in terms[0]}

    def prox(self, parts: Array, step: float) -> Array:
        result = np.empty(parts.shape)
        for columns in self.views:
            result[:, columns] = self.penalty.prox(parts[:, columns], step)
        return result

    def conjugate(self, slope: Array) -> tuple[float, float]:
        return 1.0, sum(self.penalty.conjugate(slope[:, columns])[1] for columns in self.views)


class _ViewRows:
    """Both terms weigh the same rows, so that one pass serves them together."""

    def __init__(self, problem: RowProblem, views: list[Index], which: str, shifts: Array) -> None:
        y = np.nan_to_num(problem.y)
        labeled = Rows(problem.design, problem.loss_weights, y, problem.fit_intercept)
        weights = problem.row_weight[:, None] * (np.isnan(problem.y) | (which == "all"))
        self.labeled = problem.with_extra_rows(labeled, weighed=True)
        self.agreement = problem.with_extra_rows(replace(labeled, weights=weights), weighed=False)
        self.views = [(columns, self.labeled.design.select_columns(columns)) for columns in views]
        self.rounding = Rounding.of_rows(self.labeled, shifts, len(views))
        self.agreement_squares = self.agreement.mean_squares


class _RowQuadratic(Quadratic):
    """Never forms the Hessian: a product is a pass over the rows and back."""

    def __init__(self, rows: _ViewRows, gamma: float) -> None:
        self._labeled, self._agreement, self._views = rows.labeled, rows.agreement, rows.views
        self._gamma, labeled, n_views = gamma, rows.labeled, len(rows.views)
        self.linear = labeled.xy / labeled.task_weight[:, None]
        self.constant = n_views * float(np.sum(labeled.yy / labeled.task_weight)) / 2
        self.x_mean, self.y_mean = labeled.x_mean / n_views, labeled.y_mean
        diagonal = _mean_squares(labeled) + gamma * (n_views - 1) * _mean_squares(rows.agreement)
        # Scaling every rare feature up would spread the many zero eigenvalues of wide data, which
        # otherwise cost one iteration together. So only as many are scaled as there are rows.
        surplus = diagonal.shape[1] - int(labeled.design.sizes.mean())
        floor = np.partition(diagonal, surplus)[:, [surplus]] if surplus > 0 else 0.0
        self._diagonal = np.maximum(diagonal, floor)
        self.first_rho = float(self._diagonal.mean()) or 1.0
        sizes = np.sqrt(rows.rounding.x_sizes**2 + gamma * n_views * rows.agreement_squares)
        self.rounding = replace(rows.rounding, x_sizes=sizes, x_spreads=sizes)

    def slope(self, coef: Array) -> Array:
        return self.linear - self._product(coef)

    def _product(self, coef: Array) -> Array:
        """H U"""
        scores = [design.scores(coef[:, columns]) for columns, design in self._views]
        total, result = sum(scores), np.empty(coef.shape)
        for (columns, design), own in zip(self._views, scores, strict=True):
            values = self._labeled.shares * self._labeled.center(own)
            differences = self._agreement.center(len(scores) * own - total)
            values += self._gamma * self._agreement.shares * differences
            result[:, columns] = design.combine(values)
        return result

    def prox_move(self, center: Array, step: float, guess: Array) -> Array:
        inverse = 1 / (self._diagonal + 1 / step)
        return guess + conjugate_gradient(
            lambda direction: self._product(direction) + direction / step,
            lambda residual: residual * inverse,
            self.slope(center + guess) - guess / step,
            reduction=0.1,
        )


def _mean_squares(rows: Rows) -> Array:
    return rows.column_squares * _reciprocal(rows.task_weight)[:, None]


def _reciprocal(weight: Array) -> Array:
    """Zero for a task without rows."""
    return np.divide(1.0, weight, out=np.zeros_like(weight), where=weight > 0)
