"""The deviance, −2 log of the marginal likelihood, and its form for the squared loss."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from polytask._latent import kernels
from polytask._latent.families import Family
from polytask._latent.posterior import Posterior
from polytask._latent.prior import Prior, products
from polytask._latent.roots import Roots
from polytask._typing import Array

# Added to σ², as a share of the variance of y, so that an exact fit has a finite likelihood.
_LEAST_NOISE = 1e-11


@dataclass(frozen=True, eq=False)
class Deviance:
    """The deviance at one prior, its gradient, and the posterior mode."""

    value: float
    grad_covariances: list[Array]  # Shaped as each term's Σ is.
    grad_log_precision: Array  # p; it has no meaning for flat or pinned columns.
    grad_pinned: Array  # p; by the value at which a mean coefficient is pinned.
    grad_family: Array  # 2 x its parameters: the gradient, and the information.
    posterior: Posterior
    shared: Array  # β
    departures: Array  # δ: T x k
    noise_variance: float


class Likelihood(Protocol):
    def evaluate(self, prior: Prior, centre: Array, family: Family) -> Deviance:
        """`centre` is the prior mean of μ, which is zero but in pinned columns."""


@dataclass(eq=False)
class Restricted:
    """The restricted likelihood, at its best σ². The targets have a variance of about 1."""

    roots: Roots
    count: float
    target_squares: float

    def __post_init__(self) -> None:
        in_roots = float(np.sum(self.roots.matrix[:, -self.roots.repeats :] ** 2))
        self._unexplained = max(self.target_squares - in_roots, 0.0)

    def noise(self, squares: float | Array, freedom: float) -> float:
        """The best σ², given the roots' penalised sum of squared errors."""
        return float(
            (max(self._unexplained + float(squares), 0.0) + _LEAST_NOISE * self.count) / freedom
        )

    def evaluate(self, prior: Prior, centre: Array, family: Family) -> Deviance:
        posterior, border, p = Posterior(self.roots, prior), self.roots.border, len(centre)
        rows, errors = posterior.rows, posterior.targets
        # With the targets, the products of the sparse columns that the roots leave out.
        pull = np.append(np.zeros(p), border.cross[:, p] if border else [])
        shared, penalty = np.zeros((2, len(pull)))
        # Few rows can be fitted almost exactly, and further solves restore the digits lost there.
        for _ in range(3 if len(errors) <= p else 1):
            shared = shared + posterior.mean.times(rows.sums(errors.sum(axis=1)) + pull - penalty)
            errors = posterior.targets - rows.times(shared)[:, None]
            penalty = prior.times(shared) + (border.times(shared) if border else 0.0)
        freedom = self.count - prior.flat.sum()
        noise = self.noise(np.vdot(errors, errors) + shared @ (penalty - 2 * pull), freedom)
        if self.roots.repeats == 1:
            duals = kernels.task_sums(errors.ravel(), posterior.varying, rows.starts)
        else:
            duals = errors[: rows.starts[-1]].T @ posterior.varying
        grad_covariances, grad_log_precision = posterior.log_det_gradient()
        by_term = zip(grad_covariances, [duals, *prior.duals(shared)], strict=True)
        return Deviance(
            posterior.log_det + freedom * (1 + np.log(2 * np.pi * noise)),
            [grad - products(grad, own, own) / noise for grad, own in by_term],
            grad_log_precision + prior.precision * shared[:p] ** 2 / noise,
            np.zeros(p),
            np.zeros((2, 0)),
            posterior,
            shared,
            prior.spread(duals),
            noise,
        )
