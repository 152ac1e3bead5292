"""How every fitted model reads new rows and scores them."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from polytask._data.containers import as_table, by_name, column_names
from polytask._data.dask import is_dask
from polytask._data.labels import Coding
from polytask._data.schema import Schema
from polytask._data.summary.errors import error_measure, sums_to_score
from polytask._data.table import Columns, Table, read_like, task_positions
from polytask._errors import InputError
from polytask._estimators.protocol import NewRows
from polytask._numerics.batched import row_dots
from polytask._typing import Array, Matrix


class Predictor(BaseEstimator):
    """A linear model for each task, unless a subclass replaces `_task_scores`."""

    coef_: Array
    intercept_: Array
    tasks_: Array
    views_: dict[Any, Array]
    _columns: Columns
    _coding: Coding

    @property
    def feature_importances_(self) -> Array:
        """For each column of X, the sum of its absolute coefficients over the tasks.

        A text column has the sum over its categories. Unlike `coef_` it has an entry for the task
        column. That entry is the largest, so that scikit-learn's feature selectors keep the column.
        """
        columns = self._columns
        positions = columns.feature_positions  # Interactions come after these.
        sums = np.bincount(positions, self._feature_weights()[: len(positions)], columns.count)
        # Not far above the rest, which would move a selector's "mean" threshold.
        largest = sums.max() * (1 + 1e-6) or 1.0
        return np.where(np.isin(np.arange(columns.count), columns.sources), sums, largest)

    def _feature_weights(self) -> Array:
        return np.abs(self.coef_).sum(axis=0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def _schema(self) -> Schema:
        return Schema(self._columns, self._coding, self.tasks_, self.views_)

    def _task_scores(self, features: Matrix, tasks: Array | None) -> Array:
        """n x T scores or, given each row's task position (negative if unseen), n x 1."""
        if tasks is None:
            return features @ self.coef_.T + self.intercept_
        coef, intercept = self._linear_models(tasks)
        return (own_task_products(features, coef, tasks) + intercept[tasks])[:, None]

    def _site_scores(self, features: Matrix, sites: Array | None) -> Array:
        """n x k scores, given each row's position among the sites (−1 if unseen)."""
        k = len(self._schema.targets)
        if sites is None or k == 1:
            return self._task_scores(features, sites)
        return np.hstack([self._task_scores(features, k * sites + j) for j in range(k)])

    def _calibrated_scores(self, scores: Array) -> Array:
        return scores

    def _accepts_unseen(self) -> bool:
        return getattr(self, "unseen", "error") == "mean"

    def _mean_model(self) -> tuple[Array, Any]:
        """For a site that was not in training: the coefficients and intercept of each target."""
        return self._site_means(self.coef_), self._site_means(self.intercept_)

    def _site_means(self, by_task: Array) -> Array:
        return by_task.reshape(-1, len(self._schema.targets), *by_task.shape[1:]).mean(axis=0)

    def _with_site_means(self, by_task: Array) -> Array:
        """Values that the negative positions of an unseen site index too."""
        return np.concatenate([by_task, self._site_means(by_task)])

    def _read_new(self, X: Any) -> Table:
        check_is_fitted(self)
        if is_dask(X):
            raise InputError("This needs the rows in memory: pass X.compute(), or a part of it.")
        table = as_table(X)
        if hasattr(self, "feature_names_in_") and column_names(table):
            return read_like(by_name(table, self.feature_names_in_), self._columns)
        validate_data(self, table, reset=False, skip_check_array=True)
        return read_like(table, self._columns)

    def _scores(self, X: Any) -> tuple[Array, Array | None]:
        """n x k scores and, in the long layout, each row's position among the sites."""
        rows = self._new_rows(X)
        return rows.scores(), rows.tasks

    def _task_positions(self, ids: Array) -> Array:
        remedy = ' With `unseen="mean"`, a new task is scored by the mean model.'
        where = None if self._accepts_unseen() else "X"
        sites: Any = self._schema.sites
        return task_positions(ids, sites, where, remedy if hasattr(self, "unseen") else "")

    def _linear_models(self, tasks: Array) -> tuple[Array, Array]:
        """Coefficients and intercepts that these positions index, the negative ones included."""
        if not (tasks < 0).any():
            return self.coef_, self.intercept_
        coef, intercept = self._mean_model()
        return np.vstack([self.coef_, coef]), np.append(self.intercept_, intercept)

    def _squared_error(self, X: Any, y: Any, sample_weight: Any, scoring: str) -> float:
        schema, tasks, sites = self._schema, np.arange(len(self.tasks_)), None
        sums = sums_to_score(schema, X, y, sample_weight)
        if schema.is_long:
            sites, k = sums.sites, len(schema.targets)
            tasks = (k * self._task_positions(sites)[:, None] + np.arange(k)).ravel()
        coef, intercept = self._linear_models(tasks)
        return error_measure(sums, schema, sites, scoring)(coef[tasks], intercept[tasks])

    def _new_rows(self, X: Any) -> NewRows:
        table = X if isinstance(X, Table) else self._read_new(X)
        tasks = None if table.task_ids is None else self._task_positions(table.task_ids)
        return NewRows(
            table,
            tasks,
            lambda: self._calibrated_scores(self._site_scores(table.features, tasks)),
            partial(self._row_thresholds, tasks),
        )

    def _row_thresholds(self, tasks: Array | None) -> Array | float:
        return 0.0


def own_task_products(features: Matrix, coef: Array, tasks: Array) -> Array:
    """Each row times the coefficients of its own task."""
    if isinstance(features, np.ndarray):
        return row_dots(features, coef[tasks])
    rows = np.repeat(np.arange(len(tasks)), np.diff(features.indptr))
    products = features.data * coef[tasks[rows], features.indices]
    return np.bincount(rows, products, minlength=len(tasks))
