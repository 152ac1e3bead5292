"""Finding the variances: simple forms of Σ first, and richer ones as far as the data support."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from polytask._latent.covariance import (
    CholeskyFactor,
    ColumnScales,
    Correlated,
    GroupScales,
    HalfT,
    Parametrization,
)
from polytask._latent.criterion import Criterion, MeanPrior, Optimum
from polytask._latent.families import Family
from polytask._latent.likelihood import Likelihood
from polytask._latent.prior import PINNED, Prior
from polytask._latent.terms import Terms
from polytask._numerics.loop import Settings
from polytask._typing import Array

# The prior of how much the shrunk slopes vary, all of a view's together, in units of the noise.
# It is sceptical, since outliers and unequal noise look like varying slopes to the likelihood.
_SLOPE_SCALE, _SLOPE_FREEDOM = 0.15, 4.0
# The strengths of prior to try, in tasks; for correlations, in tasks for each varying column.
_SCALE_STRENGTHS = (8.0, 2.0, 1 / 2, 1 / 8)
_CORRELATION_STRENGTHS = (4.0, 1.0, 1 / 4, 1 / 16)
# The most varying columns for which each of those two forms is tried.
_MAX_SCALES, _MAX_CORRELATED = 500, 100
# In deviance: what each weaker prior costs beforehand, and the loss at which none further is tried.
_STEP_COST, _HOPELESS = 1.0, 12.0
# Real noise has heavier tails than the model's, so the evidence overrates free forms of Σ.
_COMPLEXITY_WEIGHT = 2.0
# The tolerance of a fit that is only compared with others, or started from.
_ROUGH = 0.02
# Without it, a covariate that separates the classes would have no finite estimate.
_FLAT_SAFEGUARD = 1e-6


class VarianceSearch:
    def __init__(
        self, likelihood: Likelihood, columns: Terms, family: Family, settings: Settings
    ) -> None:
        self._likelihood, self._columns, self._settings = likelihood, columns, settings
        self._is_gaussian, self.n_iter = family.has_scale, 0
        shrunk = ~columns.flat & ~columns.aliased
        views = np.full(len(shrunk), -1)
        views[shrunk] = np.unique(columns.views[shrunk], return_inverse=True)[1]
        base = np.where(columns.aliased, PINNED, 0.0 if self._is_gaussian else _FLAT_SAFEGUARD)
        growth = int(columns.flat.sum()) if family.is_binary else 0
        self._mean_prior = MeanPrior(views, base, columns.flat, penalized=True, growth=growth)

    def auto(self) -> Optimum:
        common, k = self._group_scales(), self._columns.k
        best = self._minimize(common, self._mean_prior.centres - 1)
        if len(common.start) < k <= _MAX_SCALES:
            scales, start = partial(ColumnScales, common), best.point[common.groups]
            best = self._weaken(best, scales, start, _SCALE_STRENGTHS)
        if 1 < k <= _MAX_CORRELATED:
            correlated = partial(Correlated, best.form, self._likelihood.n_tasks)
            start = np.pad(best.point, (0, k * (k - 1) // 2))
            strengths = [k * strength for strength in _CORRELATION_STRENGTHS]
            best = self._weaken(best, correlated, start, strengths)
        form, log_scales = best.form, best.log_scales
        form.start = best.point
        del best  # Its posterior can be several times as large as the data.
        return self._minimize(form, log_scales, final=True)

    def plain(self, covariance: str) -> Optimum:
        """lme4's estimates, with no prior on any variance."""
        k, units = self._columns.k, self._columns.units
        # Each column's own scale, as a start from which all entries of L are of about one size.
        first = self._minimize(self._group_scales(each=True), self._mean_prior.centres - 1)
        basis, free = (
            np.diag(np.sqrt(first.deviance.posterior.prior.covariance)),
            np.tri(k, dtype=bool),
        )
        if covariance == "diagonal" and k > 1:
            # The user's features are not centred, so a slope of theirs also moves our intercept.
            offsets = (units.centre / units.scale)[: k - 1]
            basis[0, 1:] = offsets * basis.diagonal()[1:]
            basis[:, 1:] /= np.maximum(np.abs(basis[0, 1:]) / basis[0, 0], 1.0)
            free = np.eye(k, dtype=bool)
        self._mean_prior = replace(self._mean_prior, penalized=False)
        form = CholeskyFactor(basis, free, self._likelihood.n_tasks)
        return self._minimize(form, first.log_scales, True, None if self._is_gaussian else first)

    def prior(self, found: Optimum) -> Prior:
        """The prior that was found, with no flat coefficient pinned."""
        precision = self._mean_prior.precision(found.log_scales)
        return Prior(found.deviance.posterior.prior.covariance, precision, self._mean_prior.flat)

    def _group_scales(self, each: bool = False) -> GroupScales:
        """The groups are the intercept, the covariates, and each view's other features."""
        k, likelihood = self._columns.k, self._likelihood
        views = self._mean_prior.views[:k]
        keys = np.arange(k) if each else np.where(np.arange(k) == 0, -2, views)
        _, first, groups, sizes = np.unique(keys, True, True, True)
        is_sceptical = (views[first] >= 0) & (not each)
        centres = np.log(np.where(is_sceptical, _SLOPE_SCALE, 1.0) / np.sqrt(sizes))
        freedom = np.where(is_sceptical, _SLOPE_FREEDOM, 1.0)
        prior = HalfT(centres, freedom, self._mean_prior.growth)
        task_size = likelihood.total_weight / likelihood.n_tasks
        return GroupScales(groups, prior, likelihood.n_tasks, task_size, np.log(0.4 / sizes**0.5))

    def _weaken(
        self,
        simple: Optimum,
        form_of: Callable[[float, Array], ColumnScales | Correlated],
        start: Array,
        strengths: Sequence[float],
    ) -> Optimum:
        """The fit of the greatest evidence: `simple`, or a freer one."""
        best, least, log_scales = simple, simple.result.objective, simple.log_scales
        for step, strength in enumerate(strengths, 1):
            form = form_of(strength, start)
            found = self._minimize(form, log_scales)
            start, log_scales = found.point, found.log_scales
            complexity = form.complexity(start, found.deviance.posterior.information)
            score = found.result.objective + _COMPLEXITY_WEIGHT * complexity + step * _STEP_COST
            if score < least:
                best, least = found, score
            elif score > least + _HOPELESS:
                break
        return best

    def _minimize(
        self,
        form: Parametrization,
        log_scales: Array,
        final: bool = False,
        anchor: Optimum | None = None,
    ) -> Optimum:
        settings = replace(self._settings, tol=max(self._settings.tol, 0.0 if final else _ROUGH))
        start = anchor.deviance if anchor else None
        found = Criterion(self._likelihood, form, self._mean_prior, start).minimize(
            log_scales, settings
        )
        self.n_iter += found.result.n_iter
        return found
