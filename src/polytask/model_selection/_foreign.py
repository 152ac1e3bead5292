"""Fitting other libraries' estimators, which know neither unknown labels nor task columns."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import Tags, get_tags

from polytask._data.labels import read_targets
from polytask._typing import Array
from polytask.metrics._outcome import foreign_scores
from polytask.model_selection._row_folds import take_rows


def fit_foreign(model: Any, X: Any, y: Any, task_column: str | int | None) -> Any:
    """Fit a copy to the labelled rows, task by task if it cannot take y as it is."""
    model, targets = clone(model), read_targets(y)
    has_steps = any(name.endswith("steps") for name in model.get_params())
    if task_column is not None and not has_steps and not sparse.issparse(X):
        encoder = (OneHotEncoder(handle_unknown="ignore", sparse_output=False), [task_column])
        model = make_pipeline(make_column_transformer(encoder, remainder="passthrough"), model)
    rows = np.flatnonzero(targets.known.any(axis=1))
    X, targets = take_rows(X, rows), targets.select(rows)
    if targets.values.shape[1] == 1:
        return model.fit(X, _plain(targets.values[:, 0]))
    whole = targets.known.all() and get_tags(model).target_tags.multi_output
    if whole and (not is_classifier(model) or set(targets.values.ravel().tolist()) <= {0, 1}):
        return model.fit(X, _plain(targets.values))
    return _TaskByTask(model).fit(X, targets.values)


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

    def decision_function(self, X: Any) -> Array:
        columns = []
        for model in self.models_:
            scores = foreign_scores(model, X)
            columns.append(model.predict(X) == model.classes_[-1] if scores is None else scores)
        return np.column_stack(columns).astype(float)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)


def _plain(labels: Array) -> Array:
    """Labels are objects only so that some could be unknown, and scikit-learn refuses those."""
    return np.array(labels.tolist()) if labels.dtype == object else labels
