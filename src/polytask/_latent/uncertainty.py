"""Standard errors in the user's units, and the degrees of freedom that go with them.

The posterior takes the variances as known. Student's t, with Satterthwaite's degrees of freedom,
allows for their being estimated, which matters when a grouping has few levels.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from polytask._latent import kernels
from polytask._latent.estimates import in_columns, quadratic, treatment_contrasts
from polytask._latent.model import MixedModel
from polytask._latent.posterior import Posterior
from polytask._latent.prior import diagonal
from polytask._numerics.batched import row_dots
from polytask._typing import Array, Matrix

# What the prior of Σ is worth, in levels.
_PRIOR_FREEDOM = 1.0
_FAR = 3.0  # In standard deviations, from a feature's mean to its zero.


class Uncertainty:
    def __init__(self, model: MixedModel, posterior: Posterior | None = None) -> None:
        self._model, self._posterior = model, posterior or Posterior(model.roots, model.prior)
        self._starts = model.roots.starts
        self._prior_freedom = _PRIOR_FREEDOM * model.is_regularized
        self.residual_freedom = np.inf
        if model.family.has_scale:
            self.residual_freedom = float(model.total_weight - model.prior.flat.sum())

    def task_effects(self, contrasts: Any) -> Array:
        """Tasks by contrasts, which are sparse weights of the columns: the standard errors."""
        model, posterior, rows = self._model, self._posterior, contrasts.toarray()
        covariance, effects = model.random_effects()
        variances = np.tile(row_dots(posterior.mean.times(rows), rows), (len(effects), 1))
        if not model.groupings[0]:
            solved = posterior.solved @ rows.T
            pulled = model.prior.spread(posterior.varying) @ rows.T[: len(covariance)]
            variances += self._sums(pulled * (posterior.leveraged(pulled) - pulled - 2 * solved))
            variances += quadratic(contrasts, covariance)
        elif len(covariance):
            term, span, of_levels = self._task_covariances()
            crossed = posterior.mean.with_dense[span] @ rows.T
            crossed = 2 * crossed.reshape(len(effects), len(term), -1) + of_levels @ rows.T[term]
            variances += np.einsum("lij,ij->lj", crossed, rows.T[term])
        scale = model.units.y_scale * np.reshape(model.task_scale, (-1, 1))
        return scale * np.sqrt(model.noise_variance * np.maximum(variances, 0.0))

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

    def components(self) -> Array:
        """A row for each random effect, and last for the noise, whose grouping is −1.

        It has the grouping, the reported term, the variance, a sampling variance, degrees of
        freedom, and a share that is yet to be normalised. A level's effect, as its own rows
        estimate it, varies by the sum of the two variances, whose estimate is chi-squared.
        """
        model, posterior, units = self._model, self._posterior, self._model.units
        gradients, residual = posterior.log_det_gradient()[0], self.residual_freedom
        residual -= sum(
            np.sum(g * t.covariance) for g, t in zip(gradients, model.terms, strict=True)
        )
        residual, unit = max(residual, 1.0), model.noise_variance * units.y_scale**2
        contrasts, found = in_columns(units, treatment_contrasts(units)[0]), [np.zeros((0, 6))]
        if model.is_regularized:  # A slope on the year would give the spread in the year 0.
            is_far = np.append(False, np.abs(units.centre) > _FAR * units.scale)
            for levels in units.level_columns:
                is_far[levels] = False
            first = slice(contrasts.indptr[1])
            contrasts.data[first] *= ~is_far[contrasts.indices[first]]
        for at, (grouping, term) in enumerate(zip(model.groupings, model.terms, strict=True)):
            if not term.size:
                continue
            if at:
                learnt = self._learnt(at - 1, 0)
                freedom = np.trace(learnt) ** 2 / (np.sum(learnt**2) + 1e-300)
            else:
                own = np.repeat(self._sums(posterior.varying[:, :1] ** 2), model.roots.repeats)
                freedom = gradients[0].flat[0] * own.sum() / (own @ own)
            terms, gradient = np.append(0, units.features + 1)[term.columns], gradients[at]
            rows = contrasts[terms][:, term.columns]
            variances = quadratic(rows, term.covariance)
            if gradient.ndim == 1:  # Each column's estimate already varies by its reference's too.
                inverse = 1 / gradient.clip(1e-12)
                total = freedom * rows.diagonal() ** 2 * inverse
                total[0] = freedom * quadratic(rows[:1], inverse)[0]
            else:
                total = freedom * quadratic(rows, np.linalg.pinv(gradient, 1e-8, True))
            sampling = (total - variances).clip(1e-300)
            inverse = 1 / max(freedom, 0.5) + (sampling / (variances + sampling)) ** 2 / residual
            # A reference level has no row, so the other levels get its share.
            against, parts = 1.0 * (rows[1:] < 0), diagonal(term.covariance)
            parts = parts + np.append(0, against @ (parts / against.sum(axis=0).clip(1)))
            columns = 0 * terms + grouping, terms, unit * variances, unit * sampling, 1 / inverse
            found.append(np.column_stack([*columns, parts])[rows.diagonal() != 0])
        noise = [[-1, 0, unit, 0, residual, 1]] if model.family.has_scale else []
        return np.vstack([*found, *noise])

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

    def freedom(self, columns: Array) -> Array:
        """An estimate's variance is a sum over blocks, plus a part that rests on the residuals.

        The blocks' part has as many degrees of freedom as there are blocks of equal share, less
        what β takes up. In a balanced design that is the exact number.
        """
        model, posterior, starts = self._model, self._posterior, self._starts
        repeats, variances = model.roots.repeats, posterior.mean.diagonal[columns].clip(1e-300)
        if not len(model.prior.covariance):
            return np.full(len(variances), self.residual_freedom)
        # A feature of the sites has the freedom of the intercept at the centre: all sites tell
        # how much sites differ, even if few of them have the feature.
        solved = np.ascontiguousarray(posterior.solved[:, np.append(columns, 0)])
        parts = self._sums(solved**2)
        total = parts.sum(axis=0) + 1e-300
        taken = row_dots(solved.T, posterior.leveraged(solved).T) / total
        freedom = repeats * (1 - taken) / (np.sum((parts / total) ** 2, axis=0) + 1e-6 / len(parts))
        of_sites = model.site_level[columns] & (not model.prior.terms)
        freedom = np.where(of_sites, freedom[-1], freedom[:-1])
        # The prior of Σ is on a log scale, so it counts for more where Σ gives little of the sum.
        pulled = model.prior.spread(posterior.varying)
        through = kernels.triple_products(pulled, starts, posterior.varying, solved, starts)
        between = (row_dots(solved.T, through.T) / total)[:-1]
        freedom += self._prior_freedom / np.maximum(between, 1e-6) ** 2
        share = np.minimum(repeats * total[:-1] / variances, 1.0)
        inverse = share**2 / np.maximum(freedom, 1.0)
        for at, (term, span) in enumerate(zip(model.prior.terms, model.prior.spans, strict=True)):
            crossed = posterior.mean.with_dense[span][:, columns]
            crossed = crossed.reshape(term.n_levels, len(term.columns), -1)
            for column, own in enumerate(((term.whitener @ crossed) ** 2).sum(axis=0) / variances):
                of_term = np.sum(self._learnt(at, column) ** 2) + self._prior_freedom
                inverse += own**2 / (of_term + 1e-300)
                share += own
        inverse += (1 - share.clip(max=1)) ** 2 / self.residual_freedom
        return np.minimum(1 / inverse.clip(1e-12, 1), self.residual_freedom)

    def _sums(self, values: Array) -> Array:
        return kernels.task_sums(np.ones(len(values)), values, self._starts)
