"""Any loss on the rows themselves, with a warm-started pass of dual ascent as its step."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from polytask._data.rows import Rows
from polytask._numerics.batched import row_dots
from polytask._numerics.caching import cached_property
from polytask._numerics.layout import LANES
from polytask._numerics.losses import Loss
from polytask._penalized.covariates import Covariates, RowCovariates
from polytask._penalized.data_term import DataTerm, DualPoint, LossStep, LossValue
from polytask._penalized.rounding import EPS, Rounding
from polytask._penalized.scales import FeatureScales
from polytask._typing import Array

_LEAST_FOR_SINGLE = 2**17  # Coefficients. Fewer stay in the processor's caches as doubles.


@dataclass(frozen=True, eq=False)
class Unpenalized:
    """The variables beside the coefficients."""

    intercept: Array  # T
    slopes: Array  # Of the covariates' basis, k x q.


class RowLoss(DataTerm):
    """Σ_t Σ_i share_it ℓ(x_iᵀu_t + b_t, y_it). `rows` has the penalised columns alone."""

    is_exact = False

    def __init__(
        self,
        rows: Rows,
        loss: Loss,
        shifts: Array | None = None,
        covariates: Covariates | None = None,
    ) -> None:
        self.loss, self.is_smooth, self.threads = loss, loss.is_smooth, rows.design.threads
        d = rows.design.n_features
        self._columns = columns = covariates or Covariates(np.arange(0), np.arange(d))
        shifts = np.zeros((1, d)) if shifts is None else shifts
        self._rounding = Rounding.of_rows(rows, shifts, rows.task_weight / rows.divisors)
        self.covariates = RowCovariates(rows, loss, columns) if len(columns) else None
        self.basis = (
            np.empty((len(rows.y), 0)) if self.covariates is None else self.covariates.basis
        )
        if not len(columns.others):
            rows = replace(rows, design=replace(rows.design, matrix=np.zeros((len(rows.y), 1))))
        elif len(columns):
            rows = replace(rows, design=rows.design.select_columns(columns.others))
        self.rows = rows
        sizes = self._rounding.x_sizes
        # Tasks that share their rows must scale the columns alike.
        is_long = rows.design.n_groups > 1
        squares = sizes**2 if is_long else np.einsum("bj,bj->j", sizes, sizes) / len(sizes)
        self.scales: FeatureScales = FeatureScales(
            columns.penalized(squares), float(rows.design.sizes.mean())
        )
        # Large sparse problems wait for memory, not for arithmetic.
        self.suits_single_precision = (
            sparse.issparse(rows.design.matrix)
            and rows.design.n_tasks * rows.design.n_features >= _LEAST_FOR_SINGLE
            and not self.scales.are_uneven
        )

    @property
    def spread(self) -> float:
        """A row's mean squared norm, less what intercepts and covariates explain."""
        rows = self.rows
        total = np.sum(rows.column_squares / rows.divisors[:, None])
        explained = 0.0 if self.covariates is None else self.covariates.explained(rows)
        return max(float(total) - explained, 0.0) / rows.design.n_tasks

    def whole_scores(self, scores: Array, free: Unpenalized) -> Array:
        """From those of the penalised columns."""
        scores = scores + self.rows.design.by_row(free.intercept)
        return scores + self.basis @ free.slopes.T if self.basis.size else scores

    def with_best_intercepts(self, scores: Array, free: Unpenalized) -> Unpenalized:
        """Where they have a closed form."""
        rows = self.rows
        if not (self.loss.is_squared and rows.centered):
            return free
        shift = rows.task_means(rows.y - self.whole_scores(scores, free))
        return Unpenalized(free.intercept + shift, free.slopes)

    def fit(self, coef: Array, scores: Array, free: Unpenalized) -> LossValue:
        """`scores` are those of `coef`, and `free` has its best intercepts."""
        scores = self.whole_scores(scores, free)
        loss = float(np.sum(self.rows.loss_shares * self.loss.value(scores, self.rows.y)))
        own = None if self.covariates is None else self.covariates.coef(free.slopes)
        whole = self._columns.join(coef, own)
        error = self._error(whole, free.intercept, scores, loss)
        # The losses for classes have no unit.
        negligible = self._rounding.negligible if self.loss.is_squared else 1e-12
        return LossValue(loss, free.intercept, error, negligible, own)

    def dual(self, residuals: Array) -> DualPoint:
        rows, covariates = self.rows, self.covariates
        residuals = self._balanced(residuals) if rows.centered else residuals.copy()
        if covariates is not None and covariates.are_free:
            residuals = covariates.orthogonal(residuals)
        weighted = rows.loss_shares * residuals
        offset = 0.0 if covariates is None or covariates.are_free else np.sum(weighted * self.basis)

        def value(scale: float) -> float:
            values = self.loss.dual_value(scale * residuals, rows.y)
            return float(np.sum(rows.loss_shares * values) - scale * offset)

        return DualPoint(rows.design.combine(weighted), value)

    @cached_property
    def null_variables(self) -> Unpenalized:
        rows = self.rows
        intercept = np.zeros(rows.design.n_tasks)
        if rows.centered:
            intercept = self.loss.link(rows.task_means(rows.y))
        if self.covariates is None:
            return Unpenalized(intercept, np.empty((rows.y.shape[1], 0)))
        return Unpenalized(*self.covariates.best(intercept))

    @cached_property
    def null(self) -> tuple[LossValue, DualPoint]:
        scores, free = np.zeros_like(self.rows.y), self.null_variables
        dual = self.dual(self.loss.residual(self.whole_scores(scores, free), self.rows.y))
        return self.fit(np.zeros(dual.slope.shape), scores, free), dual

    @cached_property
    def first_rho(self) -> float:
        design = self.rows.design
        return (float(design.squared_norms.mean()) or 1.0) / float(design.sizes.mean())

    def start(self, state: Any, seed: int) -> LossStep:
        return _DualAscent(self, state, seed)

    def _error(self, coef: Array, intercept: Array, scores: Array, loss: float) -> float:
        rows, rounding = self.rows, self._rounding
        summing = EPS * rows.design.sizes.max() / 4 * loss  # Equal terms' errors do not cancel.
        if self.loss.is_squared:
            return summing + rounding.from_residuals(coef, intercept, loss)
        scale = rows.task_weight / rows.divisors
        in_scores = self.loss.largest_change(loss, rounding.in_scores(coef), scale.sum())
        drift = rounding.in_intercepts(coef, intercept)
        in_intercepts = self.loss.largest_change(loss, math.sqrt(scale @ drift**2), scale.sum())
        if in_intercepts > 1e-9 * loss:
            # Near its best intercept a loss is much flatter than that. It is convex, so it can
            # fall on one side by no more than it rises on the other.
            here, below, above = (
                rows.task_means(self.loss.value(scores + rows.design.by_row(move), rows.y))
                for move in (0 * drift, -drift, drift)
            )
            in_intercepts = float(scale @ np.abs(np.maximum(below, above) - here))
        return summing + in_scores + in_intercepts

    def _balanced(self, residuals: Array) -> Array:
        """With a free intercept, only residuals of weighted mean zero give a bound."""
        rows = self.rows
        if self.loss.is_squared:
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
class _DualState:
    residuals: Array
    free: Unpenalized
    constant_share: float
    last: Array | float


class _DualAscent(LossStep):
    """Intercepts, covariates and very large columns would make the prox ill-conditioned.

    Each gets a proximal term of its own instead, centred on its last value.
    """

    def __init__(self, term: RowLoss, state: Any, seed: int) -> None:
        self._term, self._seed, self._passes = term, seed, 0
        rows, design = term.rows, term.rows.design
        self._residuals, self._free = np.zeros_like(rows.y), term.null_variables
        self._delta, self._step = np.zeros((design.n_tasks, design.n_features)), math.nan
        # The square of the intercept's constant feature, over a row's mean square.
        self._constant_share = 0.1
        self._last: Array | float = 0.0  # The last prox, if some columns are large.
        self._are_free = term.covariates is None or term.covariates.are_free
        if isinstance(state, _DualState) and state.residuals.shape == rows.y.shape:
            # The labels or the loss may have changed.
            self._residuals = term.loss.into_domain(state.residuals, rows.y)
            self._residuals *= rows.loss_shares > 0
            if rows.centered and state.free.slopes.shape == self._free.slopes.shape:
                self._free = state.free if self._are_free else self._free
            self._constant_share, self._last = state.constant_share, state.last
        # The hinge gains from more passes, the more so where the features, on which the rest of an
        # iteration works, outnumber the rows.
        width = design.n_features / float(design.sizes.mean())
        self._usual_epochs = 1.0 if term.is_smooth else min(1.6 + width / 8, 4.0)
        self._reviewed = self._residuals.copy(), self._free.intercept
        self._order = np.empty((-(-design.group_tasks // LANES), design.n_rows), dtype=np.intp)
        self._design = design
        self._shrinkage: Array | None = None

    def prox_move(self, center: Array, step: float) -> Array:
        if center.dtype != self._delta.dtype:
            self._delta = self._summed_delta(self._step, center.dtype)
        if step != self._step:
            self._change_step(step)
        shrinkage = self._shrinkage
        if shrinkage is None:
            self._ascend(np.ascontiguousarray(center))
            if self._term.scales.are_uneven:
                self._last = center + self._delta
            return self._delta
        origin = shrinkage * center + (1 / shrinkage - shrinkage) * self._last
        self._ascend(origin)
        self._last = shrinkage * (origin + self._delta)
        return self._last - center

    def fit(self, coef: Array) -> LossValue:
        scores = self._term.rows.design.scores(coef)
        return self._term.fit(coef, scores, self._term.with_best_intercepts(scores, self._free))

    def dual(self) -> DualPoint:
        return self._term.dual(self._residuals)

    def review(self, coef_move: float) -> float:
        rows, (residuals, intercept) = self._term.rows, self._reviewed
        self._reviewed = self._residuals.copy(), self._free.intercept
        # A larger constant lengthens the intercept's steps, and shortens the dual's.
        ratio = np.linalg.norm(self._free.intercept - intercept) / coef_move
        best_share = np.clip(ratio / math.sqrt(self._mean_square), 1e-3, 3.0)
        self._constant_share = math.sqrt(self._constant_share * best_share)
        changes = rows.loss_shares * (self._residuals - residuals)
        return 0.8 * float(self._design.squared_norms @ row_dots(changes, changes))

    def state(self) -> _DualState:
        return _DualState(self._residuals, self._free, self._constant_share, self._last)

    @property
    def _mean_square(self) -> float:
        return float(self._design.squared_norms.mean()) or 1.0

    def _change_step(self, step: float) -> None:
        rows, old = self._term.rows, self._shrinkage
        self._shrinkage = self._term.scales.shrinkage(1 / step)
        if np.array_equal(old, self._shrinkage) and self._passes:  # type: ignore[arg-type]
            self._delta *= step / self._step
        else:
            self._design = rows.design.scale_columns(self._shrinkage)
            self._delta = self._summed_delta(step, self._delta.dtype)
        self._step = step

    def _summed_delta(self, step: float, dtype: DTypeLike) -> Array:
        """From the residuals, without the rounding that the kernel's updates have left."""
        if math.isnan(step) or not self._residuals.any():
            return np.zeros(self._delta.shape, dtype)
        delta = self._design.combine(step * self._term.rows.loss_shares * self._residuals)
        return delta.astype(dtype, copy=False)

    def _ascend(self, center: Array) -> None:
        from polytask._penalized.dual_kernel import ascend

        term, rows, design = self._term, self._term.rows, self._design
        weighted = rows.loss_shares * self._residuals
        base_step = self._step * self._mean_square
        intercept_step = rows.centered * self._constant_share * base_step
        intercept = self._free.intercept + intercept_step * design.task_sums(weighted)
        slope_step = self._are_free * max(0.3 * base_step, 2.0) / design.n_groups
        slopes = self._free.slopes + slope_step * (weighted.T @ term.basis)
        if slopes.size and design.n_groups > 1:
            design = design.on_one_thread  # The groups share the slopes.
        # Inexact steps do at first. They grow more exact, which ADMM needs to converge.
        epochs = min(1.5 + self._passes / 2, self._usual_epochs + self._passes / 50, 10.0)
        self._passes += 1
        (design.in_single_precision if center.dtype == np.float32 else design).run(
            ascend,
            design.squared_norms,
            rows.y,
            rows.loss_shares,
            self._residuals,
            center,
            self._delta,
            self._step,
            intercept,
            intercept_step,
            term.basis,
            slopes,
            slope_step,
            (term.loss.has_entropy, 1 / term.loss.max_curvature, *term.loss.domain),
            epochs,
            self._seed + self._passes,
            self._order,
        )
        self._free = Unpenalized(intercept, slopes)
