"""Where a task's own slopes would spell out its rows, it gets typical or rounded ones.

A task of one row would point along that row. For the others, see `_data/concealment.py`.
"""

from dataclasses import dataclass, replace

import numpy as np

from polytask._data.concealment import NOT_HIDDEN, Concealment
from polytask._data.rarity import FEWEST_SETTING
from polytask._data.training import TrainingData
from polytask._numerics.caching import cached_property
from polytask._numerics.loop import Solution
from polytask._state import FEWEST_ROWS
from polytask._typing import Array

_STEP = 0.25  # Of a slope's typical size; see `_steps`.


@dataclass(frozen=True, eq=False)
class OwnSlopes:
    """Of the solved tasks."""

    data: TrainingData
    is_lone: Array
    is_rounded: Array
    hidden_rows: Array  # As in `Concealment`.

    @classmethod
    def of(cls, data: TrainingData, is_fold: bool = False) -> "OwnSlopes | None":
        """None if all may stay as they are. A fold changes only the tasks with hidden slopes."""
        n_tasks, d = data.problem.shape
        n_shrunk = d - len(data.covariates)
        if not (n_shrunk and data.solved.any()):
            return None
        found = data.concealment
        found = found.take(data.solved) if found else Concealment.none(n_tasks, d)
        if is_fold:
            is_lone, is_rounded = np.zeros(n_tasks, dtype=bool), found.is_listed
        else:
            is_small = (found.sizes > 1) & (found.sizes < min(n_shrunk + 1, FEWEST_ROWS))
            is_lone, is_rounded = _lone_tasks(data), found.is_rounded | is_small
        is_changed = (is_lone | is_rounded).any()
        return cls(data, is_lone, is_rounded, found.hidden_rows) if is_changed else None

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
        coef, targets = coef.copy(), self.data.problem.task_targets
        columns = np.arange(self.hidden_rows.shape[1])
        if coef.shape[1] < len(columns):
            columns = np.delete(columns, self.data.covariates)
        for target in np.unique(targets[self.is_lone | self.is_rounded]):
            tasks = np.flatnonzero(targets == target)
            rows, is_lone = self.hidden_rows[tasks][:, columns], self.is_lone[tasks, None]
            own, is_hidden = coef[tasks], (rows != NOT_HIDDEN) | is_lone
            np.copyto(own, _typical(own, rows, is_lone) if is_shared else 0.0, where=is_hidden)
            steps = self._steps(own, columns)
            is_rounded = self.is_rounded[tasks, None] & ~is_hidden & (steps > 0)
            steps[steps == 0] = 1
            coef[tasks] = np.where(is_rounded, np.rint(own / steps) * steps, own)
        return coef

    def _steps(self, coef: Array, columns: Array) -> Array:
        """From the slopes' spread over a target's tasks or, with no sites, over its features."""
        if self.data.problem.is_long:
            return _STEP * coef.std(axis=0)
        is_shrunk = ~np.isin(columns, self.data.covariates)
        deviations = self._deviations[columns] * is_shrunk
        standardized = coef[0] * deviations
        size = np.linalg.norm(standardized) / np.sqrt(np.count_nonzero(standardized) or 1)
        return _STEP * size / np.where(deviations > 0, deviations, np.inf)

    @cached_property
    def _deviations(self) -> Array:
        return np.sqrt(self.data.problem.observed.variances)

    @cached_property
    def centres(self) -> Array:
        """In the user's units, the point of each task at which its score is to stay."""
        data, problem = self.data, self.data.problem
        centres = np.broadcast_to(data.origin + data.scale * problem.observed.x_mean, problem.shape)
        if data.pooling:  # A lone row's own slopes have fitted its noise.
            overall = np.atleast_2d(data.pooling.x_mean)[problem.task_targets]
            centres = np.where(self.is_lone[:, None], overall, centres)
        return data.for_all_tasks(centres)


def _lone_tasks(data: TrainingData) -> Array:
    """Those of one row that learn slopes, which a free intercept would prevent."""
    problem, is_pooled = data.problem, data.pooling and np.any(data.pooling.weight)
    if not (is_pooled or (problem.is_long and data.concealment and not problem.fit_intercept)):
        return np.zeros(problem.shape[0], dtype=bool)
    if problem.rows is None:
        return ~np.einsum("tii->ti", problem.observed_moments.xx).any(axis=1)
    return problem.observed.design.sizes == 1  # type: ignore[union-attr]


def _typical(coef: Array, hidden_rows: Array, is_lone: Array) -> Array:
    """The mean over one target's tasks, without the hidden slopes that it would give back."""
    if is_lone.all():
        return coef.mean(axis=0)
    is_crowd = hidden_rows.clip(0).sum(axis=0, where=~is_lone) >= FEWEST_SETTING
    is_counted = ~is_lone & (is_crowd | (hidden_rows == NOT_HIDDEN))
    return coef.sum(axis=0, where=is_counted) / is_counted.sum(axis=0).clip(1)
