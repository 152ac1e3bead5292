"""A free Σ of few effects over many tasks, by Newton's method from a moment estimate.

The tasks are the last axis of every array, so each operation serves all of them. That makes a step
several times cheaper than in `Posterior`, and leaves time for the exact second derivatives.
"""

from typing import NamedTuple

import numpy as np

from polytask._latent.likelihood import Restricted
from polytask._latent.shared import inverse_root
from polytask._typing import Array

_MOST_STEPS, _MOST_HALVINGS = 30, 10
_NEAR = 1e-4  # A step that promises less is taken unchecked: it about squares the error.


class _Expansion(NamedTuple):
    """The deviance and its derivatives by Σ. The second ones take μ as known."""

    value: float
    gradient: Array
    blocks: Array  # k² x T: each task's P,
    squares: Array  # and the outer product of its duals, over σ².
    freedom: float

    def hessian(self, squares: Array) -> Array:
        """By Σ's k² entries. The expectation of `squares` is `blocks`."""
        k, seen = len(self.gradient), squares.sum(axis=1)
        pairs = (self.blocks @ (2 * squares - self.blocks).T).reshape(k, k, k, k)
        return pairs.swapaxes(1, 2).reshape(k * k, -1) - np.outer(seen, seen) / self.freedom

    def moment_step(self) -> Array:
        """Fisher scoring in σ²Σ and σ², which for balanced tasks reaches the optimum at once."""
        step = -np.linalg.lstsq(self.hessian(self.blocks), self.gradient.ravel())[0]
        noise_factor = 1 - self.blocks.sum(axis=1) @ step / self.freedom
        return step.reshape(self.gradient.shape) / max(noise_factor, 0.01)


def newton_factor(likelihood: Restricted, k: int, precision: Array) -> tuple[Array, int]:
    """The Cholesky factor of the best Σ for these λ, and the number of steps."""
    roots, (rows, columns) = likelihood.roots, np.tril_indices(k)
    places, end = roots.starts[:-1] + np.arange(k)[:, None], roots.starts[-1]
    padded = np.vstack([roots.matrix, 0 * roots.matrix[:1]]).T
    stacked = padded.take(np.where(places < roots.starts[1:], places, -1), axis=1)
    given = stacked, roots.matrix[end:], precision, likelihood
    values, vectors = np.linalg.eigh(np.eye(k) / 4 + _expand(np.eye(k) / 2, *given).moment_step())
    factor = np.linalg.cholesky(vectors * values.clip(1e-3 + 1e-9 * values[-1]) @ vectors.T)
    here = _expand(factor, *given)
    for n_steps in range(2, _MOST_STEPS):
        halves = np.eye(k)[rows, :, None] * factor.T[columns, None]
        moves = (halves + halves.mT).reshape(len(rows), -1)
        bend = 2 * here.gradient[np.ix_(rows, rows)] * np.equal.outer(columns, columns)
        values, vectors = np.linalg.eigh(moves @ here.hessian(here.squares) @ moves.T + bend)
        slope, step = moves @ here.gradient.ravel(), np.zeros((k, k))
        step[rows, columns] = -vectors @ (slope @ vectors / np.abs(values).clip(1e-9))
        if -slope @ step[rows, columns] < _NEAR:
            return factor + step, n_steps
        for size in 0.3 ** np.arange(_MOST_HALVINGS):
            if (there := _expand(factor + size * step, *given)).value < here.value:
                factor, here = factor + size * step, there
                break
        else:
            break
    return factor, n_steps


def _expand(
    factor: Array, stacked: Array, rest: Array, precision: Array, likelihood: Restricted
) -> _Expansion:
    """`stacked` has the roots by column, row and task."""
    k, p = len(factor), len(precision)
    spread = np.tensordot(factor, stacked[:k], (0, 0))
    whitened, upper = np.empty_like(stacked), np.ones((k, *stacked.shape[1:]))
    for i in range(k):  # A row of the Cholesky factor of I + RΣRᵀ, and of its inverse times R.
        row = np.einsum("jt,jct->ct", spread[:, i], spread[:, i:])
        row -= np.einsum("jt,jct->ct", upper[:i, i], upper[:i, i:])
        upper[i, i] = np.sqrt(1 + row[0].clip(0))
        upper[i, i + 1 :] = row[1:] / upper[i, i]
        known = np.einsum("jt,cjt->ct", upper[:i, i], whitened[:, :i])
        np.divide(np.subtract(stacked[:, i], known, out=known), upper[i, i], out=whitened[:, i])
    flat = whitened.reshape(p + 1, -1)
    gram = flat @ flat.T + rest.T @ rest
    half, log_det = inverse_root(gram[:p, :p] + np.diag(precision))
    explained, freedom = half @ gram[:p, p], likelihood.count - np.sum(precision == 0)
    noise = likelihood.noise(gram[p, p] - explained @ explained, freedom)
    products = np.einsum("ajt,cjt->act", whitened[:k], whitened)
    duals = np.append(-explained @ half, 1.0) @ products / np.sqrt(noise)
    lost, blocks = (half @ products[:, :p]).reshape(k, -1), products[:, :k].reshape(k * k, -1)
    squares = (duals[:, None] * duals).reshape(k * k, -1)
    gradient = blocks.sum(axis=1).reshape(k, k) - lost @ lost.T - duals @ duals.T
    value = 2 * np.log(upper.diagonal()).sum() + log_det + freedom * np.log(noise)
    return _Expansion(value, gradient, blocks, squares, freedom)
