"""Which form of the loss, and which solver, serve a problem."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy import linalg, sparse

from polytask._data.rows import Rows
from polytask._data.training import TrainingData
from polytask._numerics.batched import add_diagonal
from polytask._numerics.caching import cached_property
from polytask._numerics.layout import LANES
from polytask._numerics.loop import Result, Settings
from polytask._numerics.losses import Loss
from polytask._numerics.merged_columns import MergedColumns
from polytask._penalized import splitting, working_set
from polytask._penalized.covariates import Covariates
from polytask._penalized.data_term import DataTerm
from polytask._penalized.least_squares import LeastSquares, LeastSquaresFactor
from polytask._penalized.quadratic import GramQuadratic
from polytask._penalized.row_loss import RowLoss
from polytask._typing import Array
from polytask.penalties._function import PenaltyFunction


def data_term(
    data: TrainingData,
    loss: Loss,
    covariates: Covariates,
    for_working_sets: bool = False,
    may_rotate: bool = False,
) -> DataTerm:
    """`for_working_sets` only saves work: every form serves every penalty.

    With `may_rotate`, the term serves only penalties that no rotation of the features changes.
    """
    problem, shifts = data.problem, data.shifts
    rows = problem.rows.labeled if problem.rows else None
    if rows and not (loss.is_squared and problem.is_tall):
        if may_rotate and sparse.issparse(rows.design.matrix) and not len(covariates):
            columns = MergedColumns.of(rows.design.matrix, keep=np.any(shifts, axis=0))
            if columns is not None:
                return _MergedRows(rows, loss, shifts, columns)
        is_wide = not sparse.issparse(rows.design.matrix) and _suits_row_space(rows)
        kind = _WideRows if may_rotate and is_wide and not len(covariates) else RowLoss
        return kind(rows, loss, shifts, covariates)

    def factor() -> LeastSquaresFactor:
        if rows:
            return LeastSquaresFactor.of_rows(rows, shifts)
        return LeastSquaresFactor.of_moments(problem.moments, problem.divisors, shifts)

    @cache
    def on_moments() -> DataTerm:
        return GramQuadratic(problem.moments, problem.divisors, shifts, factor).or_precise()

    if len(covariates):
        return LeastSquares(factor(), covariates)
    if for_working_sets and rows and _is_slow_to_decompose(rows):
        term = _RowsFirst(rows, loss, shifts)
        term.on_moments = on_moments
        if not term.scales.are_ill_conditioned:
            return term
    return on_moments()


class _RowsFirst(RowLoss):
    """Rows whose Gram matrices are formed only if working sets do not finish the fit."""

    on_moments: Callable[[], DataTerm]


class _MergedRows(RowLoss):
    """Rows with fewer columns than the problem has. `minimize` turns the result back."""

    def __init__(self, rows: Rows, loss: Loss, shifts: Array, columns: MergedColumns) -> None:
        design = replace(rows.design, matrix=columns.merge(rows.design.matrix))
        super().__init__(replace(rows, design=design), loss, columns.merge(shifts))
        self.to_features = columns.to_features


class _WideRows(RowLoss):
    """Dense rows, far fewer than the features. The coefficients lie in their span."""

    @cached_property
    def in_row_space(self) -> "_RowSpace":
        return _RowSpace(self)


class _RowSpace(RowLoss):
    """The rows' Cholesky factor stands in for them. It loses digits, and so serves rough fits."""

    def __init__(self, term: _WideRows) -> None:
        self._matrix = matrix = term.rows.design.matrix
        gram = matrix @ matrix.T
        add_diagonal(gram[None], 1e-10 * gram.diagonal().mean() or 1.0)
        self._factor = np.linalg.cholesky(gram)
        rows = replace(term.rows, design=replace(term.rows.design, matrix=self._factor))
        super().__init__(rows, term.loss, np.zeros((1, len(gram))))
        self.scales = term.scales  # The factor's columns differ in size, but need no remedy.

    def to_features(self, coef: Array) -> Array:
        weights = linalg.solve_triangular(self._factor.T, coef.T, check_finite=False)
        return weights.T @ self._matrix


def minimize(
    term: DataTerm, penalty: PenaltyFunction, settings: Settings, state: Any = None
) -> Result:
    """Working sets go first where they can, and hand over to the splitting if they are slow."""
    if isinstance(term, RowLoss) and working_set.suits(term, penalty):
        budget = _budget(term, penalty)
        # After one handover, the next fit of a path is no easier.
        if budget == math.inf or not isinstance(state, splitting.SplittingState):
            result = working_set.minimize(term, penalty, settings, state, budget)
            is_far = not result.converged and result.relative_error > working_set.SMALL_GAP
            if not (is_far and budget < math.inf and result.n_iter < settings.max_iter):
                return result
            state = splitting.state_at(result.solution.coef, penalty)
            del result  # Its arrays are as large as the coefficients.
    if isinstance(term, _RowsFirst):
        term = term.on_moments()
    if isinstance(term, _WideRows) and settings.rough and not term.scales.are_uneven:
        term = term.in_row_space
    result = splitting.minimize(term, penalty, settings, state)
    if isinstance(term, _MergedRows | _RowSpace):
        coef = term.to_features(result.solution.coef)
        return replace(result, solution=replace(result.solution, coef=coef))
    return result


def _budget(term: RowLoss, penalty: PenaltyFunction) -> float:
    """About a third of what the splitting would cost, in passes of coordinate descent."""
    if isinstance(term, _RowsFirst):
        return _eigenbasis_cost(term.rows) / _pass_cost(term.rows) / 3
    # With other losses, or the lasso, the splitting is slower still.
    return 75.0 if term.loss.is_squared and working_set.is_grouped(penalty) else math.inf


def _suits_row_space(rows: Rows) -> bool:
    """Past that many rows, their products take longer than the passes of a few fits."""
    design = rows.design
    return design.n_rows <= min(design.n_features / 2, 1000 * math.ceil(design.group_tasks / LANES))


def _is_slow_to_decompose(rows: Rows) -> bool:
    # A small problem is solved before the compiled kernels are even loaded.
    is_large = rows.design.n_features > 64
    return is_large and _eigenbasis_cost(rows) > max(3e7, 20 * _pass_cost(rows))


def _eigenbasis_cost(rows: Rows) -> float:
    """Rough nanoseconds, as is `_pass_cost`."""
    d = rows.design.n_features
    return rows.n_blocks * d**2 * (d / 4 + 100)


def _pass_cost(rows: Rows) -> float:
    return 2.5 * max(rows.design.matrix.size, 1) * math.ceil(rows.design.group_tasks / LANES)
