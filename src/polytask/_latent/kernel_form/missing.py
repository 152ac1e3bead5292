"""Scores for rows that lack a view.

A score is a sum with one part from each view. The absent parts are regressed on the present ones,
and on the score of a ridge fit to each present view alone, which holds what the joint fit had no
need of. That takes the covariance of these terms on held-out rows, and none of the rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from polytask._latent.kernel_form.blocks import Observations, site_products
from polytask._numerics.conjugate_gradient import conjugate_gradient
from polytask._numerics.design import Design
from polytask._state import FEWEST_ROWS, record
from polytask._typing import Array, Matrix

# Of conjugate gradients for a view's own fit, which only has to point the right way.
_STEPS = 6


@record("ViewParts", "views", "mean", "alone", "covariance")
@dataclass(frozen=True, eq=False)
class ViewParts:
    views: list[Array]  # Positions of features. The covariates come last, and are never absent.
    mean: Array  # d: the point at which all terms are 0.
    alone: Array  # sites x k x d: the coefficients of each view's own fit.
    covariance: Array  # k x terms x terms, for each column of the scores.

    def correction(self, X: Matrix, sites: Array, coef: Array, absent: Array) -> Array:
        """n x k: what puts the absent parts at their expected values. An unseen site is −1."""
        both = np.array([coef.reshape(self.alone.shape), self.alone])
        if (sites < 0).any():
            both = np.concatenate([both, both.mean(axis=1, keepdims=True)], axis=1)
        terms = score_terms(X, sites, both, self.views, self.mean)
        change = np.zeros(terms.shape[1:])
        for rows, contrast in _contrasts(self.covariance, absent):
            change[rows] = -np.einsum("kv,vnk->nk", contrast, terms[:, rows])
        return change


def own_fits(data: Observations, weights: list[Array], views: list[Array], scaling: Array) -> Array:
    """A ridge fit to each view alone, which expects as much signal as noise.

    There are sites x k x d coefficients for each set of n x k weights. All are found together.
    """
    weight, y = np.hstack(weights), np.tile(np.nan_to_num(data.y), len(weights))
    design = Design(data.matrix, data.starts, y.shape[1])
    shares = data.centered * weight / design.by_row(design.task_sums(weight) + 1e-300)
    weight *= design.by_row(design.task_sums(weight > 0) >= FEWEST_ROWS)

    def fit(own: Design, root: Array) -> Array:
        def pull(values: Array) -> Array:
            return root * own.combine(
                weight * (values - own.by_row(own.task_sums(shares * values)))
            )

        def product(coef: Array) -> Array:
            return coef + pull(own.scores(root * coef))

        return root * conjugate_gradient(product, np.copy, pull(y), reduction=0, max_steps=_STEPS)

    coef = np.zeros((design.n_tasks, design.n_features))
    for view in filter(len, views):
        coef[:, view] = fit(design.select_columns(view), np.sqrt(scaling[view]))
    return coef.reshape(data.n_sites, len(weights), -1, len(scaling)).swapaxes(0, 1)


def score_terms(X: Matrix, sites: Array, coefs: Array, views: list[Array], mean: Array) -> Array:
    """terms x n x k: each view's part under the joint coefficients, and then under its own."""
    pairs = [(coef[:, :, view], view) for coef in coefs for view in views]
    return np.array(
        [site_products(X[:, at], sites, own) - (own @ mean[at])[sites] for own, at in pairs]
    )


def terms_covariance(terms: Array, weight: Array, absent: Array) -> Array:
    """Each pair over the rows that have both."""
    known = ~_by_term(absent) * np.isfinite(terms).all(axis=2).T
    roots = known * np.sqrt(weight)[:, None]
    values = np.nan_to_num(terms.T) * roots
    covariance = values.transpose(0, 2, 1) @ values / np.maximum(roots.T @ roots, 1e-300)
    sizes = np.sqrt(np.einsum("kvv->kv", covariance))
    scales = sizes[:, :, None] * sizes[:, None, :]
    # Few rows, or other rows for each pair, give eigenvalues that are too small or negative.
    eigenvalues, axes = np.linalg.eigh(covariance / np.maximum(scales, 1e-300))
    eigenvalues = np.maximum(eigenvalues, len(terms) / max(known[:, -1].sum(), len(terms)))
    return scales * (axes * eigenvalues[:, None, :] @ axes.transpose(0, 2, 1))


def moderation(covariance: Array, absent: Array, exclusive: bool) -> Array:
    """The factor on log odds that averages their probabilities over the absent parts (MacKay's)."""
    variances = np.zeros((len(absent), len(covariance)))
    for rows, contrast in _contrasts(covariance, absent):
        variances[rows] = np.einsum("ku,kuv,kv->k", contrast, covariance, contrast)
    if exclusive:  # One factor keeps the classes' order. Their odds are differences of scores.
        variances = 2 * variances.mean(axis=1, keepdims=True)
    return 1 / np.sqrt(1 + np.pi / 8 * variances)


def _by_term(absent: Array) -> Array:
    return np.tile(np.c_[absent, np.zeros(len(absent), dtype=bool)], 2)


def _contrasts(covariance: Array, absent: Array) -> Iterator[tuple[Array, Array]]:
    """By pattern: its rows, and k x terms weights of the absent parts' sum less its regression."""
    incomplete = np.flatnonzero(absent.any(axis=1))
    patterns, pattern_of = np.unique(absent[incomplete], axis=0, return_inverse=True)
    for number, lacking in enumerate(_by_term(patterns)):
        parts = lacking & (np.arange(len(lacking)) < absent.shape[1])
        inverse = np.linalg.pinv(covariance * np.outer(~lacking, ~lacking), hermitian=True)
        slopes = np.einsum("kuv,kv->ku", inverse, covariance @ parts)
        yield incomplete[pattern_of.ravel() == number], parts - slopes
