"""Finding the variances: simple forms of Σ first, and richer ones as far as the data support."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from polytask._latent.covariance import CholeskyFactor, ColumnScales, Correlated, GroupScales, HalfT
from polytask._latent.criterion import Criterion, MeanPrior, Optimum, Variances
from polytask._latent.laplace import Laplace
from polytask._latent.likelihood import Deviance, Restricted
from polytask._latent.model_data import ModelData
from polytask._latent.newton import newton_factor
from polytask._latent.prior import PINNED, Prior
from polytask._latent.terms import Specification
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
_STEP_COST, _HOPELESS = 1.0, 5.0
# Real noise has heavier tails than the model's, so the evidence overrates free forms of Σ.
_COMPLEXITY_WEIGHT = 2.0
# Newton's method serves up to this many effects, over at least that many levels. Its memory is the
# square of the effects times the columns.
_MAX_NEWTON, _NEWTON_LEVELS, _NEWTON_PAIRS = 8, 200, 250
# The tolerance and the most steps of a fit that is only compared with others, or started from.
_ROUGH, _ROUGH_STEPS = 0.1, 100
_MOST_NOISE_ROUNDS = 15
# Without it, a covariate that separates the classes would have no finite estimate.
_FLAT_SAFEGUARD = 1e-6


class VarianceSearch:
    def __init__(self, data: ModelData, wanted: Specification, settings: Settings) -> None:
        self._data, self._wanted, self._settings, self.n_iter = data, wanted, settings, 0
        terms, family = data.terms, wanted.family
        shrunk = ~terms.flat & ~terms.aliased
        views = np.full(len(shrunk), -1)
        views[shrunk] = np.unique(terms.views[shrunk], return_inverse=True)[1]
        base = np.where(terms.aliased, PINNED, 0.0 if family.has_scale else _FLAT_SAFEGUARD)
        growth = int(terms.flat.sum()) if family.is_binary else 0
        self._mean_prior = MeanPrior(views, base, terms.flat, data.rows.count, True, growth)

    def by_newton(self) -> Optimum | None:
        """What `plain` finds, but sooner, for a free Σ of one grouping that has many levels.

        No mean effect may be shrunk: Σ would take up what a guessed λ leaves of it, and keep it.
        """
        wanted, likelihood, terms = self._wanted, self._data.likelihood, self._data.terms
        is_free = wanted.covariance == "full" and (terms.flat | terms.aliased).all()
        if not (is_free and isinstance(likelihood, Restricted)) or wanted.learns_noise:
            return None
        sizes, k = np.diff(likelihood.roots.starts), len(terms.varying[0])
        # The rows of wide data are not compressed, and the kernel has room for only k in a level.
        is_small = sizes.max() <= k <= _MAX_NEWTON and k * len(terms.flat) <= _NEWTON_PAIRS
        if len(terms.varying) > 1 or not is_small or len(sizes) < _NEWTON_LEVELS:
            return None
        self._mean_prior = replace(self._mean_prior, penalized=False)
        log_scales, free = self._mean_prior.centres, np.tri(k, dtype=bool)
        factor, self.n_iter = newton_factor(likelihood, k, self._mean_prior.precision(log_scales))
        scales = np.linalg.norm(factor, axis=1).clip(0.01)
        form = CholeskyFactor(np.diag(scales), free, len(sizes), (factor / scales[:, None])[free])
        return self._minimize(Variances((form,), log_scales, wanted.family), final=True)

    def first(self) -> Optimum:
        """A rough fit with independent effects, and the noise that goes with it."""
        wanted, family = self._wanted, self._wanted.family
        forms = tuple(map(self._group_scales, range(len(self._data.terms.groupings))))
        start = family.overdispersed() if wanted.learns_noise else family
        best = self._minimize(Variances(forms, self._mean_prior.centres - 1, start))
        if start is not family:
            plain = self._minimize(replace(best.variances, family=family))
            best = plain if plain.result.objective < best.result.objective + _STEP_COST else best
        return self._with_noise(best)

    def auto(self, best: Optimum) -> Optimum:
        """A rough fit with the richest forms that the data support."""
        for term, common in enumerate(best.variances.forms):
            k = len(common.groups)
            if len(common.start) < k <= _MAX_SCALES:
                start = best.variances.forms[term].start[common.groups]
                separate = partial(ColumnScales, common)
                best = self._weaken(best, term, separate, start, _SCALE_STRENGTHS)
            if 1 < k <= _MAX_CORRELATED:
                scales = best.variances.forms[term]
                start = np.pad(scales.start, (0, k * (k - 1) // 2))
                strengths = [k * strength for strength in _CORRELATION_STRENGTHS]
                correlated = partial(Correlated, scales, common.n_tasks)
                best = self._weaken(best, term, correlated, start, strengths)
        return self._with_noise(best) if self._data.noise else best

    def polish(self, rough: Optimum) -> Optimum:
        is_exact = self._wanted.family.has_scale or self._settings.tol >= _ROUGH
        variances, known = rough.variances, rough.deviance if is_exact else None
        del rough  # Its posterior can be several times as large as the data.
        return self._minimize(variances, True, known=known)

    def plain(self, first: Optimum) -> Optimum:
        """lme4's estimates, with no prior on any variance."""
        terms, forms = self._data.terms, []
        offsets = np.append(0, terms.units.centre / terms.units.scale)
        for columns, form in zip(terms.varying, first.variances.forms, strict=True):
            # Each column's own scale, as a start from which all entries of L are of about one size.
            basis, free = np.diag(np.exp(form.start)), np.tri(len(columns), dtype=bool)
            if self._wanted.covariance == "diagonal" and len(columns) > 1:
                # The user's features are not centred, so a slope of theirs moves our intercept.
                basis[0] += offsets[columns] * basis.diagonal()
                free = np.eye(len(columns), dtype=bool)
            forms.append(CholeskyFactor(basis, free, form.n_tasks, np.eye(len(free))[free]))
        self._mean_prior = replace(self._mean_prior, penalized=False)
        anchor = None if self._wanted.family.has_scale else first.deviance
        starts = [tuple(forms)]
        if self._wanted.covariance == "diagonal" and max(map(len, terms.varying)) > 1:
            starts = list(zip(*map(_two_starts, forms), strict=True))
        fits = (self._minimize(replace(first.variances, forms=own), True, anchor) for own in starts)
        best = min(fits, key=lambda found: found.result.objective)
        return self.polish(self._with_noise(best)) if self._data.noise else best

    def prior(self, found: Optimum) -> Prior:
        """The prior that was found, with no flat coefficient pinned."""
        precision = self._mean_prior.precision(found.variances.log_scales)
        return replace(
            found.deviance.posterior.prior, precision=precision, flat=self._mean_prior.flat
        )

    def _with_noise(self, best: Optimum) -> Optimum:
        """Alternate between the noise, given the residuals, and the variances, given the noise."""
        if not (self._wanted.learns_noise and self._wanted.family.has_scale):
            return best
        for done in range(_MOST_NOISE_ROUNDS):
            if not self._data.learn_noise(best.deviance, is_first=not done):
                break
            best = self._minimize(best.variances)
        return best

    def _group_scales(self, term: int) -> GroupScales:
        """For the task, the groups are the intercept, the covariates, and each view's other slopes.

        Under lme4's forms and for a further grouping, each column is a group of its own.
        """
        grouping, columns = self._data.terms.groupings[term], self._data.terms.varying[term]
        each = self._wanted.covariance != "auto" or grouping > 0
        views = self._mean_prior.views[columns]
        keys = columns if each else np.where(columns == 0, -2, views)
        _, first, groups, sizes = np.unique(keys, True, True, True)
        is_sceptical = (views[first] >= 0) & (not each)
        centres = np.log(np.where(is_sceptical, _SLOPE_SCALE, 1.0) / np.sqrt(sizes))
        freedom = np.where(is_sceptical, _SLOPE_FREEDOM, 1.0)
        prior = HalfT(centres, freedom, self._mean_prior.growth)
        n_levels = self._data.rows.all_levels[grouping]
        size = self._mean_prior.count / n_levels
        return GroupScales(groups, prior, n_levels, size, np.log(0.4 / sizes**0.5))

    def _weaken(
        self,
        simple: Optimum,
        term: int,
        form_of: Callable[[float, Array], ColumnScales | Correlated],
        start: Array,
        strengths: Sequence[float],
    ) -> Optimum:
        """The fit of the greatest evidence: `simple`, or one with a freer form of this term."""
        best, last, least = simple, simple, simple.result.objective
        for step, strength in enumerate(strengths, 1):
            form = form_of(strength, start)
            # The deviance at a diagonal Σ lacks the gradient by the other entries.
            known = last.deviance if step > 1 or isinstance(form, ColumnScales) else None
            last = self._minimize(last.variances.with_form(term, form), known=known)
            # With more effects than rows, a free Σ can fit every row, and the noise collapses.
            if self._freedom(last) < self._freedom(simple) / 2:
                break
            start = last.variances.forms[term].start
            complexity = form.complexity(start, last.deviance.posterior.information[term])
            score = last.result.objective + _COMPLEXITY_WEIGHT * complexity + step * _STEP_COST
            if score < least:
                best, least = last, score
            elif score > least + _HOPELESS:
                break
        return best

    def _freedom(self, found: Optimum) -> float:
        """The rows less the effective number of random effects."""
        posterior = found.deviance.posterior
        by_term = zip(posterior.information, posterior.prior.covariances, strict=True)
        return self._mean_prior.count - sum(np.vdot(*pair) for pair in by_term)

    def _minimize(
        self,
        start: Variances,
        final: bool = False,
        anchor: Deviance | None = None,
        known: Deviance | None = None,
    ) -> Optimum:
        settings, data = self._settings, self._data
        if not final:
            steps = min(settings.max_iter, _ROUGH_STEPS)
            settings = replace(settings, tol=max(settings.tol, _ROUGH), max_iter=steps)
        if isinstance(data.likelihood, Laplace):
            data.likelihood.tol = settings.tol / 100
        criterion = Criterion(data.likelihood, start, self._mean_prior, data.sparse_terms, anchor)
        found = criterion.minimize(settings, known)
        self.n_iter += found.result.n_iter
        return found


def _two_starts(form: CholeskyFactor) -> tuple[CholeskyFactor, CholeskyFactor]:
    """Slopes that are independent of the intercept at a far zero often give two local optima.

    Either they are too small to move our intercept much, or the user's varies as much as they
    move it.
    """
    moves, large = np.abs(form.basis[:1]), form.basis.copy()
    large[:1, :1] = np.linalg.norm(moves)
    small = form.basis / np.maximum(moves / moves[:, :1], 1.0)
    return replace(form, basis=small), replace(form, basis=large)
