"""Standard errors in the user's units, and the degrees of freedom that go with them.

The posterior takes the variances as known. Student's t, with Satterthwaite's degrees of freedom,
allows for their being estimated, which matters when there are few tasks.
"""

import numpy as np

from polytask._latent import kernels
from polytask._latent.model import MixedModel
from polytask._latent.posterior import Posterior
from polytask._numerics.batched import row_dots
from polytask._typing import Array, Matrix

# New rows are made dense this many cells at a time.
_CHUNK_CELLS = 2**22
# What the prior of Σ is worth, in tasks.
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
        """The standard errors of the intercept and the d features, and their degrees of freedom."""
        model, variances = self._model, self._mean_variances()
        errors = np.where(model.aliased, np.nan, np.sqrt(model.noise_variance * variances))
        solved = model.units.for_user(self._posterior.solved)
        freedom = self._mean_freedom(solved, variances, np.append(False, model.site_level[1:]))
        return model.units.by_feature(errors, np.nan), model.units.by_feature(freedom, 1.0)

    def contrasts(self, weights: Array) -> tuple[Array, Array, Array]:
        """For m x d weights of the slopes: errors, degrees of freedom and deviations over tasks."""
        model, posterior, units = self._model, self._posterior, self._model.units
        weights = np.pad(weights[:, units.features], [(0, 0), (1, 0)])
        rows, k = weights * units.y_scale / np.append(1, units.scale), len(model.prior.covariance)
        variances = row_dots(posterior.mean.times(rows), rows)
        variances = np.maximum(variances - ((self._idle_mean() @ weights.T) ** 2).sum(0), 1e-300)
        between = row_dots(model.prior.spread(rows), rows[:, :k])
        between -= ((units.null_root(model.prior.covariance) @ weights[:, :k].T) ** 2).sum(axis=0)
        site_level = np.count_nonzero(weights[:, ~model.site_level], axis=1) == 0
        return (
            np.sqrt(model.noise_variance * variances),
            self._mean_freedom(posterior.solved @ rows.T, variances, site_level),
            np.sqrt(model.noise_variance * np.maximum(between, 0.0)),
        )

    def task_effects(self) -> Array:
        """The standard errors of each task's intercept and d coefficients."""
        model, posterior, units = self._model, self._posterior, self._model.units
        k, solved = len(model.prior.covariance), units.for_user(posterior.solved)
        spread = units.for_user(model.prior.spread(posterior.varying))
        variances = np.tile(self._mean_variances(), (len(self._starts) - 1, 1))
        variances[:, :k] += model.user_variances()
        variances[:, :k] += self._sums(spread * (self._leveraged(spread) - spread))
        variances[:, :k] -= 2 * self._sums(spread * solved[:, :k])
        errors = np.sqrt(model.noise_variance * np.maximum(variances, 0.0))
        errors[:, k:][:, model.aliased[k:]] = np.nan
        return np.repeat(units.by_feature(errors, np.nan), model.roots.repeats, axis=0)

    def task_differences(self) -> Array:
        """The standard error of each task's departure at the mean of the features."""
        model = self._model
        if not len(model.prior.covariance):
            return np.zeros(model.roots.n_tasks)
        spread = np.ascontiguousarray(model.prior.spread(self._posterior.varying)[:, :1])
        learnt = self._sums(spread * (spread - self._leveraged(spread)))[:, 0]
        variances = model.noise_variance * np.maximum(model.prior.covariance.flat[0] - learnt, 0.0)
        return np.repeat(model.units.y_scale * np.sqrt(variances), model.roots.repeats)

    def scores(self, matrix: Matrix, tasks: Array | None, noisy: bool) -> tuple[Array, Array]:
        """Standard errors and degrees of freedom, which broadcast against the scores.

        `tasks` holds each row's position or −1, and is None for a wide y. With `noisy`, they are
        those of a new observation.
        """
        model, n_rows, n_blocks = self._model, matrix.shape[0], len(self._starts) - 1
        every = [np.full(n_rows, block) for block in range(n_blocks)] if tasks is None else [tasks]
        variances = np.stack([self._score_variances(matrix, blocks) for blocks in every], axis=1)
        freedom = np.array(self.residual_freedom)
        if tasks is not None and (tasks < 0).any() and len(model.prior.covariance):
            share = (tasks < 0)[:, None] * variances / (variances + noisy + 1e-300)
            tasks_left = model.n_tasks - (model.prior.flat & model.site_level).sum()
            freedom = self._combine(share, max(tasks_left, 1) + self._prior_freedom)
        return model.units.y_scale * np.sqrt(model.noise_variance * (variances + noisy)), freedom

    def _score_variances(self, matrix: Matrix, blocks: Array) -> Array:
        n_blocks, variances = len(self._starts) - 1, np.empty(len(blocks))
        blocks = np.where(blocks < 0, n_blocks, blocks)
        order, size = np.argsort(blocks), max(_CHUNK_CELLS // matrix.shape[1], 1)
        for chosen in np.split(order, range(size, len(order), size)):
            starts = np.searchsorted(blocks[chosen], np.arange(n_blocks + 1))
            rows = self._model.units.rows(matrix[chosen])
            variances[chosen] = self._posterior.score_variances(rows, starts)
        return variances

    def _mean_variances(self) -> Array:
        units, mean = self._model.units, self._posterior.mean
        variances = units.user_diagonal(mean.diagonal)
        variances[0] = mean.times(units.user_intercept) @ units.user_intercept
        return np.maximum(variances - (self._idle_mean() ** 2).sum(axis=0), 1e-300)

    def _idle_mean(self) -> Matrix:
        # A set of levels always has a column that is shrunk or pinned, so any small λ will do.
        return self._model.units.null_root(1 / np.maximum(self._model.prior.precision, 1e-300))

    def _mean_freedom(self, solved: Array, variances: Array, site_level: Array) -> Array:
        """An estimate's variance is a sum over tasks, plus a part that rests on the residuals.

        The tasks' part has as many degrees of freedom as there are tasks of equal share, less
        what μ takes up. In a balanced design that is the exact number. `solved` has a column
        for each estimate wᵀμ, which is Y S⁻¹ w.
        """
        model, posterior, starts = self._model, self._posterior, self._starts
        repeats = model.roots.repeats
        if not len(model.prior.covariance):
            return np.full(len(variances), self.residual_freedom)
        # A feature of the sites has the freedom of the intercept at the centre: all sites tell
        # how much sites differ, even if few of them have the feature.
        solved = np.column_stack([solved, posterior.solved[:, 0]])
        parts = self._sums(solved**2)
        total = parts.sum(axis=0) + 1e-300
        taken = row_dots(solved.T, self._leveraged(solved).T) / total
        freedom = repeats * (1 - taken) / (np.sum((parts / total) ** 2, axis=0) + 1e-6 / len(parts))
        freedom = np.where(site_level, freedom[-1], freedom[:-1])
        # The prior of Σ is on a log scale, so it counts for more where Σ gives little of the sum.
        spread = model.prior.spread(posterior.varying)
        through = kernels.triple_products(spread, starts, posterior.varying, solved, starts)
        between = (row_dots(solved.T, through.T) / total)[:-1]
        freedom += self._prior_freedom / np.maximum(between, 1e-6) ** 2
        share = np.minimum(repeats * total[:-1] / variances, 1.0)
        return self._combine(share, np.maximum(freedom, 1.0))

    def _combine(self, share: Array, freedom: Array | float) -> Array:
        """For a variance of which this share has this freedom, and the rest that of the noise."""
        inverse = share**2 / freedom + (1 - share) ** 2 / self.residual_freedom
        return np.minimum(1 / np.maximum(inverse, 1e-12), self.residual_freedom)

    def _leveraged(self, values: Array) -> Array:
        """Y_t S⁻¹ Y_tᵀ times each task's values."""
        posterior, starts = self._posterior, self._starts
        return kernels.triple_products(posterior.solved, starts, posterior.rows, values, starts)

    def _sums(self, values: Array) -> Array:
        return kernels.task_sums(np.ones(len(values)), values, self._starts)
