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
        self, rows: Rows, loss: Loss, shifts: Array, covariates: Covariates | None = None
    ) -> None:
        self.loss, self.is_smooth, self.threads = loss, loss.is_smooth, rows.design.threads
        self._columns = columns = covariates or Covariates.none(rows.design.n_features)
        self._rounding = Rounding.of_rows(rows, shifts, rows.task_weight / rows.divisors)
        self.covariates = RowCovariates(rows, loss, columns) if len(columns) else None
        self.basis = self.covariates.basis if self.covariates else np.empty((len(rows.y), 0))
        self.has_offset = self.covariates is not None and not self.covariates.are_free
        if not len(columns.others):
            rows = replace(rows, design=replace(rows.design, matrix=np.zeros((len(rows.y), 1))))
        elif len(columns):
            rows = replace(rows, design=rows.design.select_columns(columns.others))
        self.rows = rows
        sizes = self._rounding.x_sizes
        # Tasks that share their rows must scale the columns alike.
        is_long = rows.design.n_groups > 1
        squares = sizes**2 if is_long else np.einsum("bj,bj->j", sizes, sizes) / len(sizes)
        height = float(rows.design.sizes.mean())
        self.scales = FeatureScales(columns.penalized(squares), tolerated=height)
        self.first_rho = (float(rows.design.squared_norms.mean()) or 1.0) / height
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
        if covariates and not self.has_offset:
            residuals = covariates.orthogonal(residuals)
        weighted = rows.loss_shares * residuals
        offset = np.sum(weighted * self.basis) if self.has_offset else 0.0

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
        """With a free intercept, only residuals of weighted mean zero are dual feasible."""
        rows = self.rows
        if self.loss.is_squared:
            return rows.center(residuals)
        up, down = np.maximum(residuals, 0.0), np.minimum(residuals, 0.0)
        ups, downs = rows.task_means(up), -rows.task_means(down)
        for part, mean in ((up, ups), (down, downs)):  # Scale the heavier side down.
            factors = np.divide(np.minimum(ups, downs), mean, out=np.ones_like(ups), where=mean > 0)
            part *= rows.design.by_row(factors)
        return up + down


@dataclass(frozen=True, eq=False)
class _DualState:
    residuals: Array
    free: Unpenalized
    intercept_scaling: float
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
        self._intercept_scaling = 0.1
        self._last: Array | float = 0.0  # The last prox, if some columns are large.
        if isinstance(state, _DualState) and state.residuals.shape == rows.y.shape:
            # The labels or the loss may have changed.
            self._residuals = term.loss.into_domain(state.residuals, rows.y)
            self._residuals *= rows.loss_shares > 0
            is_alike = state.free.slopes.shape == self._free.slopes.shape
            if rows.centered and is_alike and not term.has_offset:
                self._free = state.free
            self._intercept_scaling, self._last = state.intercept_scaling, state.last
        # The hinge gains from more passes, the more so where the features, on which the rest of an
        # iteration works, outnumber the rows.
        width = design.n_features / float(design.sizes.mean())
        self._usual_epochs = 1.0 if term.is_smooth else min(1.6 + width / 8, 4.0)
        self._previous = self._residuals.copy(), self._free.intercept
        self._order = np.empty((-(-design.group_tasks // LANES), design.n_rows), dtype=np.intp)
        self._design, self._mean_square = design, 1.0  # Of the preconditioned rows.
        self._factors: Array | None = None

    def prox_move(self, center: Array, step: float) -> Array:
        if center.dtype != self._delta.dtype:
            self._delta = self._summed_delta(self._step, center.dtype)
        if step != self._step:
            self._change_step(step)
        factors = self._factors
        if factors is None:
            self._ascend(np.ascontiguousarray(center))
            if self._term.scales.are_uneven:
                self._last = center + self._delta
            return self._delta
        origin = factors * center + (1 / factors - factors) * self._last
        self._ascend(origin)
        self._last = factors * (origin + self._delta)
        return self._last - center

    def fit(self, coef: Array) -> LossValue:
        scores = self._term.rows.design.scores(coef)
        return self._term.fit(coef, scores, self._term.with_best_intercepts(scores, self._free))

    def dual(self) -> DualPoint:
        return self._term.dual(self._residuals)

    def adapt(self, coef_move: float) -> float:
        rows, (residuals, intercept) = self._term.rows, self._previous
        self._previous = self._residuals.copy(), self._free.intercept
        # A larger constant lengthens the intercept's steps, and shortens the dual's.
        ratio = np.linalg.norm(self._free.intercept - intercept) / coef_move
        best = np.clip(ratio / math.sqrt(self._mean_square), 1e-3, 3.0)
        self._intercept_scaling = math.sqrt(self._intercept_scaling * best)
        changes = rows.loss_shares * (self._residuals - residuals)
        return 0.8 * float(self._design.squared_norms @ row_dots(changes, changes))

    def state(self) -> _DualState:
        return _DualState(self._residuals, self._free, self._intercept_scaling, self._last)

    def _change_step(self, step: float) -> None:
        design, factors = self._term.rows.design, self._term.scales.preconditioner(1 / step)
        if self._passes and np.array_equal(factors, self._factors):  # type: ignore[arg-type]
            self._delta *= step / self._step
        else:
            self._design = design if factors is None else design.scale_columns(factors)
            self._mean_square = float(self._design.squared_norms.mean()) or 1.0
            self._delta = self._summed_delta(step, self._delta.dtype)
        self._step, self._factors = step, factors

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
        intercept_step = rows.centered * self._intercept_scaling * base_step
        intercept = self._free.intercept + intercept_step * design.task_sums(weighted)
        slope_step = (not term.has_offset) * max(0.3 * base_step, 2.0) / design.n_groups
        slopes = self._free.slopes + slope_step * (weighted.T @ term.basis)
        # Inexact ADMM converges only if its steps grow more exact.
        epochs = min(1.5 + self._passes / 2, self._usual_epochs + self._passes / 50, 10.0)
        self._passes += 1
        data = design.squared_norms, rows.y, rows.loss_shares
        state = self._residuals, center, self._delta, self._step
        unpenalized = intercept, intercept_step, term.basis, slopes, slope_step
        loss = term.loss.has_entropy, 1 / term.loss.max_curvature, *term.loss.domain
        schedule = epochs, self._seed + self._passes, self._order
        design = design.in_single_precision if center.dtype == np.float32 else design
        serial = slopes.size > 0 and design.n_groups > 1  # The groups share the slopes.
        design.run(ascend, *data, *state, *unpenalized, loss, *schedule, serial=serial)
        self._free = Unpenalized(intercept, slopes)
