"""The training rows' scores from posteriors that lack some rows.

The variances stay as they were fitted, unless they are so many that they could flatter the scores.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from polytask._latent.laplace import Laplace
from polytask._latent.likelihood import Restricted
from polytask._latent.model import MixedModel
from polytask._latent.model_data import ModelData
from polytask._latent.prior import Prior
from polytask._latent.roots import ModelMatrix, from_rows, model_matrix
from polytask._latent.sample import LabeledRows, chunks
from polytask._latent.search import VarianceSearch
from polytask._latent.terms import Specification, Terms
from polytask._numerics.loop import Settings
from polytask._typing import Array

# A precision for flat columns, since the rows that are left may not determine them all.
_SAFEGUARD = 1e-6
_TOL = 1e-5  # On the deviance of a row.
# Each variance that has seen the held-out rows lowers their error by about one part in the number
# of rows. A fold learns them anew from this many, and that many for each row.
_MANY_VARIANCES, _VARIANCES_A_ROW = 6, 0.03
_ROUGH = Settings(tol=0.1, max_iter=100)


@dataclass(frozen=True, eq=False, kw_only=True)
class SeenRows(LabeledRows):
    """As a fit saw them: in order of block, with its own y and weights."""

    terms: Terms
    wanted: Specification


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Scores are as `MixedModel.predict` gives them, and shaped as the rows' y is."""

    model: MixedModel
    rows: SeenRows

    def by_fold(self, folds: Array, n_folds: int) -> Array:
        """2 x folds x rows: without that fold's rows, the scores, and those of an unseen task."""
        model, rows = self.model, self.rows
        found = np.empty((2, n_folds, *rows.y.shape))
        kept = [rows.take(folds != fold) for fold in range(n_folds)]
        modes = [self._mode(own) for own in kept]
        by_term = list(zip(model.groupings, model.terms, strict=True))
        unseen = [
            [np.bincount(own.levels[g], minlength=rows.n_levels[g]) == 0 for g in model.groupings]
            for own in kept
        ]
        for chunk, matrix in self._chunks(rows):
            between = [term.variances(matrix.dense) for _, term in by_term]
            for side, fold in np.ndindex(2, n_folds):
                variances, mode = np.zeros(len(matrix.dense)), modes[fold]
                for (g, _), is_new, own in zip(by_term, unseen[fold], between, strict=True):
                    variances += own * (is_new[rows.levels[g][chunk]] | (side and not g))
                mode = self._without_task(*mode) if side else mode
                scores = matrix.scores(*mode, rows.y.shape[1] > 1) + rows.offset[chunk, None]
                found[side, fold, chunk] = self._predict(scores, variances, chunk)
        return found

    def _mode(self, rows: LabeledRows) -> tuple[Array, Array]:
        """β and δ, given only these rows."""
        model, weights = self.model, rows.counts * rows.weights
        if not len(weights):
            return 0 * model.mean, 0 * model.departures
        prior = self._prior(rows)
        prior = replace(prior, precision=prior.precision.clip(_SAFEGUARD))
        p, k = len(prior.precision), len(prior.covariance)
        if model.family.has_scale:
            weighted = (own.weighted(weights[at], rows.y[at]) for at, own in self._chunks(rows))
            likelihood = Restricted(from_rows(weighted, p, k), self.rows.count, 0.0)
            found = likelihood.evaluate(prior, np.zeros(p), model.family)
            return found.shared, found.departures
        matrix = self._matrix(rows, slice(None))
        laplace = Laplace(matrix, rows.y[:, 0], weights, rows.offset, _TOL * self.rows.count)
        near = matrix.times(model.mean, model.departures) + rows.offset
        point = laplace.find_mode(prior, model.family, rows.offset, near)[0]
        return point.shared, prior.spread(point.duals)

    def _prior(self, rows: LabeledRows) -> Prior:
        prior, terms, family = self.model.prior, self.rows.terms, self.model.family
        count = len(np.unique(terms.views[~terms.flat & ~terms.aliased]))
        for g, covariance in zip(terms.groupings, prior.covariances, strict=True):
            sizes, kept = (
                np.bincount(own.levels[g], None, rows.n_levels[g]) for own in (self.rows, rows)
            )
            if ((kept > 0) & (kept < sizes)).any():  # A level that is wholly out gets no effect.
                count += len(np.unique(covariance.astype(np.float32)))  # Equal entries are one.
        is_few = count < max(_MANY_VARIANCES, _VARIANCES_A_ROW * self.rows.count)
        if is_few or rows.count < 2 * prior.flat.sum():
            return prior
        wanted = replace(self.rows.wanted, family=family, learns_noise=False)
        search = VarianceSearch(ModelData(rows, terms, family, _TOL, rows.y), wanted, _ROUGH)
        finish = search.auto if wanted.covariance == "auto" else search.plain
        return search.prior(finish(search.first()))

    def _without_task(self, shared: Array, departures: Array) -> tuple[Array, Array]:
        model, shared = self.model, shared.copy()
        for grouping, effects in zip(model.groupings[1:], model.prior.effects(shared), strict=True):
            effects *= grouping != 0
        return shared, departures * (model.groupings[0] != 0)

    def _predict(self, scores: Array, variances: Array, chunk: slice) -> Array:
        model, rows = self.model, self.rows
        tasks = rows.take(chunk).tasks
        scale, shift = (
            np.broadcast_to(own, rows.all_levels[0])[tasks]
            for own in (model.task_scale, model.task_shift)
        )
        scores = model.units.y_centre + model.units.y_scale * scores
        variances = np.broadcast_to(variances[:, None], scores.shape)
        return model.family.predict(scores, variances) * scale + shift

    def _chunks(self, rows: LabeledRows) -> Iterator[tuple[slice, ModelMatrix]]:
        width = len(self.model.prior.precision)
        return ((own, self._matrix(rows, own)) for own in chunks(len(rows.y), width))

    def _matrix(self, rows: LabeledRows, chunk: slice) -> ModelMatrix:
        model = self.model
        levels = [rows.levels[g][chunk] for g in model.groupings]
        terms = [(term.columns, term.n_levels) for term in model.prior.terms]
        dense = model.units.rows(rows.features(chunk))
        return model_matrix(dense, levels, rows.n_levels[model.groupings[0]], terms)
