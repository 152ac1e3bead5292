"""Standard errors in the user's units, and the degrees of freedom that go with them.

The posterior takes the variances as known. Student's t, with Satterthwaite's degrees of freedom,
allows for their being estimated, which matters when a grouping has few levels.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import chdtri, ndtri, stdtrit

from polytask._latent import kernels
from polytask._latent.model import MixedModel
from polytask._latent.posterior import Posterior
from polytask._latent.prior import diagonal, spread
from polytask._numerics.batched import row_dots
from polytask._typing import Array, Matrix

# What the prior of Σ is worth, in levels.
_PRIOR_FREEDOM = 1.0


class Uncertainty:
    def __init__(self, model: MixedModel) -> None:
        self._model, self._posterior = model, Posterior(model.roots, model.prior)
        self._starts = model.roots.starts
        self._prior_freedom = _PRIOR_FREEDOM * model.is_regularized
        self.residual_freedom = np.inf
        if model.family.has_scale:
            self.residual_freedom = float(model.total_weight - model.prior.flat.sum())

    def mean_effects(self) -> tuple[Array, Array]:
        """The standard errors of the intercept and the features, and their degrees of freedom."""
        model, variances = self._model, self._mean_variances()
        errors = np.where(model.aliased, np.nan, np.sqrt(model.noise_variance * variances))
        site_level = np.append(False, model.site_level[1:])
        freedom = self._mean_freedom(model.units.for_user, variances, site_level)
        return model.units.by_feature(errors, np.nan), model.units.by_feature(freedom, 1.0)

    def contrasts(self, weights: Array) -> tuple[Array, Array, Array]:
        """For m x d weights of the slopes: errors, degrees of freedom and deviations over tasks."""
        model, units, covariance = self._model, self._model.units, self._model.random_effects()[0]
        weights = np.pad(weights, [(0, 0), (0, units.n_features - weights.shape[1])])
        weights = np.pad(weights[:, units.features], [(0, 0), (1, 0)])
        rows, k = weights * units.y_scale / np.append(1, units.scale), len(covariance)
        variances = row_dots(self._posterior.mean.times(rows), rows)
        variances = np.maximum(variances - ((self._null_root() @ weights.T) ** 2).sum(0), 1e-300)
        between = row_dots(spread(covariance, rows[:, :k]), rows[:, :k])
        between -= ((units.null_root(covariance) @ weights[:, :k].T) ** 2).sum(axis=0)
        site_level = np.count_nonzero(weights[:, ~model.site_level], axis=1) == 0
        return (
            np.sqrt(model.noise_variance * variances),
            self._mean_freedom(lambda values: values @ rows.T, variances, site_level),
            np.sqrt(model.noise_variance * np.maximum(between, 0.0)),
        )

    def task_effects(self) -> Array:
        """The standard errors of each task's intercept and coefficients."""
        model, posterior, units = self._model, self._posterior, self._model.units
        covariance, effects = model.random_effects()
        k, variances = len(covariance), np.tile(self._mean_variances(), (len(effects), 1))
        own = variances[:, :k]
        if not model.groupings[0]:
            solved = units.for_user(posterior.solved)
            pulled = units.for_user(model.prior.spread(posterior.varying))
            own += self._sums(pulled * (posterior.leveraged(pulled) - pulled - 2 * solved[:, :k]))
            own += model.user_variances()
        elif k:
            term, span, of_levels = self._task_covariances()
            to_user = units.for_user(np.eye(k))[term]
            own += np.einsum("ij,lih,hj->lj", to_user, of_levels, to_user)
            crossed = units.for_user(posterior.mean.with_dense[span])[:, :k]
            own += 2 * np.einsum("lij,ij->lj", crossed.reshape(len(own), -1, k), to_user)
            own -= (units.null_root(covariance) ** 2).sum(axis=0)
        errors = np.sqrt(model.noise_variance * np.maximum(variances, 0.0))
        errors[:, k:][:, model.aliased[k:]] = np.nan
        return units.by_feature(errors, np.nan) * np.reshape(model.task_scale, (-1, 1))

    def task_differences(self) -> Array:
        """The standard error of each task's departure at the mean of the features."""
        model, (covariance, effects) = self._model, self._model.random_effects()
        variances = np.zeros(len(effects))
        if len(covariance) and model.groupings[0]:
            variances += self._task_covariances()[2][:, 0, 0]
        elif len(covariance):
            pulled = np.ascontiguousarray(model.prior.spread(self._posterior.varying)[:, :1])
            learnt = self._sums(pulled * (pulled - self._posterior.leveraged(pulled)))[:, 0]
            variances += np.maximum(covariance.flat[0] - learnt, 0.0)
        return model.units.y_scale * model.task_scale * np.sqrt(model.noise_variance * variances)

    def intervals(
        self, features: Matrix, levels: list[Array], offset: Array, is_wide: bool, level: float
    ) -> Array:
        """n x (1 or T) x 2: for a new y or, if that is binary, for its log odds."""
        model, units, noise = self._model, self._model.units, self._model.noise
        scores, unseen = model.scores(features, levels, is_wide)
        scores = units.y_centre + units.y_scale * scores + offset[:, None]
        # The posterior itself allows for an unseen block.
        variances = np.tile(
            unseen[1:].sum(axis=0)[:, None], len(self._starts) - 1 if is_wide else 1
        )
        for block, own in enumerate(variances.T):
            for rows, matrix in model.matrices(features, [levels[0] + block, *levels[1:]]):
                own[rows] += self._posterior.score_variances(model.beside_roots(matrix))
        tasks = levels[0][:, None] + np.arange(scores.shape[1])
        total = variances + model.family.has_scale + 1e-300
        if noise:
            unit = (noise.scale / units.y_scale) ** 2 / model.noise_variance
            total = variances + unit * noise.variance(tasks, scores)
        # A row of an unseen level rests on that term's Σ, which is known as well as it has levels.
        shares = (unseen / (unseen.sum(axis=0) + 1e-300))[..., None] * variances / total
        between_tasks = model.n_tasks - (model.prior.flat & model.site_level).sum()
        by_term = zip(model.groupings, model.terms, strict=True)
        n_levels = [term.n_levels - 1 if g else between_tasks for g, term in by_term]
        inverse = np.tensordot(1 / (np.maximum(n_levels, 1) + self._prior_freedom), shares**2, 1)
        rest, residual = 1 - shares.sum(axis=0), self.residual_freedom
        of_noise = np.minimum(residual, noise.freedom[tasks]) if noise else residual
        freedom = np.minimum(1 / np.maximum(inverse + rest**2 / of_noise, 1e-12), residual)
        student = stdtrit(freedom, (1 + level) / 2)
        deviations = units.y_scale * np.sqrt(model.noise_variance * total)
        deviations = np.broadcast_to(deviations, scores.shape)
        ends = model.family.interval(scores, deviations * student / ndtri((1 + level) / 2), level)
        if noise:
            sides = student[..., None] * np.array([-1, 1])
            ends += (deviations * rest)[..., None] * (noise.quantile(sides) - sides)
        return ends * np.reshape(model.task_scale, (-1, 1)) + np.reshape(model.task_shift, (-1, 1))

    def variance_components(self, level: float) -> Iterator[tuple[int, int, Array, float]]:
        """For each random effect: its grouping, column, variance with an interval, and share.

        The noise comes last, with −1 for the first two. The shares are yet to be normalised.
        A level's effect, as its own rows estimate it, varies by Σ plus a sampling variance. That
        sum has a chi-squared estimate, whose interval less the sampling variance is Σ's.
        """
        model, posterior, units = self._model, self._posterior, self._model.units
        gradients, residual = posterior.log_det_gradient()[0], self.residual_freedom
        residual -= sum(
            np.sum(g * t.covariance) for g, t in zip(gradients, model.terms, strict=True)
        )
        residual, tails = max(residual, 1.0), np.array([1 - level, 1 + level]) / 2
        for at, (grouping, term) in enumerate(zip(model.groupings, model.terms, strict=True)):
            if not term.size:
                continue
            if at:
                learnt = self._learnt(at - 1, 0)
                freedom = np.trace(learnt) ** 2 / (np.sum(learnt**2) + 1e-300)
            else:
                own = np.repeat(self._sums(posterior.varying[:, :1] ** 2), model.roots.repeats)
                freedom = gradients[0].flat[0] * own.sum() / (own @ own)
            gradient, variances = gradients[at], model.user_variances(grouping)[term.columns]
            if gradient.ndim == 1:
                inverse = 1 / gradient.clip(1e-12)
            else:
                inverse = np.linalg.pinv(gradient, 1e-8, True)
            sampling, width = freedom * inverse - term.covariance, term.columns[-1] + 1
            placed = np.zeros((width,) * sampling.ndim)
            placed[np.ix_(*[term.columns] * sampling.ndim)] = sampling
            sampling = units.user_diagonal(placed)[term.columns].clip(1e-300)[:, None]
            total = variances[:, None] + sampling
            freedom = 1 / (1 / max(freedom, 0.5) + (sampling / total) ** 2 / residual)
            ends = np.maximum(total * freedom / chdtri(freedom, tails) - sampling, 0.0)
            found = model.noise_variance * np.column_stack([variances, ends])
            parts = diagonal(term.covariance)
            yield from zip([grouping] * len(parts), term.columns, found, parts, strict=True)
        if model.family.has_scale:
            ends = np.append(1.0, residual / chdtri(residual, tails))
            yield -1, -1, model.noise_variance * units.y_scale**2 * ends, 1.0

    def _task_covariances(self) -> tuple[Array, slice, Array]:
        """Of a task that is a sparse term: its columns, its span, and each level's covariance."""
        prior, at = self._model.prior, self._model.groupings.index(0) - 1
        term, span = prior.terms[at], prior.spans[at]
        own = self._posterior.mean.of_sparse[span, span]
        own = own.reshape((term.n_levels, len(term.columns)) * 2)
        return term.columns, span, np.einsum("lilj->lij", own)

    def _learnt(self, at: int, column: int) -> Array:
        """Level by level, what the data take off a sparse term's whitened prior variance."""
        term, span = self._model.prior.terms[at], self._model.prior.spans[at]
        own = slice(span.start + column, span.stop, len(term.columns))
        return np.eye(term.n_levels) - self._posterior.mean.whitened[own, own]

    def _mean_variances(self) -> Array:
        units, mean = self._model.units, self._posterior.mean
        variances = units.user_diagonal(mean.diagonal)
        variances[0] = mean.times(units.user_intercept) @ units.user_intercept
        return np.maximum(variances - (self._null_root() ** 2).sum(axis=0), 1e-300)

    def _null_root(self) -> Matrix:
        # A set of levels always has a column that is shrunk or pinned, so any small λ will do.
        return self._model.units.null_root(1 / np.maximum(self._model.prior.precision, 1e-300))

    def _mean_freedom(
        self, weigh: Callable[[Array], Array], variances: Array, site_level: Array
    ) -> Array:
        """An estimate's variance is a sum over blocks, plus a part that rests on the residuals.

        The blocks' part has as many degrees of freedom as there are blocks of equal share, less
        what β takes up. In a balanced design that is the exact number. `weigh` turns values of the
        p columns into those of the estimates wᵀμ.
        """
        model, posterior, starts = self._model, self._posterior, self._starts
        repeats = model.roots.repeats
        if not len(model.prior.covariance):
            return np.full(len(variances), self.residual_freedom)
        # A feature of the sites has the freedom of the intercept at the centre: all sites tell
        # how much sites differ, even if few of them have the feature.
        solved = np.column_stack([weigh(posterior.solved), posterior.solved[:, 0]])
        parts = self._sums(solved**2)
        total = parts.sum(axis=0) + 1e-300
        taken = row_dots(solved.T, posterior.leveraged(solved).T) / total
        freedom = repeats * (1 - taken) / (np.sum((parts / total) ** 2, axis=0) + 1e-6 / len(parts))
        freedom = np.where(site_level & (not model.prior.terms), freedom[-1], freedom[:-1])
        # The prior of Σ is on a log scale, so it counts for more where Σ gives little of the sum.
        pulled = model.prior.spread(posterior.varying)
        through = kernels.triple_products(pulled, starts, posterior.varying, solved, starts)
        between = (row_dots(solved.T, through.T) / total)[:-1]
        freedom += self._prior_freedom / np.maximum(between, 1e-6) ** 2
        share = np.minimum(repeats * total[:-1] / variances, 1.0)
        inverse = share**2 / np.maximum(freedom, 1.0)
        for at, (term, span) in enumerate(zip(model.prior.terms, model.prior.spans, strict=True)):
            crossed = weigh(posterior.mean.with_dense[span])
            crossed = crossed.reshape(term.n_levels, len(term.columns), -1)
            for column, own in enumerate(((term.whitener @ crossed) ** 2).sum(axis=0) / variances):
                of_term = np.sum(self._learnt(at, column) ** 2) + self._prior_freedom
                inverse += own**2 / (of_term + 1e-300)
                share += own
        inverse += (1 - share.clip(max=1)) ** 2 / self.residual_freedom
        return np.minimum(1 / inverse.clip(1e-12, 1), self.residual_freedom)

    def _sums(self, values: Array) -> Array:
        return kernels.task_sums(np.ones(len(values)), values, self._starts)
