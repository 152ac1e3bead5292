"""Probabilities from a classifier's scores, learnt from scores of held-out rows.

A calibration is 2 x k: the slope and the intercept of the log odds for each column of scores.
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax

from polytask._typing import Array
from polytask.metrics._truth import Truth


def fit_calibration(truth: Truth, scores: Array, use: Array) -> Array:
    """From the rows marked in `use`."""
    weight, positive = np.zeros((2, *scores.shape))
    weight[truth.known], positive[truth.known] = truth.weight, truth.positive
    fit = _temperature_scaling if truth.exclusive else _platt_scaling
    use = use & truth.known.any(axis=1)
    return fit(scores[use], positive[use], weight[use])


def calibrated(scores: Any, calibration: Array, exclusive: bool) -> Any:
    """n x k probabilities. It uses only what Dask arrays offer too."""
    if not exclusive:
        return expit(scores * calibration[0] + calibration[1])
    odds = np.exp(calibration[0, 0] * (scores - scores.max(axis=1, keepdims=True)))
    return odds / odds.sum(axis=1, keepdims=True)


def _platt_scaling(scores: Array, positive: Array, weight: Array) -> Array:
    """A logistic regression for each column. Platt's smoothed labels keep it finite."""
    hits, misses = ((weight * side).sum(axis=0) for side in (positive, 1 - positive))
    target = np.where(positive, (hits + 1) / (hits + 2), 1 / (misses + 2))
    # A column without a label gets even odds.
    target = np.where(hits + misses > 0, target, 0.5)
    weight = np.where(hits + misses > 0, weight, 1.0)
    weight = weight / weight.sum(axis=0)
    centre, rate = (weight * scores).sum(axis=0), (weight * target).sum(axis=0)
    spread = np.sqrt((weight * (scores - centre) ** 2).sum(axis=0))
    # Where the scores are constant or point the wrong way, the slope stays 0.
    rises = (weight * (scores - centre) * (target - rate)).sum(axis=0) > 0
    spread = np.where(rises & (spread > 1e-12 * np.abs(centre)), spread, np.inf)
    z = np.where(weight > 0, (scores - centre) / spread, 0.0)

    slope, level = np.zeros_like(rate), np.log(rate / (1 - rate))
    for _ in range(100):
        p = expit(slope * z + level)
        residual, curvature = weight * (target - p), weight * p * (1 - p)
        # Newton's step, with z centred so that the two unknowns separate.
        shift = (curvature * z).sum(axis=0) / curvature.sum(axis=0)
        centred = z - shift
        d_slope = (residual * centred).sum(axis=0) / ((curvature * centred**2).sum(axis=0) + 1e-300)
        d_level = residual.sum(axis=0) / curvature.sum(axis=0) - shift * d_slope
        # Shortened by how far it moves any log odds, it always lowers a logistic loss.
        reach = np.abs(d_slope * z + d_level).max(axis=0)
        if reach.max() < 1e-8:
            break
        length = np.log1p(reach) / np.maximum(reach, 1e-300)
        slope, level = slope + length * d_slope, level + length * d_level
    return np.array([slope / spread, level - slope * centre / spread])


def _temperature_scaling(scores: Array, positive: Array, weight: Array) -> Array:
    """One slope under a softmax, so that the likeliest class stays the predicted one."""
    finite = np.isfinite(scores)  # A class that a training fold lacked has the score −inf.
    scores = np.where(finite, scores, scores[finite].min())
    total, n_classes = weight[:, 0].sum(), scores.shape[1]
    target = weight * np.where(positive, total + 1, 1 / (n_classes - 1)) / (total + 2)
    spread = scores.std(axis=1).mean() or 1.0

    def loss(log_slope: float) -> float:
        return -(target * log_softmax(np.exp(log_slope) / spread * scores, axis=1)).sum()

    slope = np.exp(minimize_scalar(loss, bounds=(-7, 7), method="bounded").x) / spread
    return np.array([np.full(n_classes, slope), np.zeros(n_classes)])
