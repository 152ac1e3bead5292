"""A model's coefficients, put on one scale, and what can be read from them."""

from typing import Any

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from polytask._data.scaling import standard_deviations
from polytask._numerics.design import Design
from polytask._typing import Array

# More tasks than this cannot be told apart in a square, whose cost grows with its area.
MOST_COMPARED_TASKS = 300


def layers(model: Any) -> list[Any]:
    """The model, then whatever it wraps, down to the estimator that has the coefficients."""
    if isinstance(model, Pipeline):
        return [model, *layers(model[-1])]
    check_is_fitted(model)
    return [model, *layers(model.best_estimator_)] if hasattr(model, "best_estimator_") else [model]


def attribute(model: Any, name: str, needs: str) -> Any:
    estimator = layers(model)[-1]
    if not hasattr(estimator, name):
        raise ValueError(f"{type(estimator).__name__} has no {name}; this figure needs {needs}.")
    return getattr(estimator, name)


def feature_scale(model: Any, X: Any) -> Array:
    """Each feature's standard deviation as the estimator sees X, or ones if there is no X."""
    *wrappers, estimator = layers(model)
    if X is None:
        return np.ones(len(estimator.feature_names_))
    for wrapper in wrappers:
        if isinstance(wrapper, Pipeline) and len(wrapper) > 1:
            X = wrapper[:-1].transform(X)
    features = estimator._read_new(X).features
    n_rows = features.shape[0]
    return standard_deviations(Design(features, np.array([0, n_rows]), 1), np.ones(n_rows))


def block_norms(coef: Array, views: dict[Any, Array]) -> Array:
    """The length of each task's coefficients in each view, T x V."""
    return np.stack([np.linalg.norm(coef[:, view], axis=1) for view in views.values()], axis=1)


def similarities(coef: Array) -> tuple[Array, Array]:
    """Task positions with like tasks side by side, and their cosines; NaN for a zero model."""
    tasks = np.linspace(0, len(coef) - 1, min(len(coef), MOST_COMPARED_TASKS)).round().astype(int)
    lengths = np.linalg.norm(coef[tasks], axis=1, keepdims=True)
    directions = coef[tasks] / np.where(lengths > 0, lengths, np.nan)
    cosines = np.clip(directions @ directions.T, -1.0, 1.0)
    if len(tasks) < 3:
        return tasks, cosines
    distances = squareform(1 - np.nan_to_num(cosines), checks=False)
    order = leaves_list(linkage(distances, "average", optimal_ordering=True))
    return tasks[order], cosines[np.ix_(order, order)]
