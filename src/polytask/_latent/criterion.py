"""The deviance plus the variances' priors, as a function of free parameters, and its minimum."""

from dataclasses import dataclass, replace

import numpy as np

from polytask._latent.covariance import HalfT, Parametrization
from polytask._latent.likelihood import Deviance, Likelihood
from polytask._latent.optimizer import MAX_STEP, minimize
from polytask._latent.prior import PINNED, Prior
from polytask._numerics.loop import Result, Settings
from polytask._numerics.quasi_newton import Evaluation
from polytask._typing import Array


@dataclass(frozen=True, eq=False)
class MeanPrior:
    """λ, from the log of one standard deviation for each view."""

    views: Array  # p: each shrunk column's view, numbered from 0, and −1 for the others.
    base: Array  # p: the λ of those others.
    flat: Array  # p
    penalized: bool
    growth: int = 0  # As for `HalfT`.

    @property
    def centres(self) -> Array:
        return -np.log(np.bincount(self.views[self.views >= 0])) / 2

    def precision(self, log_scales: Array) -> Array:
        shrunk = np.exp(-2 * np.append(log_scales, 0))[self.views]
        return np.where(self.views < 0, self.base, shrunk)

    def by_view(self, values: Array) -> Array:
        return np.bincount(self.views + 1, values)[1:]


@dataclass(frozen=True, eq=False)
class Optimum:
    form: Parametrization
    point: Array  # The form's parameters.
    log_scales: Array  # Of the views.
    deviance: Deviance
    result: Result


class Criterion:
    """Its point holds the form's parameters, the views' log scales and any flat coefficients.

    With `anchor`, the flat coefficients are maximised over, as by glmer, starting from its mode.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        form: Parametrization,
        mean_prior: MeanPrior,
        anchor: Deviance | None = None,
    ) -> None:
        self._likelihood, self._form, self._mean_prior = likelihood, form, mean_prior
        centres, flat = mean_prior.centres, mean_prior.flat
        self._origin, self._axes = np.zeros(len(flat)), np.zeros((len(flat), 0))
        if anchor is not None:
            # Whitened by their posterior covariance, so that the Hessian is near 2I.
            picks = np.equal.outer(np.flatnonzero(flat), np.arange(len(flat))).astype(float)
            covariance = anchor.posterior.mean.times(picks)[:, flat]
            self._origin, self._axes = flat * anchor.mean, picks.T @ np.linalg.cholesky(covariance)
            base = np.where(flat, PINNED, mean_prior.base)
            self._mean_prior = replace(mean_prior, base=base, flat=np.zeros_like(flat))
        first, second = len(form.start), len(form.start) + len(centres)
        self._parts = slice(first), slice(first, second), slice(second, None)
        self._ranks = np.minimum(np.exp(-2 * centres), likelihood.total_weight)
        self._scale_prior = HalfT(centres, 1.0, mean_prior.growth)

    def minimize(self, log_scales: Array, settings: Settings) -> Optimum:
        start = np.concatenate([self._form.start, log_scales, np.zeros(self._axes.shape[1])])
        result = minimize(self.evaluate, start, settings)
        if not np.array_equal(self._last[0], result.state):
            self.evaluate(result.state)
        point, log_scales, _ = (result.state[part] for part in self._parts)
        return Optimum(self._form, point, log_scales, self._last[1], result)

    def evaluate(self, point: Array) -> Evaluation:
        own, log_scales, flat = (point[part] for part in self._parts)
        mean_prior = self._mean_prior
        prior = Prior(self._form.covariance(own), mean_prior.precision(log_scales), mean_prior.flat)
        vars(self).pop("_last", None)  # A posterior can be several times as large as the data.
        found = self._likelihood.evaluate(prior, self._origin + self._axes @ flat)
        self._last, posterior = (point, found), found.posterior
        penalty, grad_form, form_curvature = self._form.chain(
            own, found.grad_covariance, posterior.information
        )
        grad_scales = -2 * mean_prior.by_view(found.grad_log_precision)
        effective = mean_prior.by_view(1 - prior.precision * posterior.mean.diagonal)
        scale_curvature = 4 * effective**2 / self._ranks
        if mean_prior.penalized:
            own_penalty, slope, second = self._scale_prior.chain(log_scales)
            penalty, grad_scales = penalty + own_penalty, grad_scales + slope
            scale_curvature += second
        gradient = np.concatenate([grad_form, grad_scales, found.grad_pinned @ self._axes])
        curvature = np.concatenate([form_curvature, scale_curvature, np.full(len(flat), 2.0)])
        # Far from the optimum the Fisher information is too small, so the gradient damps the step.
        curvature += np.abs(gradient) / MAX_STEP + 1e-12
        terms = {"deviance": float(found.value), "penalty": penalty}
        return Evaluation(point, terms, gradient, curvature)
