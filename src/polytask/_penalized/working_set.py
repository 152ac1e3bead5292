"""Proximal Newton on working sets, for a smooth loss and a penalty that drops features.

An iteration takes the features in use and those whose gradient most exceeds the penalty, minimises
a quadratic model of the loss on them, and searches along the line to that minimum. Only the
gradient, which also gives the gap, visits all features.

Coordinate descent is slow where a task has many more features in use than rows, or they are highly
correlated. No rule of sizes foresees that, so the solver counts its work, and can give up early.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polytask._numerics.loop import Checkpoint, Result, Settings, run
from polytask._penalized.data_term import checkpoint, null_checkpoint
from polytask._penalized.descent import QuadraticModel
from polytask._penalized.row_loss import RowLoss, Unpenalized
from polytask._typing import Array
from polytask.penalties._elastic import ElasticNorm
from polytask.penalties._function import PenaltyFunction
from polytask.penalties._norms import ENTRIES, FEATURES, feature_lengths

_FIRST_SIZE = 200
# Near the minimum, the gap still shrinks when the objective's changes are lost in rounding.
_ROUNDING = 1e-14
SMALL_GAP = 0.01  # A relative gap from which finishing is quicker than starting another solver.


def suits(term: RowLoss, penalty: PenaltyFunction) -> bool:
    if not (term.is_smooth and isinstance(penalty, ElasticNorm)):
        return False
    return penalty.weight > 0 and penalty.norm in (FEATURES, ENTRIES)


def is_grouped(penalty: PenaltyFunction) -> bool:
    return isinstance(penalty, ElasticNorm) and penalty.norm is FEATURES


def minimize(
    term: RowLoss, penalty: PenaltyFunction, settings: Settings, state: Any, budget: float
) -> Result:
    """It stops unconverged if a `budget` of passes over all features leaves a large gap."""
    assert isinstance(penalty, ElasticNorm)
    solver = _ProximalNewton(term, penalty, settings.tol, state, budget)
    # Every iterate is better than the last, and comes with its gap.
    return run(solver, settings, start=solver.check(), trace=True)


@dataclass(frozen=True, eq=False)
class _NewtonState:
    coef: Array
    free: Unpenalized


class _ProximalNewton:
    _model: QuadraticModel

    def __init__(
        self, term: RowLoss, penalty: ElasticNorm, tol: float, state: Any, budget: float
    ) -> None:
        self._term, self._penalty, self._tol, self._budget = term, penalty, tol, budget
        self._point, self._slope = null_checkpoint(term, penalty), term.null[1].slope
        self._scores, self._free = np.zeros_like(term.rows.y), term.null_variables
        self._residuals = self._residuals_at(self._scores, self._free)
        self._features = np.empty(0, dtype=np.intp)
        self._extrapolates = True
        warm = isinstance(state, _NewtonState) and state.coef.shape == self._slope.shape
        if warm and state.free.slopes.shape == self._free.slopes.shape and self._gap() > tol:
            free = replace(state.free, intercept=state.free.intercept * term.rows.centered)
            self._move_if_better(state.coef, term.rows.design.scores(state.coef), free)

    def step(self) -> None:
        rows, old, free = self._term.rows, self._point.solution.coef, self._free
        features, settled = self._choose_features()
        n_free, same = free.slopes.shape[1], np.array_equal(features, self._features)
        if not (same and self._term.loss.is_squared):
            design = self._model.design if same else rows.design.select_columns(features)
            if n_free and not same:
                design = design.prepend_columns(self._term.basis)
            self._model = QuadraticModel(design, self._weights(), rows.centered, n_free)
            self._features = features

        start = np.hstack([np.broadcast_to(free.slopes, (len(old), n_free)), old[:, features]])
        gradient, enough = rows.loss_shares * self._residuals, self._stopping_rule(settled)
        target, shift, passes = self._model.minimize(
            gradient, start, self._penalty, enough, self._extrapolates
        )
        move = target - start
        score_move = self._model.design.scores(move * (np.arange(move.shape[1]) >= n_free))
        for length in 0.5 ** np.arange(40):
            coef, point = np.zeros_like(old), start + length * move
            coef[:, features] = point[:, n_free:]
            moved = Unpenalized(free.intercept + length * shift, point[: len(free.slopes), :n_free])
            if self._move_if_better(coef, self._scores + length * score_move, moved):
                break
        stuck = length < 1e-9 or not (move.any() or shift.any())
        self._budget -= passes / self._passes_per_gradient
        if (stuck and not self._extrapolates) or (self._budget <= 0 and self._gap() > SMALL_GAP):
            self._point = replace(self._point, final=True)
        self._extrapolates = not stuck and length >= 1e-3  # It may have led uphill.

    def check(self) -> Checkpoint:
        return self._point

    def state(self) -> _NewtonState:
        return _NewtonState(self._point.solution.coef, self._free)

    def _gap(self) -> float:
        objective, bound = self._point.objective, self._point.lower_bound
        assert bound is not None
        return 1 - bound / objective if objective > 0 else 0.0

    def _move_if_better(self, coef: Array, scores: Array, free: Unpenalized) -> bool:
        free = self._term.with_best_intercepts(scores, free)
        fit = self._term.fit(coef, scores, free)
        if not fit.loss + self._penalty.value(coef) <= self._point.objective * (1 + _ROUNDING):
            return False
        self._scores, self._free, self._residuals = scores, free, self._residuals_at(scores, free)
        dual = self._term.dual(self._residuals)
        self._point, self._slope = checkpoint(coef, fit, dual, self._penalty), dual.slope
        return True

    def _residuals_at(self, scores: Array, free: Unpenalized) -> Array:
        return self._term.loss.residual(self._term.whole_scores(scores, free), self._term.rows.y)

    def _choose_features(self) -> tuple[Array, bool]:
        """The next working set, and whether few inactive features violate their constraints."""
        slope, weight = self._slope, self._penalty.weight
        grouped = is_grouped(self._penalty)
        dual_norms = feature_lengths(slope) if grouped else np.abs(slope).max(axis=0)
        used = self._point.solution.coef.any(axis=0)
        n_used, n_violating = int(used.sum()), int((dual_norms[~used] > weight).sum())
        dual_norms[used] = np.inf
        # Those just short of entering are cheap to visit, and can save an iteration.
        n_near = max(int((dual_norms > 0.9 * weight).sum()), 1)
        size = min(n_near, n_used + max(n_used, _FIRST_SIZE))
        return np.sort(np.argpartition(-dual_norms, size - 1)[:size]), n_violating <= n_used / 20

    def _stopping_rule(self, settled: bool) -> Callable[[int, float], bool]:
        """Precision is wasted on a working set that will change, unless it comes almost free."""
        needed = min(0.3 * self._tol / max(self._gap(), _ROUNDING), 0.5)
        useful = 0.01 if settled else 0.2
        free = self._passes_per_gradient
        most = self._budget * free if self._gap() > SMALL_GAP else math.inf
        return lambda passes, move: (
            move <= needed or (move <= useful and passes >= free) or passes >= most
        )

    @property
    def _passes_per_gradient(self) -> float:
        """That many read as many values as a gradient does; `size` leaves out sparse zeros."""
        return max(self._term.rows.design.matrix.size, 1) / max(self._model.design.matrix.size, 1)

    def _weights(self) -> Array:
        """ℓ″ times the row's share, kept off zero so that the model has a minimum."""
        rows, loss = self._term.rows, self._term.loss
        if loss.is_squared:
            return rows.loss_shares[:, : rows.weights.shape[1]]
        curvatures = loss.curvature(self._residuals)
        if loss.domain[1] < np.inf:
            # A badly misclassified row has almost no curvature, and would ask for a huge step.
            # The damping fades with the gap, so that the last steps are Newton's.
            least = 0.25 * max(self._gap(), 0.0) ** 0.5 * np.abs(self._residuals)
            curvatures = np.maximum(curvatures, least)
        return rows.loss_shares * np.maximum(curvatures, 1e-9)
