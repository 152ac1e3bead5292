"""The deviance plus the variances' priors, as a function of free parameters, and its minimum."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from polytask._latent.covariance import HalfT, Parametrization
from polytask._latent.families import Family
from polytask._latent.likelihood import Deviance, Likelihood
from polytask._latent.optimizer import MAX_STEP, minimize
from polytask._latent.prior import PINNED, Prior, Term, diagonal
from polytask._numerics.loop import Result, Settings
from polytask._numerics.quasi_newton import Evaluation
from polytask._typing import Array


@dataclass(frozen=True, eq=False)
class MeanPrior:
    """λ, from the log of one standard deviation for each view."""

    views: Array  # p: each shrunk column's view, numbered from 0, and −1 for the others.
    base: Array  # p: the λ of those others.
    flat: Array  # p
    count: float  # Of rows.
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
class Variances:
    """All that the likelihood depends on. Each form's parameters are its `start`."""

    forms: tuple[Any, ...]  # A `Parametrization` for each term.
    log_scales: Array  # Of the views.
    family: Family

    def with_form(self, term: int, form: Parametrization) -> "Variances":
        return replace(self, forms=(*self.forms[:term], form, *self.forms[term + 1 :]))


@dataclass(frozen=True, eq=False)
class Optimum:
    variances: Variances
    deviance: Deviance
    result: Result


@dataclass(frozen=True, eq=False)
class _ByBlocks(Evaluation):
    inverses: list[tuple[slice, Array]]  # Of the curvature's blocks that are not diagonal.

    def solve(self, vector: Array) -> Array:
        solved = vector / self.curvature
        for part, inverse in self.inverses:
            solved[part] = inverse @ vector[part]
        return solved


class Criterion:
    """Its point holds the parameters of `Variances` in turn, and then any flat coefficients.

    With `anchor`, the flat coefficients are maximised over, as by glmer, starting from its mode.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        start: Variances,
        mean_prior: MeanPrior,
        sparse_terms: list[tuple[Array, int]],
        anchor: Deviance | None = None,
    ) -> None:
        """`sparse_terms` gives the columns and the number of levels of all terms but the first."""
        self._likelihood, self._start, self._mean_prior = likelihood, start, mean_prior
        self._sparse_terms, flat = sparse_terms, mean_prior.flat
        self._origin, self._axes = np.zeros(len(flat)), np.zeros((len(flat), 0))
        if anchor is not None:
            # Whitened by their posterior covariance, so that the Hessian is near 2I.
            picks = np.equal.outer(np.flatnonzero(flat), np.arange(len(flat))).astype(float)
            covariance = anchor.posterior.mean.times(picks)[:, flat]
            self._origin = flat * anchor.shared[: len(flat)]
            self._axes = picks.T @ np.linalg.cholesky(covariance)
            base = np.where(flat, PINNED, mean_prior.base)
            self._mean_prior = replace(mean_prior, base=base, flat=np.zeros_like(flat))
        parts = [form.start for form in start.forms]
        parts += [start.log_scales, start.family.parameters, np.zeros(self._axes.shape[1])]
        self.start, ends = np.concatenate(parts), np.cumsum([0, *map(len, parts)])
        self._parts = [slice(*pair) for pair in pairwise(ends)]
        self._ranks = np.minimum(np.exp(-2 * mean_prior.centres), mean_prior.count)
        self._scale_prior = HalfT(mean_prior.centres, 1.0, mean_prior.growth)
        self._last: Any = None, None

    def minimize(self, settings: Settings, known: Deviance | None = None) -> Optimum:
        """`known` is the deviance at the start, if an earlier fit has ended there."""
        self._last = self.start, known
        result = minimize(self.evaluate, self.start, settings)
        if not np.array_equal(self._last[0], result.state):
            self.evaluate(result.state)
        *points, log_scales, of_family, _ = (result.state[part] for part in self._parts)
        forms = (replace(f, start=own) for f, own in zip(self._start.forms, points, strict=True))
        found = Variances(tuple(forms), log_scales, self._start.family.at(of_family))
        return Optimum(found, self._last[1], result)

    def evaluate(self, point: Array) -> Evaluation:
        *points, log_scales, of_family, flat = (point[part] for part in self._parts)
        mean_prior, forms = self._mean_prior, list(zip(self._start.forms, points, strict=True))
        blocked, *others = (form.covariance(own) for form, own in forms)
        terms = (Term(*term, own) for term, own in zip(self._sparse_terms, others, strict=True))
        prior = Prior(blocked, mean_prior.precision(log_scales), mean_prior.flat, tuple(terms))
        found = self._last[1] if np.array_equal(self._last[0], point) else None
        self._last = None, None  # A posterior can be several times as large as the data.
        centre, family = self._origin + self._axes @ flat, self._start.family.at(of_family)
        found = found or self._likelihood.evaluate(prior, centre, family)
        self._last, posterior = (point, found), found.posterior
        by_term = zip(forms, found.grad_covariances, posterior.information, strict=True)
        parts = [form.chain(own, grad, information) for (form, own), grad, information in by_term]
        learnt = 1 - prior.precision * posterior.mean.diagonal
        # Two lower bounds on the information. The second is close if the columns are orthogonal.
        bounds = mean_prior.by_view(learnt) ** 2 / self._ranks, mean_prior.by_view(learnt**2)
        penalty, slope, second = (
            self._scale_prior.chain(log_scales) if mean_prior.penalized else (0.0, 0, 0)
        )
        grad_scales = slope - 2 * mean_prior.by_view(found.grad_log_precision)
        parts.append((penalty, grad_scales, second + 4 * np.maximum(*bounds)))
        parts += [(0.0, *found.grad_family), (0.0, found.grad_pinned @ self._axes, 2 + 0 * flat)]
        penalties, gradients, curvatures = zip(*parts, strict=True)
        gradient = np.concatenate(gradients)
        # Far from the optimum the Fisher information is too small, so the gradient damps the step.
        curvature = np.abs(gradient) / MAX_STEP + 1e-12
        inverses = []
        for part, own in zip(self._parts, curvatures, strict=True):
            if own.ndim == 2:
                inverses.append((part, np.linalg.inv(own + np.diag(curvature[part]))))
            curvature[part] += diagonal(own)
        values = {"deviance": float(found.value), "penalty": sum(penalties)}
        return _ByBlocks(point, values, gradient, curvature, inverses)
