"""Laplace's approximation of the deviance, for the logistic and Poisson losses."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polytask._latent import kernels, roots
from polytask._latent.families import Derivatives
from polytask._latent.likelihood import Deviance
from polytask._latent.posterior import Posterior
from polytask._latent.prior import PINNED, Prior
from polytask._numerics.batched import row_dots
from polytask._typing import Array

_MAX_NEWTON_STEPS = 200
_MAX_HALVINGS = 60


@dataclass(frozen=True, eq=False)
class Iterate:
    """Coefficients, and the rows' weighted derivatives there."""

    mean: Array  # μ less its prior mean.
    duals: Array  # g: T x k, where δ_t = Σ g_t.
    scores: Array
    residuals: Array
    curvature: Array
    third: Array
    objective: float  # −2 log of the likelihood times the prior, but for constants.


@dataclass(eq=False)
class Laplace:
    """Rows sorted by task. Each search for the mode starts from the last one found."""

    rows: Array  # n x p
    starts: Array
    y: Array
    weights: Array
    derivatives: Callable[[Array, Array], Derivatives]
    tol: float  # On the deviance.

    def __post_init__(self) -> None:
        self.n_tasks, self.total_weight = len(self.starts) - 1, float(self.weights.sum())
        self._last: tuple[Iterate, roots.Roots] | None = None

    def evaluate(self, prior: Prior, centre: Array) -> Deviance:
        point, posterior, step = self.find_mode(prior, self.rows @ centre)
        mean, duals = point.mean, point.duals
        grad_covariance, grad_log_precision = posterior.log_det_gradient()
        # The log determinant also moves with the mode, through the curvature. One adjoint solve
        # gives that part of the derivative by every parameter at once.
        grad_scores = point.third * posterior.score_variances(self.rows, self.starts)
        sums = kernels.task_sums(grad_scores, self.rows, self.starts)
        adjoint_mean, adjoint_duals = posterior.solve(sums.sum(axis=0), sums[:, : duals.shape[1]])
        through_mode = prior.products(adjoint_duals - duals, duals)
        adjoint = point.curvature * self._scores(prior, adjoint_mean, adjoint_duals)
        return Deviance(
            point.objective + posterior.log_det + grad_scores @ step,
            grad_covariance + (through_mode + through_mode.T) / 2,
            grad_log_precision + prior.precision * mean * (mean - adjoint_mean),
            (grad_scores - adjoint - 2 * point.residuals) @ self.rows,
            posterior,
            np.where(prior.precision < PINNED, mean, centre),
            prior.spread(duals),
            1.0,
        )

    def find_mode(self, prior: Prior, offset: Array) -> tuple[Iterate, Posterior, Array]:
        """By Newton's method. Also gives what one more step would add to the scores."""
        p, k = self.rows.shape[1], len(prior.covariance)
        point = self._point(prior, np.zeros(p), np.zeros((self.n_tasks, k)), offset)
        if self._last is not None:
            point = self._warm_start(prior, point, *self._last)
            self._last = None  # Roots and posteriors can be as large as the data.
        for _ in range(_MAX_NEWTON_STEPS):
            weighted = np.sqrt(point.curvature)[:, None] * self.rows
            posterior = Posterior(roots.from_rows(weighted, self.starts, p, k), prior)
            mean, duals, step, gain = self._newton(posterior, point, point.residuals)
            better = None if gain <= self.tol else self._descend(prior, point, mean, duals, step)
            if better is None:
                break
            point = better
        self._last = point, posterior.roots
        return point, posterior, step

    def _warm_start(
        self, prior: Prior, cold: Iterate, last: Iterate, last_roots: roots.Roots
    ) -> Iterate:
        """The mode under the loss's quadratic approximation at the last one, if that is better."""
        residuals = last.residuals + last.curvature * (last.scores - cold.scores)
        mean, duals, step, _ = self._newton(Posterior(last_roots, prior), cold, residuals)
        warm = self._point(prior, mean, duals, cold.scores + step)
        return warm if warm.objective < cold.objective else cold

    def _newton(
        self, posterior: Posterior, point: Iterate, residuals: Array
    ) -> tuple[Array, Array, Array, float]:
        """The step in μ, in g and in the scores, and the fall of the objective that it promises."""
        prior, sums = posterior.prior, kernels.task_sums(residuals, self.rows, self.starts)
        on_mean = sums.sum(axis=0) - prior.precision * point.mean
        on_tasks = sums[:, : point.duals.shape[1]] - point.duals
        mean, duals = posterior.solve(on_mean, on_tasks)
        gain = on_mean @ mean + np.vdot(on_tasks, prior.spread(duals))
        return mean, duals, self._scores(prior, mean, duals), float(gain)

    def _descend(
        self, prior: Prior, point: Iterate, mean: Array, duals: Array, step: Array
    ) -> Iterate | None:
        """None if rounding hides any further progress."""
        for size in 0.5 ** np.arange(_MAX_HALVINGS):
            moved = point.mean + size * mean, point.duals + size * duals, point.scores + size * step
            trial = self._point(prior, *moved)
            if trial.objective < point.objective:
                return trial
            if size * np.abs(step).max() < 1e-6:
                break
        return None

    def _point(self, prior: Prior, mean: Array, duals: Array, scores: Array) -> Iterate:
        loss, *derivatives = self.derivatives(scores, self.y)
        residuals, curvature, third = (self.weights * values for values in derivatives)
        penalty = prior.precision @ mean**2 + np.vdot(duals, prior.spread(duals))
        objective = float(2 * self.weights @ loss + penalty)
        return Iterate(mean, duals, scores, residuals, curvature, third, objective)

    def _scores(self, prior: Prior, mean: Array, duals: Array) -> Array:
        departures = np.repeat(prior.spread(duals), np.diff(self.starts), axis=0)
        return self.rows @ mean + row_dots(self.rows[:, : duals.shape[1]], departures)
