"""The Gaussian posterior of all coefficients, given the variances. All is in units of σ²."""

import numpy as np

from polytask._latent import kernels
from polytask._latent.prior import Prior
from polytask._latent.roots import Roots
from polytask._latent.shared import shared_covariance
from polytask._numerics.batched import row_dots
from polytask._numerics.caching import cached_property
from polytask._typing import Array


class Posterior:
    """It holds each task's root Y_t of P_t, and the inverse of S."""

    def __init__(self, roots: Roots, prior: Prior) -> None:
        self.roots, self.prior = roots, prior
        p, k, end = len(prior.precision), len(prior.covariance), roots.starts[-1]
        whitened = np.empty_like(roots.matrix)
        whitened[end:] = roots.matrix[end:]
        varying = np.ascontiguousarray(roots.matrix[:end, :k])
        log_det = kernels.whiten(
            varying, prior.spread(varying), roots.matrix, roots.starts, whitened
        )
        self.rows, self.targets = np.ascontiguousarray(whitened[:, :p]), whitened[:, p:]
        self.varying = np.ascontiguousarray(self.rows[:end, :k])
        self.mean = shared_covariance(self.rows, roots.repeats, prior.precision, prior.flat)
        log_prior = float(np.log(prior.precision[~prior.flat]).sum())
        self.log_det = roots.repeats * log_det + self.mean.log_det - log_prior

    @cached_property
    def solved(self) -> Array:
        """Y S⁻¹, for the rows that belong to tasks."""
        return self.mean.times(self.rows[: self.roots.starts[-1]])

    @cached_property
    def information(self) -> Array:
        """Σ_t P_t on the varying columns, shaped as Σ is."""
        return self.roots.repeats * self.prior.products(self.varying, self.varying)

    def log_det_gradient(self) -> tuple[Array, Array]:
        """The derivatives of `log_det` by Σ and by log λ."""
        starts = self.roots.starts
        through_mean = kernels.triple_products(self.solved, starts, self.rows, self.varying, starts)
        lost = self.roots.repeats * self.prior.products(self.varying, through_mean)
        return self.information - lost, self.prior.precision * self.mean.diagonal - 1

    def solve(self, on_mean: Array, on_tasks: Array) -> tuple[Array, Array]:
        """The inverse Hessian times a gradient by μ (p) and by the δ_t (T x k).

        The answer is μ and the g_t, where δ_t = Σ g_t, so that Σ need not have an inverse.
        """
        starts, each = self.roots.starts, np.arange(len(on_tasks) + 1)
        pull = self.prior.spread(on_tasks)
        absorbed = kernels.triple_products(pull, each, self.varying, self.rows, starts)
        mean = self.mean.times(on_mean - absorbed.sum(axis=0))
        explained = kernels.task_sums(self.rows @ mean, self.varying, starts)
        return mean, on_tasks - absorbed[:, : on_tasks.shape[1]] - explained

    def score_variances(self, rows: Array, starts: Array) -> Array:
        """Of the scores of rows sorted by block. Those after `starts[-1]` are of unseen tasks."""
        spread, end = self.prior.spread(rows), starts[-1]
        k = spread.shape[1]
        left = rows.copy()
        left[:end] -= kernels.triple_products(
            spread, starts, self.varying, self.rows, self.roots.starts
        )
        own = row_dots(spread, left[:, :k])
        del spread  # It can be as large as the data.
        return np.maximum(own + row_dots(self.mean.times(left), left), 0)
