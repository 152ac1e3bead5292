"""The rows as one arrangement of terms sees them: their likelihood, and what a fit leaves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from polytask._latent.families import Family
from polytask._latent.laplace import Laplace
from polytask._latent.likelihood import Deviance, Likelihood, Restricted
from polytask._latent.noise import Noise, Residuals, learn_noise
from polytask._latent.roots import ModelMatrix, from_rows, model_matrix
from polytask._latent.sample import LabeledRows, centre_and_scale, chunks
from polytask._latent.terms import Terms
from polytask._typing import Array

# A change of the rows' log weights, or of y in units of its noise, that is not worth a new fit.
_SETTLED = 0.1


class ModelData:
    """`learn_noise` winsorises its `y`, and divides its `weights` by the noise's variances."""

    def __init__(
        self, rows: LabeledRows, terms: Terms, family: Family, tol: float, y: Array
    ) -> None:
        """`y` is the rows' own, or as an earlier fit has winsorised it."""
        blocked, *others = terms.groupings
        self._order = np.argsort(rows.levels[blocked], kind="stable") if blocked else slice(None)
        self.rows = rows = rows.take(self._order)
        self.terms, self.units = terms, terms.units
        self.y, self.weights = y[self._order], rows.weights
        self._before = self.y, self.weights  # The last round of `learn_noise` replaced these.
        self.noise: Noise | None = None
        self._first: ModelMatrix | None = None
        self.sparse_terms = [
            (c, rows.n_levels[g]) for g, c in zip(others, terms.varying[1:], strict=True)
        ]
        if family.has_scale:
            self.likelihood: Likelihood = self._restricted()
        else:
            matrix, y = self._matrix(slice(None)), np.ascontiguousarray(rows.y[:, 0])
            self.likelihood = Laplace(matrix, y, rows.counts * rows.weights, rows.offset, tol)

    def in_given_order(self, values: Array) -> Array:
        ordered = np.empty_like(values)
        ordered[self._order] = values
        return ordered

    def left_out(self, fit: Deviance) -> Array:
        """Each row's mean as the other rows predict it, in the order in which they were given."""
        return self.in_given_order(self._residuals(fit).means.reshape(self.y.shape))

    def learn_noise(self, fit: Deviance, is_first: bool) -> bool:
        """Whether that has changed the likelihood."""
        noise, y, variances = learn_noise(self._residuals(fit))
        # Tasks that share their rows must share their weights.
        weights = self.rows.weights / (variances[:, 0] if variances.shape[1] == 1 else 1.0)
        deviations = self.units.y_scale * np.sqrt(fit.noise_variance * variances)

        def distance(other_y: Array, other_weights: Array) -> float:
            moved = (np.abs(y - other_y) / deviations).max() / 3
            return max(moved, np.sqrt(np.mean(np.log(weights / other_weights) ** 2)))

        change = distance(self.y, self.weights)
        if change < _SETTLED:
            self.noise = noise
            return False
        # Each part of the noise is in or out, so the rounds can go back and forth. They end at the
        # tighter limit, since a kept outlier costs far more than a clipped good row.
        is_tighter = self.noise and (noise is None or self.noise.limit <= noise.limit)
        if is_tighter and not is_first and distance(*self._before) < change / 2:
            return False
        self._before = self.y, self.weights
        self.noise, self.y, self.weights = noise, y, weights
        self.likelihood = self._restricted()
        return True

    def slope_evidence(self, fit: Deviance, family: Family, grouping: int) -> Array:
        """For each column, the score statistic of a random slope for this grouping.

        Its variance comes from the residuals themselves, so unequal noise does not pass for one.
        """
        rows, units = self.rows, self.units
        sums = np.zeros((4, rows.n_levels[grouping], len(self.terms.flat)))
        for chunk, matrix in self._chunks():
            y = (self.y[chunk, 0] - units.y_centre) / units.y_scale
            scores = matrix.times(fit.shared, fit.departures) + rows.offset[chunk]
            _, residual, curvature, _ = family.derivatives(scores, y)
            counts, weights, x = rows.counts[chunk], self.weights[chunk], matrix.dense
            places = rows.levels[grouping][chunk], np.arange(len(y))
            by_level = sparse.csr_array((counts, places), (sums.shape[1], len(y)))
            r = (weights * residual)[:, None]
            by_row = (weights * curvature)[:, None], r, r**2, r**2 * x
            for total, own in zip(sums, by_row, strict=True):
                total += by_level @ (own * x)
        means = sums[0] / np.maximum(sums[0, :, :1], 1e-300)
        slopes = sums[1] - means * sums[1, :, :1]
        variances = sums[3] - 2 * means * sums[2] + means**2 * sums[2, :, :1]
        is_within = variances.sum(axis=0) > 1e-8 * sums[3].sum(axis=0)
        scale = np.sqrt(2 * (variances**2).sum(axis=0)) + 1e-300
        return is_within * (slopes**2 - variances).sum(axis=0) / scale

    def _residuals(self, fit: Deviance) -> Residuals:
        scores, variances = np.empty(self.y.shape), np.empty(len(self.y))
        for chunk, matrix in self._chunks():
            scores[chunk] = matrix.scores(fit.shared, fit.departures, self.y.shape[1] > 1)
            variances[chunk] = fit.posterior.score_variances(matrix)
        fitted = self.units.y_centre + self.units.y_scale * scores
        return Residuals(self.rows, self.y, fitted, variances * self.weights)

    def _restricted(self) -> Restricted:
        weights = self.rows.counts * self.weights
        centre, scale = centre_and_scale(self.y, weights)
        self.units = replace(self.units, y_centre=centre, y_scale=scale)
        y = (self.y - centre) / scale
        weighted = (matrix.weighted(weights[chunk], y[chunk]) for chunk, matrix in self._chunks())
        roots = from_rows(weighted, len(self.terms.flat), len(self.terms.varying[0]))
        return Restricted(roots, self.rows.count, float((weights @ y**2).sum()))

    def _chunks(self) -> Iterator[tuple[slice, ModelMatrix]]:
        first, *others = chunks(len(self.y), len(self.terms.flat))
        self._first = self._first or self._matrix(first)  # Mostly it holds all rows.
        yield first, self._first
        yield from ((own, self._matrix(own)) for own in others)

    def _matrix(self, chunk: slice) -> ModelMatrix:
        rows, groupings = self.rows, self.terms.groupings
        levels = [rows.levels[g][chunk] for g in groupings]
        dense = self.units.rows(rows.features(chunk))
        return model_matrix(dense, levels, rows.n_levels[groupings[0]], self.sparse_terms)
