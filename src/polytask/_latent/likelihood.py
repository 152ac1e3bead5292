"""The deviance, −2 log of the marginal likelihood, and its form for the squared loss."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from polytask._latent import kernels
from polytask._latent.posterior import Posterior
from polytask._latent.prior import Prior
from polytask._latent.roots import Roots
from polytask._typing import Array

# Added to σ², as a share of the variance of y, so that an exact fit has a finite likelihood.
_LEAST_NOISE = 1e-11


@dataclass(frozen=True, eq=False)
class Deviance:
    """The deviance at one prior, its gradient, and the posterior mode."""

    value: float
    grad_covariance: Array  # Shaped as Σ is.
    grad_log_precision: Array  # p; it has no meaning for flat or pinned columns.
    grad_pinned: Array  # p; by the value at which a mean coefficient is pinned.
    posterior: Posterior
    mean: Array  # μ
    departures: Array  # δ: T x k
    noise_variance: float


class Likelihood(Protocol):
    n_tasks: int
    total_weight: float

    def evaluate(self, prior: Prior, centre: Array) -> Deviance:
        """`centre` is the prior mean of μ, which is zero but in pinned columns."""


@dataclass(eq=False)
class Restricted:
    """The restricted likelihood, at its best σ². The targets have a variance of about 1."""

    roots: Roots
    total_weight: float
    target_squares: float

    def __post_init__(self) -> None:
        self.n_tasks = self.roots.n_tasks
        in_roots = float(np.sum(self.roots.matrix[:, -self.roots.repeats :] ** 2))
        self._unexplained = max(self.target_squares - in_roots, 0.0)
        self._unexplained += _LEAST_NOISE * self.total_weight

    def evaluate(self, prior: Prior, centre: Array) -> Deviance:
        posterior, starts = Posterior(self.roots, prior), self.roots.starts
        mean, errors = np.zeros(len(prior.precision)), posterior.targets
        # Few rows can be fitted almost exactly, and further solves restore the digits lost there.
        for _ in range(3 if len(errors) <= len(mean) else 1):
            slope = errors.sum(axis=1) @ posterior.rows - prior.precision * mean
            mean = mean + posterior.mean.times(slope)
            errors = posterior.targets - (posterior.rows @ mean)[:, None]
        squares = self._unexplained + np.vdot(errors, errors) + prior.precision @ mean**2
        freedom = self.total_weight - prior.flat.sum()
        noise = float(squares / freedom)
        if self.roots.repeats == 1:
            duals = kernels.task_sums(errors.ravel(), posterior.varying, starts)
        else:
            duals = errors[: starts[-1]].T @ posterior.varying
        grad_covariance, grad_log_precision = posterior.log_det_gradient()
        return Deviance(
            posterior.log_det + freedom * (1 + np.log(2 * np.pi * noise)),
            grad_covariance - prior.products(duals, duals) / noise,
            grad_log_precision + prior.precision * mean**2 / noise,
            np.zeros_like(mean),
            posterior,
            mean,
            prior.spread(duals),
            noise,
        )
