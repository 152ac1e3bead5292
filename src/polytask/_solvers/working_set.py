"""Proximal Newton on working sets, for a smooth loss and a penalty that drops features.

An iteration takes the features in use and those whose gradient most exceeds the penalty, minimises
a quadratic model of the loss on them, and searches along the line to that minimum. Only the
gradient, which also gives the gap, visits all features.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from polytask._losses import HINGE, LOGISTIC, SQUARED
from polytask._solvers.data_term import DataTerm, checkpoint
from polytask._solvers.descent import QuadraticModel
from polytask._solvers.loop import Checkpoint, Result, Settings, Solution, run
from polytask._solvers.row_loss import RowLoss
from polytask._solvers.splitting import null_checkpoint
from polytask._typing import Array
from polytask.penalties._elastic import ElasticNorm
from polytask.penalties._function import PenaltyFunction
from polytask.penalties._norms import ENTRIES, FEATURES, feature_lengths

_FIRST_SIZE = 200
# Near the minimum, the gap still shrinks when the objective's changes are lost in rounding.
_ROUNDING = 1e-14


def suits(term: DataTerm, penalty: PenaltyFunction) -> bool:
    smooth = isinstance(term, RowLoss) and term.loss.code != HINGE
    if not (smooth and isinstance(penalty, ElasticNorm)):
        return False
    return penalty.weight > 0 and penalty.norm in (FEATURES, ENTRIES)


def minimize(
    term: DataTerm, penalty: PenaltyFunction, settings: Settings, state: Any = None
) -> Result:
    assert isinstance(term, RowLoss)
    assert isinstance(penalty, ElasticNorm)
    solver = _WorkingSet(term, penalty, settings.tol, state)
    # Every iterate is better than the last, and comes with its gap.
    return run(solver, settings, start=solver.check(), trace=True)


class _WorkingSet:
    def __init__(self, term: RowLoss, penalty: ElasticNorm, tol: float, state: Any) -> None:
        self._term, self._penalty, self._tol = term, penalty, tol
        self._point, self._slope = null_checkpoint(term, penalty), term.null[1].slope
        self._scores = np.zeros_like(term.rows.y)
        self._residuals = self._residuals_at(self._scores, self._point.solution.intercept)
        self._features = np.empty(0, dtype=np.intp)
        self._cautious = False
        warm = isinstance(state, Solution) and state.coef.shape == self._slope.shape
        if warm and self._gap() > tol:
            scores = term.rows.design.scores(state.coef)
            self._move_if_better(state.coef, scores, state.intercept * term.rows.centered)

    def step(self) -> None:
        rows, old = self._term.rows, self._point.solution
        features, settled = self._choose_features()
        same = np.array_equal(features, self._features)
        if not same or self._term.loss.code != SQUARED:
            design: Any = self._model.design if same else rows.design.select_columns(features)
            self._model: QuadraticModel = QuadraticModel(design, self._weights(), rows.centered)
            self._features = features

        start = old.coef[:, features]
        target, shift = self._model.minimize(
            rows.shares * self._residuals,
            start,
            self._penalty,
            self._stopping_rule(settled),
            not self._cautious,
        )
        move = target - start
        score_move = self._model.design.scores(move)
        for length in 0.5 ** np.arange(40):
            coef = np.zeros_like(old.coef)
            coef[:, features] = start + length * move
            scores = self._scores + length * score_move
            if self._move_if_better(coef, scores, old.intercept + length * shift):
                break
        stuck = length < 1e-9 or not (move.any() or shift.any())
        if stuck and self._cautious:
            self._point = replace(self._point, final=True)
        self._cautious = stuck or length < 1e-3  # The extrapolation may have led uphill.

    def check(self) -> Checkpoint:
        return self._point

    def state(self) -> Solution:
        return self._point.solution

    def _gap(self) -> float:
        objective, bound = self._point.objective, self._point.lower_bound
        assert bound is not None
        return 1 - bound / objective if objective > 0 else 0.0

    def _move_if_better(self, coef: Array, scores: Array, intercept: Array) -> bool:
        fit = self._term.fit(scores, intercept)
        objective = fit.loss + sum(self._penalty.terms(coef).values())
        if not objective <= self._point.objective * (1 + _ROUNDING):
            return False
        self._scores, self._residuals = scores, self._residuals_at(scores, fit.intercept)
        dual = self._term.dual(self._residuals)
        self._point, self._slope = checkpoint(coef, fit, dual, self._penalty), dual.slope
        return True

    def _residuals_at(self, scores: Array, intercept: Array) -> Array:
        rows = self._term.rows
        return self._term.loss.residual(scores + rows.design.by_row(intercept), rows.y)

    def _choose_features(self) -> tuple[Array, bool]:
        """The next working set, and whether few features are still waiting to enter the model."""
        slope, weight = self._slope, self._penalty.weight
        grouped = self._penalty.norm is FEATURES
        pulls = feature_lengths(slope) if grouped else np.abs(slope).max(axis=0)
        used = self._point.solution.coef.any(axis=0)
        n_used, n_waiting = int(used.sum()), int((pulls[~used] > weight).sum())
        pulls[used] = np.inf
        # Those just short of entering are cheap to visit, and can save an iteration.
        size = min(max(int((pulls > 0.9 * weight).sum()), 1), n_used + max(n_used, _FIRST_SIZE))
        return np.sort(np.argpartition(-pulls, size - 1)[:size]), n_waiting <= n_used / 20

    def _stopping_rule(self, settled: bool) -> Callable[[int, float], bool]:
        """Precision is wasted on a working set that will change, unless it comes almost free."""
        needed = min(0.3 * self._tol / max(self._gap(), _ROUNDING), 0.5)
        useful = 0.01 if settled else 0.2
        # As many as read no more values than a gradient does; `size` leaves out sparse zeros.
        free_passes = self._term.rows.design.matrix.size / max(self._model.design.matrix.size, 1)
        return lambda passes, move: move <= needed or (move <= useful and passes >= free_passes)

    def _weights(self) -> Array:
        """ℓ″ times the row's share, kept off zero so that the model has a minimum."""
        shares, code = self._term.rows.shares, self._term.loss.code
        if code == SQUARED:
            return shares
        sizes = np.abs(self._residuals)
        if code == LOGISTIC:
            # A badly misclassified row has almost no curvature, and would ask for a huge step.
            # The limit on that step fades with the gap, so that the last ones are Newton's.
            curvatures = sizes * np.maximum(1 - sizes, 0.25 * max(self._gap(), 0.0) ** 0.5)
        else:
            curvatures = 2.0 * (sizes > 0)
        return shares * np.maximum(curvatures, 1e-9)
