"""What can be read from a fitted model's coefficients."""

from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform
from sklearn.utils.validation import check_is_fitted

from polytask._charts.chart import evenly
from polytask._errors import InputError
from polytask._estimators.protocol import final_estimator, is_ours, steps_of
from polytask._typing import Array

# More tasks than this cannot be told apart in a square, whose cost grows with its area.
MOST_COMPARED_TASKS = 300
# Above this median cosine, what all tasks have in common hides how they differ.
_ALIKE = 0.5


def attribute(model: Any, name: str, needs: str) -> Any:
    """Of the estimator, which may be inside searches and pipelines."""
    estimator = final_estimator(model)
    check_is_fitted(estimator)
    if not hasattr(estimator, name):
        raise InputError(f"{type(estimator).__name__} has no {name}; this figure needs {needs}.")
    return getattr(estimator, name)


def solver_coef(estimator: Any) -> Array:
    """The coefficients in the units in which a subspace was learnt."""
    scale = steps_of(estimator).scale() if is_ours(estimator) else None
    coef = estimator.coef_ if scale is None else estimator.coef_ * scale
    units = np.reshape(getattr(estimator, "_target_scale", 1.0), (-1, 1))
    return coef / np.where(units > 0, units, 1.0)


def block_norms(coef: Array, views: dict[Any, Array]) -> Array:
    """The length of each task's coefficients in each view, T x V."""
    return np.stack([np.linalg.norm(coef[:, view], axis=1) for view in views.values()], axis=1)


class Similarities(NamedTuple):
    tasks: Array  # Positions, with like tasks side by side.
    cosines: Array  # NaN for a task that has no direction.
    of_departures: bool  # Whether the tasks' mean was taken off first.


def similarities(coef: Array, departures: bool | None = None) -> Similarities:
    tasks = evenly(np.arange(len(coef)), MOST_COMPARED_TASKS)
    cosines = _cosines(coef[tasks], 0.0)
    if departures is None:
        pairs = np.nan_to_num(cosines[np.triu_indices(len(tasks), 1)])
        departures = len(tasks) > 2 and bool(np.median(pairs) > _ALIKE)
    if departures:
        mean = coef[coef.any(axis=1)].mean(axis=0) if coef.any() else coef[0]
        own = (coef[tasks] - mean) * coef[tasks].any(axis=1, keepdims=True)
        cosines = _cosines(own, 1e-9 * float(np.linalg.norm(mean)))  # Less is rounding.
    order = np.arange(len(tasks))
    if len(tasks) > 2:
        distances = squareform(1 - np.nan_to_num(cosines), checks=False)
        order = leaves_list(linkage(distances, "average", optimal_ordering=True))
    return Similarities(tasks[order], cosines[np.ix_(order, order)], departures)


def _cosines(rows: Array, least_length: float) -> Array:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    directions = rows / np.where(lengths > least_length, lengths, np.nan)
    return np.clip(directions @ directions.T, -1.0, 1.0)
