"""Laplace's approximation of the deviance, for the logistic and Poisson losses."""

from dataclasses import dataclass, replace

import numpy as np

from polytask._latent import kernels
from polytask._latent.families import Family
from polytask._latent.likelihood import Deviance
from polytask._latent.posterior import Posterior
from polytask._latent.prior import PINNED, Prior, products
from polytask._latent.roots import Border, ModelMatrix, Roots, from_rows
from polytask._typing import Array

_MAX_NEWTON_STEPS = 200
_MAX_HALVINGS = 60


@dataclass(frozen=True, eq=False)
class Iterate:
    """Coefficients, and the rows' weighted derivatives there."""

    shared: Array  # β less its prior mean.
    duals: Array  # g: T x k, where δ_t = Σ g_t.
    scores: Array
    residuals: Array
    curvature: Array
    third: Array
    objective: float  # −2 log of the likelihood times the prior, but for constants.


@dataclass(eq=False)
class Laplace:
    """Each search for the mode starts from the last one found."""

    rows: ModelMatrix
    y: Array
    weights: Array
    offset: Array
    tol: float  # On the deviance.
    earlier: Border | None = None  # In an update: what the earlier rows' roots leave out.

    def __post_init__(self) -> None:
        self._last: tuple[Iterate, Roots] | None = None

    def evaluate(self, prior: Prior, centre: Array, family: Family) -> Deviance:
        point, posterior, step = self.find_mode(
            prior, family, self.offset + self.rows.dense @ centre
        )
        shared, duals, p = point.shared.copy(), point.duals, len(centre)
        grad_covariances, grad_log_precision = posterior.log_det_gradient()
        # The log determinant also moves with the mode, through the curvature. One adjoint solve
        # gives that part of the derivative by every parameter at once.
        variances = posterior.score_variances(self.rows)
        grad_scores = point.third * variances
        adjoint, adjoint_duals = posterior.solve(*self._sums(grad_scores, duals.shape[1]))
        adjoint_scores = self.rows.times(adjoint, prior.spread(adjoint_duals))
        by_term = [duals, *prior.duals(shared)], [adjoint_duals, *prior.duals(adjoint)]
        for grad, own, other in zip(grad_covariances, *by_term, strict=True):
            through_mode = products(grad, other - own, own)
            grad += (through_mode + through_mode.T) / 2
        grad_log_precision += prior.precision * shared[:p] * (shared - adjoint)[:p]
        loss, residual, curvature = family.by_parameters(point.scores, self.y)
        grad_family = 2 * loss + curvature * variances + residual * adjoint_scores
        shared[:p] = np.where(prior.precision < PINNED, shared[:p], centre)
        return Deviance(
            point.objective + posterior.log_det + grad_scores @ step,
            grad_covariances,
            grad_log_precision,
            (grad_scores - point.curvature * adjoint_scores - 2 * point.residuals)
            @ self.rows.dense,
            np.array([grad_family, 2 * loss**2]) @ self.weights,
            posterior,
            shared,
            prior.spread(duals),
            1.0,
        )

    def find_mode(
        self, prior: Prior, family: Family, offset: Array, near: Array | None = None
    ) -> tuple[Iterate, Posterior, Array]:
        """By Newton's method, from any scores that are `near` the mode's.

        Also gives what one more step would add to the scores.
        """
        self._prior, self._family, rows = prior, family, self.rows
        p, k, q = len(prior.precision), len(prior.covariance), sum(t.size for t in prior.terms)
        point = self._point(np.zeros(p + q), np.zeros((len(rows.starts) - 1, k)), offset)
        if near is not None:
            guess = self._point(point.shared, point.duals, near)
            self._last = guess, from_rows([rows.weighted(guess.curvature)], p, k)
        if self._last is not None:
            point = self._warm_start(point, *self._last)
            self._last = None  # Roots and posteriors can be as large as the data.
        for _ in range(_MAX_NEWTON_STEPS):
            roots = from_rows([rows.weighted(point.curvature)], p, k)
            if self.earlier and (new := roots.border):
                old = self.earlier
                border = Border(new.csr, new.cross + old.cross, new.corner + old.corner)
                roots = replace(roots, border=border)
            posterior = Posterior(roots, prior)
            shared, duals, step, gain = self._newton(posterior, point, point.residuals)
            better = None if gain <= self.tol else self._descend(point, shared, duals, step)
            if better is None:
                break
            point = better
        self._last = point, roots
        return point, posterior, step

    def _warm_start(self, cold: Iterate, last: Iterate, last_roots: Roots) -> Iterate:
        """The mode under the loss's quadratic approximation at the last one, if that is better."""
        residuals = last.residuals + last.curvature * (last.scores - cold.scores)
        shared, duals, step, _ = self._newton(Posterior(last_roots, self._prior), cold, residuals)
        warm = self._point(shared, duals, cold.scores + step)
        return warm if warm.objective < cold.objective else cold

    def _newton(
        self, posterior: Posterior, point: Iterate, residuals: Array
    ) -> tuple[Array, Array, Array, float]:
        """The step in β, in g and in the scores, and the fall of the objective that it promises."""
        on_shared, on_blocks = self._sums(residuals, point.duals.shape[1])
        on_shared, on_blocks = on_shared - self._penalty(point.shared), on_blocks - point.duals
        shared, duals = posterior.solve(on_shared, on_blocks)
        departures = self._prior.spread(duals)
        gain = on_shared @ shared + np.vdot(on_blocks, departures)
        return shared, duals, self.rows.times(shared, departures), float(gain)

    def _descend(self, point: Iterate, shared: Array, duals: Array, step: Array) -> Iterate | None:
        """None if rounding hides any further progress."""
        for size in 0.5 ** np.arange(_MAX_HALVINGS):
            moved = point.shared + size * shared, point.duals + size * duals
            trial = self._point(*moved, point.scores + size * step)
            if trial.objective < point.objective:
                return trial
            if size * np.abs(step).max() < 1e-6:
                break
        return None

    def _point(self, shared: Array, duals: Array, scores: Array) -> Iterate:
        loss, *derivatives = self._family.derivatives(scores, self.y)
        residuals, curvature, third = (self.weights * values for values in derivatives)
        penalty = shared @ self._penalty(shared) + np.vdot(duals, self._prior.spread(duals))
        objective = float(2 * self.weights @ loss + penalty)
        return Iterate(shared, duals, scores, residuals, curvature, third, objective)

    def _penalty(self, shared: Array) -> Array:
        return self._prior.times(shared) + (self.earlier.times(shared) if self.earlier else 0.0)

    def _sums(self, values: Array, k: int) -> tuple[Array, Array]:
        """The rows times these values, summed for β and for each δ_t."""
        rows = self.rows
        by_block = kernels.task_sums(values, rows.dense, rows.starts)
        others = [] if rows.sparse is None else rows.sparse.T @ values
        return np.append(by_block.sum(axis=0), others), by_block[:, :k]
