"""Quantiles of a Poisson count whose log rate is Gaussian."""

import numpy as np
from scipy.special import gammaincc, gammaincinv, ndtr, ndtri, polygamma, roots_hermitenorm

from polytask._typing import Array

_NODES, _WEIGHTS = roots_hermitenorm(12)
_LARGEST_LOG = 300.0


def count_quantile(mean: Array, deviation: Array, share: float) -> Array:
    """The least count at which the distribution function reaches `share`. Both are vectors."""
    margin = abs(ndtri(min(share, 1 - share) / 2))
    rate = np.exp(np.minimum(mean + margin * deviation, _LARGEST_LOG))
    low, high = np.full(len(mean), -1.0), np.ceil(rate + margin * np.sqrt(rate) + margin**2 + 1)
    while (open_ := np.flatnonzero(high - low > np.maximum(1, 1e-6 * high))).size:
        # Halving on a log scale, since the bounds can be many powers of ten apart.
        middle = np.floor(np.sqrt(low[open_] + 2) * np.sqrt(high[open_] + 2) - 2)
        middle = np.maximum(middle, low[open_] + 1)
        enough = _distribution(middle, mean[open_], deviation[open_]) >= share
        high[open_[enough]], low[open_[~enough]] = middle[enough], middle[~enough]
    return high


def _distribution(count: Array, mean: Array, deviation: Array) -> Array:
    """P(Y ≤ count) is P(G > rate), for G ~ Gamma(count + 1).

    Quadrature over the narrower of log G and the log rate has a smooth integrand.
    """
    counts, at = np.unique(count, return_inverse=True)
    is_narrow = deviation**2 < polygamma(1, counts + 1)[at]
    values = np.empty((len(count), len(_NODES)))
    logs = mean[is_narrow, None] + deviation[is_narrow, None] * _NODES
    values[is_narrow] = gammaincc(
        count[is_narrow, None] + 1, np.exp(np.minimum(logs, _LARGEST_LOG))
    )
    gammas = np.log(gammaincinv(counts[:, None] + 1, ndtr(_NODES)))[at[~is_narrow]]
    values[~is_narrow] = ndtr((gammas - mean[~is_narrow, None]) / deviation[~is_narrow, None])
    return values @ _WEIGHTS / _WEIGHTS.sum()
