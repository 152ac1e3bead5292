"""The distributions of y given the score. Solvers ask a family, and never a loss's name."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from scipy.special import expit, ndtr, ndtri, polygamma

from polytask._errors import InputError
from polytask._numerics.losses import LOSSES
from polytask._typing import Array

_NODES, _WEIGHTS = special.roots_hermitenorm(12)
_FINE_NODES, _FINE_WEIGHTS = special.roots_hermitenorm(60)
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
    latent_variance = 0.0  # Of the noise on the scale of the score, if that is fixed.
    size = np.inf  # The negative binomial's.

    @abstractmethod
    def derivatives(self, scores: Array, y: Array) -> Derivatives: ...

    @property
    def parameters(self) -> Array:
        """Those that are estimated along with the variances, on a log scale."""
        return np.zeros(0)

    def at(self, parameters: Array) -> "Family":
        return self

    def by_parameters(self, scores: Array, y: Array) -> Array:
        """3 x parameters x n: the derivatives of the loss, the residual and the curvature."""
        return np.zeros((3, 0, len(y)))

    def overdispersed(self) -> "Family":
        """The family to start from when the noise is learnt."""
        return self

    def check(self, y: Array) -> None:
        return None

    def predict(self, scores: Array, variances: Array) -> Array:
        """The mean of y, or its log odds, where the score is Gaussian with these variances."""
        return scores

    def interval(self, scores: Array, deviations: Array, level: float) -> Array:
        """The two ends, as a last axis. For a binary y they are those of the log odds."""
        half_widths = deviations * ndtri((1 + level) / 2)
        return np.stack([scores - half_widths, scores + half_widths], axis=-1)


class Gaussian(Family):
    loss, has_scale = "squared", True

    def derivatives(self, scores: Array, y: Array) -> Derivatives:
        loss = LOSSES[self.loss]
        return Derivatives(loss.value(scores, y), loss.residual(scores, y), 1 + 0 * y, 0 * y)


class Bernoulli(Family):
    """For y of ±1."""

    loss, is_binary, latent_variance = "logistic", True, np.pi**2 / 3

    def derivatives(self, scores: Array, y: Array) -> Derivatives:
        loss = LOSSES[self.loss]
        residual = loss.residual(scores, y)
        curvature = loss.curvature(residual)
        third = curvature * (2 * residual - y)
        return Derivatives(loss.value(scores, y), residual, curvature, third)

    def predict(self, scores: Array, variances: Array) -> Array:
        odds, at = scores.copy(), variances > 0
        # The log probability of the less likely class, with its tiny factor taken out of the sum.
        sizes = np.abs(scores[at])
        moves = _exp(np.sqrt(variances[at, None]) * _FINE_NODES)
        moves += np.exp(-np.minimum(sizes, 3 * _LARGEST_LOG))[:, None]
        rare = np.log(np.reciprocal(moves) @ _FINE_WEIGHTS / _FINE_WEIGHTS.sum()) - sizes
        odds[at] = np.sign(scores[at]) * (np.log1p(-np.exp(rare)) - rare)
        return odds


class Poisson(Family):
    loss = "poisson"

    def derivatives(self, scores: Array, y: Array) -> Derivatives:
        """The loss is half the unit deviance, so that large counts keep their digits."""
        rate = _exp(scores)
        excess = np.minimum(scores - np.log(np.where(y > 0, y, 1.0)), _LARGEST_LOG)
        loss = np.where(y > 0, y * (np.expm1(excess) - excess), rate)
        return Derivatives(loss, y - rate, rate, rate)

    def overdispersed(self) -> Family:
        return NegativeBinomial(5.0)

    def check(self, y: Array) -> None:
        if y.min() < 0:
            raise InputError(f'`loss="poisson"` needs counts, but y has {y.min():g}.')

    def predict(self, scores: Array, variances: Array) -> Array:
        return _exp(scores + variances / 2)

    def interval(self, scores: Array, deviations: Array, level: float) -> Array:
        shares = (1 - level) / 2, (1 + level) / 2
        ends = [self.quantile(scores.ravel(), deviations.ravel(), share) for share in shares]
        return np.stack(ends, axis=-1).reshape(*scores.shape, 2)

    def quantile(self, mean: Array, deviation: Array, share: float) -> Array:
        """The least count at which the distribution function reaches `share`."""
        margin = abs(ndtri(min(share, 1 - share) / 2))
        rate = _exp(mean + margin * deviation) * (1 + margin**2 * (self.size**-0.5 + 1 / self.size))
        low, high = np.full(len(mean), -1.0), np.ceil(rate + margin * np.sqrt(rate) + margin**2 + 1)
        while (open_ := np.flatnonzero(high - low > np.maximum(1, 1e-6 * high))).size:
            # Bisection on a log scale, since the bounds can be many powers of ten apart.
            middle = np.floor(np.sqrt(low[open_] + 2) * np.sqrt(high[open_] + 2) - 2)
            middle = np.maximum(middle, low[open_] + 1)
            enough = self._distribution(middle, mean[open_], deviation[open_]) >= share
            high[open_[enough]], low[open_[~enough]] = middle[enough], middle[~enough]
        return high

    def _distribution(self, count: Array, mean: Array, deviation: Array) -> Array:
        """P(Y ≤ count) is P(G > rate), where G is the waiting time for one more event.

        Quadrature over the narrower of log G and the log rate has a smooth integrand.
        """
        counts, at = np.unique(count, return_inverse=True)
        is_narrow = deviation**2 < polygamma(1, counts + 1)[at] + polygamma(1, self.size)
        values = np.empty((len(count), len(_NODES)))
        rates = _exp(mean[is_narrow, None] + deviation[is_narrow, None] * _NODES)
        values[is_narrow] = self._survival(count[is_narrow, None] + 1, rates)
        waits = self._log_waits(counts[:, None] + 1, ndtr(_NODES))[at[~is_narrow]]
        values[~is_narrow] = ndtr((waits - mean[~is_narrow, None]) / deviation[~is_narrow, None])
        return values @ _WEIGHTS / _WEIGHTS.sum()

    def _survival(self, events: Array, time: Array) -> Array:
        return special.gammaincc(events, time)

    def _log_waits(self, events: Array, shares: Array) -> Array:
        return np.log(special.gammaincinv(events, shares))


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Counts of mean m and variance m + m² / size. Its loss tends to Poisson's as size grows."""

    size: float

    def derivatives(self, scores: Array, y: Array) -> Derivatives:
        size, odds, positive = self.size, scores - np.log(self.size), np.where(y > 0, y, 1.0)
        constant = special.gammaln(positive) - special.betaln(positive, size)
        loss = (y + size) * np.logaddexp(0, odds) - y * (odds - np.log(positive) + 1)
        share, rest = expit(odds), expit(-odds)
        curvature = (y + size) * share * rest
        third = curvature * (rest - share)
        return Derivatives(loss - (y > 0) * constant, y * rest - size * share, curvature, third)

    @property
    def parameters(self) -> Array:
        return np.log([self.size])

    def at(self, parameters: Array) -> Family:
        return NegativeBinomial(float(np.exp(parameters[0])))

    def by_parameters(self, scores: Array, y: Array) -> Any:
        size, odds = self.size, scores - np.log(self.size)
        share, rest = expit(odds), expit(-odds)
        curvature = (y + size) * share * rest
        loss = np.logaddexp(0, odds) - share - special.psi(y + size) + special.psi(size)
        by_curvature = size * share * rest - curvature * (rest - share)
        return np.array([size * loss + y * rest, curvature - size * share, by_curvature])[:, None]

    def _survival(self, events: Array, time: Array) -> Array:
        return special.betainc(self.size, events, self.size / (self.size + time))

    def _log_waits(self, events: Array, shares: Array) -> Array:
        return np.log(self.size) - special.logit(special.betaincinv(self.size, events, shares))


def _exp(scores: Array) -> Array:
    return np.exp(np.minimum(scores, _LARGEST_LOG))


FAMILIES = {family.loss: family for family in (Gaussian(), Bernoulli(), Poisson())}
