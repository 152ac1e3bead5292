"""One data set of a comparison: its splits, and the test of one model on one of them."""

import time
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning

from polytask._data.labels import read_targets
from polytask._data.table import read_task_ids
from polytask._dataset import Dataset
from polytask._estimators.protocol import final_estimator
from polytask._parameters import counted
from polytask._typing import Array
from polytask.metrics._formulas import Metric
from polytask.metrics._outcome import from_model, require_in_memory
from polytask.model_selection._folds import rows_by_position, take_rows
from polytask.model_selection._foreign import fit_foreign
from polytask.model_selection._jobs import Shared
from polytask.model_selection._kfold import (
    NEVER_HELD_OUT,
    Strata,
    TaskKFold,
    group_numbers,
    task_folds,
    too_few_units,
)
from polytask.model_selection._search import MultiTaskSearchCV, fit_search

LABELED, UNLABELED, VALIDATION, TEST = range(4)


@dataclass(frozen=True)
class Holdout:
    """How rows are used: by four shares, or else by a training size and a test set of the rest."""

    shares: tuple[float, ...] | None
    train_size: float
    by_task: bool = False

    def shares_of(self, n_labeled: int) -> Array:
        if self.shares is not None:
            return np.array(self.shares)
        train = self.train_size if self.train_size < 1 else self.train_size / n_labeled
        if train >= 1:
            raise ValueError(
                f"train_size={self.train_size} leaves none of {n_labeled} rows to test."
            )
        return np.array([train, 0.0, 0.0, 1 - train])


class Alternatives(BaseEstimator):
    """A search for each value of one parameter. The best cross-validated score decides."""

    def __init__(self, search: MultiTaskSearchCV, parameter: str, values: list[Any]) -> None:
        self.search = search
        self.parameter = parameter
        self.values = values


class Study(Shared):
    def __init__(self, data: Dataset, task_column: str | int | None, holdout: Holdout) -> None:
        require_in_memory("compare", data.X, data.y, data.groups)
        self.X, self.y, self.groups = rows_by_position(data.X, data.y, data.groups)
        self.task_column, self.holdout, self.targets = task_column, holdout, read_targets(self.y)
        self.has_label = self.targets.known.sum(axis=1) > 0
        self._ids = None if task_column is None else read_task_ids(self.X, task_column)
        if holdout.by_task:
            if self._ids is None:
                raise ValueError("holdout='tasks' needs the long layout: give a task_column.")
            self.groups = _whole_tasks(self._ids, self.groups)

    @property
    def has_like_tasks(self) -> bool:
        """Whether there are several tasks that could have the same coefficients, unlike classes."""
        if self._ids is not None:
            return bool((self._ids != self._ids[0]).any())
        return self.targets.values.shape[1] > 1

    def draw(self, seed: int) -> Array:
        """Every row's use."""
        shares, rng = self.holdout.shares_of(int(self.has_label.sum())), np.random.RandomState(seed)
        if self.holdout.by_task:
            return self._draw_tasks(shares, rng)
        strata, uses = Strata(self.targets, self._ids, self.groups), np.flatnonzero(shares)
        part = strata.partition(shares[uses], rng)
        use = np.where(part == NEVER_HELD_OUT, LABELED, uses[part])
        use[strata.units_to_keep(use != LABELED)] = LABELED
        if not np.isin(uses[uses != UNLABELED], use).all():
            raise ValueError(too_few_units("the split", (use != LABELED).sum(), self.groups))
        return use[strata.unit_of_row].astype(np.int8)

    def fit(self, model: Any, use: Array) -> tuple[Any, list[Warning]]:
        """The model, tuned and fitted without the test rows, and the warnings that are due."""
        if isinstance(model, Alternatives):
            fitted = []
            for value in model.values:
                search = clone(model.search).set_params(**{model.parameter: value})
                fitted.append(self.fit(search, use))
                fitted[-1][0].best_params_[model.parameter.rpartition("__")[2]] = value
            return max(fitted, key=lambda own: own[0].best_score_)
        tunes = isinstance(model, MultiTaskSearchCV)
        rows = np.flatnonzero(use != TEST if tunes else use == LABELED)
        X, y, use = take_rows(self.X, rows), take_rows(self.y, rows), use[rows]
        if not tunes:
            if isinstance(final_estimator(model), MultiTaskSearchCV):  # After a pipeline's steps.
                return clone(model).fit(X, y), []
            return fit_foreign(model, X, y, self.task_column), []
        search, groups, final_rows = clone(model), take_rows(self.groups, rows), None
        if (use == VALIDATION).any():
            final_rows = np.flatnonzero(use != VALIDATION)
            search.cv = [(final_rows, np.flatnonzero(use == VALIDATION))]
        elif self.holdout.by_task and isinstance(search.cv, Integral | TaskKFold):
            wanted: Any = getattr(search.cv, "n_splits", search.cv)
            cv = TaskKFold(min(wanted, len(np.unique(groups))), random_state=search.random_state)
            search.cv = task_folds(cv, self.targets.select(rows), None, groups)
        y = _hidden(y, use == UNLABELED)
        return search, fit_search(search, X, y, None, groups, final_rows)

    def _draw_tasks(self, shares: Array, rng: np.random.RandomState) -> Array:
        units = rng.permutation(np.unique(self.groups[self.has_label]))
        if shares[UNLABELED]:
            raise ValueError("With holdout='tasks', the unlabelled share in cv must be 0.")
        sizes = np.where(shares > 0, np.maximum((shares * len(units)).round(), 1), 0).astype(int)
        sizes[LABELED] += len(units) - sizes.sum()
        if sizes[LABELED] < 2:
            raise ValueError(
                f"holdout='tasks' leaves {counted(max(sizes[LABELED], 0), 'task')} to train on, "
                "and needs at least 2. Tasks that share a group count as one."
            )
        use = np.full(self.groups.max() + 1, LABELED, dtype=np.int8)
        use[units] = np.repeat(np.arange(len(shares)), sizes)
        return use[self.groups]


def fit_and_test(study: Study, model: Any, use: Array, metrics: list[Metric]) -> dict[str, Any]:
    """The record of one model on one split, in JSON's types."""
    start = time.perf_counter()
    model, notices = study.fit(model, use)
    seconds, test = time.perf_counter() - start, np.flatnonzero(use == TEST)
    X, y = take_rows(study.X, test), take_rows(study.y, test)
    outcome = from_model(model, X, y, None, study.task_column)
    params = getattr(model, "best_params_", {})
    return {
        "scores": {metric.name: outcome.overall(metric) for metric in metrics},
        "tasks": outcome.truth.tasks.tolist(),
        "task_scores": {metric.name: outcome.by_task(metric).tolist() for metric in metrics},
        "params": {name: _for_json(value) for name, value in params.items()},
        "converged": not any(isinstance(notice, ConvergenceWarning) for notice in notices),
        "notices": [str(n) for n in notices if not isinstance(n, ConvergenceWarning)],
        "n_train": int(study.has_label[use == LABELED].sum()),
        "n_test": int(study.has_label[test].sum()),
        "seconds": seconds,
    }


def _whole_tasks(ids: Array, groups: Any) -> Array:
    """A number for each row, the same within a task and within tasks that a group joins."""
    task = np.unique(ids, return_inverse=True)[1]
    if groups is None:
        return task
    group = task.max() + 1 + group_numbers(groups, len(task))
    links = sparse.coo_array((np.ones(len(task)), (task, group)), shape=(group.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][task]


def _hidden(y: Any, hide: Array) -> Any:
    if not hide.any():
        return y
    import pandas as pd  # A frame keeps the tasks' names.

    targets = read_targets(y)
    values = targets.values.astype(float if targets.values.dtype.kind == "f" else object)
    values[hide] = np.nan
    return pd.DataFrame(values, columns=targets.names, dtype=values.dtype)


def _for_json(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | float | str | None) else repr(value)
