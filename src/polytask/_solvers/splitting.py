"""Douglas-Rachford splitting (ADMM) for L(U) + Ω(U): any loss, any layout, any penalty.

With V the prox of Ω/ρ at a point W, one iteration is W ← V + pull(2V − W), where the pull is the
move that the prox of L/ρ makes. At the optimum V is the model, and ρ · pull = −∇L(V).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from polytask._data.problem import Problem, RowProblem
from polytask._losses import LOSSES
from polytask._numerics.anderson import Anderson
from polytask._numerics.threads import blas_threads
from polytask._solvers.data_term import DataTerm, checkpoint, total
from polytask._solvers.loop import Checkpoint, Result, Settings, run
from polytask._solvers.quadratic import GramQuadratic
from polytask._solvers.row_loss import RowLoss
from polytask._typing import Array
from polytask.penalties._function import PenaltyFunction


def data_term(problem: Problem, loss: str) -> DataTerm:
    if loss == "squared" and problem.is_tall:
        return GramQuadratic(problem.moments)
    assert isinstance(problem, RowProblem)
    return RowLoss(problem.labeled, LOSSES[loss])


def minimize(
    term: DataTerm, penalty: PenaltyFunction, settings: Settings, state: Any = None
) -> Result:
    # BLAS's idle threads spin, and would take the cores from the kernel's.
    kernel_has_threads = isinstance(term, RowLoss) and term.rows.design.threads > 1
    with blas_threads(1 if kernel_has_threads else None):
        solver = Splitting(term, penalty, state, settings.seed)
        return run(solver, settings, start=null_checkpoint(term, penalty))


def null_checkpoint(term: DataTerm, penalty: PenaltyFunction) -> Checkpoint:
    """Trying the zero model first gives exact zeros wherever it is optimal."""
    fit, dual = term.null
    return checkpoint(penalty.zeros(dual.slope.shape), fit, dual, penalty)


def _first_rho(term: DataTerm, penalty: PenaltyFunction) -> float:
    """The loss's guess, drawn towards the penalty's curvature where that is known."""
    slope = term.null[1].slope
    conjugate = penalty.conjugate(slope)[1] if penalty.is_smooth else 0.0
    if not conjugate:
        return term.first_rho
    curvature = float(np.vdot(slope, slope)) / (2 * conjugate)
    return max(math.sqrt(term.first_rho * curvature), 1.5 * curvature)


@dataclass(frozen=True, eq=False)
class _State:
    point: Array
    parts: Array
    rho: float
    loss: Any


class Splitting:
    def __init__(self, term: DataTerm, penalty: PenaltyFunction, state: Any, seed: int) -> None:
        self.penalty = penalty
        zeros = penalty.zeros(term.null[1].slope.shape)
        if not (
            isinstance(state, _State) and state.parts.shape == zeros.shape and state.parts.any()
        ):
            state = _State(zeros, zeros, _first_rho(term, penalty), None)
        self._point, self._parts, self._rho = state.point, state.parts, state.rho
        self._loss = term.start(state.loss, seed)
        self._anderson = Anderson() if self._loss.exact else None
        self._center, self._pull = np.zeros(zeros.shape), zeros
        self._iteration, self._next_review = 0, 2
        self._reviewed = self._parts, self._rho * (self._point - self._parts)

    def change_penalty(self, penalty: PenaltyFunction) -> None:
        """Go on from here with a nearby problem."""
        self.penalty = penalty
        self._parts = penalty.prox(self._point, 1 / self._rho)
        if self._anderson:
            self._anderson.reset()

    def step(self) -> None:
        if self._iteration == self._next_review:
            self._review_rho()
        self._iteration += 1
        n_parts = self.penalty.n_parts
        np.subtract(self._parts, self._point, out=self._center)
        self._center += self._parts
        self._pull = pull = self._loss.pull(total(self._center), n_parts / self._rho)
        image = self._parts + (pull if n_parts == 1 else pull / n_parts)
        self._point = (
            self._anderson.next_point(image, image - self._point) if self._anderson else image
        )
        self._parts = self.penalty.prox(self._point, 1 / self._rho)

    def check(self) -> Checkpoint:
        # A hinge feels any step away from the loss's own iterate at first order, and a smooth
        # penalty only at second. Other penalties need their own iterate, for its exact zeros.
        on_loss_side = self.penalty.is_smooth and self._loss.has_kinks
        parts = self._center + self._pull if on_loss_side else self._parts
        return checkpoint(parts, self._loss.fit(total(parts)), self._loss.dual(), self.penalty)

    def state(self) -> _State:
        return _State(self._point, self._parts, self._rho, self._loss.state())

    def _review_rho(self) -> None:
        """Move ρ towards the ratio of the dual's movement to the primal's, ever more rarely."""
        self._next_review = min(2 * self._iteration, 20 + 3 * self._iteration // 2)
        multiplier = self._point - self._parts
        (parts, slope), self._reviewed = self._reviewed, (self._parts, self._rho * multiplier)
        primal, factor = float(np.linalg.norm(self._parts - parts)), 1.0
        if primal > 1e-12 * np.linalg.norm(parts):
            dual = math.sqrt(
                np.linalg.norm(self._reviewed[1] - slope) ** 2 + self._loss.review(primal)
            )
            factor = min(max(math.sqrt(0.7 * dual / primal / self._rho), 0.1), 10.0)
        elif not parts.any() and self._iteration < 100:
            factor = 3.0  # The prox's threshold still hides everything.
        if 1 / 1.3 < factor < 1.3:
            return
        self._rho *= factor
        self._point = self._parts + multiplier / factor
        if self._anderson:
            self._anderson.reset()
