"""Features whose coefficients would mislead, although the fit itself is right."""

import numpy as np
from scipy import sparse

from polytask._data.problem import Problem
from polytask._numerics.batched import row_dots
from polytask._typing import Array

# Features are dwarfed if together they hold less than this share of the penalised variance...
_DWARFED_SHARE = 0.003
# ...and that matters if they would explain this much more of y's variance than the fit does.
_MISSED_SHARE = 0.05


def task_level_features(problem: Problem, shifts: Array) -> Array:
    """Positions of those that differ between tasks, but are constant within each."""
    flat = np.flatnonzero(problem.observed.variances == 0)
    if not len(flat):  # The means would take a pass over the rows.
        return flat
    means = np.broadcast_to(shifts, (problem.shape[0], shifts.shape[1]))[:, flat]
    return flat[np.ptp(means + problem.observed.x_mean[:, flat], axis=0) > 0]


def dwarfed_features(problem: Problem, coef: Array) -> Array:
    """Positions of features in small units whose signal the fit has missed, the strongest first.

    One penalty acts on all coefficients, and features in small units need large ones.
    """
    observed, nothing = problem.observed, np.arange(0)
    variances = observed.variances.copy()
    variances[problem.covariates] = 0.0
    limit = _DWARFED_SHARE * variances.sum()
    small = np.flatnonzero((variances > 0) & (variances < min(limit, variances.max() / 400)))
    small = small[np.argsort(variances[small])]
    small = small[np.cumsum(variances[small]) < limit]
    if problem.rows is not None and sparse.issparse(problem.rows.design.matrix):
        small = _small_when_present(problem.rows.design.matrix, variances, small)
    if not len(small) or not observed.yy.any():
        return nothing
    # Residuals about the best multiple of the scores, so that any loss is judged alike.
    with_scores, with_y = observed.gram_dot(coef), row_dots(observed.xy, coef)
    multiple = _ratio(with_y, row_dots(with_scores, coef))
    slope = (observed.xy - multiple[:, None] * with_scores)[:, small]
    squares = observed.column_squares[:, small]
    noise = np.maximum(observed.yy - multiple * with_y, 0.0) / observed.task_weight
    # One step along each feature's own slope, against what such a step explains by chance.
    step = np.zeros_like(coef)
    step[:, small] = _ratio(slope, squares)
    gains = slope * step[:, small]
    gain = _ratio(gains.sum(axis=1) ** 2, row_dots(observed.gram_dot(step), step))
    freedom = 1 / (1 / np.maximum((squares > 0).sum(axis=1), 1) + 1 / observed.task_weight)
    deviation = np.sqrt(2 * freedom @ noise**2)
    if gain.sum() - freedom @ noise <= max(_MISSED_SHARE * observed.yy.sum(), 5 * deviation):
        return nothing
    gains = (gains - noise[:, None]).sum(axis=0)
    order = np.argsort(-gains)
    return small[order[gains[order] >= gains.max() - 0.9 * abs(gains.max())]]


def _small_when_present(matrix: sparse.csr_array, variances: Array, small: Array) -> Array:
    """A rare word varies little, too, but its units are those of every other word."""
    counts = np.bincount(matrix.indices, minlength=len(variances))
    small = small[variances[small] * matrix.nnz < variances.sum() * counts[small] / 100]
    n_rows = np.count_nonzero(np.diff(matrix[:, small].indptr)) if len(small) else 0
    return small if n_rows > _MISSED_SHARE * matrix.shape[0] else small[:0]


def _ratio(a: Array, b: Array) -> Array:
    return np.divide(a, b, out=np.zeros_like(a), where=b > 0)
