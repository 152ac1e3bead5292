"""Where a task's own slopes would spell out its rows, it gets typical or rounded ones.

A task of one row would point along that row. For the others, see `_data/concealment.py`.
"""

from dataclasses import dataclass, replace

import numpy as np

from polytask._data.concealment import Concealment
from polytask._data.rarity import FEWEST_SETTING
from polytask._data.training import TrainingData
from polytask._numerics.caching import cached_property
from polytask._numerics.loop import Solution
from polytask._state import FEWEST_ROWS
from polytask._typing import Array

_STEP = 0.25  # Of a slope's standard deviation over the tasks.


@dataclass(frozen=True, eq=False)
class OwnSlopes:
    """Of the solved tasks."""

    data: TrainingData
    is_lone: Array
    is_rounded: Array
    hidden_rows: Array  # As in `Concealment`.

    @classmethod
    def of(cls, data: TrainingData) -> "OwnSlopes | None":
        """None if all may stay as they are."""
        problem, found = data.problem, data.concealment
        n_tasks, d = problem.shape
        # With a free intercept, a task of one row learns no slopes.
        is_pooled = bool(data.pooling and np.any(data.pooling.weight))
        if not (is_pooled or found) or not data.solved.any() or len(data.covariates) == d:
            return None
        if problem.rows is None:
            varies = np.einsum("tii->ti", problem.observed_moments.xx).any(axis=1)
            sizes = np.where(varies, np.rint(problem.task_rows).clip(2), 1)
        else:
            sizes = problem.observed.design.sizes  # type: ignore[union-attr]
        is_lone = (sizes == 1) & (is_pooled or not problem.fit_intercept)
        if not found:
            return (
                cls(data, is_lone, **vars(Concealment.none(n_tasks, d))) if is_lone.any() else None
            )
        found = found.take(data.solved)
        is_small = sizes < min(d - len(data.covariates) + 1, FEWEST_ROWS)
        is_rounded = (found.is_rounded | is_small) & (sizes > 1)
        is_changed = (is_lone | is_rounded).any()
        return cls(data, is_lone, is_rounded, found.hidden_rows) if is_changed else None

    @classmethod
    def of_fold(cls, data: TrainingData) -> "OwnSlopes | None":
        """Only the hidden slopes. A fold's tasks are smaller than the fit's will be."""
        if not data.concealment or not data.solved.any():
            return None
        rows = data.concealment.hidden_rows[data.solved]
        has_hidden = rows.max(axis=1) >= 0
        return cls(data, np.zeros_like(has_hidden), has_hidden, rows) if has_hidden.any() else None

    def in_solution(self, solution: Solution) -> Solution:
        if "parts" not in solution.extras:
            return replace(solution, coef=self.concealed(solution.coef))
        shared, outlier = solution.extras["parts"]
        parts = np.array([self.concealed(shared), self.concealed(outlier, is_shared=False)])
        coef = solution.coef - (shared + outlier) + parts.sum(axis=0)
        coef = np.where((self.is_lone | self.is_rounded)[:, None], coef, solution.coef)
        return replace(solution, coef=coef, extras=solution.extras | {"parts": parts})

    def concealed(self, coef: Array, is_shared: bool = True) -> Array:
        """It may lack the covariates' columns. What only outliers have is typically 0."""
        coef, targets, rows = coef.copy(), self.data.problem.task_targets, self.hidden_rows
        if coef.shape[1] != rows.shape[1]:
            rows = np.delete(rows, self.data.covariates, axis=1)
        for target in np.unique(targets[self.is_lone | self.is_rounded]):
            at = targets == target
            own, is_lone = coef[at], self.is_lone[at, None]
            is_hidden = (rows[at] >= 0) | is_lone
            # A mean that took in too few hidden rows would give their slopes back.
            is_crowd = rows[at].clip(0).sum(axis=0, where=~is_lone) >= FEWEST_SETTING
            counts = ~is_lone & (is_crowd | ~is_hidden)
            typical = own.mean(axis=0, where=counts | ~counts.any(axis=0))
            own = np.where(is_hidden, typical * is_shared, own)
            steps = _STEP * own.std(axis=0)
            is_rounded = self.is_rounded[at, None] & ~is_hidden & (steps > 0)
            coef[at] = np.where(is_rounded, np.rint(own / (steps + (steps == 0))) * steps, own)
        return coef

    @cached_property
    def centres(self) -> Array:
        """In the user's units, the point of each task at which its score is to stay."""
        data, problem = self.data, self.data.problem
        centres = data.origin + data.scale * problem.observed.x_mean
        if data.pooling:  # A lone row's own slopes have fitted its noise.
            overall = np.atleast_2d(data.pooling.x_mean)[problem.task_targets]
            centres = np.where(self.is_lone[:, None], overall, centres)
        return data.for_all_tasks(centres)
