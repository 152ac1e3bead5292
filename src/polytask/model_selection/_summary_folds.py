"""Folds of Dask input: one pass gives each fold's sums, and candidates never see a row."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from polytask._data.table import task_positions
from polytask._data.training import TrainingData
from polytask._estimators.base import TaskEstimator
from polytask._summary.blocks import by_owner
from polytask._summary.reading import Recipe
from polytask._summary.summary import read_sums
from polytask._summary.sums import Sums, column_difference
from polytask._summary.training import error_measure
from polytask.model_selection._candidates import Candidate, configured
from polytask.model_selection._folds import Folds, Judge
from polytask.model_selection._kfold import TaskKFold


class SummaryFolds(Folds):
    def __init__(self, subsets: Sequence[Sums]) -> None:
        """From the sums of each fold's rows, then those of the rows that are never held out."""
        super().__init__()
        *self._held_out, self._kept = subsets
        self.n_splits = len(self._held_out)
        labeled = [_labeled_owners(sums) for sums in subsets]
        for fold, sums in enumerate(self._held_out):
            # A task whose labels are all in one fold stays in training, and is not scored.
            stranded = labeled[fold].difference(*labeled[:fold], *labeled[fold + 1 :])
            if stranded:
                self._kept += replace(sums.with_labels_of(stranded), n_rows=0, unlabeled=())
                self._held_out[fold] = sums.with_labels_of(labeled[fold] - stranded)
        if any(labeled) and not any(map(_labeled_owners, self._held_out)):
            raise ValueError(
                "No labelled row can be held out while every task keeps a label to train on. "
                "If each task is one group, leave the groups out."
            )

    @classmethod
    def read(
        cls, search: Any, candidates: Sequence[Candidate], X: Any, y: Any, weight: Any, groups: Any
    ) -> "SummaryFolds":
        """Everything that can be refused is refused before the pass."""
        from polytask._dask.folds import summarize_folds

        if not isinstance(search.estimator, TaskEstimator):
            raise ValueError(
                "On Dask input the estimator cannot be a Pipeline, whose steps would need a pass "
                "for each fold. Transform X beforehand, or use standardize=True."
            )
        if search.scoring not in (None, "mse"):
            raise ValueError(
                f"scoring={search.scoring!r} needs the held-out rows, but Dask input gives only "
                "sums over them. Use scoring='mse', or search on rows in memory."
            )
        n_splits, seed = _fold_settings(search.cv, search.random_state)
        settings = {id(candidate.setting): candidate.setting for candidate in candidates}
        models = [configured(search.estimator, setting) for setting in settings.values()]
        for model in models:
            model._check_parameters()
        recipe = max(
            (model._summary_recipe(X) for model in models), key=lambda recipe: recipe.by_class
        )
        return cls(summarize_folds(recipe, X, y, weight, groups, n_splits, seed))

    def training(self, model: Any, fold: int | None) -> TrainingData:
        self._kept.require_task_column(model.task_column)
        others = (sums for i, sums in enumerate(self._held_out) if i != fold)
        return model._read_sums(reduce(operator.add, others, self._kept))

    def judge(self, model: Any, fold: int) -> Judge:
        error = error_measure(self._held_out[fold], model._coding, model.tasks_)
        return lambda: (-error(model.coef_, model.intercept_), None)


def squared_error(model: TaskEstimator, X: Any, y: Any, sample_weight: Any) -> float:
    """The error that such a search minimises, on other rows: in memory, or Dask's."""
    recipe = Recipe(model._columns.task_position, is_classifier(model))
    sums = read_sums(recipe, X, y, sample_weight)
    if sums.columns != model._columns:
        difference = column_difference(sums.columns, model._columns)
        raise ValueError(f"X must have the columns that fit saw; {difference}.")
    n_columns, expected = len(sums.labels.names), len(model.tasks_) if model._coding.wide else 1
    if n_columns != expected:
        raise ValueError(f"y has {n_columns} columns, but the model predicts {expected}.")
    # These two refuse labels and tasks that the model does not know.
    model._coding.encode(sums.labels.as_targets())
    if sums.is_long:
        task_positions(sums.owners, model.tasks_, "X")
    return error_measure(sums, model._coding, model.tasks_)(model.coef_, model.intercept_)


def _labeled_owners(sums: Sums) -> set[Any]:
    return {owner for blocks in sums.labeled.values() for owner in by_owner(blocks)}


def _fold_settings(cv: Any, random_state: Any) -> tuple[int, int]:
    if isinstance(cv, TaskKFold):
        cv, random_state = cv.n_splits, cv.random_state
    if not isinstance(cv, Integral) or cv < 2:
        raise ValueError(
            "On Dask input each partition assigns its own rows to folds, so cv must be a number "
            f"of at least 2, or a TaskKFold; got {cv!r}."
        )
    return int(cv), int(check_random_state(random_state).randint(np.iinfo(np.int32).max))
