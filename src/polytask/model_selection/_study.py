"""One data set of a comparison: its splits, and the trial of one model on one of them."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import indexable

from polytask._data.labels import read_targets
from polytask._data.table import read_task_ids
from polytask._dataset import Dataset
from polytask._typing import Array
from polytask.metrics._formulas import Metric
from polytask.metrics._outcome import from_model, require_in_memory
from polytask.model_selection._foreign import fit_foreign
from polytask.model_selection._jobs import Shared
from polytask.model_selection._kfold import too_few_units
from polytask.model_selection._partition import NEVER_HELD_OUT, Strata
from polytask.model_selection._row_folds import RowFolds, rows_by_position, take_rows
from polytask.model_selection._search import MultiTaskSearchCV

LABELED, UNLABELED, VALIDATION, TEST = range(4)


@dataclass(frozen=True)
class Protocol:
    """How rows are used: by four shares, or else by a training size and a test set of the rest."""

    shares: tuple[float, ...] | None
    train_size: float

    def shares_of(self, n_labeled: int) -> Array:
        if self.shares is not None:
            return np.array(self.shares)
        train = self.train_size if self.train_size < 1 else self.train_size / n_labeled
        if train >= 1:
            raise ValueError(
                f"train_size={self.train_size} leaves none of {n_labeled} rows to test."
            )
        return np.array([train, 0.0, 0.0, 1 - train])


class Study(Shared):
    def __init__(self, data: Dataset) -> None:
        require_in_memory("compare", data.X, data.y, data.groups)
        self.X, self.y, self.groups = (
            None if a is None else rows_by_position(a)
            for a in indexable(data.X, data.y, data.groups)
        )
        self.task_column = data.task_column
        self.has_label = read_targets(self.y).known.sum(axis=1) > 0

    def draw(self, protocol: Protocol, seeds: Array) -> list[Array]:
        """For each seed, every row's use."""
        targets = read_targets(self.y)
        ids = None if self.task_column is None else read_task_ids(self.X, self.task_column)
        strata = Strata(targets, ids, self.groups)
        shares = protocol.shares_of(int(self.has_label.sum()))
        uses, drawn = np.flatnonzero(shares), []
        for seed in seeds:
            part = strata.partition(shares[uses], np.random.RandomState(seed))
            use = np.where(part == NEVER_HELD_OUT, LABELED, uses[part])
            use[strata.units_to_keep(use != LABELED)] = LABELED
            if not np.isin(uses[uses != UNLABELED], use).all():
                raise ValueError(too_few_units("the split", (use != LABELED).sum(), self.groups))
            drawn.append(use[strata.unit_of_row].astype(np.int8))
        return drawn

    def fit(self, model: Any, use: Array) -> tuple[Any, list[Warning]]:
        """The model, tuned and fitted without the test rows, and the warnings that are due."""
        tunes = isinstance(model, MultiTaskSearchCV)
        rows = np.flatnonzero(use != TEST if tunes else use == LABELED)
        X, y, use = take_rows(self.X, rows), take_rows(self.y, rows), use[rows]
        if not tunes:
            return fit_foreign(model, X, y, self.task_column), []
        search, validates = clone(model), use == VALIDATION
        if validates.any():
            search.cv = [(np.flatnonzero(~validates), np.flatnonzero(validates))]
        folds = search._folds(X, _hidden(y, use == UNLABELED), None, take_rows(self.groups, rows))
        if validates.any():
            assert isinstance(folds, RowFolds)
            folds.final_rows = np.flatnonzero(~validates)
        return search, search._search(folds)


def try_model(study: Study, model: Any, use: Array, metrics: list[Metric]) -> dict[str, Any]:
    """The record of one trial, in JSON's types."""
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
