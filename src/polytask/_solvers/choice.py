"""Which form of the loss, and which solver, serve a problem."""

from functools import cache, partial
from typing import Any

import numpy as np

from polytask._data.training import TrainingData
from polytask._losses import Loss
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
    gram = GramQuadratic(problem.moments, problem.divisors, data.shifts, precise)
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
    solver = working_set if working_set.suits(term, penalty) else splitting
    return solver.minimize(term, penalty, settings, state)
