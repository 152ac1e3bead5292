"""Laplace's approximation of the deviance, for the logistic and Poisson losses."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from polytask._latent import kernels, roots
from polytask._latent.likelihood import Evaluation
from polytask._latent.posterior import Posterior
from polytask._latent.prior import PINNED, Prior
from polytask._numerics.batched import row_dots
from polytask._numerics.caching import cached_property
from polytask._typing import Array

# From scores and targets: each row's loss, minus its slope, and its next two derivatives.
Derivatives = tuple[Array, Array, Array, Array]
Family = Callable[[Array, Array], Derivatives]

_MAX_NEWTON_STEPS = 200
_MAX_HALVINGS = 60


def squared(scores: Array, y: Array) -> Derivatives:
    errors = y - scores
    return errors**2 / 2, errors, np.ones_like(y), np.zeros_like(y)


def logistic(scores: Array, y: Array) -> Derivatives:
    """For y of ±1."""
    margins = y * scores
    wrong, right = expit(-margins), expit(margins)
    loss = np.maximum(-margins, 0.0) - np.log(np.maximum(wrong, right))
    curvature = wrong * right
    return loss, y * wrong, curvature, curvature * y * (wrong - right)


def poisson(scores: Array, y: Array) -> Derivatives:
    """The loss is measured from that of a perfect fit, so that large counts keep their digits."""
    rate = np.exp(np.minimum(scores, 200.0))
    excess = np.minimum(scores - np.log(np.where(y > 0, y, 1.0)), 200.0)
    return np.where(y > 0, y * (np.expm1(excess) - excess), rate), y - rate, rate, rate


FAMILIES: dict[str, Family] = {"squared": squared, "logistic": logistic, "poisson": poisson}


@dataclass(frozen=True, eq=False)
class Point:
    """Coefficients, and the rows' weighted derivatives there."""

    mean: Array  # μ less its prior mean.
    pulls: Array  # g: T x k, where δ_t = Σ g_t.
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
    family: Family
    tol: float  # On the deviance.

    def __post_init__(self) -> None:
        self.n_tasks, self.total_weight = len(self.starts) - 1, float(self.weights.sum())
        self._last: tuple[Point, roots.Roots] | None = None

    def evaluate(self, prior: Prior, centre: Array) -> Evaluation:
        point, posterior, step = self.find_mode(prior, self.rows @ centre)
        mean, pulls = point.mean, point.pulls
        by_covariance, by_log_precision = posterior.log_det_gradient()
        # The log determinant also moves with the mode, through the curvature. One more solve
        # gives that part of the derivative by every parameter at once.
        by_scores = point.third * posterior.score_variances(self.rows, self.starts)
        sums = kernels.task_sums(by_scores, self.rows, self.starts)
        echo_mean, echo_pulls = posterior.solve(sums.sum(axis=0), sums[:, : pulls.shape[1]])
        through_mode = prior.products(echo_pulls - pulls, pulls)
        echo = point.curvature * self._scores(prior, echo_mean, echo_pulls)
        return Evaluation(
            point.objective + posterior.log_det + by_scores @ step,
            by_covariance + (through_mode + through_mode.T) / 2,
            by_log_precision + prior.precision * mean * (mean - echo_mean),
            (by_scores - echo - 2 * point.residuals) @ self.rows,
            posterior,
            np.where(prior.precision < PINNED, mean, centre),
            prior.spread(pulls),
            1.0,
        )

    def find_mode(self, prior: Prior, offset: Array) -> tuple[Point, Posterior, Array]:
        """By Newton's method. Also gives what one more step would add to the scores."""
        p, k = self.rows.shape[1], len(prior.covariance)
        point = self._point(prior, np.zeros(p), np.zeros((self.n_tasks, k)), offset)
        if self._last is not None:
            point = self._warm_start(prior, point, *self._last)
            self._last = None  # Roots and posteriors can be as large as the data.
        for _ in range(_MAX_NEWTON_STEPS):
            weighted = np.sqrt(point.curvature)[:, None] * self.rows
            posterior = Posterior(roots.from_rows(weighted, self.starts, p, k), prior)
            mean, pulls, step, gain = self._newton(posterior, point, point.residuals)
            better = None if gain <= self.tol else self._descend(prior, point, mean, pulls, step)
            if better is None:
                break
            point = better
        self._last = point, posterior.roots
        return point, posterior, step

    def _warm_start(self, prior: Prior, cold: Point, last: Point, last_roots: roots.Roots) -> Point:
        """The mode under the loss's quadratic approximation at the last one, if that is better."""
        residuals = last.residuals + last.curvature * (last.scores - cold.scores)
        mean, pulls, step, _ = self._newton(Posterior(last_roots, prior), cold, residuals)
        warm = self._point(prior, mean, pulls, cold.scores + step)
        return warm if warm.objective < cold.objective else cold

    def _newton(
        self, posterior: Posterior, point: Point, residuals: Array
    ) -> tuple[Array, Array, Array, float]:
        """The step in μ, in g and in the scores, and the fall of the objective that it promises."""
        prior, sums = posterior.prior, kernels.task_sums(residuals, self.rows, self.starts)
        on_mean = sums.sum(axis=0) - prior.precision * point.mean
        on_tasks = sums[:, : point.pulls.shape[1]] - point.pulls
        mean, pulls = posterior.solve(on_mean, on_tasks)
        gain = on_mean @ mean + np.vdot(on_tasks, prior.spread(pulls))
        return mean, pulls, self._scores(prior, mean, pulls), float(gain)

    def _descend(
        self, prior: Prior, point: Point, mean: Array, pulls: Array, step: Array
    ) -> Point | None:
        """None if rounding hides any further progress."""
        for size in 0.5 ** np.arange(_MAX_HALVINGS):
            moved = point.mean + size * mean, point.pulls + size * pulls, point.scores + size * step
            trial = self._point(prior, *moved)
            if trial.objective < point.objective:
                return trial
            if size * np.abs(step).max() < 1e-6:
                break
        return None

    def _point(self, prior: Prior, mean: Array, pulls: Array, scores: Array) -> Point:
        loss, *derivatives = self.family(scores, self.y)
        residuals, curvature, third = (self.weights * values for values in derivatives)
        penalty = prior.precision @ mean**2 + np.vdot(pulls, prior.spread(pulls))
        objective = float(2 * self.weights @ loss + penalty)
        return Point(mean, pulls, scores, residuals, curvature, third, objective)

    def _scores(self, prior: Prior, mean: Array, pulls: Array) -> Array:
        departures = np.repeat(prior.spread(pulls), self._sizes, axis=0)
        return self.rows @ mean + row_dots(self.rows[:, : pulls.shape[1]], departures)

    @cached_property
    def _sizes(self) -> Array:
        return np.diff(self.starts)
