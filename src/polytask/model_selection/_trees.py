"""Boosted trees as a baseline: what a user would otherwise try first."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import logit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier

from polytask._data.containers import as_table
from polytask._data.encoding import MANY_LEVELS
from polytask._data.table import Table, read_like, task_positions
from polytask._estimators.hierarchical_inputs import log_exposure
from polytask._estimators.protocol import final_estimator
from polytask._typing import Array
from polytask.model_selection._baselines import parameters_of, table_of
from polytask.model_selection._steps import with_last_step

_SETTINGS = {"num_leaves": 15, "min_data_in_leaf": 5, "lambda_l2": 2, "max_bin": 63}
# LightGBM's defaults keep a level of few rows out of every split, and tasks have few rows.
_SETTINGS |= {"min_data_per_group": 3, "cat_smooth": 1, "max_cat_threshold": 128}
_SETTINGS |= {"num_threads": 1, "force_col_wise": True, "verbose": -1}
_MOST_ROUNDS, _PATIENCE, _MOST_COLUMNS = 400, 15, 300


def trees_for(model: Any) -> Any:
    """With the model's earlier steps, task, groupings and loss."""
    own = parameters_of(final_estimator(model))
    kind = _TreeClassifier if is_classifier(model) else _TreeRegressor
    roles = (own.get(name) for name in ("task_column", "group_columns", "exposure_column"))
    return with_last_step(model, kind(*roles, own.get("loss") == "poisson"))


@dataclass(eq=False, repr=False)
class _TreeBaseline(BaseEstimator):
    """The task and the groupings are categories. A fifth of the rows choose the number of trees."""

    task_column: Any
    group_columns: Any
    exposure_column: Any
    counts: bool

    def _boost(self, X: Any, y: Array, start: float, **settings: Any) -> Self:
        import lightgbm

        table = table_of(X, self.get_params() | {"max_levels": MANY_LEVELS, "feature_names": None})
        self.columns_, self.start_ = table.columns, start
        self.levels_ = [np.unique(labels) for labels in _labels(table)]
        X, offset = self._matrix(table)
        self.start_ -= np.log(np.exp(offset).mean())
        settings |= _SETTINGS | {"feature_fraction": min(1, max(_MOST_COLUMNS / X.shape[1], 0.02))}
        start_of_rows = (self.start_ + offset).clip(-30) if "num_class" not in settings else None
        groupings = list(range(len(self.levels_)))
        rows = lightgbm.Dataset(
            X, y, init_score=start_of_rows, categorical_feature=groupings, params=settings
        )
        order = np.random.default_rng(0).permutation(len(y))
        test, train = (rows.subset(sorted(at)) for at in np.split(order, [max(len(y) // 5, 1)]))
        stop: Any = [lightgbm.early_stopping(_PATIENCE, verbose=False)]
        rounds = lightgbm.train(
            settings, train, _MOST_ROUNDS, [test], callbacks=stop
        ).best_iteration
        self.booster_ = lightgbm.train(settings, rows, rounds)
        return self

    def _scores(self, X: Any) -> Array:
        X, offset = self._matrix(read_like(as_table(X), self.columns_))
        added: Any = self.booster_.predict(X, raw_score=True, num_threads=1)
        return added if added.ndim > 1 else added + self.start_ + offset

    def _matrix(self, table: Table) -> tuple[Any, Array]:
        pairs = zip(_labels(table), self.levels_, strict=True)
        parts: Any = [task_positions(*pair, None)[:, None] for pair in pairs]
        amounts = [own for own in table.aside.values() if own.dtype == float]
        offset = log_exposure(amounts[0]) if amounts else np.zeros(table.features.shape[0])
        if sparse.issparse(table.features):
            return sparse.csr_matrix(sparse.hstack([*parts, table.features])), offset
        return np.hstack([*parts, table.features]), offset


def _labels(table: Table) -> list[Array]:
    groupings = [own.astype(str) for own in table.aside.values() if own.dtype != float]
    return groupings if table.task_ids is None else [table.task_ids, *groupings]


class _TreeRegressor(RegressorMixin, _TreeBaseline):
    def fit(self, X: Any, y: Array) -> Self:
        if self.counts:
            return self._boost(X, y, np.log(y.mean() + 1e-9), objective="poisson")
        self.units_ = y.mean(), y.std() or 1.0  # LightGBM holds y in single precision.
        return self._boost(X, (y - self.units_[0]) / self.units_[1], 0.0, objective="l2")

    def predict(self, X: Any) -> Array:
        scores = self._scores(X)
        return np.exp(scores) if self.counts else self.units_[0] + self.units_[1] * scores


class _TreeClassifier(ClassifierMixin, _TreeBaseline):
    def fit(self, X: Any, y: Array) -> Self:
        self.classes_, y = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2:
            return self._boost(X, y, 0.0, objective="multiclass", num_class=len(self.classes_))
        return self._boost(X, y, logit(np.clip(y.mean(), 1e-9, 1 - 1e-9)), objective="binary")

    def predict_proba(self, X: Any) -> Array:
        scores = self._scores(X)
        scores = scores if scores.ndim > 1 else np.c_[0 * scores, scores][:, : len(self.classes_)]
        return softmax(scores, axis=1)

    def predict(self, X: Any) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
