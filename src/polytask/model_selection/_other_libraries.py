"""Fitting other libraries' estimators, which know neither unknown labels nor task columns."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from polytask._data.containers import as_table, take_rows
from polytask._data.labels import read_targets
from polytask._data.table import read_task_ids, task_positions
from polytask._typing import Array


def fit_other(model: Any, X: Any, y: Any, task_column: str | int | None) -> Any:
    """Fit a copy to the labelled rows, task by task if it cannot take y as it is."""
    model, targets = clone(model), read_targets(y)
    if task_column is not None and not _handles(model, task_column):
        model = _with_indicators(model, task_column)
    rows = np.flatnonzero(targets.known.any(axis=1))
    X, targets = take_rows(X, rows), targets.select(rows)
    if targets.values.shape[1] == 1:
        return model.fit(X, _plain(targets.values[:, 0]))
    whole = targets.known.all() and get_tags(model).target_tags.multi_output
    if whole and (not is_classifier(model) or set(targets.values.ravel().tolist()) <= {0, 1}):
        return model.fit(X, _plain(targets.values))
    return _TaskByTask(model).fit(X, targets.values)


def _handles(model: Any, task_column: str | int) -> bool:
    """Whether the model needs no indicators: it has its own use for the ids, or reads no column."""
    for part in (model, *model.get_params().values()):
        if hasattr(part, "predict") and getattr(part, "task_column", None) is not None:
            return True
        for _, _, columns in part.transformers if isinstance(part, ColumnTransformer) else ():
            if task_column in np.array(columns, dtype=object, ndmin=1).tolist():
                return True
    return isinstance(model, DummyClassifier | DummyRegressor)


def _with_indicators(model: Any, task_column: str | int) -> Pipeline:
    """They come first, or else after the last step that needs every feature to be in a view."""
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    at = max((i + 1 for i, step in enumerate(steps[:-1]) if hasattr(step, "views")), default=0)
    rest = model[at:] if at else model
    # The column will be gone, so an encoder must not look for it.
    rest.set_params(**{n: None for n in rest.get_params() if n.endswith("__task_column")})
    return make_pipeline(*steps[:at], _TaskIndicators(task_column), rest)


class _TaskIndicators(TransformerMixin, BaseEstimator):
    """A 0/1 column for each task, in place of the ids. The other columns keep name and position."""

    def __init__(self, task_column: str | int) -> None:
        self.task_column = task_column

    def fit(self, X: Any, y: Any = None) -> Self:
        self.tasks_ = np.unique(np.asarray(read_task_ids(X, self.task_column)))
        return self

    def transform(self, X: Any) -> Any:
        X = as_table(X)
        task = task_positions(read_task_ids(X, self.task_column), self.tasks_, None)
        rows, shape = np.flatnonzero(task >= 0), (len(task), len(self.tasks_))
        ones = sparse.csr_array((np.ones(len(rows)), (rows, task[rows])), shape)
        count, at = X.shape[1], self.task_column
        at = list(X.columns).index(at) if isinstance(at, str) else at % count
        order = np.r_[:at, count, at + 1 : count, count + 1 : count + len(self.tasks_)]
        if sparse.issparse(X):
            # A csr_matrix narrows its indices to 32 bits, which scikit-learn's solvers need.
            joined = sparse.hstack([X, ones], format="csr")[:, order]
            return sparse.csr_matrix((joined.data, joined.indices, joined.indptr), joined.shape)
        if isinstance(X, np.ndarray):
            return np.hstack([X, ones.toarray()])[:, order]
        names = [f"{X.columns[at]}={task}" for task in self.tasks_.tolist()]
        joined = pd.concat([X, pd.DataFrame(ones.toarray(), X.index, names)], axis=1)
        return joined.iloc[:, order].rename(columns=str)


class _TaskByTask(BaseEstimator):
    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any) -> Self:
        targets = read_targets(y)
        self.models_ = []
        for column, known in zip(targets.values.T, targets.known.T, strict=True):
            labels = _plain(column[known])
            one_class = is_classifier(self) and (labels == labels[0]).all()
            model = DummyClassifier() if one_class else clone(self.estimator)
            self.models_.append(model.fit(take_rows(X, np.flatnonzero(known)), labels))
        return self

    def predict(self, X: Any) -> Array:
        return np.column_stack([model.predict(X).astype(object) for model in self.models_])

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> Array:
        """A task that showed one class scores 0 throughout."""
        return np.column_stack(
            [
                model.decision_function(X) if len(model.classes_) > 1 else np.zeros(np.shape(X)[0])
                for model in self.models_
            ]
        )

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> list[Array]:
        return [model.predict_proba(X) for model in self.models_]

    @property
    def classes_(self) -> list[Array]:
        return [model.classes_ for model in self.models_]

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)


def _plain(labels: Array) -> Array:
    """Labels are objects only so that some could be unknown, and scikit-learn refuses those."""
    return np.array(labels.tolist()) if labels.dtype == object else labels
