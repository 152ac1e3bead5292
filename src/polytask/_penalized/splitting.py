"""Douglas-Rachford splitting (ADMM) for L(U) + Ω(U): any loss, any layout, any penalty.

With V the prox of Ω/ρ at a point W, one iteration is W ← V + D(2V − W), where the displacement
D(C) is the prox of L/ρ at C, less C. At the optimum V is the model, and ρ D = −∇L(V).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from polytask._numerics.anderson import Anderson
from polytask._numerics.loop import Checkpoint, Result, Settings, run
from polytask._numerics.threads import blas_threads
from polytask._penalized.data_term import DataTerm, checkpoint, null_checkpoint, total
from polytask._typing import Array
from polytask.penalties._function import PenaltyFunction

# A fit that needs more iterations may be held up by rounding, and goes on in double precision.
_SINGLE_ITERATIONS = 60
# A plain iteration at best halves the error. Over-relaxation pays where the penalty is smooth.
_RELAXATION = 1.5


def minimize(
    term: DataTerm, penalty: PenaltyFunction, settings: Settings, state: Any = None
) -> Result:
    # BLAS's idle threads spin, and would take the cores from the kernel's.
    with blas_threads(1 if term.threads > 1 else None):
        solver = Splitting(term, penalty, state, settings.seed, loose=settings.tol >= 1e-5)
        result = run(solver, settings, start=null_checkpoint(term, penalty))
    if result.obstacle is None or (precise := term.more_precise) is None:
        return result
    return minimize(precise, penalty, settings)


def state_at(coef: Array, penalty: PenaltyFunction) -> Any:
    """A start from another solver's model, with ρ from the ridge of equal value there."""
    if not coef.any():
        return None
    rho = penalty.value(coef) / float(np.vdot(coef, coef))
    point = 2 * coef - penalty.prox(coef, 1 / rho)  # Nearly the point that the prox takes to coef.
    return SplittingState(point, penalty.prox(point, 1 / rho), rho, None)


def _first_rho(term: DataTerm, penalty: PenaltyFunction) -> float:
    """The loss's guess, moved towards the penalty's curvature where that is known."""
    slope, scales = term.null[1].slope, term.scales
    if not slope.any():
        return term.first_rho
    curvature = penalty.curvature(slope)
    if not scales.are_uneven:
        return max(math.sqrt(term.first_rho * curvature), 1.5 * curvature) or term.first_rho
    if curvature:
        return 1.5 * curvature
    # The largest columns say little, so find the ridge that weighs as much as the penalty does
    # on the model that it would give if the features were uncorrelated.
    rho = float(scales.squares[scales.squares > 0].min())
    for _ in range(8):
        guess = penalty.zeros(slope.shape) + slope / (scales.squares + rho)
        guess = penalty.prox(guess, 1e-3 / (scales.squares.max() + rho))
        if not (value := penalty.value(guess)):
            break
        rho = value / float(np.vdot(guess, guess))
    return rho


@dataclass(frozen=True, eq=False)
class SplittingState:
    point: Array
    parts: Array
    rho: float
    loss: Any


class Splitting:
    """For a loose tolerance it may iterate in single precision. Every check is in double."""

    def __init__(
        self, term: DataTerm, penalty: PenaltyFunction, state: Any, seed: int, loose: bool = False
    ) -> None:
        self._term, self.penalty = term, penalty
        origin = penalty.minimizer(term.null[1].slope.shape)
        is_warm = isinstance(state, SplittingState) and state.parts.shape == origin.shape
        if not (is_warm and state.parts.any()):
            state = SplittingState(origin, origin, _first_rho(term, penalty), None)
        self._point, self.parts, self._rho = state.point, state.parts, state.rho
        self.loss = term.start(state.loss, seed)
        self._anderson = Anderson() if term.is_exact else None
        is_single = loose and term.suits_single_precision and penalty.is_smooth
        # Far from 1, squares would overflow or vanish.
        is_single = is_single and all(1e-9 < v < 1e9 for v in (self._rho, term.null[0].loss))
        self._set_precision(np.float32 if is_single else np.float64)
        self._delta = np.zeros(origin.shape[-2:])
        self._iteration, self._next_adaptation = 0, 2
        self._previous = self.parts, self._rho * (self._point - self.parts)

    def _set_precision(self, dtype: type) -> None:
        self._point, self.parts = np.asarray(self._point, dtype), np.asarray(self.parts, dtype)
        self._center: Array = np.zeros(self.parts.shape, dtype)

    def change_penalty(self, penalty: PenaltyFunction) -> None:
        """Go on from here with a nearby problem."""
        self.penalty = penalty
        self.parts = penalty.prox(self._point, 1 / self._rho)
        if self._anderson:
            self._anderson.reset()

    def step(self) -> None:
        if self._iteration == self._next_adaptation:
            self._adapt_rho()
        if self._iteration == _SINGLE_ITERATIONS:
            self._set_precision(np.float64)
        self._iteration += 1
        n_parts = self.penalty.n_parts
        move = self.parts - self._point
        np.add(self.parts, move, out=self._center)
        self._delta = delta = self.loss.prox_move(total(self._center), n_parts / self._rho)
        move += delta if n_parts == 1 else delta / n_parts
        if self._anderson:
            self._point = self._anderson.next_point(self._point + move, move)
        else:
            if self.penalty.is_smooth:
                move *= _RELAXATION
            self._point = np.add(move, self._point, out=move)
        self.parts = np.asarray(self.penalty.prox(self._point, 1 / self._rho), move.dtype)

    def check(self) -> Checkpoint:
        # Away from the loss's own iterate, a hinge rises at first order and a smooth penalty only
        # at second. Other penalties need their own iterate, for its exact zeros.
        on_loss_side = self.penalty.is_smooth and not self._term.is_smooth
        parts = np.asarray(self._center + self._delta if on_loss_side else self.parts, float)
        dual = self.loss.dual()
        point = checkpoint(parts, self.loss.fit(total(parts)), dual, self.penalty)
        mixed = None if on_loss_side else self._with_large_columns()
        if mixed is None:
            return point
        other = checkpoint(mixed, self.loss.fit(total(mixed)), dual, self.penalty)
        assert point.lower_bound is not None
        return other if 2 * other.objective < point.objective + point.lower_bound else point

    def _with_large_columns(self) -> Array | None:
        """The penalty's iterate, with the loss's more precise coefficients of the large columns."""
        factors = self._term.scales.preconditioner(self._rho)
        if factors is None or not (self.penalty.is_smooth or self._iteration > 20):
            return None
        parts = self.parts.copy()
        first = parts if parts.ndim == 2 else parts[0]
        first += (total(self._center) + self._delta - total(parts)) * (factors < 1)
        return parts

    def state(self) -> SplittingState:
        return SplittingState(self._point, self.parts, self._rho, self.loss.state())

    def _adapt_rho(self) -> None:
        """Move ρ towards the ratio of the dual's change to the primal's, ever more rarely."""
        self._next_adaptation = min(2 * self._iteration, 20 + 3 * self._iteration // 2)
        multiplier = self._point - self.parts
        (parts, slope), self._previous = self._previous, (self.parts, self._rho * multiplier)
        primal, factor = float(np.linalg.norm(self.parts - parts)), 1.0
        if primal > 1e-12 * np.linalg.norm(parts):
            unseen = self.loss.adapt(primal)
            dual = math.sqrt(np.linalg.norm(self._previous[1] - slope) ** 2 + unseen)
            factor = min(max(math.sqrt(0.7 * dual / primal / self._rho), 0.1), 10.0)
            if self._term.scales.are_uneven and primal < 1e-3 * np.linalg.norm(parts):
                factor = min(factor, 1.0)  # What moves the dual now is noise from large columns.
        elif not parts.any() and self._iteration < 100:
            factor = 3.0  # The prox still thresholds everything to zero.
        if 1 / 1.3 < factor < 1.3:
            return
        self._rho *= factor
        self._point = self.parts + multiplier / factor
        if self._anderson:
            self._anderson.reset()
