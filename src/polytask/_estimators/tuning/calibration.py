"""Probabilities from a classifier's scores, learnt from the scores of held-out rows.

A calibration is 2 x k: the slope and the intercept of the log odds for each column of scores.
Labels are n x k and ±1, and their weight is 0 where they are unknown. With `exclusive`, the columns
are the classes of one target.
"""

from typing import Any

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax

from polytask._typing import Array

# Scores that show no skill get this slope: they still rank the rows, but claim nothing.
_LEAST_SLOPE = 1e-3
# A row with a wild feature gets a wild score, which must not decide for all rows. So a score counts
# as at most this many times a large one, and a row's loss as at most that of odds of 1 in 10,000.
_WILDEST_SCORE, _WORST_LOSS = 3.0, 9.2
_LAST_STEP = 1e-3  # In log odds. Newton's method leaves an error of about its square.


def fit_calibration(scores: Array, y: Array, weight: Array, exclusive: bool) -> Array:
    rows = weight.any(axis=1)
    fit = _temperature_scaling if exclusive else _platt_scaling
    scores, positive, weight = scores[rows], y[rows] > 0, weight[rows]
    return fit(_winsorized(scores, positive, weight), positive, weight)


def log_odds(scores: Any, calibration: Array) -> Any:
    return scores * calibration[0] + calibration[1]


def probabilities(odds: Any, exclusive: bool) -> Any:
    """From n x k log odds. It uses only what Dask arrays offer too."""
    if not exclusive:
        return expit(odds)
    odds = np.exp(odds - odds.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def log_losses(odds: Array, y: Array, exclusive: bool) -> Array:
    """n x k. Of several classes, a row's loss stands in the column of its own."""
    if exclusive:
        return np.minimum(-log_softmax(odds, axis=1) * (y > 0), _WORST_LOSS)
    return np.minimum(-log_expit(np.where(y > 0, odds, -odds)), _WORST_LOSS)


def _winsorized(scores: Array, positive: Array, weight: Array) -> Array:
    finite = np.isfinite(scores)  # A class that a training fold lacked has the score −inf.
    scores = np.where(finite, scores, scores.min(initial=0.0, where=finite))
    columns = np.arange(scores.shape[1])

    def quantile(values: Array, order: Array, share: float, weight: Array) -> Array:
        below = np.cumsum(weight[order, columns], axis=0)
        at = (below >= share * (1 - 1e-9) * below[-1]).argmax(axis=0)
        return values[order[at, columns], columns]

    centre = quantile(scores, np.argsort(scores, axis=0), 0.5, weight)
    distance = np.abs(scores - centre)
    ranked = distance, np.argsort(distance, axis=0)
    # The rows of a rare class are rightly far from the centre.
    of_class = [quantile(*ranked, 0.5, weight * side) for side in (positive, ~positive)]
    limit = _WILDEST_SCORE * np.max([quantile(*ranked, 0.9, weight), *of_class], axis=0)
    return np.where(limit > 0, np.clip(scores, centre - limit, centre + limit), scores)


def _platt_scaling(scores: Array, positive: Array, weight: Array) -> Array:
    """A logistic regression for each column. Platt's smoothed labels keep it finite."""
    hits, misses = ((weight * side).sum(axis=0) for side in (positive, ~positive))
    target = np.where(positive, (hits + 1) / (hits + 2), 1 / (misses + 2))
    # A column without a label gets even odds.
    target = np.where(hits + misses > 0, target, 0.5)
    weight = np.where(hits + misses > 0, weight, 1.0)
    weight = weight / weight.sum(axis=0)
    centre, rate = (weight * scores).sum(axis=0), (weight * target).sum(axis=0)
    spread = np.sqrt((weight * (scores - centre) ** 2).sum(axis=0))
    least = _LEAST_SLOPE / np.maximum(spread, 1.0)
    rises = (weight * (scores - centre) * (target - rate)).sum(axis=0) > 0
    spread = np.where(rises & (spread > 1e-9 * np.abs(centre)), spread, np.inf)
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
        length = np.log1p(reach) / np.maximum(reach, 1e-300)
        slope, level = slope + length * d_slope, level + length * d_level
        if reach.max() < _LAST_STEP:
            break
    slope = np.maximum(slope / spread, least)
    return np.array([slope, level - slope * centre])


def _temperature_scaling(scores: Array, positive: Array, weight: Array) -> Array:
    """One slope under a softmax, and offsets that follow each class's share and mean score.

    A free offset for each class would fit the noise of its few rows.
    """
    weight = weight[:, 0]
    total, k = weight.sum(), scores.shape[1]
    target = np.where(positive, total + 1, 1 / (k - 1)) / (total + 2)
    centre, prior = weight @ scores / total, np.log(weight @ target / total)
    spread = np.sqrt(weight @ np.var(scores - centre, axis=1) / total)
    least = _LEAST_SLOPE / max(spread, 1.0)
    spread = spread if spread > 1e-9 * np.abs(centre).max() else np.inf
    z = (scores - centre) / spread

    basis = np.c_[prior, centre] - [prior.mean(), centre.mean()]
    basis /= np.maximum(basis.std(axis=0), 1e-6)
    terms = np.stack([z, *np.broadcast_to(basis.T[:, None], (2, *z.shape))])
    flat, observed = terms.reshape(3, -1), weight[:, None] * target
    coef, precision = np.zeros(3), np.array([1e-12 * total, 0.1, 0.1])
    for _ in range(100):
        p = softmax((coef @ flat).reshape(z.shape) + prior, axis=1)
        centred = (terms - np.vecdot(terms, p)[..., None]).reshape(3, -1)
        expected = (weight[:, None] * p).ravel()
        hessian = centred * expected @ centred.T + np.diag(precision)
        step = np.linalg.solve(hessian, flat @ (observed.ravel() - expected) - precision * coef)
        reach = np.ptp((step @ flat).reshape(z.shape), axis=1).max()
        if not reach or (coef[0] == 0 and step[0] <= 0):
            break
        coef += step * np.log1p(reach) / reach  # As in Platt scaling.
        if reach < _LAST_STEP:
            break
    slope, offsets = coef[0], basis @ coef[1:]
    slope = max(slope / spread, least)
    return np.array([np.full(k, slope), prior + offsets - slope * centre])
