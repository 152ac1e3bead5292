"""What the command reads from a fitted model, through its public attributes alone."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from polytask._typing import Array


def steps(model: Any) -> list[Any]:
    """The transformers and then the estimator, through pipelines and searches."""
    if isinstance(model, Pipeline):
        parts = [part for _, part in model.steps if part not in (None, "passthrough")]
        return [step for part in parts for step in steps(part)]
    return steps(model.best_estimator_) if hasattr(model, "best_estimator_") else [model]


def estimator_of(model: Any) -> Any:
    return steps(model)[-1]


def transformed(model: Any, X: Any) -> Any:
    """X as it reaches the estimator."""
    for step in steps(model)[:-1]:
        X = step.transform(X)
    return X


def task_ids(estimator: Any, X: Any) -> Array | None:
    """Each row's task, in the long layout."""
    column = estimator.task_column
    if column is None:
        return None
    if sparse.issparse(X):
        return X[:, [column]].toarray().ravel().astype(estimator.tasks_.dtype)
    return np.asarray(X[column] if isinstance(column, str) else getattr(X, "iloc", X)[:, column])


def labels_of(estimator: Any) -> Array | None:
    """For each target, its negative and positive label or all its classes. None for quantities."""
    return getattr(estimator, "labels_", None)


def has_many_classes(estimator: Any) -> bool:
    """Whether the tasks are the classes of one target."""
    labels = labels_of(estimator)
    return labels is not None and labels.shape[1] > 2


def reports_negative(estimator: Any) -> Any:
    """For each target, whether `sort_classes` has turned its scores to the negative class."""
    labels = labels_of(estimator)
    if labels is None or has_many_classes(estimator) or not estimator.sort_classes:
        return False
    return labels[:, 1] < labels[:, 0]
