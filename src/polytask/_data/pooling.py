"""`pool_intercepts`: one more row for every task, at the overall mean of X and of y."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from polytask._data.problem import MAX_GRAM_ENTRIES, Problem
from polytask._data.rows import Rows
from polytask._numerics.batched import row_dots
from polytask._numerics.design import Design
from polytask._state import record
from polytask._typing import Array

# The pooled fit needs each task's Gram matrix. With more features, the weight is estimated from y.
_MAX_FEATURES = 300
# More rows would save at most 1% of the noise variance. And they would hold a site to the overall
# level where its own model explains far more than the fit from which κ is estimated.
_MOST_ROWS = 25.0


@record("Pooling", "weight", "x_mean", "y_mean")
@dataclass(frozen=True, eq=False)
class Pooling:
    """With several targets, each field has a first axis with an entry for each."""

    weight: Any  # κ
    x_mean: Array  # In the user's units.
    y_mean: Any  # In the problem's units, with classes coded −1 and +1.

    def rows(self, problem: Problem, origin: Array, scale: Array, classify: bool) -> Rows:
        """For tasks whose features are `(X − origin) / scale`, with one origin each."""
        at = problem.task_targets
        weights, y = (np.reshape(values, (-1, 1))[at] for values in (self.weight, self.y_mean))
        if classify:
            signs = np.array([-1.0, 1.0])
            weights, y = weights * (1 + signs * y) / 2, np.tile(signs, (len(at), 1))
        matrix = np.repeat((np.atleast_2d(self.x_mean)[at] - origin) / scale, y.shape[1], axis=0)
        design = Design(matrix, y.shape[1] * np.arange(len(at) + 1), 1)
        return Rows(design, weights.reshape(-1, 1), y.reshape(-1, 1), centered=True)


def learn_pooling(
    weight: bool | float, problem: Problem, origin: Array, scale: Array, classify: bool, k: int
) -> Pooling:
    """For k targets. The means are those of the labelled rows, as the loss weighs them."""
    observed = problem.observed
    weights, x_mean, y_mean = np.zeros(k), np.zeros((k, len(scale))), np.zeros(k)
    for target in np.unique(problem.task_targets):
        own = problem.task_targets == target
        n, first = problem.task_rows[own], origin[own.argmax()]
        # About the first task's origin, so that a large offset rounds only once.
        x_means, y_means = (
            (origin[own] - first) / scale + observed.x_mean[own],
            observed.y_mean[own],
        )
        centre, y_mean[target] = n / n.sum() @ x_means, n / n.sum() @ y_means
        x_mean[target], weights[target] = first + scale * centre, weight
        if isinstance(weight, bool | np.bool_):
            variances = _residual_variances(
                problem, own, x_means - centre, y_means - y_mean[target]
            )
            # Half a row, as in add-half odds, keeps tasks of one class away from certainty.
            limits = 0.5 if classify else 1e-3, np.clip(20 * n.mean(), 1.0, _MOST_ROWS)
            weights[target] = _variance_ratio(n, *variances, limits) * problem.weight_unit
    if k == 1:
        return Pooling(float(weights[0]), x_mean[0], float(y_mean[0]))
    return Pooling(weights, x_mean, y_mean)


def _residual_variances(
    problem: Problem, tasks: Array, x_means: Array, y_means: Array
) -> tuple[float, Array]:
    """Of one least-squares fit to these tasks: the variance within tasks, and each one's mean."""
    observed, d = problem.observed, problem.shape[1]
    n, squares = observed.task_weight[tasks], float(observed.yy[tasks].sum())
    freedom = n.sum() / problem.weight_unit - len(n)
    if d <= min(_MAX_FEATURES, freedom / 3) and len(tasks) * d * d <= MAX_GRAM_ENTRIES:
        within = problem.observed_moments
        xx, xy = within.xx.sum(axis=0, where=tasks[:, None, None]), within.xy[tasks].sum(axis=0)
        gram = xx + (x_means.T * n) @ x_means
        norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
        target = (xy + (n * y_means) @ x_means) / norms
        coef = np.linalg.lstsq(gram / np.outer(norms, norms), target, rcond=1e-10)[0] / norms
        squares += coef @ (xx @ coef - 2 * xy)
        y_means, freedom = y_means - row_dots(x_means, coef), freedom - d
    # With a row a task, nothing tells the two variances apart: give each a half.
    variance = max(squares, 0.0) / freedom if freedom >= 1 else n @ y_means**2 / len(n) / 2
    return variance / problem.weight_unit, y_means


def _variance_ratio(n: Array, within: float, means: Array, limits: tuple[float, float]) -> float:
    """The κ at which the tasks' means vary as they should (the Paule-Mandel estimator).

    A task's mean has the variance `within · (1/n_t + 1/κ)`, so large tasks count for more.
    """
    from scipy.optimize import brentq

    def excess(log_ratio: float) -> float:
        precision = 1 / (1 / n + np.exp(-log_ratio))
        deviations = means - np.average(means, weights=precision)
        return float(precision @ deviations**2 - within * (len(n) - 1))

    low, high = np.log(limits)
    if excess(high) <= 0 or len(n) == 1:
        return limits[1]
    return limits[0] if excess(low) >= 0 else float(np.exp(brentq(excess, low, high)))
