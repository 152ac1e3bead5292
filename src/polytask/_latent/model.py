"""A fitted hierarchical model, in the units of its columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from polytask._latent.families import FAMILIES, Family, NegativeBinomial
from polytask._latent.noise import Noise
from polytask._latent.pooled import PooledSums, widening
from polytask._latent.prior import PINNED, Prior, Term
from polytask._latent.roots import ModelMatrix, Roots, model_matrix
from polytask._latent.sample import chunks
from polytask._latent.standardization import Standardization
from polytask._numerics.caching import cached_property
from polytask._numerics.design import as_slice
from polytask._state import record
from polytask._typing import Array, Matrix


@record(
    "HierarchicalModel",
    *("loss", "units", "prior", "mean", "departures"),
    *("noise_variance", "total_weight", "n_tasks", "site_level", "is_regularized"),
    *("groupings", "size", "noise", "task_scale", "task_shift", "averages_unseen", "counts"),
    "is_rounded",
    roots="curvature",
)
@dataclass(frozen=True, eq=False)
class MixedModel:
    """The posterior is Gaussian, and is given by its mode and its curvature."""

    loss: str
    units: Standardization
    prior: Prior
    curvature: Roots | PooledSums  # The loss's, at the mode. A default file has the second.
    mean: Array  # β
    departures: Array  # δ: T x k
    noise_variance: float
    total_weight: float  # This and the next count what the variances were learnt from.
    n_tasks: int
    site_level: Array  # p: the columns that were constant within every task.
    is_regularized: bool  # Whether Σ had a prior.
    groupings: tuple[int, ...] = (0,)  # Of each term, the blocked one first. The task is 0.
    size: float = np.inf  # The negative binomial's.
    noise: Noise | None = None
    # One entry, or one for each column of y: a score is multiplied by the first, and then shifted.
    task_scale: Array | float = 1.0
    task_shift: Array | float = 0.0
    averages_unseen: bool = False  # Files of format 2 predict for the typical task instead.
    counts: tuple[Array, ...] = ()  # For each term, its levels' rows. Format 2 has none.
    # For each term, the levels that are rounded for their discrete columns; see `small_levels`.
    is_rounded: tuple[Array, ...] = ()

    @property
    def roots(self) -> Roots:
        return self.curvature if isinstance(self.curvature, Roots) else self._stand_in[0]

    @cached_property
    def _stand_in(self) -> tuple[Roots, Array]:
        assert isinstance(self.curvature, PooledSums)
        return self.curvature.stand_in(self)

    def beside_roots(self, rows: ModelMatrix) -> ModelMatrix:
        """New rows, moved to where they would lie among the made-up ones of their blocks."""
        if isinstance(pooled := self.curvature, Roots):
            return rows
        blocks = np.repeat(np.arange(len(pooled.weights)), np.diff(rows.starts))
        dense, known = rows.dense.copy(), slice(len(blocks))
        counts = self.counts[0][: len(pooled.weights)]
        # A new row's variance about its block's mean, which is that of the rows that it had.
        shares = pooled.within * widening(counts) * (1 + 1 / counts[blocks, None].clip(1))
        dense[known] = self._stand_in[1][blocks] + (dense[known] - pooled.mean) * np.sqrt(shares)
        return replace(rows, dense=dense)

    @property
    def family(self) -> Family:
        return NegativeBinomial(self.size) if np.isfinite(self.size) else FAMILIES[self.loss]

    @property
    def aliased(self) -> Array:
        return self.prior.precision == PINNED

    @property
    def terms(self) -> list[Term]:
        covariance = self.prior.covariance
        blocked = Term(np.arange(len(covariance)), len(self.departures), covariance)
        return [blocked, *self.prior.terms]

    def random_effects(self, grouping: int = 0) -> tuple[Array, Array]:
        """Its Σ and its levels' effects, on all columns up to the last that varies by it."""
        if grouping not in self.groupings:
            return np.zeros(0), np.zeros((1, 0))
        if not (at := self.groupings.index(grouping)):
            return self.prior.covariance, self.departures
        term, own = self.terms[at], self.prior.effects(self.mean)[at - 1]
        width, axes = term.columns[-1] + 1, term.covariance.ndim
        covariance, effects = np.zeros((width,) * axes), np.zeros((len(own), width))
        covariance[np.ix_(*[term.columns] * axes)], effects[:, term.columns] = term.covariance, own
        return covariance, effects

    def matrices(
        self, features: Matrix, levels: list[Array]
    ) -> Iterator[tuple[Array, ModelMatrix]]:
        """Chunks of new rows, with their positions. `levels` is by grouping, and −1 if unseen."""
        levels = [levels[g] for g in self.groupings]
        n_blocks = len(self.departures) // self.curvature.repeats
        order = np.argsort(levels[0] % (n_blocks + 1), kind="stable")
        terms = [(term.columns, term.n_levels) for term in self.prior.terms]
        for chunk in chunks(len(order), len(self.site_level)):
            rows = order[chunk]
            dense = self.units.rows(features[as_slice(rows)])
            yield rows, model_matrix(dense, [own[rows] for own in levels], n_blocks, terms)

    def scores(
        self, features: Matrix, levels: list[Array], is_wide: bool = False
    ) -> tuple[Array, Array]:
        """In the model's units, n x 1 or n x T; and term by row, the variance of unseen levels."""
        scores = np.empty((features.shape[0], len(self.departures) if is_wide else 1))
        unseen = np.zeros((len(self.groupings), len(scores)))
        for rows, matrix in self.matrices(features, levels):
            scores[rows] = matrix.scores(self.mean, self.departures, is_wide)
            for own, term, grouping in zip(unseen, self.terms, self.groupings, strict=True):
                is_new = levels[grouping][rows] < 0
                own[rows[is_new]] = term.variances(matrix.dense[is_new])
        return scores, unseen

    def predict(self, features: Matrix, levels: list[Array], offset: Array, is_wide: bool) -> Array:
        """The mean of y, or its log odds, averaged over what is unseen."""
        scores, unseen = self.scores(features, levels, is_wide)
        scores = self.units.y_centre + self.units.y_scale * scores + offset[:, None]
        between = unseen.sum(axis=0)[:, None] * self.averages_unseen
        variances = np.broadcast_to(between, scores.shape)
        return self.family.predict(scores, variances) * self.task_scale + self.task_shift

    def user_mean(self) -> Array:
        """The typical task's intercept and coefficients."""
        mean = np.where(self.aliased, 0.0, self.mean[: len(self.aliased)])
        mean = self.units.by_feature(self.units.for_user(mean))
        mean[0] += self.units.y_centre
        return mean

    def user_coef(self) -> Array:
        """Each task's intercept and coefficients."""
        departures = self.units.by_feature(self.units.for_user(self.random_effects()[1]))
        coef = (self.user_mean() + departures) * np.reshape(self.task_scale, (-1, 1))
        coef[:, 0] += self.task_shift
        return coef

    def user_differences(self) -> Array:
        """Each task's score less the typical task's, at the mean of the features."""
        typical = self.units.y_centre + self.units.y_scale * self.mean[0]
        own = self.units.y_scale * self.random_effects()[1][:, :1].sum(axis=1)
        return own * self.task_scale + typical * (self.task_scale - 1) + self.task_shift

    def with_odds_shifted(self, shifts: Array) -> "MixedModel":
        """By one number, or by one for each column of y."""
        centre = float(shifts.mean())
        return replace(self, units=replace(self.units, y_centre=centre), task_shift=shifts - centre)

    def user_covariance(self, features: Array) -> Array:
        """Over tasks, of the intercept and of these sorted features, among them all that vary."""
        covariance, units = self.random_effects()[0], self.units
        full = np.diag(covariance) if covariance.ndim == 1 else covariance
        null = units.null_root(covariance)
        full = units.for_user(units.for_user(full).T) - null.T @ null
        kept = np.append(True, np.isin(units.features, features))[: len(full)]
        at = np.append(0, np.searchsorted(features, units.features) + 1)[: len(full)][kept]
        placed = np.zeros((len(features) + 1, len(features) + 1))
        placed[np.ix_(at, at)] = full[np.ix_(kept, kept)]
        return self.noise_variance * placed
