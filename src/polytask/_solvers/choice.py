"""Which form of the loss, and which solver, serve a problem."""

import math
from functools import cache, partial
from typing import Any

import numpy as np

from polytask._data.rows import Rows
from polytask._data.training import TrainingData
from polytask._losses import Loss
from polytask._numerics.layout import LANES
from polytask._solvers import splitting, working_set
from polytask._solvers.covariates import Covariates
from polytask._solvers.data_term import DataTerm
from polytask._solvers.least_squares import Factor, LeastSquares
from polytask._solvers.loop import Result, Settings
from polytask._solvers.quadratic import GramQuadratic
from polytask._solvers.row_loss import RowLoss
from polytask.penalties._function import PenaltyFunction


def data_term(data: TrainingData, loss: Loss, covariates: Covariates) -> DataTerm:
    problem = data.problem
    if problem.rows is None:
        factor = partial(Factor.of_moments, problem.moments, problem.divisors, data.shifts)
    elif loss.is_squared and problem.is_tall:
        factor = partial(Factor.of_rows, problem.rows.labeled, data.shifts)
    else:
        return RowLoss(problem.rows.labeled, loss, data.shifts, covariates)

    @cache
    def precise() -> LeastSquares:
        return LeastSquares(factor(), covariates)

    if len(covariates):
        return precise()

    @cache
    def on_rows() -> RowLoss | None:
        # A small problem is solved before the compiled kernels are even loaded.
        if problem.rows is None or problem.shape[1] <= 64:
            return None
        rows = problem.rows.labeled
        is_slow = _eigenbasis_cost(rows) > max(3e7, 20 * _pass_cost(rows))
        return RowLoss(rows, loss, data.shifts) if is_slow else None

    gram = GramQuadratic(problem.moments, problem.divisors, data.shifts, precise, on_rows)
    # A Gram matrix's eigenvalues are all in error by a fixed part of the largest.
    squares = gram.scales.squares
    return (
        precise()
        if squares.max() > 1e7 * np.min(squares, where=squares > 0, initial=np.inf)
        else gram
    )


def minimize(
    term: DataTerm, penalty: PenaltyFunction, settings: Settings, state: Any = None
) -> Result:
    """Working sets go first where they can serve, and hand over to the splitting if they crawl."""
    rows = (term.on_rows() if working_set.serves(penalty) else None) or term
    if not (isinstance(rows, RowLoss) and working_set.suits(rows, penalty)):
        return splitting.minimize(term, penalty, settings, state)
    patience = _patience(term, rows, penalty)
    # After one handover, the next fit of a path is no easier.
    if patience == math.inf or not splitting.is_state(state):
        result = working_set.minimize(rows, penalty, settings, state, patience)
        is_far = not result.converged and result.relative_error > working_set.NEAR
        if not (is_far and patience < math.inf and result.n_iter < settings.max_iter):
            return result
        state = splitting.state_at(result.solution.coef, penalty)
        del result  # Its arrays are as large as the coefficients.
    return splitting.minimize(term, penalty, settings, state)


def _patience(term: DataTerm, rows: RowLoss, penalty: PenaltyFunction) -> float:
    """About a third of what the splitting would cost, in passes of coordinate descent."""
    if term is not rows:
        return _eigenbasis_cost(rows.rows) / _pass_cost(rows.rows) / 3
    # With other losses, or the lasso, the splitting is slower still.
    return 75.0 if rows.loss.is_squared and working_set.is_grouped(penalty) else math.inf


def _eigenbasis_cost(rows: Rows) -> float:
    """Rough nanoseconds, as is `_pass_cost`."""
    d = rows.design.n_features
    return rows.n_blocks * d**2 * (d / 4 + 100)


def _pass_cost(rows: Rows) -> float:
    return 2.5 * max(rows.design.matrix.size, 1) * math.ceil(rows.design.group_tasks / LANES)
