"""How the covariance of the fixed effects moves with the estimates of lme4's variances."""

from dataclasses import replace

import numpy as np

from polytask._latent.likelihood import Likelihood
from polytask._latent.model import MixedModel
from polytask._typing import Array

_STEP = 1e-5
_MOST_PARAMETERS, _MOST_CELLS = 40, 500_000


def covariance_slopes(
    model: MixedModel, likelihood: Likelihood, columns: Array, is_diagonal: bool
) -> Array | None:
    """`Estimates.slopes`, by differences, or None if they would be too many.

    Each Σ is B L Lᵀ Bᵀ, and the parameters are the entries of L, as in lme4, so that a variance
    whose estimate is zero costs no freedom. The first slope is by σ², which is profiled out.
    """
    prior, units, p = model.prior, model.units, len(model.prior.flat)
    bases, factors, entries = [], [], []
    for at, term in enumerate(model.terms):
        k = len(term.columns)
        covariance = np.diag(term.covariance) if term.covariance.ndim == 1 else term.covariance
        variances, basis = (own[..., ::-1] for own in np.linalg.eigh(covariance))
        if is_diagonal and k:  # The effects are independent at the user's zero.
            basis = np.eye(k)
            basis[0] = np.append(1, units.centre / units.scale)[term.columns]
            variances = np.linalg.solve(basis, np.linalg.solve(basis, covariance).T).diagonal()
        bases.append(basis)
        factors.append(np.diag(np.sqrt(variances.clip(0))))
        entries += [(at, *own) for own in np.argwhere(np.eye(k) if is_diagonal else np.tri(k))]
    if len(entries) > min(_MOST_PARAMETERS, _MOST_CELLS / len(columns) ** 2):
        return None
    picks = np.equal.outer(columns, range(p)) * 1.0
    steps = np.array([_STEP * max(factors[at][i, i], 0.1) for at, i, _ in entries])

    def evaluate(factors: list[Array]) -> tuple[Array, Array]:
        roots = [basis @ factor for basis, factor in zip(bases, factors, strict=True)]
        blocked, *others = (root @ root.T for root in roots)
        terms = (replace(t, covariance=own) for t, own in zip(prior.terms, others, strict=True))
        moved = replace(prior, covariance=blocked, terms=tuple(terms))
        found = likelihood.evaluate(moved, np.zeros(p), model.family)
        by_term = zip(bases, found.grad_covariances, roots, strict=True)
        gradients = [2 * basis.T @ gradient @ root for basis, gradient, root in by_term]
        covariance = found.noise_variance * found.posterior.mean.times(picks)[:, columns]
        return np.array([gradients[at][i, j] for at, i, j in entries]) * steps, covariance

    gradient, covariance = evaluate(factors)
    hessian, slopes = np.zeros((len(steps),) * 2), np.zeros((len(steps), *covariance.shape))
    for row, (at, i, j) in enumerate(entries):
        moved = [factor.copy() for factor in factors]
        moved[at][i, j] += steps[row]
        hessian[row], slopes[row] = evaluate(moved)
    values, vectors = np.linalg.eigh((hessian + hessian.T - gradient - gradient[:, None]) / 2)
    is_curved = values > 1e-8 * values.max(initial=0.0)
    whitener = vectors[:, is_curved] / np.sqrt(values[is_curved])
    slopes = np.tensordot(whitener.T, slopes - covariance, 1)
    by_noise = covariance / np.sqrt(model.total_weight - prior.flat.sum())
    return units.y_scale**2 * np.concatenate([by_noise[None], slopes])
