"""The deviance plus the penalties, as a function of free parameters, and its minimum."""

from dataclasses import dataclass, replace

import numpy as np

from polytask._latent.forms import Form, HalfT
from polytask._latent.likelihood import Evaluation, Likelihood
from polytask._latent.prior import PINNED, Prior
from polytask._numerics import quasi_newton
from polytask._numerics.loop import Checkpoint, Result, Settings, run
from polytask._typing import Array

# No parameter on a log scale moves further in one step, which keeps trial points computable.
_LONGEST_STEP = 2.0
# A fall in the deviance that no conclusion depends on: 3% of a standard error.
_NEGLIGIBLE = 1e-3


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
        return np.where(
            self.views < 0, self.base, np.exp(-2 * np.append(log_scales, 0))[self.views]
        )

    def by_view(self, values: Array) -> Array:
        return np.bincount(self.views + 1, values)[1:]


@dataclass(frozen=True, eq=False)
class Optimum:
    form: Form
    point: Array  # The form's parameters.
    log_scales: Array  # Of the views.
    evaluation: Evaluation
    result: Result

    @property
    def covariance(self) -> Array:
        return self.evaluation.posterior.prior.covariance


class Objective:
    """Its point holds the form's parameters, the views' log scales and any flat coefficients.

    With `anchor`, the flat coefficients are maximised over, starting from that evaluation's.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        form: Form,
        mean_prior: MeanPrior,
        anchor: Evaluation | None = None,
    ) -> None:
        self._likelihood, self._form, self._mean_prior = likelihood, form, mean_prior
        self._centres, flat = mean_prior.centres, mean_prior.flat
        self._origin, self._axes = np.zeros(len(flat)), np.zeros((len(flat), 0))
        if anchor is not None:
            # In units of their joint standard errors, so that the curvature is the same all round.
            picks = np.equal.outer(np.flatnonzero(flat), np.arange(len(flat))).astype(float)
            covariance = anchor.posterior.mean.times(picks)[:, flat]
            self._origin, self._axes = flat * anchor.mean, picks.T @ np.linalg.cholesky(covariance)
            base = np.where(flat, PINNED, mean_prior.base)
            self._mean_prior = replace(mean_prior, base=base, flat=np.zeros_like(flat))
        first, second = len(form.start), len(form.start) + len(self._centres)
        self._parts = slice(first), slice(first, second), slice(second, None)
        self._directions = np.minimum(np.exp(-2 * self._centres), likelihood.total_weight)
        self._scale_prior = HalfT(self._centres, 1.0, mean_prior.growth)

    def minimize(self, log_scales: Array, settings: Settings) -> Optimum:
        start = np.concatenate([self._form.start, log_scales, np.zeros(self._axes.shape[1])])
        self._descent = quasi_newton.QuasiNewton(self, start, memory=20)
        result = run(self, settings, start=self.check(), trace=True)
        del self._descent  # It refers back to this object, which would keep the posterior alive.
        point, log_scales, _ = (result.solution.coef[part] for part in self._parts)
        return Optimum(self._form, point, log_scales, self._evaluation, result)

    # As a `Solver`.

    def step(self) -> None:
        self._descent.step()

    def check(self) -> Checkpoint:
        """The error is the fall in the deviance that one more step promises."""
        checkpoint = self._descent.check()
        if not np.array_equal(self._last.point, checkpoint.solution.coef):
            self.evaluate(checkpoint.solution.coef)
        promised = float(self._last.gradient @ (self._last.gradient / self._last.curvature)) / 2
        is_hidden = checkpoint.final and promised < _NEGLIGIBLE  # By rounding.
        return replace(checkpoint, stationarity=0.0 if is_hidden else promised)

    def state(self) -> None:
        return None

    # As a `quasi_newton.Objective`.

    def evaluate(self, point: Array) -> quasi_newton.Evaluation:
        own, log_scales, flat = (point[part] for part in self._parts)
        mean_prior = self._mean_prior
        prior = Prior(self._form.covariance(own), mean_prior.precision(log_scales), mean_prior.flat)
        vars(self).pop("_evaluation", None)  # It can be several times as large as the data.
        found = self._likelihood.evaluate(prior, self._origin + self._axes @ flat)
        posterior = found.posterior
        penalty, by_form, form_curvature = self._form.chain(
            own, found.by_covariance, posterior.information
        )
        by_scales = -2 * mean_prior.by_view(found.by_log_precision)
        learnt = mean_prior.by_view(1 - prior.precision * posterior.mean.diagonal)
        scale_curvature = 4 * learnt**2 / self._directions
        if mean_prior.penalized:
            own_penalty, slope, bend = self._scale_prior.chain(log_scales)
            penalty, by_scales = penalty + own_penalty, by_scales + slope
            scale_curvature += bend
        gradient = np.concatenate([by_form, by_scales, found.by_pinned @ self._axes])
        curvature = np.concatenate([form_curvature, scale_curvature, np.full(len(flat), 2.0)])
        # Far from the optimum the expected curvature is too small, and the slope is a better guide.
        curvature += np.abs(gradient) / _LONGEST_STEP + 1e-12
        self._evaluation = found
        terms = {"deviance": float(found.deviance), "penalty": penalty}
        self._last = quasi_newton.Evaluation(point, terms, gradient, curvature)
        return self._last

    def move(self, here: quasi_newton.Evaluation, change: Array) -> Array:
        return here.point + change / max(np.abs(change).max(initial=0.0) / _LONGEST_STEP, 1.0)
