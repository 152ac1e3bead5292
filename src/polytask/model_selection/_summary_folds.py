"""Folds of Dask input: one pass gives each fold's sums, and candidates never see a row."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from polytask._data.training import TrainingData
from polytask._estimators.base import TaskEstimator
from polytask._estimators.protocol import schema_of, steps_of
from polytask._summary.errors import error_measure
from polytask._summary.folds import FoldSums
from polytask.model_selection._candidates import Candidate, configured
from polytask.model_selection._folds import Folds, Judge
from polytask.model_selection._kfold import TaskKFold


class SummaryFolds(Folds):
    def __init__(self, sums: FoldSums) -> None:
        super().__init__()
        self._sums, self.n_splits = sums, len(sums.held_out)

    @classmethod
    def read(
        cls, search: Any, candidates: Sequence[Candidate], X: Any, y: Any, weight: Any, groups: Any
    ) -> "SummaryFolds":
        """Everything that can be refused is refused before the pass."""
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
        return cls(FoldSums(recipe, X, y, weight, groups, n_splits, seed))

    def training(self, model: Any, fold: int | None) -> TrainingData:
        return model._read_sums(self._sums.training(fold))

    def judge(self, model: Any, fold: int) -> Judge:
        error = error_measure(self._sums.held_out[fold], schema_of(model))
        return lambda: (-error(model.coef_, model.intercept_), None)


def squared_error(model: TaskEstimator, X: Any, y: Any, sample_weight: Any) -> float:
    """The error that such a search minimises, on other rows: in memory, or Dask's."""
    return steps_of(model).squared_error(X, y, sample_weight)


def _fold_settings(cv: Any, random_state: Any) -> tuple[int, int]:
    if isinstance(cv, TaskKFold):
        cv, random_state = cv.n_splits, cv.random_state
    if not isinstance(cv, Integral) or cv < 2:
        raise ValueError(
            "On Dask input each partition assigns its own rows to folds, so cv must be a number "
            f"of at least 2, or a TaskKFold; got {cv!r}."
        )
    return int(cv), int(check_random_state(random_state).randint(np.iinfo(np.int32).max))
