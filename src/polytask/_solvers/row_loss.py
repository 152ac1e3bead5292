"""Any loss on the rows themselves, with a warm-started pass of dual ascent as its step."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from polytask._data.rows import Rows
from polytask._losses import HINGE, SQUARED, Loss
from polytask._numerics.batched import row_dots
from polytask._numerics.layout import LANES
from polytask._solvers.data_term import DataTerm, DualPoint, Fit, LossStep
from polytask._typing import Array


class RowLoss(DataTerm):
    """Σ_t (1/n_t) Σ_i s_i ℓ(x_iᵀu_t + b_t, y_it)"""

    def __init__(self, rows: Rows, loss: Loss) -> None:
        self.rows, self.loss = rows, loss
        self.mean_square = float(rows.design.squared_norms.mean()) or 1.0

    def fit(self, scores: Array, intercept: Array) -> Fit:
        """The squared loss has best intercepts in closed form, and ignores those given."""
        rows = self.rows
        if self.loss.code == SQUARED and rows.centered:
            intercept = rows.task_means(rows.y - scores)
        values = self.loss.value(scores + rows.design.by_row(intercept), rows.y)
        return Fit(float(np.vdot(rows.shares, values)), intercept)

    def dual(self, residuals: Array) -> DualPoint:
        rows = self.rows
        residuals = self._balanced(residuals) if rows.centered else residuals.copy()
        return DualPoint(
            rows.design.combine(rows.shares * residuals),
            lambda scale: float(
                np.vdot(rows.shares, self.loss.dual_value(scale * residuals, rows.y))
            ),
        )

    @cached_property
    def null(self) -> tuple[Fit, DualPoint]:
        rows = self.rows
        intercept = np.zeros(rows.design.n_tasks)
        if rows.centered:
            intercept = self.loss.best_constant(rows.task_means(rows.y))
        residuals = self.loss.residual(rows.design.by_row(intercept), rows.y)
        return self.fit(np.zeros_like(rows.y), intercept), self.dual(residuals)

    @cached_property
    def first_rho(self) -> float:
        return self.mean_square / float(self.rows.design.sizes.mean())

    def start(self, state: Any, seed: int) -> LossStep:
        return _DualPass(self, state, seed)

    def _balanced(self, residuals: Array) -> Array:
        """With a free intercept, only residuals of weighted mean zero give a bound."""
        rows = self.rows
        if self.loss.code == SQUARED:
            return rows.center(residuals)
        up, down = np.maximum(residuals, 0.0), np.minimum(residuals, 0.0)
        ups, downs = rows.task_means(up), -rows.task_means(down)
        lighter = np.minimum(ups, downs)
        up *= rows.design.by_row(np.divide(lighter, ups, out=np.ones_like(ups), where=ups > 0))
        down *= rows.design.by_row(
            np.divide(lighter, downs, out=np.ones_like(ups), where=downs > 0)
        )
        return up + down


@dataclass(frozen=True, eq=False)
class _State:
    residuals: Array
    intercept: Array
    constant_share: float


class _DualPass(LossStep):
    exact = False

    def __init__(self, term: RowLoss, state: Any, seed: int) -> None:
        self._term, self._seed, self._passes = term, seed, 0
        self.has_kinks = term.loss.code == HINGE
        rows, design = term.rows, term.rows.design
        self._residuals = np.zeros_like(rows.y)
        self._intercept = term.null[0].intercept
        self._pull, self._step = np.zeros((design.n_tasks, design.n_features)), 1.0
        # The square of the intercept's constant feature, over a row's mean square.
        self._constant_share = 0.1
        if isinstance(state, _State) and state.residuals.shape == rows.y.shape:
            self._residuals = state.residuals.copy()
            if term.loss.code != SQUARED:  # The labels or the loss may have changed.
                self._residuals = rows.y * np.clip(state.residuals * rows.y, 0.0, term.loss.limit)
            self._pull = design.combine(rows.shares * self._residuals)
            self._intercept = state.intercept if rows.centered else self._intercept
            self._constant_share = state.constant_share
        # The hinge gains from more passes, the more so where the features, on which the rest of an
        # iteration works, outnumber the rows.
        width = design.n_features / float(design.sizes.mean())
        self._usual_effort = min(1.6 + width / 12, 3.0) if self.has_kinks else 1.0
        self._reviewed = self._residuals.copy(), self._intercept
        self._order = np.empty((-(-design.group_tasks // LANES), design.n_rows), dtype=np.intp)

    def pull(self, center: Array, step: float) -> Array:
        from polytask._solvers.dual_kernel import ascend

        rows = self._term.rows
        # The intercept has no penalty, so its centre is simply where the last step left it.
        constant_square = self._constant_share * self._term.mean_square if rows.centered else 0.0
        intercept = self._intercept + step * constant_square * rows.task_means(self._residuals)
        # Rough steps do at first. A fit that drags on gets ever more exact ones, for which the
        # splitting is sure to converge.
        effort = min(1.0 + self._passes / 3, self._usual_effort + self._passes / 50, 10.0)
        self._passes += 1
        if step != self._step:
            self._pull *= step / self._step
        rows.design.run(
            ascend,
            rows.design.squared_norms,
            rows.y,
            rows.shares,
            self._residuals,
            np.ascontiguousarray(center),
            self._pull,
            intercept,
            step,
            constant_square,
            self._term.loss.code,
            effort,
            self._seed + self._passes,
            self._order,
        )
        self._step, self._intercept = step, intercept
        return self._pull

    def fit(self, coef: Array) -> Fit:
        return self._term.fit(self._term.rows.design.scores(coef), self._intercept)

    def dual(self) -> DualPoint:
        return self._term.dual(self._residuals)

    def review(self, coef_move: float) -> float:
        rows, (residuals, intercept) = self._term.rows, self._reviewed
        self._reviewed = self._residuals.copy(), self._intercept
        # A larger constant lets the intercept travel faster, and every row's update less far.
        travel = np.linalg.norm(self._intercept - intercept) / coef_move
        best_share = np.clip(travel / math.sqrt(self._term.mean_square), 1e-3, 3.0)
        self._constant_share = math.sqrt(self._constant_share * best_share)
        changes = rows.shares * (self._residuals - residuals)
        return 0.8 * float(rows.design.squared_norms @ row_dots(changes, changes))

    def state(self) -> _State:
        return _State(self._residuals, self._intercept, self._constant_share)
