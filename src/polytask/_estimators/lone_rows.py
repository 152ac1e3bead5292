"""A task of one row gets its target's typical slopes, since its own would point along that row."""

from dataclasses import replace

import numpy as np

from polytask._data.training import TrainingData
from polytask._numerics.loop import Solution
from polytask._typing import Array


def lone_tasks(data: TrainingData) -> Array:
    """Among the solved ones. Without the extra row of `pool_intercepts`, they learn no slopes."""
    problem = data.problem
    if not (data.pooling and np.any(data.pooling.weight)):
        return np.zeros(0, dtype=int)
    if problem.rows is None:
        return np.flatnonzero(~np.einsum("tii->ti", problem.observed_moments.xx).any(axis=1))
    return np.flatnonzero(problem.observed.design.sizes == 1)  # type: ignore[union-attr]


def with_typical_slopes(solution: Solution, lone: Array, targets: Array) -> Solution:
    """`targets` is by task. A second part of the coefficients belongs to outliers alone."""
    coef, extras = solution.coef.copy(), dict(solution.extras)
    if "parts" in extras:
        extras["parts"] = parts = np.array(extras["parts"])
        coef -= parts[1]
    is_lone = np.isin(np.arange(len(coef)), lone)
    for target in np.unique(targets[lone]):
        own = targets == target
        for values in (coef, *extras.get("parts", ())[:1]):
            values[own & is_lone] = values[own & ~is_lone if (own & ~is_lone).any() else own].mean(
                0
            )
    if "parts" in extras:
        parts[1, lone] = 0.0
    coef[~is_lone] = solution.coef[~is_lone]
    return replace(solution, coef=coef, extras=extras)
