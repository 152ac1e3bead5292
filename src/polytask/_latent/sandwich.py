"""Errors that rest on the residuals, and so hold whatever the noise and the task's slopes are.

An estimate's error is a sum over clusters of rows, which are the tasks or single rows, plus the
effects of any grouping that cuts across them. The first part's covariance is estimated by the
squares of the clusters' own sums. Fitting shrinks those, the more the fewer the clusters are, and
the model's covariance makes up for that loss. So the estimate is unbiased if the model is right.

For classes and counts the estimate is the mode less its bias. Where levels have few rows that
correction is large, and so is what it adds to the error.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from polytask._latent import kernels
from polytask._latent.model import MixedModel
from polytask._latent.posterior import Posterior
from polytask._latent.roots import ModelMatrix
from polytask._latent.sample import LabeledRows, chunks
from polytask._numerics.batched import row_dots
from polytask._typing import Array

_MOST_EXCESS, _STEP = 4.0, 1e-5


class Sandwich:
    """For some of the columns, in the model's units. The rows are in order of task.

    It has their `covariance`, the `freedom` of its estimated part, that part's `share` of each
    variance, and the `bias` of the posterior mode.
    """

    def __init__(
        self,
        model: MixedModel,
        posterior: Posterior,
        rows: LabeledRows,
        columns: Array,
        by_task: bool,
    ) -> None:
        self._model, self._posterior, self._columns = model, posterior, columns
        prior, m = model.prior, len(columns)
        self._shared = posterior.mean.times(np.equal.outer(columns, range(len(prior.flat))) * 1.0).T
        self._solved = np.ascontiguousarray(posterior.solved[:, columns])
        self._crosses = [not (by_task and _is_nested(rows, g)) for g in model.groupings]
        sizes = [term.size for term in prior.terms]
        self._sparse_crosses = np.repeat(np.array(self._crosses[1:], dtype=bool), sizes)
        self._precision = _inverse(self._shared[columns])
        whitener = _inverse_root(self._shared[columns] - self._crossing())
        (meat, loss, own), (squares, self.bias) = np.zeros((3, m, m)), np.zeros((2, m))
        jacobian = np.eye(m)
        if not model.family.has_scale:
            self.bias, slope = self._bias(rows)
            jacobian -= slope
        clusters = rows.levels[0] if by_task else np.arange(len(rows.y))
        for chunk, starts in _whole_clusters(clusters, len(prior.flat)):
            a, b, scores = self._influence(rows.take(chunk))
            # A row that stands for several is as many clusters.
            repeats = np.ones(len(starts)) if by_task else rows.counts[chunk]
            sums = np.add.reduceat(scores, starts) / np.sqrt(repeats)[:, None]
            meat += sums.T @ sums
            own += a.T @ b
            squares += (1 / repeats) @ np.add.reduceat(a * b, starts) ** 2
            loss += _products(a, b @ whitener, starts, repeats)
        absorbed = np.sum(np.delete(1 - prior.precision * posterior.mean.diagonal, columns))
        by_term = zip(posterior.information, prior.covariances, self._crosses, strict=True)
        absorbed += sum(np.vdot(learnt, each) for learnt, each, crosses in by_term if crosses)
        meat /= max(1 - absorbed / rows.count, 0.05)
        # Where the sums vary more than the model says, as with survey weights, so did what is lost.
        excess = meat.diagonal() / (model.noise_variance * (own - loss).diagonal()).clip(1e-300)
        factors = np.sqrt(excess.clip(1, _MOST_EXCESS))
        estimated = meat + model.noise_variance * loss * np.outer(factors, factors)
        self.covariance = estimated + model.noise_variance * (self._shared[columns] - own)
        total = own.diagonal().clip(1e-300)
        self.freedom = (total - loss.diagonal()) * total / squares.clip(1e-300)
        self.share = estimated.diagonal() / self.covariance.diagonal().clip(1e-300)
        self.covariance = jacobian @ self.covariance @ jacobian.T

    def _crossing(self) -> Array:
        """The part of the covariance that comes from groupings that cut across the clusters."""
        posterior, prior, starts = self._posterior, self._model.prior, self._model.roots.starts
        total = np.zeros((len(self._columns),) * 2)
        if self._crosses[0]:
            pulled, solved = prior.spread(posterior.varying), self._solved
            total += solved.T @ kernels.triple_products(
                pulled, starts, posterior.varying, solved, starts
            )
        for term, span, crosses in zip(prior.terms, prior.spans, self._crosses[1:], strict=True):
            effects = posterior.mean.with_dense[span][:, self._columns]
            white = term.whitener @ effects.reshape(term.n_levels, len(term.columns), -1)
            total += crosses * np.tensordot(white, white, ((0, 1), (0, 1)))
        return total

    def _bias(self, rows: LabeledRows) -> tuple[Array, Array]:
        """Also its derivative by the coefficients, as far as the blocks' intercepts give it."""
        m, between = len(self._columns), self._model.prior.covariance.flat[:1].sum()
        bias, hessian = np.zeros(m), np.zeros((m, m))
        for at, matrix in self._model.matrices(rows.features(slice(None)), rows.levels):
            moves = self._moves(matrix)[0]
            _, curvature, third = self._derivatives(rows.take(at), matrix)
            bias += third * self._skew(matrix, moves) @ moves
            fourth = (self._derivatives(rows.take(at), matrix, _STEP)[2] - third) / _STEP
            sizes = np.diff(matrix.starts)
            blocks = np.repeat(np.arange(len(sizes)), sizes)
            variances = between / (1 + between * np.bincount(blocks, curvature)[blocks])
            by_row = variances * (fourth - variances * third * np.bincount(blocks, third)[blocks])
            by_block = kernels.task_sums(variances * third, moves, matrix.starts)
            hessian += (moves.T * by_row @ moves - by_block.T @ by_block) / 2
        # Where the correction would steady the estimates, as with rare counts, it overstates that.
        covariance = self._shared[self._columns]
        whitener = _inverse_root(covariance)
        values, vectors = np.linalg.eigh(whitener.T @ hessian @ whitener)
        axes = whitener @ vectors
        return bias, covariance @ axes * values.clip(max=0) @ axes.T

    def _skew(self, matrix: ModelMatrix, moves: Array) -> Array:
        """The mode is too near zero for the uncertainty of the random effects, by Laplace's
        correction, and too far from it for that of the fixed ones, by Firth's."""
        fixed = row_dots(moves @ self._precision, moves)
        return self._posterior.score_variances(matrix) / 2 - fixed

    def _derivatives(self, rows: LabeledRows, matrix: ModelMatrix, shift: float = 0.0) -> Array:
        """The weighted residuals, curvatures and third derivatives."""
        model = self._model
        y = (rows.y[:, 0] - model.units.y_centre) / model.units.y_scale
        scores = matrix.times(model.mean, model.departures) + rows.offset + shift
        return np.array(model.family.derivatives(scores, y)[1:]) * rows.counts * rows.weights

    def _moves(self, matrix: ModelMatrix) -> tuple[Array, Array]:
        """How a row's residual moves the estimates, and the same for its cluster's covariance."""
        posterior, spread = self._posterior, self._model.prior.spread(matrix.dense)
        of_blocks = kernels.triple_products(
            spread, matrix.starts, posterior.varying, self._solved, posterior.roots.starts
        )
        b = matrix.dense @ self._shared
        moves, b = b - of_blocks, b - of_blocks * self._crosses[0]
        if self._model.prior.terms:
            effects = posterior.mean.with_dense[:, self._columns]
            moves += matrix.sparse @ effects
            b += matrix.sparse @ (effects * self._sparse_crosses[:, None])
        return moves, b

    def _influence(self, rows: LabeledRows) -> Array:
        """The rows' weights a in the estimates, a times their cluster's covariance, and scores."""
        model = self._model
        nested = np.append(0 * model.prior.precision, ~self._sparse_crosses) * model.mean
        nested[self._columns] = self.bias
        found = np.empty((3, len(rows.y), len(self._columns)))
        for at, matrix in model.matrices(rows.features(slice(None)), rows.levels):
            residual, curvature, third = self._derivatives(rows.take(at), matrix)
            residual += curvature * matrix.times(nested, model.departures * (not self._crosses[0]))
            moves, found[1, at] = self._moves(matrix)
            if not model.family.has_scale:
                residual -= third * self._skew(matrix, moves)
            found[0, at], found[2, at] = moves * curvature[:, None], moves * residual[:, None]
        return found


def _is_nested(rows: LabeledRows, grouping: int) -> bool:
    """Whether each of its levels lies within one task."""
    tasks = np.zeros(rows.n_levels[grouping], dtype=int)
    tasks[rows.levels[grouping]] = rows.levels[0]
    return bool((tasks[rows.levels[grouping]] == rows.levels[0]).all())


def _whole_clusters(clusters: Array, width: int) -> Iterator[tuple[slice, Array]]:
    """Chunks of rows, and where in each its clusters start."""
    starts = np.flatnonzero(np.diff(clusters, prepend=-1, append=-1))
    edges = np.searchsorted(starts, [0, *(chunk.stop for chunk in chunks(len(clusters), width))])
    for first, last in pairwise(np.unique(edges)):
        yield slice(starts[first], starts[last]), starts[first:last] - starts[first]


def _products(a: Array, b: Array, starts: Array, repeats: Array) -> Array:
    """The sum over clusters of aᵀb bᵀa, for all clusters of one size at a time."""
    total, sizes = np.zeros((a.shape[1],) * 2), np.diff(starts, append=len(a))
    for size in np.unique(sizes):
        at = starts[sizes == size, None] + np.arange(size)
        left, right = a[at] / np.sqrt(repeats[sizes == size])[:, None, None], b[at]
        inner = right @ right.mT @ left if size < a.shape[1] else right @ (right.mT @ left)
        total += np.tensordot(left, inner, ((0, 1), (0, 1)))
    return total


def _inverse_root(covariance: Array) -> Array:
    scale = np.sqrt(covariance.diagonal().clip(1e-300))
    values, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    return vectors * (values > 1e-13) / np.sqrt(values.clip(1e-13)) / scale[:, None]


def _inverse(covariance: Array) -> Array:
    root = _inverse_root(covariance)
    return root @ root.T
