"""`pool_intercepts`: one more row for every task, at the overall mean of X and of y."""

from dataclasses import dataclass

import numpy as np

from polytask._data.problem import MAX_GRAM_ENTRIES, Problem
from polytask._data.rows import Rows
from polytask._numerics.batched import row_dots
from polytask._numerics.design import Design
from polytask._state import record
from polytask._typing import Array

# The pooled fit needs each task's Gram matrix. With more features, the weight is estimated from y.
_MAX_FEATURES = 300


@record("Pooling", "weight", "x_mean", "y_mean")
@dataclass(frozen=True, eq=False)
class Pooling:
    weight: float  # κ
    x_mean: Array  # In the user's units.
    y_mean: float  # Of classes coded −1 and +1.

    def rows(self, origin: Array, scale: Array, classify: bool) -> Rows:
        """For tasks whose features are `(X − origin) / scale`, with one origin each."""
        y, weights = [self.y_mean], [self.weight]
        if classify:
            y, weights = [-1.0, 1.0], [self.weight * (1 + s * self.y_mean) / 2 for s in (-1, 1)]
        matrix = np.repeat((self.x_mean - origin) / scale, len(y), axis=0)
        design = Design(matrix, len(y) * np.arange(len(origin) + 1), 1)
        by_row = np.tile([weights, y], len(origin))[:, :, None]
        return Rows(design, by_row[0], by_row[1], centered=True)


def learn_pooling(
    weight: bool | float, problem: Problem, origin: Array, scale: Array, classify: bool
) -> Pooling:
    """The means are those of the labelled rows, as the loss weighs them. True estimates κ."""
    observed = problem.observed
    shares = observed.task_weight / observed.task_weight.sum()
    # About the first task's origin, so that a large offset rounds only once.
    x_means = (origin - origin[0]) / scale + observed.x_mean
    x_mean, y_mean = shares @ x_means, float(shares @ observed.y_mean)
    if isinstance(weight, bool | np.bool_):
        variances = _residual_variances(problem, x_means - x_mean, observed.y_mean - y_mean)
        # Half a row, as in add-half odds, keeps tasks of one class away from certainty.
        limits = 0.5 if classify else 1e-3, max(20 * float(observed.task_weight.mean()), 1.0)
        weight = _variance_ratio(observed.task_weight, *variances, limits)
    return Pooling(float(weight), origin[0] + scale * x_mean, y_mean)


def _residual_variances(problem: Problem, x_means: Array, y_means: Array) -> tuple[float, Array]:
    """Of one least-squares fit to all tasks: the variance within tasks, and each task's mean."""
    observed, (n_tasks, d) = problem.observed, problem.shape
    n, squares = observed.task_weight, float(observed.yy.sum())
    freedom = n.sum() - n_tasks
    if d <= min(_MAX_FEATURES, freedom / 3) and n_tasks * d * d <= MAX_GRAM_ENTRIES:
        within = problem.observed_moments
        xx, xy = within.xx.sum(axis=0), within.xy.sum(axis=0)
        gram = xx + (x_means.T * n) @ x_means
        norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
        target = (xy + (n * y_means) @ x_means) / norms
        coef = np.linalg.lstsq(gram / np.outer(norms, norms), target, rcond=1e-10)[0] / norms
        squares += coef @ (xx @ coef - 2 * xy)
        y_means, freedom = y_means - row_dots(x_means, coef), freedom - d
    # With a row a task, nothing tells the two variances apart: give each a half.
    return max(squares, 0.0) / freedom if freedom >= 1 else n @ y_means**2 / len(n) / 2, y_means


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
