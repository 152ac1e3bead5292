"""A free Σ of few effects over many tasks, by Newton's method from a moment estimate.

One pass over the roots gives the second derivatives too, in a fraction of a `Posterior`'s time.
"""

from typing import NamedTuple

import numpy as np

from polytask._latent.kernels import block_moments
from polytask._latent.likelihood import Restricted
from polytask._latent.shared import inverse_root
from polytask._typing import Array

_MOST_STEPS, _MOST_HALVINGS = 30, 10
_NEAR = 1e-4  # A step that promises less is taken unchecked: it about squares the error.


class _Expansion(NamedTuple):
    """The deviance and its derivatives by Σ's k² entries. The second ones take μ as known."""

    value: float
    gradient: Array
    hessian: Array
    fisher: Array
    grad_noise: Array  # How log σ² moves with Σ, in expectation.
    coef: Array  # −μ, and then 1: it makes residuals of the roots.


def newton_factor(likelihood: Restricted, k: int, precision: Array) -> tuple[Array, int]:
    """The Cholesky factor of the best Σ for these λ, and the number of steps."""
    here = _expand(likelihood, precision, np.eye(k) / 2, np.zeros(len(precision) + 1))
    # Fisher scoring in σ²Σ and σ² is a moment estimate, and for balanced tasks the optimum.
    step = -np.linalg.lstsq(here.fisher, here.gradient)[0]
    step /= max(1 + float(here.grad_noise @ step), 0.01)
    values, vectors = np.linalg.eigh(np.eye(k) / 4 + step.reshape(k, k))
    factor = np.linalg.cholesky(vectors * values.clip(1e-3 + 1e-9 * values[-1]) @ vectors.T)
    here, (rows, columns) = _expand(likelihood, precision, factor, here.coef), np.tril_indices(k)
    for n_steps in range(2, _MOST_STEPS):
        halves = np.eye(k)[rows, :, None] * factor.T[columns, None]
        moves = (halves + halves.mT).reshape(len(rows), -1)
        bend = 2 * here.gradient[k * rows[:, None] + rows] * (columns[:, None] == columns)
        values, vectors = np.linalg.eigh(moves @ here.hessian @ moves.T + bend)
        slope, step = moves @ here.gradient, np.zeros((k, k))
        step[rows, columns] = -vectors @ (slope @ vectors / np.abs(values).clip(1e-9))
        if -slope @ step[rows, columns] < _NEAR:
            return factor + step, n_steps
        for size in 0.3 ** np.arange(_MOST_HALVINGS):
            there = _expand(likelihood, precision, factor + size * step, here.coef)
            if there.value < here.value:
                factor, here = factor + size * step, there
                break
        else:
            break
    return factor, n_steps


def _expand(likelihood: Restricted, precision: Array, factor: Array, last: Array) -> _Expansion:
    """The Hessian has the residuals of the `last` expansion's μ, which has hardly moved."""
    roots, k, p = likelihood.roots, len(factor), len(precision)
    log_det, gram, moments = block_moments(
        roots.matrix, roots.starts, factor @ factor.T, last[None]
    )
    gram += roots.matrix[roots.starts[-1] :].T @ roots.matrix[roots.starts[-1] :]
    half, log_shared = inverse_root(gram[:p, :p] + np.diag(precision))
    explained, freedom = half @ gram[:p, p], likelihood.count - np.sum(precision == 0)
    noise = likelihood.noise(gram[p, p] - explained @ explained, freedom)
    coef, information = np.append(-explained @ half, 1.0), gram[:k, :k].ravel()
    pairs = moments[:, : -k * k].reshape(k, p + 1, k, p + 1).swapaxes(1, 2)
    seen = (pairs @ coef @ coef).ravel() / noise
    lost = np.einsum("abcd,cd->ab", pairs[:, :, :p, :p], half.T @ half).ravel()
    fisher = pairs[:, :, :k, :k].reshape(k * k, -1)
    average = moments[:, -k * k :].reshape(k, p + 1, k, k)[:, :k].swapaxes(1, 2).reshape(k * k, -1)
    return _Expansion(
        log_det + log_shared + freedom * np.log(noise),
        information - lost - seen,
        2 * average / noise - fisher - np.outer(seen, seen) / freedom,
        fisher - np.outer(information, information) / freedom,
        -information / freedom,
        coef,
    )
