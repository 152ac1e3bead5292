"""The options that fit the convex models for studies of several sites."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polytask._data.training import TrainingData
from polytask._estimators.base import TaskEstimator
from polytask._parameters import check_choice, check_number
from polytask._state import stored


@stored(optional=("pool_intercepts_", "pooling"), pooling="_pooling")
@dataclass(kw_only=True, eq=False, repr=False)
class SiteOptions(TaskEstimator):
    """For any model with an intercept a task."""

    pool_intercepts: bool | float | None = None
    unseen: str = "error"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not isinstance(self.pool_intercepts, bool | np.bool_ | None):
            check_number("pool_intercepts", self.pool_intercepts, zero=True)
        check_choice("unseen", self.unseen, ("error", "mean"))

    def __polytask_without_data__(self) -> dict[str, Any]:
        if not (pooling := getattr(self, "_pooling", None)) or not self._columns.rare:
            return {}
        is_rare = np.isin(range(len(self.feature_names_)), self._columns.rare)
        x_mean = np.where(is_rare, self._columns.means, pooling.x_mean)
        return {"_pooling": replace(pooling, x_mean=x_mean)}

    def _describe_data(self, data: TrainingData) -> None:
        super()._describe_data(data)
        self._pooling = data.pooling
        self.pool_intercepts_ = data.pooling.weight if data.pooling else 0.0


@dataclass(kw_only=True, eq=False, repr=False)
class StudyOptions(SiteOptions):
    """For AGILE, whose rows all count alike."""

    covariates: Any = None


@dataclass(kw_only=True, eq=False, repr=False)
class MeanLossOptions(StudyOptions):
    """For the models that divide each task's loss by a total weight."""

    task_weight: str | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.task_weight is not None:
            check_choice("task_weight", self.task_weight, ("equal", "rows"))
