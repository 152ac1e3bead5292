"""The distributions of y given the score. Solvers ask a family, and never a loss's name."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincc, gammaincinv, ndtr, ndtri, polygamma, roots_hermitenorm

from polytask._errors import InputError
from polytask._numerics.losses import LOSSES
from polytask._typing import Array

_NODES, _WEIGHTS = roots_hermitenorm(12)
_LARGEST_LOG = 200.0


class Derivatives(NamedTuple):
    """By row: the loss, minus its derivative by the score, and its next two derivatives."""

    loss: Array
    residual: Array
    curvature: Array
    third: Array


class Family(ABC):
    loss: str  # The name that users and files know.
    has_scale = False  # Whether it has a noise variance σ², and so a closed-form likelihood.
    is_binary = False

    @abstractmethod
    def derivatives(self, scores: Array, y: Array) -> Derivatives: ...

    def check(self, y: Array) -> None:
        return None

    def link_inverse(self, scores: Array) -> Array:
        """What the estimator reports for these scores. Log odds stay as they are."""
        return scores

    def interval(self, scores: Array, widths: Array, level: float) -> Array:
        """n x k x 2, from scores and the half widths of their intervals."""
        return np.stack([scores - widths, scores + widths], axis=-1)


class Gaussian(Family):
    loss, has_scale = "squared", True

    def derivatives(self, scores: Array, y: Array) -> Derivatives:
        loss = LOSSES[self.loss]
        return Derivatives(loss.value(scores, y), loss.residual(scores, y), 1 + 0 * y, 0 * y)


class Bernoulli(Family):
    """For y of ±1."""

    loss, is_binary = "logistic", True

    def derivatives(self, scores: Array, y: Array) -> Derivatives:
        loss = LOSSES[self.loss]
        residual = loss.residual(scores, y)
        curvature = loss.curvature(residual)
        third = curvature * (2 * residual - y)
        return Derivatives(loss.value(scores, y), residual, curvature, third)


class Poisson(Family):
    loss = "poisson"

    def derivatives(self, scores: Array, y: Array) -> Derivatives:
        """The loss is half the unit deviance, so that large counts keep their digits."""
        rate = self.link_inverse(scores)
        excess = np.minimum(scores - np.log(np.where(y > 0, y, 1.0)), _LARGEST_LOG)
        loss = np.where(y > 0, y * (np.expm1(excess) - excess), rate)
        return Derivatives(loss, y - rate, rate, rate)

    def check(self, y: Array) -> None:
        if y.min() < 0:
            raise InputError(f'`loss="poisson"` needs counts or rates, but y has {y.min():g}.')

    def link_inverse(self, scores: Array) -> Array:
        return np.exp(np.minimum(scores, _LARGEST_LOG))

    def interval(self, scores: Array, widths: Array, level: float) -> Array:
        tail = (1 - level) / 2
        deviations = widths.ravel() / -ndtri(tail)
        ends = [count_quantile(scores.ravel(), deviations, share) for share in (tail, 1 - tail)]
        return np.stack(ends, axis=-1).reshape(*scores.shape, 2)


FAMILIES = {family.loss: family for family in (Gaussian(), Bernoulli(), Poisson())}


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
